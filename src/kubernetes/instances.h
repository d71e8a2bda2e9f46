/* The instances that an offered Service stands for. */
#pragma once

#include "catalog.pb-c.h"
#include "kubernetes/offer.h"

struct kube_instance {
    Wire__Service service;
    bool ready;
};

/* One for each pod, however many slices and address families it is in, or for each address of the
 * load balancer. They are sorted by ID. All is in `arena`, or borrowed from the offer. */
struct kube_instance *kube_instances(struct arena *arena, const struct kube_offer *offer,
                                     const struct kube_object *service,
                                     const struct kube_object *slices, size_t *count);
