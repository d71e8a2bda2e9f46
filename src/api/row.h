/* An instance or a node as the records that it is made of. While those are held, it reads the same
 * whatever becomes of the catalog. */
#pragma once

#include "catalog/catalog.h"

/* What the rows of one service, or the nodes of one source, have in common. */
struct row_group {
    struct source source; /* Only its peer and its settings. */
    const char *service;  /* Its key, or "" for nodes. */
    bool names_peer;      /* Its instances show their peer in their metadata. */
};

struct check_records {
    const struct record **records; /* By ID. */
    size_t count;
};

struct row {
    const struct row_group *group;
    const char *key;                          /* instance_key(), with an empty ID for a node. */
    const struct record *instance;            /* NULL for a node. */
    const struct record *node;                /* Holds the node's message, or else */
    const char *bare_name;                    /* it has only this. */
    struct check_records node_checks, checks; /* An import's are in its record instead. */
};

/* These borrow from the catalog, and leave out the checks. */
struct row_group row_group_of(const struct source *source, const char *service);
struct row row_of_instance(const struct row_group *group, const struct instance *instance);
struct row row_of_node(const struct row_group *group, const struct node *node, const char *key);

size_t checks_count(const struct check *list);
/* `room` has a place for each. */
struct check_records check_records_of(const struct check *list, const struct record **room);
