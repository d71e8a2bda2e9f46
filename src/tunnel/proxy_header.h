/* Version 2 of HAProxy's PROXY protocol. */
#pragma once

#include "base/bytes.h"
#include "tunnel/guard.h"

/* Holds our name for the peer that the flow came from. The first of the types kept for custom use.
 */
#define PROXY_TLV_PEER 0xE0

void proxy_header_write(struct buffer *out, const struct tcp_end *client,
                        const struct tcp_end *listener, const char *peer);
