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

/* The entry has a node and a service, and is normalised. Returns its import_size(). */
size_t import_put(struct batch *batch, const char *peer, const char *service,
                  const Wire__Entry *entry, struct digest digest);
void import_remove(struct batch *batch, const struct instance *instance);
/* Both accept NULL. */
void import_remove_service(struct batch *batch, const struct service *service);
void import_remove_source(struct batch *batch, const struct source *source);

/* Removes a peer's imports over the rounds of a write. Zeroed means unused. */
struct import_sweep {
    struct map_walk services, records;
};

/* Call it in each round, from the first. It removes some whose spelling `keeps` refuses; with NULL
 * that is all. While there are more, it calls batch_continue() and returns false. `source` may be
 * NULL. */
bool import_sweep_some(struct import_sweep *sweep, struct batch *batch, const struct source *source,
                       bool (*keeps)(void *arg, const char *service), void *arg);
/* Once the write is done, however it went. */
void import_sweep_fini(struct import_sweep *sweep);

/* Of an import's record, key and value. */
size_t import_size(const struct record *record);
struct digest import_digest(const struct record *record);
