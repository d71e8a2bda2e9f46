/* The record actions that make one name in the catalog what its Service says, in the rounds of a
 * write. A name's records are its instances on our node, a check for each, and a part of the
 * exports, which also says which Service holds the name. */
#pragma once

#include "kubernetes/instances.h"
#include "kubernetes/site.h"

#define KUBE_NODE "kubernetes"

/* The key of the Service that holds this name, or NULL. Borrowed as a record's message is. */
const char *kube_holder_of(const struct catalog *catalog, const char *name);
/* Visits each name that has records, some more than once. */
void kube_each_registered(const struct catalog *catalog, void (*visit)(void *arg, const char *name),
                          void *arg);

/* Zeroed means that there is nothing to do. It must not move while it has. */
struct kube_registrar {
    struct arena arena;
    const char *name;   /* NULL once all is done. */
    const char *holder; /* NULL if the name's records are to go. */
    struct kube_offer offer;
    struct kube_instance *wanted;
    size_t wanted_count, put;
    struct map_walk present;
    bool has_others; /* The name has instances that are not ours. */

    /* What could not be done as the Service asks. */
    bool withholds_export;
    struct error refusal; /* If it has a kind. */
};

/* The first round. `service` may be NULL, and `name` is borrowed. */
MUST_USE bool kube_registrar_begin(struct kube_registrar *registrar, const struct kube_site *site,
                                   struct batch *batch, const char *name,
                                   const struct kube_object *service, struct error *err);
/* One more round, or false if none was left. */
bool kube_registrar_step(struct kube_registrar *registrar, const struct catalog *catalog,
                         struct batch *batch);
void kube_registrar_fini(struct kube_registrar *registrar); /* Leaves it zeroed. */
