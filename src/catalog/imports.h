/* The record actions that change imports. Their scope is the area "peer/NAME", with the service as
 * its item. */
#pragma once

#include "catalog/catalog.h"

/* The instances that spell a service in one way. An older gateway sends each spelling as a service
 * of its own, so imports are accounted for by spelling, and only read as one. */
struct spelling {
    struct spelling *next;
    size_t count;
    struct map records; /* Of imports, by instance_key(). So are the next two. */
    size_t stored_bytes;
    struct digest digest;
    char name[];
};

/* The first of them, and the one that is spelt so. Both accept NULL, and may return it. */
const struct spelling *service_spellings(const struct service *service);
const struct spelling *service_spelling(const struct service *service, const char *name);

/* Whether the service, which may be NULL, has this spelling or room for it. */
MUST_USE bool spelling_check(const struct service *service, const char *name, struct error *err);

/* The entry has a node and a service, and is normalised. Returns its import_size(). */
size_t import_put(struct batch *batch, const char *peer, const char *service,
                  const Wire__Entry *entry, struct digest digest);
void import_remove(struct batch *batch, const struct instance *instance);

/* Adds rounds to a write that remove a source's imports, but for the spellings that `keeps`
 * accepts. `release` is called once, whatever becomes of the write. Any but `batch` may be NULL. */
void import_sweep(struct batch *batch, const struct source *source,
                  bool (*keeps)(void *arg, const char *service), void (*release)(void *arg),
                  void *arg);

/* Of an import's record, key and value. */
size_t import_size(const struct record *record);
struct digest import_digest(const struct record *record);
