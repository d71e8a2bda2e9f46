/* Follows the records of our own nodes, instances and checks. */
#include <utlist.h>

#include "catalog/internal.h"

static void node_changed(void *arg, const struct record *old, const struct record *now)
{
    struct catalog *catalog = arg;
    const Wire__Node *message = (now ? now : old)->message;
    struct node *node = node_obtain(&catalog->local.source, message->name);
    const Wire__Node *before = old ? old->message : NULL;

    if (before != NULL && map_get(&catalog->nodes_by_id, before->id) == node)
        map_remove(&catalog->nodes_by_id, before->id);
    if (now != NULL)
        map_put(&catalog->nodes_by_id, message->id, node);
    node->record = now;
    mark_instances_of(catalog, node, CHANGE_NODE);
}

static struct instance *instance_obtain(struct catalog *catalog, const char *key)
{
    struct instance *instance = map_get(&catalog->instances, key);

    if (instance == NULL) {
        instance = instance_new();
        map_put(&catalog->instances, key, instance);
    }
    return instance;
}

static void instance_prune(struct catalog *catalog, struct instance *instance, const char *key)
{
    if (instance->record == NULL && instance->checks == NULL)
        instance_free(map_remove(&catalog->instances, key));
}

static void instance_changed(void *arg, const struct record *old, const struct record *now)
{
    struct catalog *catalog = arg;
    struct source *source = &catalog->local.source;
    const Stored__Instance *stored = (now ? now : old)->message;

    if (stored->service == NULL)
        return;
    char *key = instance_key(stored->node, stored->service->id);
    struct instance *instance = instance_obtain(catalog, key);

    if (instance->record != NULL) {
        mark_instance(catalog, instance, CHANGE_INSTANCE);
        instance_unlink(instance, key);
    }
    instance->record = now;
    if (now != NULL) {
        instance_link(instance, service_obtain(source, stored->service->name),
                      node_obtain(source, stored->node), key);
        mark_instance(catalog, instance, CHANGE_INSTANCE);
    }
    instance_prune(catalog, instance, key);
    free(key);
}

static void toggle(struct check **list, struct check *check, bool present)
{
    if (present)
        DL_APPEND(*list, check);
    else
        DL_DELETE(*list, check);
}

/* Adds the check to its node or instance, or takes it away. */
static void attach(struct catalog *catalog, struct check *check, bool present)
{
    const Wire__Check *message = ((const Stored__Check *)check->record->message)->check;

    if (is_empty(message->service_id)) {
        struct node *node = node_obtain(&catalog->local.source, message->node);

        toggle(&node->checks, check, present);
        mark_instances_of(catalog, node, CHANGE_HEALTH);
        return;
    }
    char *key = instance_key(message->node, message->service_id);
    struct instance *instance = instance_obtain(catalog, key);

    toggle(&instance->checks, check, present);
    if (instance->record != NULL)
        mark_instance(catalog, instance, CHANGE_HEALTH);
    instance_prune(catalog, instance, key);
    free(key);
}

static void check_changed(void *arg, const struct record *old, const struct record *now)
{
    struct catalog *catalog = arg;
    const Stored__Check *stored = (now ? now : old)->message;

    if (stored->check == NULL)
        return;
    char *key = instance_key(stored->check->node, stored->check->id);
    struct check *check = map_get(&catalog->checks, key);

    if (check != NULL) {
        attach(catalog, check, false);
    } else {
        check = NEW(struct check);
        map_put(&catalog->checks, key, check);
    }
    check->record = now;
    if (now != NULL)
        attach(catalog, check, true);
    else
        free(map_remove(&catalog->checks, key));
    mark_check(catalog, stored->check);
    free(key);
}

const struct table node_table = {
    .name = "node",
    .type = &wire__node__descriptor,
    .changed = node_changed,
};

const struct table instance_table = {
    .name = "instance",
    .type = &stored__instance__descriptor,
    .changed = instance_changed,
};

const struct table check_table = {
    .name = "check",
    .type = &stored__check__descriptor,
    .changed = check_changed,
};

void local_fini(struct catalog *catalog)
{
    struct instance *instance;

    source_fini(&catalog->local.source);
    MAP_FOREACH(&catalog->instances, instance)
        instance_free(instance);
    map_fini(&catalog->instances, NULL);
    map_fini(&catalog->checks, free);
    map_fini(&catalog->nodes_by_id, NULL);
}
