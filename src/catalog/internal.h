/* What the catalog's own files share.
 *
 * A commit reaches the catalog one record at a time, in any order. Each record is linked in at
 * once, making its service, node and source if need be, and marks what it changed. Nothing that is
 * marked is freed until changes_publish(), when the catalog is whole again. */
#pragma once

#include "catalog/detour.h"
#include "catalog/exports.h"
#include "catalog/imports.h"
#include "catalog/patterns.h"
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
    struct spellings node_spellings;
    bool known; /* A peering has configured it. */
    struct catalog_refresh *refresh;
};

/* What decides which grants cover a service. */
enum standing {
    STANDING_ABSENT,
    STANDING_PLAIN,
    STANDING_OTHER,
    STANDING_SPENT,
};

struct service_state {
    struct service service;
    struct stamp stamp;
    struct spelling *spellings;
    size_t leaver_count;    /* Instances that may leave. */
    enum standing standing; /* As observers last heard. */
    bool respelt;           /* Since then. */
};

struct node_state {
    struct node node;
    struct stamp stamp;
    Wire__Node *bare; /* Stands in for a local node whose record is missing. */
    /* By instance_key(), of a local node: each instance whose checks came first, and which has no
     * record yet; and once the node is crowded, all the others too. */
    struct map by_key;
    size_t instance_count;
    bool is_crowded;
    struct catalog_refresh *refresh;
    struct map ids;  /* By ID in lower case. Empty until an instance's ID has a capital. */
    bool noteworthy; /* Observers are to hear of it. */
};

struct instance_state {
    struct instance instance;
    uint32_t noted_round;  /* The round of changes in which observers are already to hear of it. */
    uint8_t health;        /* As it is counted in its service. */
    uint8_t import_health; /* The worst of the checks in an import's record. */
    bool detoured;         /* Its record is not the db's. */
};

/* All that has changed since the last changes_publish(). */
struct changes {
    struct stamp *sources, *services, *nodes;
    struct notice *notices; /* For observers; in `arena`. */
    struct arena arena;
    bool is_load;
    bool exports, entry; /* Any of the exports, and the entry itself. */
};

/* One grant, however often it is given. */
struct grant_rule {
    struct grant grant;
    int given, with_tunnel, with_proxy_protocol;
    char text[];
};

/* The rules for one consumer and one service, which differ in their origin. */
struct grant_cell {
    struct map rules; /* By from_peer. */
};

struct grant_index {
    struct map by_consumer; /* And then by service, in lower case. */
    struct map by_service;  /* The same, the other way round. */
    struct map relays;      /* How many grants have each from_peer. */
    struct pattern_lengths consumer_lengths, origin_lengths;
};

struct catalog {
    struct db *db;
    struct source_state local;
    struct map peers;            /* Of source_state. */
    struct by_peer sorted_peers; /* Of the same sources. */
    struct map namesakes;        /* By a service's key: a by_peer of those that are imported. */
    struct map failover_peers;
    bool merges_imports;
    struct detours detours;
    void *detours_arg;

    struct map nodes_by_id;
    const struct record *exports;
    struct map exports_parts;
    struct grant_index grants;

    struct changes changes;
    struct timer *publisher; /* For changes that come outside a commit. */
    uint32_t round;
    uint64_t index;         /* Of the latest change. */
    uint64_t absent_index;  /* Of every topic that does not exist. */
    uint64_t exports_index; /* Of the entry's last change, or of the load. */
    uint64_t grants_index;
    bool loaded, raising_index;

    struct subscriber *observers;
    struct map topics; /* Those that are watched. */
    struct pattern_lengths watched_patterns;
    struct watch *woken;
};

#define SOURCE_STATE(pointer) CONTAINER_OF(pointer, struct source_state, source)
#define SERVICE_STATE(pointer) CONTAINER_OF(pointer, struct service_state, service)
#define NODE_STATE(pointer) CONTAINER_OF(pointer, struct node_state, node)
#define INSTANCE_STATE(pointer) CONTAINER_OF(pointer, struct instance_state, instance)

/* graph.c. Each _obtain finds or makes one, and each _prune frees one if nothing is left in it. */
struct source *source_obtain(struct catalog *catalog, const char *peer);
struct service *service_obtain(struct catalog *catalog, struct source *source, const char *name);
struct node *node_obtain(struct source *source, const char *name);
bool source_prune(struct catalog *catalog, struct source *source);
bool service_prune(struct catalog *catalog, struct service *service);
bool node_prune(struct node *node);
/* Counts a record that spells the service so in, or out. The second may free the spelling. */
struct spelling *spelling_join(struct service *service, const char *name);
void spelling_leave(struct service *service, const char *name);
NEVER_NULL struct instance *instance_new(void);
void instance_free(struct instance *instance);
void instance_link(struct catalog *catalog, struct instance *instance, struct service *service,
                   struct node *node);
void instance_unlink(struct catalog *catalog, struct instance *instance);
void source_fini(struct catalog *catalog, struct source *source);

/* instance.c */
const char *record_instance_key(const struct record *record);
enum health entry_health_of(const Wire__Entry *entry);
/* Works out its health anew. */
void instance_rate(struct instance *instance);

/* changes.c */
void mark_source(struct catalog *catalog, struct source *source, enum change change);
void mark_node(struct catalog *catalog, struct node *node, enum change change);
/* These mark their service, node and source too. */
void mark_instance(struct catalog *catalog, struct instance *instance, enum change change);
void mark_instances_of(struct catalog *catalog, struct node *node, enum change change);
void mark_check(struct catalog *catalog, const Wire__Check *check);
void mark_grant(struct catalog *catalog, const struct grant *grant);
void changes_publish(struct catalog *catalog);
/* For what is marked outside a table's callback. Not at once: a commit may be under way. */
void changes_publish_soon(struct catalog *catalog);
void changes_fini(struct catalog *catalog);

/* watch.c. Waking queues the watches of a topic, and of each view that it is part of, and
 * watches_run() calls them. */
void watches_wake(struct catalog *catalog, struct topic topic);
void watches_run(struct catalog *catalog);

/* detour.c: the record that an import is to be read from, held for the caller. */
const struct record *detour_record(const struct catalog *catalog, const struct instance *instance);

/* imports.c */
const struct record *import_record(const struct instance *instance); /* The db's. */
/* Takes up detour_record() anew. */
void import_show(struct catalog *catalog, struct instance *instance);

/* refresh.c: marking many instances, the first of them at once and the rest in slices. */
void refresh_source(struct catalog *catalog, struct source *source, enum change change,
                    bool detours, bool all_at_once);
/* Marks the instances of a crowded node. */
void refresh_node(struct catalog *catalog, struct node *node, enum change change);
void refresh_free(struct catalog_refresh *refresh); /* Accepts NULL. */

/* grants.c: it has instances, and each has made its one hop. Accepts NULL. */
bool service_is_spent(const struct service *service);

/* grant_index.c */
extern const Stored__Exports no_exports;
void exports_entry_changed(void *arg, const struct record *old, const struct record *now);
void grants_fini(struct catalog *catalog);

/* The tables' argument is the catalog. */
extern const struct table node_table, instance_table, check_table, import_table, exports_part_table;
void local_fini(struct catalog *catalog);
