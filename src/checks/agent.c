#include "checks/agent.h"

#include "checks/configured.h"
#include "checks/runner.h"
#include "checks/stage.h"
#include "cluster/cluster.h"
#include "store/actor.h"

struct agent {
    struct db *db;
    const struct catalog *catalog;
    struct cluster *cluster;
    Wire__Node node;
    struct configured *configured;
    struct runner *runner;
    struct arena arena;
};

/* One request, until its write is done. Each `prepare` below uses the fields that it needs. */
struct agent_change {
    struct agent *agent;
    const Wire__Node *node;
    struct registration registration;
    const char *id, *text;
    enum health health;
    bool enable;
    void (*wind_clocks)(struct agent_change *change); /* May be NULL. */
    struct write_ops ops;
    agent_done_fn *done;
    void *arg;
    struct arena arena;
};

static void on_cluster_changed(void *arg)
{
    const struct agent *agent = arg;

    if (cluster_is_ready(agent->cluster))
        configured_start(agent->configured);
}

struct agent *agent_new(const char *node_address, struct db *db, struct catalog *catalog,
                        const struct auth *auth, struct cluster *cluster)
{
    struct agent *agent = NEW(struct agent);

    *agent = (struct agent){
        .db = db, .catalog = catalog, .cluster = cluster, .node = WIRE__NODE__INIT
    };
    agent->node.name = arena_strdup(&agent->arena, cluster_self(cluster)->node);
    agent->node.address = arena_strdup(&agent->arena, node_address);
    agent->node.datacenter = arena_strdup(&agent->arena, cluster_datacenter(cluster));
    agent->configured = configured_new(&agent->node, db, catalog, auth, cluster);
    agent->runner = runner_new(db, catalog, cluster);
    cluster_watch(cluster, on_cluster_changed, agent);
    return agent;
}

void agent_free(struct agent *agent)
{
    if (agent == NULL)
        return;
    runner_free(agent->runner);
    configured_free(agent->configured);
    arena_fini(&agent->arena);
    free(agent);
}

Wire__Node agent_node(const struct agent *agent)
{
    const struct actor *actor = actor_present();
    Wire__Node node = agent->node;

    if (actor != NULL && !is_empty(actor->node) && !streq(actor->node, node.name)) {
        node.name = actor->node;
        node.address = actor->node_address;
    }
    return node;
}

void agent_configure(struct agent *agent, const struct config *config, agent_done_fn *done,
                     void *arg)
{
    configured_set(agent->configured, config, done, arg);
    on_cluster_changed(agent);
}

static struct agent_change *change_new(struct agent *agent, const char *id, agent_done_fn *done,
                                       void *arg)
{
    struct agent_change *change = NEW(struct agent_change);
    const Wire__Node node = agent_node(agent);

    *change = (struct agent_change){ .agent = agent, .done = done, .arg = arg };
    change->id = arena_strdup(&change->arena, id);
    change->node = pb_copy(&change->arena, &node);
    change->registration = (struct registration){ .node = change->node,
                                                  .keep_node = true,
                                                  .origin = STORED__ORIGIN__ORIGIN_AGENT };
    return change;
}

static void on_change_done(void *arg, const struct error *err)
{
    struct agent_change *change = arg;

    if (err == NULL && change->wind_clocks != NULL)
        change->wind_clocks(change);
    change->done(change->arg, err);
    arena_fini(&change->arena);
    free(change);
}

static void change_submit(struct agent_change *change, struct scope scope,
                          bool (*prepare)(void *arg, struct batch *batch, struct error *err))
{
    /* A TTL must not run out because writes are slow or fail. A limited token is judged first. */
    if (change->wind_clocks != NULL && (actor_present() == NULL || !actor_present()->is_limited)) {
        change->wind_clocks(change);
        change->wind_clocks = NULL;
    }
    change->ops = (struct write_ops){ prepare, on_change_done };
    db_submit(change->agent->db, scope, &change->ops, change);
}

/* Of one instance, or of the whole node if the ID is empty. */
static struct scope scope_of(struct agent_change *change, const char *service_id)
{
    return node_scope(&change->arena, change->node->name, is_empty(service_id) ? NULL : service_id);
}

const struct instance *agent_find_service(const struct agent *agent, const char *id,
                                          struct error *err)
{
    const char *node = agent_node(agent).name;
    const struct instance *instance = catalog_instance(agent->catalog, node, id);

    if (instance == NULL)
        error_set(err, ERR_NOT_FOUND,
                  "node %s has no service with the ID \"%.200s\"; /v1/agent/services lists its IDs",
                  node, id);
    return instance;
}

static const struct check *find_check(const struct agent *agent, const char *id, struct error *err)
{
    const char *node = agent_node(agent).name;
    const struct check *check = catalog_check(agent->catalog, node, id);

    if (check == NULL)
        error_set(err, ERR_NOT_FOUND,
                  "node %s has no check with the ID \"%.200s\"; /v1/agent/checks lists its IDs",
                  node, id);
    return check;
}

static struct scope scope_of_check(struct agent_change *change)
{
    const struct agent *agent = change->agent;
    const struct check *check = catalog_check(agent->catalog, change->node->name, change->id);

    return scope_of(change, check != NULL ? check_stored(check)->check->service_id : NULL);
}

/* A member says where its own node is. A token's node is where it last registered from. */
static void follow_address(const struct agent_change *change, struct batch *batch,
                           struct registration *registration)
{
    const struct node *present = catalog_node(change->agent->catalog, NULL, change->node->name);

    if (present == NULL || cluster_has_node(change->agent->cluster, present->name) ||
        streq(node_message(present)->address, change->node->address))
        return;
    Wire__Node *moved = pb_copy(batch_arena(batch), node_message(present));
    moved->address = change->node->address;
    registration->node = moved;
    registration->keep_node = false;
}

