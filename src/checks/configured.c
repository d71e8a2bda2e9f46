#include "checks/configured.h"

#include <strings.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "checks/rename.h"
#include "checks/stage.h"
#include "cluster/cluster.h"
#include "net/backoff.h"

#define FIRST_RETRY ((int64_t)100)
#define LONGEST_RETRY (2 * SECOND)

/* One --config. Checks that were written apart from their service have been put with it. */
struct wanted {
    struct map services;        /* struct registration, by service ID. */
    struct map checks;          /* Stored__Check, by ID. */
    struct registration others; /* The node itself, and checks of no service in the config. */
    const char **places;        /* "FILE:LINE", for each of those checks. */
    struct map_cursor unstaged; /* Of `services`, while it is being written. */
    agent_done_fn *done;
    void *arg;
    struct arena arena;
};

struct configured {
    const Wire__Node *node;
    struct db *db;
    const struct catalog *catalog;
    struct cluster *cluster;
    bool started;
    struct wanted *waiting, *writing;
    struct timer *retry;
    struct backoff backoff;
};

static void add_check(struct wanted *wanted, struct registration *to, const Stored__Check *check)
{
    size_t count = to->check_count++;
    Stored__Check **checks =
        arena_grow(&wanted->arena, (void *)to->checks, count, sizeof(Stored__Check *));

    to->checks = checks;
    checks[count] = pb_copy(&wanted->arena, check);
    map_put(&wanted->checks, check->check->id, checks[count]);
}

static struct wanted *wanted_new(const Wire__Node *node, const struct config *config)
{
    struct wanted *wanted = NEW(struct wanted);

    wanted->others = (struct registration){ .node = node,
                                            .keep_node = true,
                                            .origin = STORED__ORIGIN__ORIGIN_CONFIG };
    for (size_t i = 0; i < config->services.count; i++) {
        const struct service_definition *definition = &config->definitions[i];
        struct registration *service =
            arena_copy(&wanted->arena, &wanted->others, sizeof(*service));

        service->service = pb_copy(&wanted->arena, definition->service);
        for (size_t j = 0; j < definition->check_count; j++)
            add_check(wanted, service, definition->checks[j]);
        map_put(&wanted->services, service->service->id, service);
    }
    wanted->places = ARENA_ARRAY(&wanted->arena, const char *, config->checks.count);
    for (size_t i = 0; i < config->checks.count; i++) {
        const struct config_item *item = &config->checks.items[i];
        const Stored__Check *check = config->check_definitions[i];
        struct registration *service = map_get(&wanted->services, check->check->service_id);

        if (service == NULL)
            wanted->places[wanted->others.check_count] =
                arena_printf(&wanted->arena, "%s:%d", item->file, item->line);
        add_check(wanted, service != NULL ? service : &wanted->others, check);
    }
    return wanted;
}

static void wanted_end(struct wanted *wanted, const struct error *err)
{
    if (wanted == NULL)
        return;
    wanted->done(wanted->arg, err);
    map_fini(&wanted->services, NULL);
    map_fini(&wanted->checks, NULL);
    arena_fini(&wanted->arena);
    free(wanted);
}

static bool is_dropped(const struct wanted *wanted, const struct instance *instance)
{
    const Stored__Instance *stored = instance_stored(instance);

    return stored->origin == STORED__ORIGIN__ORIGIN_CONFIG &&
           map_get(&wanted->services, stored->service->id) == NULL;
}

static void remove_dropped_checks(const struct wanted *wanted, struct batch *batch,
                                  const struct check *checks)
{
    const struct check *check;

    DL_FOREACH(checks, check)
        if (check_stored(check)->origin == STORED__ORIGIN__ORIGIN_CONFIG &&
            map_get(&wanted->checks, check_stored(check)->check->id) == NULL)
            catalog_remove_check(batch, check);
}

static void remove_dropped(const struct wanted *wanted, struct batch *batch,
                           const struct node *node)
{
    const struct instance *instance;

    remove_dropped_checks(wanted, batch, node->checks);
    DL_FOREACH(node->instances, instance) {
        if (is_dropped(wanted, instance))
            catalog_remove_instance(batch, instance);
        else if (map_get(&wanted->services, instance_service(instance)->id) == NULL)
            remove_dropped_checks(wanted, batch, instance->checks);
    }
}

static bool refuse_orphans(const struct configured *configured, struct error *err)
{
    const struct registration *others = &configured->writing->others;

    for (size_t i = 0; i < others->check_count; i++) {
        const Wire__Check *check = others->checks[i]->check;
        const struct instance *instance =
            catalog_instance(configured->catalog, configured->node->name, check->service_id);

        if (!is_empty(check->service_id) &&
            (instance == NULL || is_dropped(configured->writing, instance)))
            return failure(
                err, ERR_INVALID,
                "%s: check \"%s\" belongs to service \"%s\", which is not defined; define "
                "it, or remove the check",
                configured->writing->places[i], check->id, check->service_id);
    }
    return true;
}

