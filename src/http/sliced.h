/* Replies that are made in slices of the loop, as their readers take them. One pump takes the steps
 * of them all, so a thousand readers hold the loop no longer than one. */
#pragma once

#include "http/internal.h"

NEVER_NULL struct reply_pump *reply_pump_new(void);
void reply_pump_free(struct reply_pump *pump); /* After every connection. */
size_t reply_pump_count(const struct reply_pump *pump);

void sliced_reply_part_sent(struct sliced_reply *reply);
/* No more steps are taken. Accepts NULL, and one that has stopped. */
void sliced_reply_stop(struct sliced_reply *reply);
