/* Made-up services: how they are written to a hub, and how they must look when they come back. */
#pragma once

#include "bench/bench.h"

#define NO_SERVICE SIZE_MAX

struct workload {
    const char *prefix;
    struct bench_shape shape;
    struct workload_service {
        uint32_t version;       /* From 1. Its first instance carries it as metadata. */
        struct buffer verified; /* An encoding that was found to be this version. */
    } * services;
};

/* Returned by value, so that `workload_name(...).text` can be an argument. */
struct name {
    char text[64];
};

/* The prefix is borrowed. */
void workload_init(struct workload *workload, const char *prefix, struct bench_shape shape);
void workload_fini(struct workload *workload);

struct name workload_service_name(const struct workload *workload, size_t service);
/* The number of the service with this name, or NO_SERVICE. */
size_t workload_find(const struct workload *workload, struct bytes name);

/* Instances are numbered through all services, and share a few nodes. */
size_t workload_instance_count(const struct workload *workload);
size_t workload_node_count(size_t instances); /* That the first so many are on. */
struct name workload_node_name(const struct workload *workload, size_t node);

/* The body for PUT /v1/catalog/register. A new reference. */
json_t *workload_registration(const struct workload *workload, size_t instance);
/* Gives the service its next version, and returns the instance that must be registered anew. */
size_t workload_change(struct workload *workload, size_t service);

/* Appends the service as an ExportedService. */
void workload_encode(const struct workload *workload, size_t service, struct buffer *out);
/* Whether an ExportedService holds all the instances, at the present version. Only an encoding
 * that was not seen before is decoded, which keeps the generator lighter than the hub. */
bool workload_verify(struct workload *workload, size_t service, struct bytes encoded);
