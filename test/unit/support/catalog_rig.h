/* A catalog on a store in memory, with writes that have finished when they return. */
#pragma once

#include "catalog/write.h"

struct rig {
    struct memory_disk *disk;
    struct db *db;
    struct catalog *catalog;
    struct error err; /* Of the last write that failed. */
};

/* cmocka's setup and teardown. The state is a struct rig. */
int rig_setup(void **state);
int rig_teardown(void **state);
#define RIGGED(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* Loads a new catalog from what was committed. */
void rig_restart(struct rig *rig);

/* Runs the loop until deferred work and the writes that it starts are done. */
void rig_settle(struct rig *rig);
bool rig_write(struct rig *rig, bool (*prepare)(void *arg, struct batch *batch, struct error *err),
               void *arg);

bool rig_register(struct rig *rig, struct registration registration);
/* An instance, with the check "ID-up" unless `status` is NULL. */
bool rig_put(struct rig *rig, const char *node, const char *service, const char *id,
             const char *status);
/* With a NULL `id`, the whole node. */
void rig_remove(struct rig *rig, const char *node, const char *id);
void rig_import_entry(struct rig *rig, const char *peer, const Wire__Entry *entry);
/* An instance on the node "far-1", with one check. */
void rig_import(struct rig *rig, const char *peer, const char *name, const char *id,
                const char *status);
void rig_drop_imports(struct rig *rig, const char *peer);

/* Messages that borrow their strings. */
Wire__Node sample_node(const char *name);
Wire__Service sample_service(const char *name, const char *id);
Wire__Check sample_check(const char *id, const char *service_id, const char *status);
