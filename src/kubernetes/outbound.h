/* Out of Kubernetes: keeps the catalog and the exports as the annotated Services say. */
#pragma once

#include "kubernetes/site.h"

struct kube_outbound;

NEVER_NULL struct kube_outbound *kube_outbound_new(const struct kube_site *site);
void kube_outbound_free(struct kube_outbound *outbound); /* Accepts NULL. */

/* The Service with this key, or one of its slices, came, went or changed. */
void kube_outbound_object_changed(struct kube_outbound *outbound, const struct kube_object *object);
void kube_outbound_cache_settled(struct kube_outbound *outbound);
/* One of the catalog's own instances changed, or with a NULL `key` a grant for that service. */
void kube_outbound_catalog_changed(struct kube_outbound *outbound, const char *service,
                                   const char *key);

/* How many Services ask to be registered. */
size_t kube_outbound_count(const struct kube_outbound *outbound);
bool kube_outbound_is_busy(const struct kube_outbound *outbound);
const struct kube_trouble *kube_outbound_trouble(const struct kube_outbound *outbound);
