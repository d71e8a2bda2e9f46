/* What both directions work with, for as long as this gateway leads. All is borrowed. */
#pragma once

#include "catalog/catalog.h"
#include "kubernetes/cache.h"
#include "kubernetes/problems.h"

struct kube_site {
    struct db *db;
    const struct catalog *catalog;
    const char *datacenter;
    struct kube_server *server;
    struct kube_cache *cache;
    struct kube_problems *problems;
};
