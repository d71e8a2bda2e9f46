/* What we keep of a Service or an EndpointSlice. No string is NULL unless it says so. */
#pragma once

#include "base/json.h"

#define KUBE_ANNOTATION_PREFIX "peerstream/"
/* On each object that a gateway makes: DATACENTER/NAME, so that a copy does not count. */
#define KUBE_MADE_BY KUBE_ANNOTATION_PREFIX "made-by"
#define KUBE_SERVICE_LABEL "kubernetes.io/service-name"
/* A Service with one port need not name it, but the catalog must. */
#define KUBE_UNNAMED_PORT "default"
#define KUBE_MAX_PORTS 100 /* What a slice is made for. We read no more. */

struct kube_resource {
    const char *kind, *plural;
    const char *group; /* "" for the core group. */
};

extern const struct kube_resource kube_services, kube_slices, kube_events;

struct kube_port {
    const char *name;
    int32_t number;
};

struct kube_endpoint {
    const char *address;
    const char *pod; /* "" if it is none. */
    bool ready;
};

struct kube_annotation {
    const char *key, *value;
};

struct kube_object {
    const struct kube_resource *resource;
    const char *key; /* NAMESPACE/NAME */
    const char *namespace, *name, *uid, *version;
    const char *created; /* Sorts by age. */
    bool is_ending;
    struct kube_annotation *annotations; /* Only those with our prefix. */
    size_t annotation_count;
    struct kube_port *ports;
    size_t port_count;
    bool has_more_ports;
    /* A slice's own, or the addresses of a Service's load balancer. */
    struct kube_endpoint *endpoints;
    size_t endpoint_count;
    const char *type;        /* A Service's type, or a slice's addressType. */
    const char *service_key; /* The key of a slice's Service, or a Service's own. May be NULL. */

    /* Of a Service. */
    bool has_selector, prefers_ipv6;
    /* Of a slice. */
    const char *owner_uid;
    struct kube_object *prev, *next; /* Among the slices of its Service. */

    uint64_t listing; /* The last that it was seen in. */
    struct arena arena;
};

/* NULL unless it has a name, a namespace and a version. */
struct kube_object *kube_object_read(const struct kube_resource *resource, const json_t *json);
void kube_object_free(struct kube_object *object); /* Accepts NULL. */

/* NULL if absent. */
const char *kube_annotation(const struct kube_object *object, const char *key);
/* Whether a gateway of this datacenter made it, or with NULL of any. */
bool kube_is_made_by(const struct kube_object *object, const char *datacenter);

/* The string under this key of a JSON object, or "". */
NEVER_NULL const char *kube_text(const json_t *object, const char *key);
