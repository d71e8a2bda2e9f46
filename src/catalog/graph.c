/* Makes, links and frees the catalog's objects. */
#include <utlist.h>

#include "catalog/internal.h"

struct source *source_obtain(struct catalog *catalog, const char *peer)
{
    struct source_state *state = map_get(&catalog->peers, peer);

    if (state == NULL) {
        uint64_t index = catalog->absent_index;

        state = NEW(struct source_state);
        state->source.peer = xstrdup(peer);
        state->stamp =
            (struct stamp){ .health_index = index, .instance_index = index, .node_index = index };
        map_put(&catalog->peers, peer, state);
    }
    return &state->source;
}

struct service *service_obtain(struct source *source, const char *name)
{
    struct service *service = map_get(&source->services, name);

    if (service == NULL) {
        service = &NEW(struct service_state)->service;
        *service = (struct service){ .name = xstrdup(name), .source = source };
        map_put(&source->services, name, service);
        spellings_add(&SOURCE_STATE(source)->service_spellings, name, service);
    }
    return service;
}

struct node *node_obtain(struct source *source, const char *name)
{
    struct node *node = map_get(&source->nodes, name);

    if (node == NULL) {
        node = &NEW(struct node_state)->node;
        *node = (struct node){ .name = xstrdup(name), .source = source };
        map_put(&source->nodes, name, node);
        spellings_add(&SOURCE_STATE(source)->node_spellings, name, node);
    }
    return node;
}

static void service_free(struct service *service)
{
    spellings_remove(&SOURCE_STATE(service->source)->service_spellings, service->name);
    map_remove(&service->source->services, service->name);
    map_fini(&service->instances, NULL);
    free(service->name);
    free(SERVICE_STATE(service));
}

static void node_free(struct node *node)
{
    spellings_remove(&SOURCE_STATE(node->source)->node_spellings, node->name);
    map_remove(&node->source->nodes, node->name);
    free(NODE_STATE(node)->bare);
    free(node->name);
    free(NODE_STATE(node));
}

bool source_prune(struct catalog *catalog, struct source *source)
{
    if (source->peer == NULL || SOURCE_STATE(source)->known || source->instance_count > 0)
        return false;
    map_remove(&catalog->peers, source->peer);
    source_fini(source);
    free(SOURCE_STATE(source));
    return true;
}

bool service_prune(struct service *service)
{
    if (map_count(&service->instances) > 0)
        return false;
    service_free(service);
    return true;
}

bool node_prune(struct node *node)
{
    if (node->record != NULL || node->instances != NULL || node->checks != NULL)
        return false;
    node_free(node);
    return true;
}

struct instance *instance_new(void)
{
    return &NEW(struct instance_state)->instance;
}

void instance_free(struct instance *instance)
{
    free(INSTANCE_STATE(instance));
}

void instance_link(struct instance *instance, struct service *service, struct node *node,
                   const char *key)
{
    if (instance->service != service)
        INSTANCE_STATE(instance)->noted_round = 0; /* Observers know it by its service. */
    instance->service = service;
    instance->node = node;
    map_put(&service->instances, key, instance);
    DL_APPEND(node->instances, instance);
    service->source->instance_count++;
    service->proxy_count += !is_empty(instance_service(instance)->kind);
}

void instance_unlink(struct instance *instance, const char *key)
{
    map_remove(&instance->service->instances, key);
    DL_DELETE(instance->node->instances, instance);
    instance->service->source->instance_count--;
    instance->service->proxy_count -= !is_empty(instance_service(instance)->kind);
}

/* Local instances belong to catalog->instances instead, since they may be in no service. */
static void free_imports(struct node *node)
{
    struct instance *instance, *next;

    DL_FOREACH_SAFE(node->instances, instance, next)
        instance_free(instance);
}

void source_fini(struct source *source)
{
    struct service *service;
    struct node *node;

    MAP_FOREACH(&source->services, service)
        service_free(service);
    MAP_FOREACH(&source->nodes, node) {
        if (source->peer != NULL)
            free_imports(node);
        node_free(node);
    }
    free(source->peer);
}
