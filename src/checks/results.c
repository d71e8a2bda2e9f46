#include "checks/results.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "checks/stage.h"
#include "net/backoff.h"

#define MAX_PER_WRITE 100
#define FIRST_RETRY ((int64_t)200)
#define LONGEST_RETRY (2 * SECOND)

struct result {
    enum health health;
    bool removes_service;
    char output[];
};

struct results {
    char *node;
    struct db *db;
    const struct catalog *catalog;
    struct map waiting, writing; /* By check ID. */
    bool is_writing;
    bool is_abandoned; /* It is freed once its write is back. */
    struct timer *next_write;
    struct backoff backoff;
};

static const struct check *find(const struct results *results, const char *id)
{
    return catalog_check(results->catalog, results->node, id);
}

static bool prepare(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct results *results = arg;
    const struct result *result;
    const struct check *check;

    MAP_FOREACH(&results->writing, result)
        if (!result->removes_service && (check = find(results, MAP_KEY(result))) != NULL)
            stage_result(batch, check, result->health, result->output);
    /* Removals go last, so that no status brings back a check of a service that is gone. */
    MAP_FOREACH(&results->writing, result)
        if (result->removes_service && (check = find(results, MAP_KEY(result))) != NULL)
            catalog_remove_instance(batch,
                                    catalog_instance(results->catalog, results->node,
                                                     check_stored(check)->check->service_id));
    return true;
}

static void on_written(void *arg, const struct error *err)
{
    struct results *results = arg;
    struct result *result;

    if (err != NULL && err->kind != ERR_UNAVAILABLE)
        log_throttled(LOG_LEVEL_ERROR, "cannot record health checks: %s", err->text);
    MAP_FOREACH(&results->writing, result) {
        if (err != NULL && map_get(&results->waiting, MAP_KEY(result)) == NULL)
            map_put(&results->waiting, MAP_KEY(result), result);
        else
            free(result);
    }
    map_fini(&results->writing, NULL);
    if (err == NULL)
        results->backoff = (struct backoff){ 0 };
    timer_start(results->next_write,
                err != NULL ? backoff_next(&results->backoff, FIRST_RETRY, LONGEST_RETRY) : 0);
    results->is_writing = false;
    if (results->is_abandoned)
        results_free(results);
}

static void write_next(void *arg)
{
    static const struct write_ops ops = { prepare, on_written };
    struct results *results = arg;
    struct arena arena = { 0 };
    struct result *result;

    MAP_FOREACH(&results->waiting, result) {
        if (map_count(&results->writing) == MAX_PER_WRITE)
            break;
        map_put(&results->writing, MAP_KEY(result), result);
        map_remove(&results->waiting, MAP_KEY(result));
    }
    results->is_writing = map_count(&results->writing) > 0;
    if (results->is_writing)
        db_submit(results->db, node_scope(&arena, results->node, NULL), &ops, results);
    arena_fini(&arena);
}

struct results *results_new(const char *node, struct db *db, const struct catalog *catalog)
{
    struct results *results = NEW(struct results);

    *results = (struct results){ .node = xstrdup(node), .db = db, .catalog = catalog };
    results->next_write = timer_new(write_next, results);
    return results;
}

void results_free(struct results *results)
{
    map_fini(&results->waiting, free);
    map_fini(&results->writing, free);
    results->is_abandoned = true;
    if (results->is_writing)
        return;
    timer_free(results->next_write);
    free(results->node);
    free(results);
}

static struct result *add(struct results *results, const char *id, const char *output)
{
    size_t size = strlen(output) + 1;
    struct result *result = xcalloc(1, sizeof(*result) + size);

    memcpy(result->output, output, size);
    free(map_put(&results->waiting, id, result));
    if (!results->is_writing && !timer_is_pending(results->next_write))
        timer_start(results->next_write, 0);
    return result;
}

void results_set_status(struct results *results, const char *id, enum health health,
                        const char *output)
{
    add(results, id, output)->health = health;
}

void results_remove_service_of(struct results *results, const char *id)
{
    add(results, id, "")->removes_service = true;
}

void results_forget(struct results *results, const char *id)
{
    free(map_remove(&results->waiting, id));
    free(map_remove(&results->writing, id));
}

static void drop_removal(struct map *map, const char *id)
{
    const struct result *result = map_get(map, id);

    if (result != NULL && result->removes_service)
        free(map_remove(map, id));
}

void results_spare_service_of(struct results *results, const char *id)
{
    drop_removal(&results->waiting, id);
    drop_removal(&results->writing, id);
}

bool results_pending(const struct results *results, const char *id)
{
    return map_get(&results->waiting, id) != NULL || map_get(&results->writing, id) != NULL;
}
