/* Waiting for one part of the catalog to change. A watch costs nothing until that part does. */
#pragma once

#include "catalog/catalog.h"

enum topic_kind {
    TOPIC_SERVICE,        /* A service's instances and their nodes. */
    TOPIC_SERVICE_HEALTH, /* The same, and their checks. */
    TOPIC_NODE,           /* A node and its instances. */
    TOPIC_NODE_HEALTH,    /* The same, and their checks. */
    /* The rest take no name. */
    TOPIC_SERVICES, /* Every instance and its node. */
    TOPIC_NODES,    /* Every node. */
    TOPIC_HEALTH,   /* Everything of the source. */
    TOPIC_EXPORTS,  /* The exports entry. Takes no peer either. */
    TOPIC_GRANTS,   /* The same, every part, and which services there are to be granted. */
};

/* Neither the peer nor the name need exist. The name may be in any letter case. */
struct topic {
    enum topic_kind kind;
    const char *peer; /* NULL for our own, or any other view of views.h. */
    const char *name;
};

/* At least 1. It rises with each change to the topic and never falls, not even over a restart. For
 * a topic that does not exist, or has several sources, it may also rise when something else is
 * removed. */
uint64_t catalog_index(const struct catalog *catalog, struct topic topic);

struct watch;

/* `changed` is called after each commit that changes the topic, once the observers have heard. It
 * may add and free watches. The topic is copied. Free every watch before the catalog. */
NEVER_NULL struct watch *catalog_watch(struct catalog *catalog, struct topic topic,
                                       void (*changed)(void *arg), void *arg);
void watch_free(struct watch *watch); /* Accepts NULL. */
