/* What the catalog's own files share.
 *
 * A commit reaches the catalog one record at a time, in any order. Each record is linked in at
 * once, making its service, node and source if need be, and marks what it changed. Nothing that is
 * marked is freed until changes_publish(), when the catalog is whole again. */
#pragma once

#include "catalog/spellings.h"
#include "catalog/watch.h"

/* How deep a change goes. Each level implies the one before. */
enum change {
    CHANGE_NONE,
    CHANGE_HEALTH,   /* Checks alone. */
    CHANGE_INSTANCE, /* An instance came, went or was redefined. */
    CHANGE_NODE,     /* A node did. */
};

/* When a service, node or source last changed, and what it has yet to publish. */
struct stamp {
    uint64_t health_index, instance_index, node_index;
    enum change pending;
    struct stamp *next_pending;
};

struct source_state {
    struct source source;
    struct stamp stamp;
    struct spellings service_spellings, node_spellings;
    bool known; /* A peering has configured it. */
};

struct service_state {
    struct service service;
    struct stamp stamp;
};

struct node_state {
    struct node node;
    struct stamp stamp;
    Wire__Node *bare; /* Stands in for a local node whose record is missing. */
};

struct instance_state {
    struct instance instance;
    uint64_t noted_round; /* The round of changes in which observers are already to hear of it. */
};

/* All that has changed since the last changes_publish(). */
struct changes {
    struct stamp *sources, *services, *nodes;
    struct notice *notices; /* For observers; in `arena`. */
    struct arena arena;
    bool exports;
};

struct catalog {
    struct db *db;
    struct source_state local;
    struct map peers; /* Of source_state. */

    /* Local ones, by instance_key(). An instance whose checks came first has no record yet. */
    struct map instances, checks;
    struct map nodes_by_id;
    const struct record *exports;

    struct changes changes;
    struct timer *publisher; /* For changes that come outside a commit. */
    uint64_t round;
    uint64_t index;         /* Of the latest change. */
    uint64_t absent_index;  /* Of every topic that does not exist. */
    uint64_t exports_index; /* Of the entry's last change, or of the load. */
    bool loaded, raising_index;

    struct subscriber *observers;
    struct map topics; /* Those that are watched. */
    struct watch *woken;
};

#define SOURCE_STATE(pointer) CONTAINER_OF(pointer, struct source_state, source)
#define SERVICE_STATE(pointer) CONTAINER_OF(pointer, struct service_state, service)
#define NODE_STATE(pointer) CONTAINER_OF(pointer, struct node_state, node)
#define INSTANCE_STATE(pointer) CONTAINER_OF(pointer, struct instance_state, instance)

/* graph.c. Each _obtain finds or makes one, and each _prune frees one if nothing is left in it. */
struct source *source_obtain(struct catalog *catalog, const char *peer);
struct service *service_obtain(struct source *source, const char *name);
struct node *node_obtain(struct source *source, const char *name);
bool source_prune(struct catalog *catalog, struct source *source);
bool service_prune(struct service *service);
bool node_prune(struct node *node);
NEVER_NULL struct instance *instance_new(void);
void instance_free(struct instance *instance);
void instance_link(struct instance *instance, struct service *service, struct node *node,
                   const char *key);
void instance_unlink(struct instance *instance, const char *key);
void source_fini(struct source *source);

/* changes.c */
void mark_source(struct catalog *catalog, struct source *source, enum change change);
void mark_node(struct catalog *catalog, struct node *node, enum change change);
/* These mark their service, node and source too. */
void mark_instance(struct catalog *catalog, struct instance *instance, enum change change);
void mark_instances_of(struct catalog *catalog, struct node *node, enum change change);
void mark_check(struct catalog *catalog, const Wire__Check *check);
void changes_publish(struct catalog *catalog);
void changes_fini(struct catalog *catalog);

/* watch.c. Waking queues a topic's watches, and watches_run() calls them. */
void watches_wake(struct catalog *catalog, struct topic topic);
void watches_run(struct catalog *catalog);

/* local.c and imports.c. Their argument is the catalog. */
extern const struct table node_table, instance_table, check_table, import_table;
void local_fini(struct catalog *catalog);
