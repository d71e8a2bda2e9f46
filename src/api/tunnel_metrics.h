/* The part of /metrics that is about tunnels. */
#pragma once

#include "api/api.h"

void tunnel_metrics(struct buffer *out, const struct api *api, bool per_peer);
