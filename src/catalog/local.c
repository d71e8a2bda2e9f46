/* Follows the records of our own nodes, instances and checks. */
#include <utlist.h>

#include "catalog/internal.h"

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
    const Stored__Instance *stored = record_message(now ? now : old);

    if (stored->service == NULL)
        return;
    const char *key = record_instance_key(now ? now : old);
    struct instance *instance = instance_obtain(catalog, key);

    if (instance->record != NULL) {
        mark_instance(catalog, instance, CHANGE_INSTANCE);
        instance_unlink(catalog, instance);
        spelling_leave(instance->service, instance_service(instance)->name);
    }
    instance->record = now;
    if (now != NULL) {
        struct service *service = service_obtain(catalog, source, stored->service->name);

        spelling_join(service, stored->service->name);
        instance_link(catalog, instance, service, node_obtain(source, stored->node));
        mark_instance(catalog, instance, CHANGE_INSTANCE);
    }
    instance_prune(catalog, instance, key);
}

static struct instance *find_instance(const struct catalog *catalog, const char *node,
                                      const char *id)
{
    char *key = instance_key(node, id);
    struct instance *instance = map_get(&catalog->instances, key);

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

void local_fini(struct catalog *catalog)
{
    struct instance *instance;
    struct node *node;

    MAP_FOREACH(&catalog->local.source.nodes, node)
        free_checks(node->checks);
    source_fini(catalog, &catalog->local.source);
    MAP_FOREACH(&catalog->instances, instance) {
        free_checks(instance->checks);
        instance_free(instance);
    }
    map_fini(&catalog->instances, NULL);
    map_fini(&catalog->nodes_by_id, NULL);
}
