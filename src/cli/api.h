/* The gateway's HTTP API, for commands that list api_flags. */
#pragma once

#include "base/clock.h"
#include "cli/command.h"
#include "client/client.h"

#define API_PATIENCE MINUTE /* Pairing and diagnosis try one address after another. */

/* What the flags say, for a command that makes clients of its own. */
MUST_USE bool api_options(struct invocation *cli, struct client_options *options,
                          struct error *err);

/* Each returns the reply, which lasts as long as the invocation, or NULL. A reply that is not JSON
 * reads as null. A 404 is ERR_NOT_FOUND. api_send() takes `body`, which may be NULL. */
MUST_USE json_t *api_get(struct invocation *cli, const char *path, struct error *err);
MUST_USE json_t *api_send(struct invocation *cli, const char *method, const char *path,
                          json_t *body, struct error *err);

/* client_call(), with advice added when no answer comes. */
MUST_USE bool api_call(struct invocation *cli, const struct client_request *request,
                       struct client_reply *reply, struct error *err);

/* `pattern` with each "{}" replaced by the next string, escaped: API_PATH(cli, "/v1/x/{}", id). */
#define API_PATH(cli, pattern, ...) api_path(cli, pattern, (const char *const[]){ __VA_ARGS__ })
NEVER_NULL char *api_path(struct invocation *cli, const char *pattern, const char *const *values);

#define POLL_INTERVAL 50 /* Milliseconds. */

/* Waits between two calls. The loop runs meanwhile, so a connection that closes is noticed. */
void cli_pause(int64_t ms);
