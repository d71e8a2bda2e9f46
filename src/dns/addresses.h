/* The addresses under which DNS gives out an instance or a node. */
#pragma once

#include "catalog/catalog.h"

enum address_kind {
    ADDRESS_MAIN, /* The one that HTTP gives. It is also one of the three below. */
    ADDRESS_IPV4,
    ADDRESS_IPV6,
    ADDRESS_NAME,
    ADDRESS_KINDS
};

/* Each is borrowed from the catalog, and all but the main one may be NULL. */
struct dns_addresses {
    const char *of[ADDRESS_KINDS];
};

enum address_kind address_kind_of(const char *address);
struct dns_addresses addresses_of_instance(const struct instance *instance);
struct dns_addresses addresses_of_node(const struct source *source, const Wire__Node *node);
