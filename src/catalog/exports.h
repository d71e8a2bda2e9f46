/* The exports as a set of grants, so that several parties can each change their own. These work on
 * messages alone, in a gateway or in a command. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "catalog_records.pb-c.h"

#define EVERY_SERVICE "*"

/* One service for one consumer. The three strings identify it, the service in any letter case. */
struct grant {
    const char *service;   /* A name, or EVERY_SERVICE. */
    const char *from_peer; /* "" for our own; else the peer, or pattern, that it is relayed from. */
    const char *consumer;  /* A peer, or a pattern. */
    bool tunnel, proxy_protocol;
};

struct grant grant_of(const Stored__Export *export, size_t consumer);
NEVER_NULL char *grant_key(struct arena *arena, const struct grant *grant);
/* Whether it is about this service, were that a plain one. `from_peer` is "" for our own. */
bool grant_covers(const struct grant *grant, const char *from_peer, const char *service);

/* Fills `grants`, by grant_key(), with a struct grant in `arena` for each. One that is given twice
 * has the rights of both. `exports` may be NULL, and its strings are borrowed. */
void exports_grants(struct arena *arena, const Stored__Exports *exports, struct map *grants);

/* Visits each grant that came (`before` is NULL), went (`after` is NULL) or has other rights.
 * Either entry may be NULL. */
void exports_compare(const Stored__Exports *before, const Stored__Exports *after,
                     void (*visit)(void *arg, const struct grant *before,
                                   const struct grant *after),
                     void *arg);

struct grant_edit {
    struct grant grant;
    bool remove; /* Otherwise it is added, or is given exactly these rights. */
};

/* A copy of `exports` in `arena`, with these edits. All else stays as and where it is. It borrows
 * the strings of both. */
NEVER_NULL Stored__Exports *exports_edit(struct arena *arena, const Stored__Exports *exports,
                                         const struct grant_edit *edits, size_t count);

/* Warnings about what is allowed, but is more likely a mistake. The texts are in `arena`. */
NEVER_NULL char *warning_of_no_peer(struct arena *arena, const char *peer);
/* Visits once each peer that the entry names outright. */
void exports_each_named_peer(const Stored__Exports *exports,
                             void (*visit)(void *arg, const char *peer), void *arg);
/* NULL unless the entry gives a peer this service of ours, without a tunnel, at a loopback `host`.
 * Do not ask about an instance that has a `wan` address. */
char *warning_of_loopback(struct arena *arena, const Stored__Exports *exports, const char *service,
                          const char *id, const char *host, unsigned port);
