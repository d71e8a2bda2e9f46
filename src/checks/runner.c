#include "checks/runner.h"

#include "base/slices.h"
#include "checks/running.h"
#include "cluster/cluster.h"

struct runner {
    struct db *db;
    const struct catalog *catalog;
    struct cluster *cluster;
    struct prober *prober;
    struct map nodes; /* Those that have a check with a probe, wherever it is run. */
    struct sliced_work *review;
    struct map_walk unreviewed;
};

static bool is_ours_to_run(struct cluster *cluster, const struct checked_node *node)
{
    return node->is_own || (cluster_is_leader(cluster) && !cluster_has_node(cluster, node->name));
}

static struct checked_node *node_add(struct runner *runner, const char *name)
{
    struct checked_node *node = NEW(struct checked_node);

    node->catalog = runner->catalog;
    node->prober = runner->prober;
    node->name = xstrdup(name);
    node->is_own = streq(name, cluster_self(runner->cluster)->node);
    node->is_run = is_ours_to_run(runner->cluster, node);
    node->results = results_new(name, runner->db, runner->catalog);
    map_put(&runner->nodes, name, node);
    return node;
}

static void node_free(void *value)
{
    struct checked_node *node = value;

    map_fini(&node->checks, running_check_free);
    results_free(node->results);
    free(node->name);
    free(node);
}

static void add_check(struct checked_node *node, const Stored__Check *stored)
{
    struct running_check *check = running_check_new(node, stored);

    map_put(&node->checks, stored->check->id, check);
    if (node->is_run)
        running_check_start(check);
}

static void on_check_changed(void *arg, const char *node_name, const char *id)
{
    struct runner *runner = arg;
    const struct check *recorded = catalog_check(runner->catalog, node_name, id);
    const Stored__Check *stored = recorded != NULL ? check_stored(recorded) : NULL;
    bool has_probe = stored != NULL && stored->probe != NULL;
    struct checked_node *node = map_get(&runner->nodes, node_name);
    struct running_check *check = node != NULL ? map_get(&node->checks, id) : NULL;

    if (check != NULL && has_probe && running_check_is_for(check, stored->probe)) {
        if (node->is_run)
            running_check_follow(check, stored);
        return;
    }
    if (check != NULL)
        running_check_free(map_remove(&node->checks, id));
    if (has_probe)
        add_check(node != NULL ? node : node_add(runner, node_name), stored);
    else if (node != NULL && map_count(&node->checks) == 0)
        node_free(map_remove(&runner->nodes, node_name));
}

static bool review_next_node(void *arg)
{
    struct runner *runner = arg;
    struct checked_node *node = map_walk_next(&runner->unreviewed);
    struct running_check *check;

    if (node == NULL || node->is_run == is_ours_to_run(runner->cluster, node))
        return node != NULL;
    node->is_run = !node->is_run;
    MAP_FOREACH(&node->checks, check)
        (node->is_run ? running_check_start : running_check_stop)(check);
    return true;
}

static void on_cluster_changed(void *arg)
{
    struct runner *runner = arg;

    map_walk_start(&runner->unreviewed, &runner->nodes);
    sliced_work_wake(runner->review);
}

struct runner *runner_new(struct db *db, struct catalog *catalog, struct cluster *cluster)
{
    static const struct catalog_observer observer = { .check_changed = on_check_changed };
    struct runner *runner = NEW(struct runner);

    *runner = (struct runner){ db, catalog, cluster, .prober = prober_new() };
    runner->review = sliced_work_new("taking over health checks", review_next_node, runner);
    catalog_observe(catalog, &observer, runner);
    cluster_watch(cluster, on_cluster_changed, runner);
    return runner;
}

void runner_free(struct runner *runner)
{
    sliced_work_free(runner->review);
    map_walk_stop(&runner->unreviewed);
    map_fini(&runner->nodes, node_free);
    prober_free(runner->prober);
    free(runner);
}

static struct running_check *find_running(const struct runner *runner, const char *node_name,
                                          const char *id)
{
    const struct checked_node *node = map_get(&runner->nodes, node_name);

    return node != NULL && node->is_run ? map_get(&node->checks, id) : NULL;
}

void runner_restart(struct runner *runner, const char *node, const char *id)
{
    struct running_check *check = find_running(runner, node, id);

    if (check != NULL)
        running_check_restart(check);
}

void runner_renew(struct runner *runner, const char *node, const char *id)
{
    struct running_check *check = find_running(runner, node, id);

    if (check != NULL)
        running_check_renew(check);
}
