#include "checks/configured.h"

#include "auth/auth.h"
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
    char *former;  /* The node that `renaming` empties, or NULL. */
    bool is_swept; /* Of copies under another name, since the start or the last restore. */
    agent_done_fn *done;
    void *arg;
    bool started, is_writing;
    struct timer *retry;
    struct backoff backoff;
};

static bool is_alone(const struct configured *configured)
{
    return is_empty(cluster_self(configured->cluster)->id);
}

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
    configured->is_swept |= err == NULL;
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

    configured->wanted.sweeps = is_alone(configured) && !configured->is_swept;
    db_submit(configured->db,
              configured->wanted.sweeps ? (struct scope){ 0 }
                                        : node_scope(&arena, configured->wanted.node->name, NULL),
              &ops, configured);
    arena_fini(&arena);
}

static const struct record *saver_record(const struct configured *configured)
{
    return is_alone(configured) ? db_get(configured->db, SAVER_TABLE) : NULL;
}

/* A lone gateway succeeds the one that saved a restored snapshot, unless it has a node of its own
 * in that snapshot, as another member would. */
static const char *former_node(const struct configured *configured)
{
    const struct wanted *wanted = &configured->wanted;
    const struct record *record = saver_record(configured);
    const Wire__Node *saver = record != NULL ? record_message(record) : NULL;
    const struct node *own = catalog_node(wanted->catalog, NULL, wanted->node->name);

    if (saver == NULL || auth_names_node(wanted->auth, saver->name) ||
        (own != NULL && own->record != NULL && own->record->create_index <= record->modify_index))
        return cluster_former_node(configured->cluster);
    return saver->name;
}

static bool prepare_rename(void *arg, struct batch *batch, struct error *err)
{
    struct configured *configured = arg;

    if (batch_round(batch) == 0) {
        replace_string(&configured->former, former_node(configured));
        configured->renaming.former = configured->former;
        batch_remove(batch, DB_KEY(SAVER_TABLE));
    }
    return configured->former == NULL || renaming_prepare(&configured->renaming, batch, err) ||
           failure_in(err, "cannot move the services of this gateway's former node %s",
                      configured->former);
}

static void on_renamed(void *arg, const struct error *err)
{
    struct configured *configured = arg;

    renaming_fini(&configured->renaming);
    if (err != NULL) {
        on_written(configured, err);
        return;
    }
    if (configured->former != NULL)
        log_info("what was registered with this gateway has moved from node %s to %s",
                 configured->former, configured->renaming.self->name);
    configured->is_swept = false;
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
    if (cluster_former_node(configured->cluster) != NULL || saver_record(configured) != NULL)
        db_submit(configured->db, (struct scope){ 0 }, &rename_ops, configured);
    else
        write_services(configured);
}

struct configured *configured_new(const Wire__Node *node, struct db *db,
                                  const struct catalog *catalog, const struct auth *auth,
                                  struct cluster *cluster)
{
    static const struct table saver_table = { .name = SAVER_TABLE,
                                              .type = &wire__node__descriptor };
    struct configured *configured = NEW(struct configured);

    *configured = (struct configured){
        .db = db,
        .cluster = cluster,
        .wanted = { .catalog = catalog, .auth = auth, .node = node },
        .renaming = { .catalog = catalog, .self = node },
        .retry = timer_new(try_writing, configured),
    };
    db_add_table(db, &saver_table, NULL);
    return configured;
}

void configured_free(struct configured *configured)
{
    if (configured->wanted.config != NULL)
        finish(configured, &(struct error){ ERR_UNAVAILABLE, "shutting down" });
    timer_free(configured->retry);
    free(configured->former);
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
