/* What a Service's annotations ask for. */
#pragma once

#include "kubernetes/objects.h"

struct kube_offer {
    /* In the catalog, in lower case. NULL if it is not to be registered. */
    char *name;
    char **consumers, **tags;
    size_t consumer_count, tag_count;
    bool tunnel;
    bool uses_balancer;
    const char *complaint; /* All that is wrong, or NULL. */
};

/* What is wrong is left out. If that is the name or the kind of address, so is the Service. */
struct kube_offer kube_offer_read(struct arena *arena, const struct kube_object *service);
