/* Makes the services, listeners, exports and tasks that came from --config those that the files now
 * hold. */
#pragma once

#include "api/api.h"
#include "gateway/gateway.h"

struct configurer;

/* Hears how each config fared. On failure the one before it still holds. */
typedef void configured_fn(void *arg, const struct error *err);

/* Call it before the cluster starts. `parts` is borrowed. */
NEVER_NULL struct configurer *configurer_new(const struct gateway_options *options,
                                             const struct api *parts, configured_fn *done,
                                             void *arg);
/* After db_close() and agent_free(). Accepts NULL. */
void configurer_free(struct configurer *configurer);

/* Takes what `config` holds, and applies it once there is a leader, unless a later one comes first.
 */
void configurer_apply(struct configurer *configurer, struct config *config);
/* The same, with what the files hold now. If they cannot be read, it only logs that. */
void configurer_reload(struct configurer *configurer);
