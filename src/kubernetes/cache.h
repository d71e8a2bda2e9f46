/* The Services and EndpointSlices of the namespaces that we follow. Objects are borrowed until the
 * caller returns to the loop. */
#pragma once

#include "kubernetes/mirror.h"

struct kube_cache;

NEVER_NULL struct kube_cache *kube_cache_new(struct kube_server *server,
                                             const struct kube_mirror_handler *handler, void *arg);
/* `namespace` is "*" for all, which makes later ones needless. It must outlive the cache. */
void kube_cache_follow(struct kube_cache *cache, const char *namespace);
void kube_cache_free(struct kube_cache *cache); /* Accepts NULL. */

/* A key is NAMESPACE/NAME. NULL if there is none. */
const struct kube_object *kube_cache_get(const struct kube_cache *cache,
                                         const struct kube_resource *resource, const char *key);
/* The slices of the Service with this key, whether or not it exists: a list for DL_FOREACH. */
const struct kube_object *kube_cache_slices(const struct kube_cache *cache, const char *key);

/* As kube_mirror_is_whole(), for the namespace of this key, or with NULL for all. One that we do
 * not follow is whole, and empty. */
bool kube_cache_is_whole(const struct kube_cache *cache, const char *key);
/* The oldest, or NULL. */
const struct kube_trouble *kube_cache_trouble(const struct kube_cache *cache);
