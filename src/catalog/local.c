/* Follows the records of our own nodes, instances and checks. */
#include <utlist.h>

#include "catalog/internal.h"

#define CROWDED_NODE 16

static void node_changed(void *arg, const struct record *old, const struct record *now)
{
    struct catalog *catalog = arg;
    const Wire__Node *message = record_message(now ? now : old);
    struct node *node = node_obtain(&catalog->local.source, message->name);
    const Wire__Node *before = old ? record_message(old) : NULL;

    if (before != NULL && map_get(&catalog->nodes_by_id, before->id) == node)
        map_remove(&catalog->nodes_by_id, before->id);
    if (now != NULL)
        map_put(&catalog->nodes_by_id, message->id, node);
    node->record = now;
    if (catalog->loaded)
        mark_instances_of(catalog, node, CHANGE_NODE);
    else /* They are all marked. */
        mark_node(catalog, node, CHANGE_NODE);
}

/* Most nodes have so few instances that a map of them would cost more than it saves. */
static struct instance *find_on_node(const struct node *node, const char *key)
{
    const struct node_state *state = NODE_STATE(node);
    struct instance *instance = map_get(&state->by_key, key);

    if (instance != NULL || state->is_crowded)
        return instance;
    DL_FOREACH(node->instances, instance) {
        if (streq(instance_own_key(instance), key))
            break;
    }
    return instance;
}

static void crowd(struct node_state *state)
{
    struct instance *instance;

    state->is_crowded = true;
    DL_FOREACH(state->node.instances, instance)
        map_put(&state->by_key, instance_own_key(instance), instance);
}

/* After its record or its checks have changed. Frees one that has neither. */
static void file_on_node(struct node *node, struct instance *instance, const char *key)
{
    struct node_state *state = NODE_STATE(node);
    bool is_gone = instance->record == NULL && instance->checks == NULL;

    if (!state->is_crowded && state->instance_count > CROWDED_NODE)
        crowd(state);
    if (!is_gone && (instance->record == NULL || state->is_crowded))
        map_put(&state->by_key, key, instance);
    else
        map_remove(&state->by_key, key);
    if (is_gone)
        instance_free(instance);
}

static void instance_changed(void *arg, const struct record *old, const struct record *now)
{
    struct catalog *catalog = arg;
    struct source *source = &catalog->local.source;
    const Stored__Instance *stored = record_message(now ? now : old);

    if (stored->service == NULL)
        return;
    const char *key = record_instance_key(now ? now : old);
    struct node *node = node_obtain(source, stored->node);
    struct instance *instance =
        old ? find_on_node(node, key) : map_get(&NODE_STATE(node)->by_key, key);

    if (instance == NULL)
        instance = instance_new();
    if (instance->record != NULL) {
        mark_instance(catalog, instance, CHANGE_INSTANCE);
        instance_unlink(catalog, instance);
        spelling_leave(instance->service, instance_service(instance)->name);
    }
    instance->record = now;
    if (now != NULL) {
        struct service *service = service_obtain(catalog, source, stored->service->name);

        spelling_join(service, stored->service->name);
        instance_link(catalog, instance, service, node);
        mark_instance(catalog, instance, CHANGE_INSTANCE);
    }
    file_on_node(node, instance, key);
}

static struct instance *find_instance(const struct catalog *catalog, const char *node_name,
                                      const char *id)
{
    const struct node *node = catalog_node(catalog, NULL, node_name);
    char *key = instance_key(node_name, id);
    struct instance *instance = node ? find_on_node(node, key) : NULL;

    free(key);
    return instance;
}

const struct instance *catalog_instance(const struct catalog *catalog, const char *node,
                                        const char *id)
{
    const struct instance *instance = find_instance(catalog, node, id);

    return instance != NULL && instance->record != NULL ? instance : NULL;
}

/* A check is found by way of its record and its holder, which saves a map of them all. */
static struct check *check_of(const struct catalog *catalog, const struct record *record)
{
    const Wire__Check *message = ((const Stored__Check *)record_message(record))->check;
    struct check *check;

