/* An import as Kubernetes can hold it: a Service's name and ports, and endpoints in groups that can
 * share a slice. */
#pragma once

#include "catalog/catalog.h"
#include "kubernetes/objects.h"

#define KUBE_NAME_SIZE 64 /* With the NUL. */

/* NAME-PEER, in lower case and with '-' for any other character. One that is then too long or does
 * not begin with a letter is mended, and gets a hash of the original. */
void kube_import_name(const char *peer, const char *service, char name[KUBE_NAME_SIZE]);

/* The endpoints of one address family that listen on the same ports. */
struct kube_group {
    const char *family;
    struct kube_port *ports; /* Sorted by name. */
    size_t port_count;
    struct map endpoints; /* By address. */
};

NEVER_NULL char *kube_group_key(struct arena *arena, const char *family,
                                const struct kube_port *ports, size_t count);

/* What the Service listens on, which is what the far instances do, and not their tunnel ports. */
struct kube_front_port {
    const char *name;
    int32_t lowest;
    bool varies; /* Among the instances. */
    bool is_default;
};

/* It is built one instance at a time, and holds copies. Zeroed means not begun. */
struct kube_shape {
    const char *peer, *service;
    struct map groups;     /* By kube_group_key(). */
    struct map ports;      /* Of kube_front_port, by name. */
    struct error omission; /* Why an instance is left out, if it has a kind. */

    struct arena arena;
    struct map_walk walk;
    int pass;
    const char *default_port_name;
};

void kube_shape_begin(struct kube_shape *shape, const char *peer, const char *service);
/* False once it is complete. */
bool kube_shape_step(struct kube_shape *shape, const struct catalog *catalog);
void kube_shape_fini(struct kube_shape *shape); /* Leaves it zeroed. */
