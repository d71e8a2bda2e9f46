/* Listeners: fixed local ports, each for one imported service. A listener is a record that belongs
 * to one member, whose sockets follow its records. */
#pragma once

#include "store/db.h"
#include "tunnel/front/listener.h"

#define MAX_LISTENERS 1024 /* For one member. */
#define LISTENERS_SCOPE ((struct scope){ "listeners", NULL })

struct cluster;
struct listeners;
struct tunnels;

/* Adds its table to the db, which is not open yet. */
NEVER_NULL struct listeners *listeners_new(struct db *db, struct cluster *cluster,
                                           struct tunnels *tunnels);
void listeners_free(struct listeners *listeners);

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

/* As listener_json(), in order. This member's also have "Listening", and "Problem", which is empty
 * unless a client would be turned away now. A new reference. */
json_t *listeners_list(const struct listeners *listeners, bool every_member);
/* This member's on that address, likewise; or NULL. */
json_t *listeners_find(const struct listeners *listeners, const char *listen);

/* Fails if one of any member's that names the peer could not serve by way of it. Otherwise `count`
 * is how many name it. */
MUST_USE bool listeners_check_peer(const struct listeners *listeners, const char *peer,
                                   size_t *count, struct error *err);
/* Whether any member has one on that port, at any address. */
bool listeners_use_port(const struct listeners *listeners, uint16_t port);
/* How many of this member's are listening, or are not. */
size_t listeners_count(const struct listeners *listeners, bool listening);
