/* The URLs of etcd's members. */
#pragma once

#include "base/address.h"

struct etcd_endpoint {
    struct address_text address;
    bool tls;
};

/* Reads "[http[s]://]HOST[:PORT]", joined by commas. The caller frees the array. */
MUST_USE struct etcd_endpoint *etcd_endpoints_parse(const char *urls, size_t *count,
                                                    struct error *err);
