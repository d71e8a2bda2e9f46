/* A failure that holds up more than one Service, and is being tried again. */
#pragma once

#include "base/error.h"

/* Zeroed means that there is none. */
struct kube_trouble {
    int64_t since_wall_ms;
    struct error err;
};

/* `err` is NULL once it works again. Logs what is new. */
void kube_trouble_set(struct kube_trouble *trouble, const struct error *err);
/* The older of the two that is set, or NULL. Both may be NULL. */
const struct kube_trouble *kube_trouble_first(const struct kube_trouble *a,
                                              const struct kube_trouble *b);
