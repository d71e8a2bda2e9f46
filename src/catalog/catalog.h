/* Services in memory: ours, and those imported from each peer. It is a view of the db's records, so
 * everything here is read-only and borrowed until the next commit. Records stay packed, so a
 * message is borrowed only until the caller returns to the loop: see record_message(). */
#pragma once

#include "base/id.h"
#include "base/map.h"
#include "catalog_records.pb-c.h"
#include "store/db.h"

struct catalog;

/* Of a service, a node or an instance's ID, in bytes. */
#define LONGEST_NAME 1024

/* From best to worst. */
enum health {
    HEALTH_PASSING,
    HEALTH_WARNING,
    HEALTH_CRITICAL,
};

const char *health_name(enum health health);
/* Anything but "passing" and "warning" is critical. */
enum health health_parse(const char *status);

/* What the peerings tell the catalog about reading a peer's imports. Costs a peer that has no
 * imports next to nothing. */
struct source_settings {
    bool use_wan_addresses; /* HTTP and DNS give each instance's `wan` address. */
    bool use_tunnels;       /* They give a local port for each that is tunnelled: see detour.h. */
    bool stale;             /* Every instance reads as critical. */
    int64_t unlinked_at_ms; /* The date since which there is no link, or zero. It wakes nobody. */
};

/* This cluster, or one peer. */
struct source {
    char *peer;          /* NULL for our own. */
    struct map services; /* By their keys. Only those with an instance. */
    struct map nodes;    /* By name. */
    size_t instance_count;
    size_t stored_bytes;  /* Of its imports' records. */
    struct digest digest; /* The sum of its imports' digests. */
    struct source_settings settings;
};

/* Names that differ only in letter case are one service. */
struct service {
    char *key;  /* The name in lower case. */
    char *name; /* Of its instances' spellings, the last in byte order. */
    struct source *source;
    struct map instances; /* By instance_key(). */
    size_t proxy_count;   /* Instances that have a kind: proxies and gateways. */
    size_t health_counts[HEALTH_CRITICAL + 1]; /* As far as observers have heard. */
};

/* The lists below are utlist's: walk them with DL_FOREACH. */
struct node {
    char *name;
    struct source *source;
    const struct record *record; /* Holds a Wire__Node. NULL for a peer's: see node_message(). */
    struct instance *instances;
    struct check *checks; /* Those of the whole node, and of none of its instances. */
};

struct instance {
    struct service *service;
    const struct record *record; /* Holds a Stored__Instance or a Stored__Import. */
    struct node *node;
    struct check *checks;         /* Its own. An import's are in its record instead. */
    struct instance *prev, *next; /* On its node. */
};

/* A local check. */
struct check {
    const struct record *record; /* Holds a Stored__Check. */
    struct check *prev, *next;
    enum health health;
};

static inline const Stored__Check *check_stored(const struct check *check)
{
    return record_message(check->record);
}

/* Of one of our own. */
static inline const Stored__Instance *instance_stored(const struct instance *instance)
{
    return record_message(instance->record);
}

/* Identifies an instance within its service. The caller frees it. */
NEVER_NULL char *instance_key(const char *node, const char *id);
const char *instance_own_key(const struct instance *instance);
const Wire__Node *instance_node(const struct instance *instance);
const Wire__Service *instance_service(const struct instance *instance);
/* Its own checks and its node's, or those that came with an import. */
size_t instance_check_count(const struct instance *instance);
/* The worst of those; critical if its source is stale. It is kept, not worked out. */
enum health instance_health(const struct instance *instance);

/* Visits those same checks, its node's first, each with the record that holds it. */
void instance_each_check(const struct instance *instance,
                         void (*visit)(void *arg, const Wire__Check *check,
                                       const struct record *record),
                         void *arg);

/* What HTTP and DNS give out, with use_wan_addresses applied. */
struct endpoint {
    const char *address; /* Empty means that of its node: node_address(). */
    int32_t port;
};

struct endpoint instance_endpoint(const struct instance *instance);
struct endpoint service_endpoint(const struct source *source, const Wire__Node *node,
                                 const Wire__Service *service);
