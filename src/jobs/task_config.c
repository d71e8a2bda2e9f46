/* task { name = "lb"  services = ["web"]  peer = "east"  lock_timeout = "30s" } */
#include "base/text.h"
#include "config/config.h"
#include "jobs/tasks.h"

#define DEFAULT_LOCK_TIMEOUT (30 * SECOND)
#define LABEL_RULE "lower-case letters, digits and inner hyphens, 63 at most"

static bool read_fields(struct reader *reader, const json_t *block, Stored__TaskDefinition *task)
{
    static const char *const known[] = { "name", "services", "peer", "lock_timeout", NULL };

    stored__task_definition__init(task);
    task->lock_timeout_ms = DEFAULT_LOCK_TIMEOUT;
    return read_only_keys(reader, block, known) &&
           read_string(reader, block, "name", &task->name) &&
           read_strings(reader, block, "services", &task->services, &task->n_services) &&
           read_string(reader, block, "peer", &task->peer) &&
           read_duration(reader, block, "lock_timeout", &task->lock_timeout_ms);
}

static bool is_peer_or_pattern(struct arena *arena, const char *peer)
{
    if (pattern_is_wild(peer))
        peer = arena_printf(arena, "%.*sx", (int)strlen(peer) - 1, peer);
    return text_is_dns_label(peer);
}

static bool judge(struct reader *reader, const json_t *block, const Stored__TaskDefinition *task,
                  struct map *names)
{
    if (!text_is_dns_label(task->name))
        return reader_refuse(reader, block, "name", "a task needs a name of " LABEL_RULE);
    if (!is_empty(task->peer) && !is_peer_or_pattern(reader->arena, task->peer))
        return reader_refuse(reader, block, "peer",
                             "a peer's name is " LABEL_RULE "; a pattern is such as \"shop-*\"");
    if (task->lock_timeout_ms < SECOND || task->lock_timeout_ms > HOUR)
        return reader_refuse(reader, block, "lock_timeout", "lock_timeout must be from 1s to 1h");
    if (task->n_services == 0)
        return reader_refuse(reader, block, NULL, "task %s needs the services to watch",
                             task->name);
    for (size_t i = 0; i < task->n_services; i++) {
        if (is_empty(task->services[i]))
            return reader_refuse(reader, block, "services", "a service's name cannot be empty");
    }
    return map_put(names, task->name, task->name) == NULL ||
           reader_refuse(reader, block, "name", "two tasks are named %s; rename one", task->name);
}

bool tasks_read(const struct config *config, struct arena *arena, Stored__Declared *declared,
                struct error *err)
{
    struct reader reader = { .arena = arena, .err = err };
    struct map names = { 0 };
    bool ok = true;

    stored__declared__init(declared);
    for (size_t i = 0; ok && i < config->tasks.count; i++) {
        const json_t *block = config->tasks.items[i].value;
        Stored__TaskDefinition *task = ARENA_NEW(arena, Stored__TaskDefinition);

        ok = read_fields(&reader, block, task) && judge(&reader, block, task, &names);
        if (pattern_is_wild(task->peer))
            LIST_ADD(arena, declared, pattern_tasks, task);
        else
            LIST_ADD(arena, declared, tasks, task);
    }
    map_fini(&names, NULL);
    return ok || config_blame(config, &reader);
}

bool jobs_check_tasks(const struct config *config, struct error *err)
{
    struct arena arena = { 0 };
    Stored__Declared declared;
    bool ok = tasks_read(config, &arena, &declared, err);

    arena_fini(&arena);
    return ok;
}
