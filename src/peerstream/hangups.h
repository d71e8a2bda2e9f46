/* Ends the calls of streams, a bounded number in each turn. Ending one is cheap, but its write and
 * the closing of its connection are not, and a pattern or a change of lead ends thousands at once.
 */
#pragma once

#include "grpc/call.h"

NEVER_NULL struct hangups *hangups_new(void);
void hangups_free(struct hangups *hangups); /* Once it is flushed. */

/* Takes the call, which is deaf from now on. It is sent `last_words`, if there are any, and is
 * finished with `status`. Both are copied. */
void hangups_add(struct hangups *hangups, struct grpc_call *call, struct bytes last_words,
                 const struct grpc_status *status);
/* Ends all that wait, at once. */
void hangups_flush(struct hangups *hangups);
