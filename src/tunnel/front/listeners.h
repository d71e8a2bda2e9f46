/* Listeners: fixed local ports, each for one imported service. A listener is a record that belongs
 * to one member, whose sockets follow its records. */
#pragma once

#include <jansson.h>

#include "store/db.h"
#include "tunnel_records.pb-c.h"

#define MAX_LISTENERS 1024 /* For one member. */
#define MAX_LISTENER_PEERS 32
#define LISTENERS_SCOPE ((struct scope){ "listeners", NULL })

struct listeners;

/* Judges what can be judged without a gateway, and respells `listen` in the arena. */
MUST_USE bool listener_check(Stored__Listener *listener, struct arena *arena, struct error *err);

/* What its maker should know, as text in the arena; or NULL. */
const char *listener_warning(const Stored__Listener *listener, struct arena *arena);

/* {"Node", "Listen", "Service", "Peers", "Port", "Origin"}. A new reference. */
json_t *listener_json(const Stored__Listener *listener);

/* All that one source, such as --config or one owner's `apply`, wants this member to have. */
struct listener_set {
    Stored__Listener *const *wanted; /* Checked. Their node, origin and owner are not read. */
    size_t count;
    Stored__Origin origin;
    const char *owner; /* May be NULL. */
    /* Hears of each difference, with NULL for a side that does not exist. May be NULL. */
    void (*differs)(void *arg, const Stored__Listener *before, const Stored__Listener *after);
    void *arg;
};

/* These are for the `prepare` of a write whose scope covers LISTENERS_SCOPE. They refuse an address
 * that cannot be listened on, and only --config may touch what came from there. */

/* Removes what the source made before and no longer wants. An error names the listener. */
MUST_USE bool listeners_stage_set(const struct listeners *listeners, struct batch *batch,
                                  const struct listener_set *set, struct error *err);
/* Adds one that is checked, or replaces the one on its address. */
MUST_USE bool listeners_stage_add(const struct listeners *listeners, struct batch *batch,
                                  const Stored__Listener *listener, struct error *err);
/* `node` is NULL for this member. */
MUST_USE bool listeners_stage_removal(const struct listeners *listeners, struct batch *batch,
                                      const char *node, const char *listen, struct error *err);

/* This member's, or every member's, in order. This member's also have "Listening", and "Problem" if
 * that is false. A new reference. */
json_t *listeners_list(const struct listeners *listeners, bool every_member);
