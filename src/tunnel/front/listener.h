/* One listener's definition. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/error.h"
#include "tunnel_records.pb-c.h"

#define MAX_LISTENER_PEERS 32

/* Judges what can be judged without a gateway, and respells `listen` in the arena. */
MUST_USE bool listener_check(Stored__Listener *listener, struct arena *arena, struct error *err);

/* What its maker should know, as text in the arena; or NULL. */
const char *listener_warning(const Stored__Listener *listener, struct arena *arena);

/* {"Node", "Listen", "Service", "Peers", "Port", "Origin"}. A new reference. */
json_t *listener_json(const Stored__Listener *listener);

/* One line, such as "pg at hq, dr". */
NEVER_NULL char *listener_summary(const Stored__Listener *listener, struct arena *arena);

/* The one spelling of an address that a listener may have, in the arena. NULL on failure. */
MUST_USE char *listener_address(const char *text, struct arena *arena, struct error *err);
uint16_t listener_port_number(const Stored__Listener *listener);
bool listener_names_peer(const Stored__Listener *listener, const char *peer);
/* Whether the two cannot listen at once. */
bool listeners_collide(const Stored__Listener *a, const Stored__Listener *b);
