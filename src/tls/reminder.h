/* Warnings in the log about a certificate that only the operator can replace. They begin in the
 * last tenth of its life, and repeat at least daily. */
#pragma once

#include "base/base.h"

struct tls_reminder;

/* Says "SUBJECT expires at DATE; ADVICE", first in the next turn of the loop. Texts are copied. */
NEVER_NULL struct tls_reminder *tls_reminder_new(int64_t not_before, int64_t not_after,
                                                 const char *subject, const char *advice);
void tls_reminder_free(struct tls_reminder *reminder); /* Accepts NULL. */
