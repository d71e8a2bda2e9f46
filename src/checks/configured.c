#include "checks/configured.h"

#include "base/log.h"
#include "base/loop.h"
#include "checks/rename.h"
#include "checks/wanted.h"
#include "cluster/cluster.h"
#include "net/backoff.h"

#define FIRST_RETRY ((int64_t)100)
#define LONGEST_RETRY (2 * SECOND)

struct configured {
    struct db *db;
    struct cluster *cluster;
    struct wanted wanted; /* Its config is NULL while there is none to write. */
    struct renaming renaming;
    agent_done_fn *done;
    void *arg;
    bool started, is_writing;
    struct timer *retry;
    struct backoff backoff;
};

static void finish(struct configured *configured, const struct error *err)
{
    configured->wanted.config = NULL;
    configured->backoff = (struct backoff){ 0 };
    configured->done(configured->arg, err);
}

static bool prepare_services(void *arg, struct batch *batch, struct error *err)
{
    struct configured *configured = arg;

    return wanted_prepare(&configured->wanted, batch, err);
}

static void on_written(void *arg, const struct error *err)
{
    struct configured *configured = arg;

    configured->is_writing = false;
    wanted_fini(&configured->wanted);
    if (err == NULL || err->kind != ERR_UNAVAILABLE) {
        finish(configured, err);
        return;
    }
    log_debug("the configured services must wait: %s", err->text);
    timer_start(configured->retry, backoff_next(&configured->backoff, FIRST_RETRY, LONGEST_RETRY));
}

static void write_services(struct configured *configured)
{
    static const struct write_ops ops = { prepare_services, on_written };
    struct arena arena = { 0 };

    db_submit(configured->db, node_scope(&arena, configured->wanted.node->name, NULL), &ops,
              configured);
    arena_fini(&arena);
}

static bool prepare_rename(void *arg, struct batch *batch, struct error *err)
{
    struct configured *configured = arg;

    return renaming_prepare(&configured->renaming, batch, err) ||
           failure_in(err, "cannot move the services of this gateway's former node %s",
                      configured->renaming.former);
}

static void on_renamed(void *arg, const struct error *err)
{
    struct configured *configured = arg;

    renaming_fini(&configured->renaming);
    if (err != NULL) {
        on_written(configured, err);
        return;
    }
    log_info("what was registered with this gateway has moved from node %s to %s",
             configured->renaming.former, configured->renaming.self->name);
    cluster_forget_former_node(configured->cluster);
    write_services(configured);
}

static void try_writing(void *arg)
{
    static const struct write_ops rename_ops = { prepare_rename, on_renamed };
    struct configured *configured = arg;

    if (!configured->started || configured->is_writing || configured->wanted.config == NULL)
        return;
    configured->is_writing = true;
    configured->renaming.former = cluster_former_node(configured->cluster);
    if (configured->renaming.former != NULL)
        db_submit(configured->db, (struct scope){ 0 }, &rename_ops, configured);
    else
        write_services(configured);
}

struct configured *configured_new(const Wire__Node *node, struct db *db,
                                  const struct catalog *catalog, struct cluster *cluster)
{
    struct configured *configured = NEW(struct configured);

    *configured = (struct configured){
        .db = db,
        .cluster = cluster,
        .wanted = { .catalog = catalog, .node = node },
        .renaming = { .catalog = catalog, .self = node },
        .retry = timer_new(try_writing, configured),
    };
    return configured;
}

void configured_free(struct configured *configured)
{
    if (configured->wanted.config != NULL)
        finish(configured, &(struct error){ ERR_UNAVAILABLE, "shutting down" });
    timer_free(configured->retry);
    free(configured);
}

void configured_start(struct configured *configured)
{
    configured->started = true;
    try_writing(configured);
}

void configured_set(struct configured *configured, const struct config *config, agent_done_fn *done,
                    void *arg)
{
    configured->wanted.config = config;
    configured->done = done;
    configured->arg = arg;
    try_writing(configured);
}
