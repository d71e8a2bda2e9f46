/* Reads an instance or a node alike, whether it is ours or a peer's. */
#include <utlist.h>

#include "catalog/internal.h"
#include "catalog/pairs.h"

const char *health_name(enum health health)
{
    static const char *const names[] = { "passing", "warning", "critical" };

    return names[health];
}

enum health health_parse(const char *status)
{
    if (streq(status, "passing"))
        return HEALTH_PASSING;
    return streq(status, "warning") ? HEALTH_WARNING : HEALTH_CRITICAL;
}

char *instance_key(const char *node, const char *id)
{
    return DB_KEY("", node, id);
}

/* NULL for a local instance. */
static const Wire__Entry *imported_entry(const struct instance *instance)
{
    const Stored__Import *import = instance->record->message;

    return instance->service->source->peer ? import->entry : NULL;
}

const struct record *node_record(const struct node *node)
{
    if (node->source->peer == NULL)
        return node->record;
    return node->instances ? node->instances->prev->record : NULL;
}

const Wire__Node *node_message(const struct node *node)
{
    struct node_state *state = NODE_STATE(node);

    if (node->source->peer != NULL)
        return imported_entry(node->instances->prev)->node;
    if (node->record != NULL)
        return node->record->message;
    if (state->bare == NULL) {
        state->bare = NEW(Wire__Node);
        wire__node__init(state->bare);
        state->bare->name = node->name;
    }
    return state->bare;
}

const Wire__Node *instance_node(const struct instance *instance)
{
    const Wire__Entry *entry = imported_entry(instance);

    return entry ? entry->node : node_message(instance->node);
}

const Wire__Service *instance_service(const struct instance *instance)
{
    const Wire__Entry *entry = imported_entry(instance);

    return entry ? entry->service : ((const Stored__Instance *)instance->record->message)->service;
}

typedef void check_visitor(void *arg, const Wire__Check *check, const struct record *record);

static void visit_list(const struct check *list, check_visitor *visit, void *arg)
{
    const struct check *check;

    DL_FOREACH(list, check)
        visit(arg, ((const Stored__Check *)check->record->message)->check, check->record);
}

void instance_each_check(const struct instance *instance, check_visitor *visit, void *arg)
{
    const Wire__Entry *entry = imported_entry(instance);

    for (size_t i = 0; entry != NULL && i < entry->n_checks; i++)
        visit(arg, entry->checks[i], instance->record);
    visit_list(instance->node->checks, visit, arg);
    visit_list(instance->checks, visit, arg);
}

static void count_check(void *arg, const Wire__Check *check UNUSED,
                        const struct record *record UNUSED)
{
    size_t *count = arg;

    (*count)++;
}

size_t instance_check_count(const struct instance *instance)
{
    size_t count = 0;

    instance_each_check(instance, count_check, &count);
    return count;
}

static void keep_worst(void *arg, const Wire__Check *check, const struct record *record UNUSED)
{
    enum health *worst = arg, health = health_parse(check->status);

    *worst = MAX(*worst, health);
}

enum health instance_health(const struct instance *instance)
{
    enum health worst = HEALTH_PASSING;

    if (instance->service->source->settings.stale)
        return HEALTH_CRITICAL;
    instance_each_check(instance, keep_worst, &worst);
    return worst;
}

/* NULL unless the source is read by its `wan` addresses and the node has one. */
static const char *node_wan_address(const struct source *source, const Wire__Node *node)
{
    if (!source->settings.use_wan_addresses)
        return NULL;
    const char *wan = pairs_get(node->tagged_addresses, node->n_tagged_addresses, "wan");
    return is_empty(wan) ? NULL : wan;
}

const char *node_address(const struct source *source, const Wire__Node *node)
{
    const char *wan = node_wan_address(source, node);

    return wan ? wan : node->address;
}

const Wire__Endpoint *service_wan_endpoint(const Wire__Service *service)
{
    for (size_t i = 0; i < service->n_tagged_addresses; i++) {
        if (streq(service->tagged_addresses[i]->key, "wan"))
            return service->tagged_addresses[i]->value;
    }
    return NULL;
}

struct endpoint instance_endpoint(const struct instance *instance)
{
    const struct source *source = instance->service->source;
    const Wire__Service *service = instance_service(instance);
    struct endpoint endpoint = { .address = service->address, .port = service->port };

    if (!source->settings.use_wan_addresses)
        return endpoint;
    const Wire__Endpoint *wan = service_wan_endpoint(service);
    const char *node_wan = node_wan_address(source, instance_node(instance));

    if (wan != NULL && wan->port != 0)
        endpoint.port = wan->port;
    if (wan != NULL && !is_empty(wan->address))
        endpoint.address = wan->address;
    else if (node_wan != NULL)
        endpoint.address = node_wan;
    return endpoint;
}
