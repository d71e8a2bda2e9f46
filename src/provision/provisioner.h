/* What the files of this folder share. */
#pragma once

#include "catalog/catalog.h"
#include "cluster/cluster.h"
#include "provision/list.h"
#include "provision/messages.h"
#include "provision/provision.h"
#include "provision_records.pb-c.h"

struct provisioner {
    struct db *db;
    struct catalog *catalog;
    struct cluster *cluster;
    struct peerstream *peerstream;

    struct submissions *submissions;
    struct tasks *tasks;
    struct followers *followers;
    struct binding *bindings; /* One for each method, once it serves. */
};

/* Takes `key`. The record's message, or NULL. */
const void *stored_message(const struct db *db, char *key);
