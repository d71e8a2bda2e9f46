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

/* The keys of local instances and of imports end alike. */
const char *record_instance_key(const struct record *record)
{
    return memrchr(record->key, '/', (size_t)(strrchr(record->key, '/') - record->key));
}

const char *instance_own_key(const struct instance *instance)
{
    return record_instance_key(instance->record);
}

static const Wire__Entry *entry_in(const struct record *record)
{
    return ((const Stored__Import *)record_message(record))->entry;
}

/* NULL for a local instance. */
static const Wire__Entry *imported_entry(const struct instance *instance)
{
    return instance->service->source->peer ? entry_in(instance->record) : NULL;
}

const Wire__Entry *instance_as_imported(const struct instance *instance)
{
    return instance->service->source->peer ? entry_in(import_record(instance)) : NULL;
}

bool instance_is_tunnelled(const struct instance *instance)
{
    const Wire__Entry *entry = imported_entry(instance);

    return entry != NULL && entry->tunnel;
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
        return record_message(node->record);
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

    return entry ? entry->service : instance_stored(instance)->service;
}

typedef void check_visitor(void *arg, const Wire__Check *check, const struct record *record);

static void visit_list(const struct check *list, check_visitor *visit, void *arg)
{
    const struct check *check;

    DL_FOREACH(list, check)
        visit(arg, check_stored(check)->check, check->record);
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

enum health entry_health_of(const Wire__Entry *entry)
{
    enum health worst = HEALTH_PASSING;

    for (size_t i = 0; i < entry->n_checks; i++)
        worst = MAX(worst, health_parse(entry->checks[i]->status));
    return worst;
}

static enum health worst_of(const struct check *list, enum health worst)
{
    const struct check *check;

    DL_FOREACH(list, check)
        worst = MAX(worst, check->health);
    return worst;
}

static enum health present_health(const struct instance *instance)
{
    enum health own = INSTANCE_STATE(instance)->import_health;

    if (instance->service->source->settings.stale)
        return HEALTH_CRITICAL;
    return worst_of(instance->checks, worst_of(instance->node->checks, own));
}

void instance_rate(struct instance *instance)
{
    struct instance_state *state = INSTANCE_STATE(instance);

    instance->service->health_counts[state->health]--;
    state->health = present_health(instance);
    instance->service->health_counts[state->health]++;
}

enum health instance_health(const struct instance *instance)
{
    bool may_lag = NODE_STATE(instance->node)->refresh != NULL ||
                   SOURCE_STATE(instance->service->source)->refresh != NULL;

    return may_lag ? present_health(instance) : INSTANCE_STATE(instance)->health;
}

enum health instance_real_health(const struct instance *instance)
{
    if (!INSTANCE_STATE(instance)->detoured || instance->service->source->settings.stale)
        return instance_health(instance);
    return entry_health_of(instance_as_imported(instance));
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

const Wire__NamedPort *service_default_port(const Wire__Service *service)
{
    for (size_t i = 0; i < service->n_ports; i++) {
        if (service->ports[i]->is_default)
            return service->ports[i];
    }
    return service->n_ports > 0 ? service->ports[0] : NULL;
}

struct endpoint service_endpoint(const struct source *source, const Wire__Node *node,
                                 const Wire__Service *service)
{
    struct endpoint endpoint = { .address = service->address, .port = service->port };

    if (!source->settings.use_wan_addresses)
        return endpoint;
    const Wire__Endpoint *wan = service_wan_endpoint(service);
    const char *node_wan = node_wan_address(source, node);

    if (wan != NULL && wan->port != 0)
        endpoint.port = wan->port;
    if (wan != NULL && !is_empty(wan->address))
        endpoint.address = wan->address;
    else if (node_wan != NULL)
        endpoint.address = node_wan;
    return endpoint;
}

struct endpoint instance_endpoint(const struct instance *instance)
{
    return service_endpoint(instance->service->source, instance_node(instance),
                            instance_service(instance));
}

bool instance_real_endpoint(const struct instance *instance, const char *port_name,
                            struct endpoint *endpoint)
{
    const struct source *source = instance->service->source;
    const Wire__Entry *entry = instance_as_imported(instance);
    const Wire__Node *node = entry ? entry->node : instance_node(instance);
    const Wire__Service *service = entry ? entry->service : instance_service(instance);

    *endpoint = service_endpoint(source, node, service);
    if (is_empty(endpoint->address))
        endpoint->address = node_address(source, node);
    if (is_empty(port_name))
        return endpoint->port != 0;
    for (size_t i = 0; i < service->n_ports; i++) {
        if (!streq(service->ports[i]->name, port_name))
            continue;
        if (service->ports[i] != service_default_port(service))
            endpoint->port = service->ports[i]->port;
        return endpoint->port != 0;
    }
    return false;
}