static bool prepare_registration(void *arg, struct batch *batch, struct error *err)
{
    const struct agent_change *change = arg;
    const struct catalog *catalog = change->agent->catalog;
    struct registration registration = change->registration;

    for (size_t i = 0; i < registration.check_count; i++) {
        const struct check *present =
            catalog_check(catalog, change->node->name, registration.checks[i]->check->id);

        if (present != NULL)
            batch_touch(batch, present->record);
    }
    follow_address(change, batch, &registration);
    return stage_registration(catalog, batch, &registration, true, err);
}

static void restart_checks(struct agent_change *change)
{
    for (size_t i = 0; i < change->registration.check_count; i++)
        runner_restart(change->agent->runner, change->node->name,
                       change->registration.checks[i]->check->id);
}

static void submit_registration(struct agent_change *change, const Stored__Check *const *checks,
                                size_t count)
{
    Stored__Check **copies = ARENA_ARRAY(&change->arena, Stored__Check *, count);

    for (size_t i = 0; i < count; i++)
        copies[i] = pb_copy(&change->arena, checks[i]);
    change->wind_clocks = restart_checks;
    change->registration.checks = copies;
    change->registration.check_count = count;
    change_submit(change, registration_scope(&change->arena, &change->registration),
                  prepare_registration);
}

void agent_register_service(struct agent *agent, const struct service_definition *definition,
                            bool replace_checks, agent_done_fn *done, void *arg)
{
    struct agent_change *change = change_new(agent, definition->service->id, done, arg);

    change->registration.service = pb_copy(&change->arena, definition->service);
    change->registration.replace_checks = replace_checks;
    submit_registration(change, (const Stored__Check *const *)definition->checks,
                        definition->check_count);
}

void agent_register_check(struct agent *agent, const Stored__Check *check, agent_done_fn *done,
                          void *arg)
{
    struct agent_change *change = change_new(agent, check->check->id, done, arg);

    submit_registration(change, &check, 1);
}

static bool prepare_service_removal(void *arg, struct batch *batch, struct error *err)
{
    const struct agent_change *change = arg;
    const struct instance *instance = agent_find_service(change->agent, change->id, err);

    catalog_remove_instance(batch, instance);
    return instance != NULL;
}

void agent_deregister_service(struct agent *agent, const char *id, agent_done_fn *done, void *arg)
{
    struct agent_change *change = change_new(agent, id, done, arg);

    change_submit(change, scope_of(change, id), prepare_service_removal);
}

static bool prepare_check_removal(void *arg, struct batch *batch, struct error *err)
{
    const struct agent_change *change = arg;
    const struct check *check = find_check(change->agent, change->id, err);

    catalog_remove_check(batch, check);
    return check != NULL;
}

void agent_deregister_check(struct agent *agent, const char *id, agent_done_fn *done, void *arg)
{
    struct agent_change *change = change_new(agent, id, done, arg);

    change_submit(change, scope_of_check(change), prepare_check_removal);
}

static bool prepare_report(void *arg, struct batch *batch, struct error *err)
{
    const struct agent_change *change = arg;
    const struct check *check = find_check(change->agent, change->id, err);

    if (check == NULL)
        return false;
    if (!is_ttl(check_stored(check)->probe))
        return failure(err, ERR_INVALID,
                       "check \"%.200s\" has no TTL; only a TTL check takes reports", change->id);
    stage_report(batch, check, change->health, change->text);
    return true;
}

static void renew_check(struct agent_change *change)
{
    runner_renew(change->agent->runner, change->node->name, change->id);
}

void agent_update_check(struct agent *agent, const char *id, enum health health, const char *output,
                        agent_done_fn *done, void *arg)
{
    struct agent_change *change = change_new(agent, id, done, arg);

    change->health = health;
    change->text = arena_strdup(&change->arena, output);
    change->wind_clocks = renew_check;
    change_submit(change, scope_of_check(change), prepare_report);
}

/* The IDs are those by which Consul and its clients recognise maintenance. */
static bool prepare_maintenance(void *arg, struct batch *batch, struct error *err)
{
    const struct agent_change *change = arg;
    const struct agent *agent = change->agent;
    bool whole_node = is_empty(change->id);
    Wire__Check check = WIRE__CHECK__INIT;
    Stored__Check stored = STORED__CHECK__INIT;
    struct registration registration = change->registration;

    if (!whole_node && agent_find_service(agent, change->id, err) == NULL)
        return false;
    check.id = whole_node
                   ? NODE_MAINTENANCE_ID
                   : arena_printf(batch_arena(batch), SERVICE_MAINTENANCE_PREFIX "%s", change->id);
    if (!change->enable) {
        catalog_remove_check(batch, catalog_check(agent->catalog, change->node->name, check.id));
        return true;
    }
    check.name = whole_node ? "Node Maintenance Mode" : "Service Maintenance Mode";
    check.service_id = (char *)change->id;
    check.status = "critical";
    check.type = MAINTENANCE_TYPE;
    check.notes = (char *)change->text;
    stored.check = &check;
    registration.checks = (Stored__Check *[]){ &stored };
    registration.check_count = 1;
    return catalog_register(agent->catalog, batch, &registration, err);
}

void agent_set_maintenance(struct agent *agent, const char *service_id, bool enable,
                           const char *reason, agent_done_fn *done, void *arg)
{
    struct agent_change *change =
        change_new(agent, service_id != NULL ? service_id : "", done, arg);

    change->enable = enable;
    change->text = arena_strdup(&change->arena, is_empty(reason) ? "No reason was given." : reason);
    change_submit(change, scope_of(change, service_id), prepare_maintenance);
}