const char *node_address(const struct source *source, const Wire__Node *node);
const Wire__Endpoint *service_wan_endpoint(const Wire__Service *service);  /* Or NULL. */
const Wire__NamedPort *service_default_port(const Wire__Service *service); /* Or NULL. */

/* All of the above shows a detoured import at its local port. These four do not. */

/* As the peer sent it, or NULL for one of our own. */
const Wire__Entry *instance_as_imported(const struct instance *instance);
/* An import that its exporter lets us reach. */
bool instance_is_tunnelled(const struct instance *instance);
enum health instance_real_health(const struct instance *instance);
/* Where it listens, at its node's address if it has none. An empty or NULL `port_name` means the
 * default port. False if it has no such port. */
MUST_USE bool instance_real_endpoint(const struct instance *instance, const char *port_name,
                                     struct endpoint *endpoint);

/* Its ID has a capital, and another on its node differs from it only in letter case. */
bool instance_has_rival(const struct instance *instance);

/* A peer's node is as its latest instance describes it. */
const Wire__Node *node_message(const struct node *node);
const struct record *node_record(const struct node *node); /* Holds that message. */

/* Adds the catalog's tables to the db, which is not open yet. */
NEVER_NULL struct catalog *catalog_new(struct db *db);
void catalog_free(struct catalog *catalog);

/* `peer` is NULL for our own. Each returns NULL when there is nothing. A service's name may be in
 * any letter case. */
const struct source *catalog_source(const struct catalog *catalog, const char *peer);
const struct service *catalog_service(const struct catalog *catalog, const char *peer,
                                      const char *name);
const struct node *catalog_node(const struct catalog *catalog, const char *peer, const char *name);
/* For clients: the one of that very name, or else one that differs only in letter case. */
const struct node *catalog_node_any_case(const struct catalog *catalog, const char *peer,
                                         const char *name);
/* Local ones, or NULL. */
const struct instance *catalog_instance(const struct catalog *catalog, const char *node,
                                        const char *id);
const struct check *catalog_check(const struct catalog *catalog, const char *node, const char *id);

/* The entry alone; grants.h knows the parts too. Never NULL: empty if there is none. */
const Stored__Exports *catalog_exports(const struct catalog *catalog);
/* The record that holds them, or NULL. */
const struct record *catalog_exports_record(const struct catalog *catalog);

bool catalog_knows_peer(const struct catalog *catalog, const char *peer);
/* The known peers' names, sorted and ending with NULL. The caller frees the array. */
NEVER_NULL const char **catalog_peers(const struct catalog *catalog);

/* Makes `peer` known, as a datacenter too, or with NULL settings unknown. May be called from a
 * table's callbacks or outside a commit. If anything differs, watches and observers hear of it: of
 * a known peer with many imports, in slices. */
void catalog_configure_peer(struct catalog *catalog, const char *peer,
                            const struct source_settings *settings);

struct grant;

/* Hears of every change, once the catalog is whole again. Any of these may be NULL. Of the first
 * load it hears no nodes, and only the checks that a gateway runs or makes, whose IDs begin with
 * '_'. */
struct catalog_observer {
    /* The instance with this key came, went, or changed in anything that it reads as, including its
     * node, checks and source's settings. The strings are borrowed for the call. */
    void (*instance_changed)(void *arg, const char *peer, const char *service, const char *key);
    /* It came, went, is spelt otherwise, or became or ceased to be plain or fit to relay. */
    void (*service_changed)(void *arg, const char *peer, const char *service);
    /* It came, went or changed, or its own checks did. */
    void (*node_changed)(void *arg, const char *peer, const char *node);
    void (*exports_changed)(void *arg); /* The entry, or a part. */
    /* It came, went, or has other rights. */
    void (*grant_changed)(void *arg, const struct grant *grant);
    void (*settled)(void *arg); /* After each run of the others. */
    /* A local check came, went or changed. */
    void (*check_changed)(void *arg, const char *node, const char *id);
};

/* For the catalog's whole life. */
void catalog_observe(struct catalog *catalog, const struct catalog_observer *observer, void *arg);