    if (message == NULL)
        return NULL;
    if (is_empty(message->service_id)) {
        const struct node *node = catalog_node(catalog, NULL, message->node);

        check = node ? node->checks : NULL;
    } else {
        const struct instance *holder = find_instance(catalog, message->node, message->service_id);

        check = holder ? holder->checks : NULL;
    }
    while (check != NULL && check->record != record)
        check = check->next;
    return check;
}

const struct check *catalog_check(const struct catalog *catalog, const char *node, const char *id)
{
    char *key = DB_KEY(check_table.name, node, id);
    const struct record *record = db_get(catalog->db, key);

    free(key);
    return record ? check_of(catalog, record) : NULL;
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
    const Wire__Check *message = check_stored(check)->check;
    struct node *node = node_obtain(&catalog->local.source, message->node);

    if (is_empty(message->service_id)) {
        toggle(&node->checks, check, present);
        mark_instances_of(catalog, node, CHANGE_HEALTH);
        return;
    }
    char *key = instance_key(message->node, message->service_id);
    struct instance *instance = find_on_node(node, key);

    if (instance == NULL)
        instance = instance_new();
    toggle(&instance->checks, check, present);
    if (instance->record != NULL)
        mark_instance(catalog, instance, CHANGE_HEALTH);
    else if (node->record == NULL)
        mark_node(catalog, node, CHANGE_NODE); /* It may be there for this check alone. */
    file_on_node(node, instance, key);
    free(key);
}

static void pack_without_report(struct buffer *out, const struct record *record)
{
    Stored__Check stored = *(const Stored__Check *)record_message(record);

    stored.report = NULL;
    pb_pack(out, &stored);
}

static bool differ_only_in_report(const struct record *old, const struct record *now)
{
    struct buffer before = { 0 }, after = { 0 };

    pack_without_report(&before, old);
    pack_without_report(&after, now);

    bool same = bytes_equal(buffer_bytes(&before), buffer_bytes(&after));
    buffer_fini(&before);
    buffer_fini(&after);
    return same;
}

static void check_changed(void *arg, const struct record *old, const struct record *now)
{
    struct catalog *catalog = arg;
    const Stored__Check *stored = record_message(now ? now : old);
    struct check *check = old ? check_of(catalog, old) : NULL;

    if (stored->check == NULL)
        return;
    if (catalog->loaded || stored->probe != NULL || stored->check->id[0] == '_')
        mark_check(catalog, stored->check);
    if (check != NULL && now != NULL && differ_only_in_report(old, now)) {
        check->record = now;
        return;
    }
    if (check != NULL)
        attach(catalog, check, false);
    if (now == NULL) {
        free(check);
        return;
    }
    check = check ? check : NEW(struct check);
    check->record = now;
    check->health = health_parse(stored->check->status);
    attach(catalog, check, true);
}

const struct table node_table = {
    .name = "node",
    .type = &wire__node__descriptor,
    .changed = node_changed,
    .stays_packed = true,
};

const struct table instance_table = {
    .name = "instance",
    .type = &stored__instance__descriptor,
    .changed = instance_changed,
    .stays_packed = true,
};

const struct table check_table = {
    .name = "check",
    .type = &stored__check__descriptor,
    .changed = check_changed,
    .stays_packed = true,
};

static void free_checks(struct check *list)
{
    struct check *check, *next;

    DL_FOREACH_SAFE(list, check, next)
        free(check);
}

static void free_instance(void *instance)
{
    free_checks(((struct instance *)instance)->checks);
    instance_free(instance);
}

void local_fini(struct catalog *catalog)
{
    struct instance *instance, *next;
    struct node *node;

    MAP_FOREACH(&catalog->local.source.nodes, node) {
        free_checks(node->checks);
        if (!NODE_STATE(node)->is_crowded) {
            DL_FOREACH_SAFE(node->instances, instance, next)
                free_instance(instance);
        }
        map_fini(&NODE_STATE(node)->by_key, free_instance);
    }
    source_fini(catalog, &catalog->local.source);
    map_fini(&catalog->nodes_by_id, NULL);
}
