/* Into Kubernetes: keeps a Service and its slices for each import. */
#pragma once

#include "kubernetes/site.h"

struct kube_inbound;

/* The cache must follow `namespace`, which is borrowed. */
NEVER_NULL struct kube_inbound *kube_inbound_new(const struct kube_site *site,
                                                 const char *namespace);
void kube_inbound_free(struct kube_inbound *inbound); /* Accepts NULL. */

/* A Service or slice of that namespace came, went or changed. */
void kube_inbound_object_changed(struct kube_inbound *inbound, const struct kube_object *object);
void kube_inbound_cache_settled(struct kube_inbound *inbound);
/* An instance of this import did. */
void kube_inbound_import_changed(struct kube_inbound *inbound, const char *peer,
                                 const char *service);

/* How many names the imports ask for. */
size_t kube_inbound_count(const struct kube_inbound *inbound);
bool kube_inbound_is_busy(const struct kube_inbound *inbound);
const struct kube_trouble *kube_inbound_trouble(const struct kube_inbound *inbound);