/* The address is ours to say. Metadata that was given through the catalog API stays. */
static bool stage_node(const struct configured *configured, struct batch *batch,
                       const struct node *present, struct error *err)
{
    struct registration registration = configured->writing->others;
    Wire__Node node = present != NULL ? *node_message(present) : *configured->node;

    node.address = configured->node->address;
    node.datacenter = configured->node->datacenter;
    registration.node = &node;
    registration.keep_node = false;
    return stage_registration(configured->catalog, batch, &registration, false, err);
}

/* The first round removes, each of the next stages one service, and the last the node. */
static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    const struct configured *configured = arg;
    struct wanted *wanted = configured->writing;
    const struct node *node = catalog_node(configured->catalog, NULL, configured->node->name);

    if (batch_round(batch) == 0) {
        if (!refuse_orphans(configured, err))
            return false;
        if (node != NULL)
            remove_dropped(wanted, batch, node);
        wanted->unstaged = (struct map_cursor){ .next = wanted->services.entries };
    }
    const struct registration *service = map_next(&wanted->unstaged);
    if (service == NULL)
        return stage_node(configured, batch, node, err);
    batch_continue(batch);
    /* In its own round, so that it is never seen between its old checks and its new ones. */
    const struct instance *present =
        catalog_instance(configured->catalog, configured->node->name, service->service->id);
    if (present != NULL)
        remove_dropped_checks(wanted, batch, present->checks);
    return stage_registration(configured->catalog, batch, service, false, err) ||
           failure_in(err, "service \"%s\"", service->service->id);
}

static void on_written(void *arg, const struct error *err)
{
    struct configured *configured = arg;
    struct wanted *written = configured->writing;
    bool may_pass = err != NULL && err->kind == ERR_UNAVAILABLE;

    configured->writing = NULL;
    if (may_pass && configured->waiting == NULL) {
        log_debug("the configured services must wait: %s", err->text);
        configured->waiting = written;
    } else {
        configured->backoff = (struct backoff){ 0 };
        wanted_end(written, err);
    }
    timer_start(configured->retry,
                may_pass ? backoff_next(&configured->backoff, FIRST_RETRY, LONGEST_RETRY) : 0);
}

static void write_services(struct configured *configured)
{
    static const struct write_ops ops = { prepare, on_written };

    db_submit(configured->db, node_scope(&configured->writing->arena, configured->node->name, NULL),
              &ops, configured);
}

static bool prepare_rename(void *arg, struct batch *batch, struct error *err)
{
    const struct configured *configured = arg;
    const char *former = cluster_former_node(configured->cluster);

    /* A member that has taken the name since runs what is there. */
    return (cluster_has_node(configured->cluster, former) &&
            strcasecmp(former, configured->node->name) != 0) ||
           stage_rename(configured->catalog, batch, former, configured->node, err) ||
           failure_in(err, "cannot move the services of this gateway's former node %s", former);
}

static void on_renamed(void *arg, const struct error *err)
{
    struct configured *configured = arg;

    if (err != NULL) {
        on_written(configured, err);
        return;
    }
    log_info("what was registered with this gateway has moved from node %s to %s",
             cluster_former_node(configured->cluster), configured->node->name);
    cluster_forget_former_node(configured->cluster);
    write_services(configured);
}

static void write_next(void *arg)
{
    static const struct write_ops rename_ops = { prepare_rename, on_renamed };
    struct configured *configured = arg;

    if (!configured->started || configured->writing != NULL || configured->waiting == NULL)
        return;
    configured->writing = configured->waiting;
    configured->waiting = NULL;
    if (cluster_former_node(configured->cluster) != NULL)
        db_submit(configured->db, (struct scope){ 0 }, &rename_ops, configured);
    else
        write_services(configured);
}

struct configured *configured_new(const Wire__Node *node, struct db *db,
                                  const struct catalog *catalog, struct cluster *cluster)
{
    struct configured *configured = NEW(struct configured);

    *configured =
        (struct configured){ .node = node, .db = db, .catalog = catalog, .cluster = cluster };
    configured->retry = timer_new(write_next, configured);
    return configured;
}

void configured_free(struct configured *configured)
{
    wanted_end(configured->waiting, &(struct error){ ERR_UNAVAILABLE, "shutting down" });
    timer_free(configured->retry);
    free(configured);
}

void configured_start(struct configured *configured)
{
    configured->started = true;
    write_next(configured);
}

void configured_set(struct configured *configured, const struct config *config, agent_done_fn *done,
                    void *arg)
{
    struct wanted *replaced = configured->waiting;

    configured->waiting = wanted_new(configured->node, config);
    configured->waiting->done = done;
    configured->waiting->arg = arg;
    wanted_end(replaced, &(struct error){ ERR_UNAVAILABLE, "a newer configuration replaced it" });
    write_next(configured);
}
