/* The page's list of one service's instances: a walk for each health, from the worst. */
#include "api/ui/lists.h"
#include "catalog/grants.h"

#define MAX_TAGS_SHOWN 64
#define MAX_CHECKS_SHOWN 16

struct instance_page {
    const struct catalog *catalog;
    const char *peer, *name;
    uint64_t to_skip, to_write;
    int health; /* Of the present walk. Above the worst before the first. */
    struct map_walk walk;
};

struct check_list {
    struct writer *out;
    enum health health;
    size_t written;
};

static void write_check(void *arg, const Wire__Check *check, const struct record *record UNUSED)
{
    struct check_list *list = arg;

    if (health_parse(check->status) != list->health || list->written == MAX_CHECKS_SHOWN)
        return;
    list->written++;
    write_object(list->out, NULL);
    write_string(list->out, "Name", check->name);
    write_string(list->out, "Status", health_name(list->health));
    write_string(list->out, "Output", is_empty(check->output) ? check->notes : check->output);
    write_object_end(list->out);
}

static void write_checks(struct writer *out, const struct instance *instance)
{
    struct check_list list = { .out = out };

    write_list(out, "Checks");
    for (int health = HEALTH_CRITICAL; health >= HEALTH_PASSING; health--) {
        list.health = (enum health)health;
        instance_each_check(instance, write_check, &list);
    }
    write_list_end(out);
    write_number(out, "MoreChecks", (int64_t)(instance_check_count(instance) - list.written));
}

static void write_instance(struct writer *out, const struct instance *instance)
{
    const Wire__Service *service = instance_service(instance);
    struct endpoint endpoint = instance_endpoint(instance);
    size_t tag_count = MIN(service->n_tags, MAX_TAGS_SHOWN);

    if (is_empty(endpoint.address))
        endpoint.address = node_address(instance->service->source, instance_node(instance));
    write_object(out, NULL);
    write_string(out, "ID", service->id);
    write_string(out, "Node", instance->node->name);
    write_string(out, "Address", endpoint.address);
    write_number(out, "Port", endpoint.port);
    write_string(out, "Health", health_name(instance_health(instance)));
    write_strings(out, "Tags", service->tags, tag_count);
    write_number(out, "MoreTags", (int64_t)(service->n_tags - tag_count));
    write_checks(out, instance);
    write_object_end(out);
}

static void write_head(struct writer *out, const char *peer, const struct service *service)
{
    json_t *since = json_of_date(service != NULL ? service->source->settings.unlinked_at_ms : 0);

    write_object(out, NULL);
    write_string(out, "Peer", peer != NULL ? peer : "");
    write_json(out, "StaleSince", since);
    write_number(out, "Total", service != NULL ? (int64_t)map_count(&service->instances) : 0);
    write_list(out, "Rows");
    json_decref(since);
}

/* False at the end of the page. */
static bool walk_next_health(struct instance_page *page, struct writer *out)
{
    const struct service *service = catalog_service(page->catalog, page->peer, page->name);

    if (page->health > HEALTH_CRITICAL)
        write_head(out, page->peer, service);
    if (service == NULL || page->to_write == 0 || page->health-- == HEALTH_PASSING)
        return false;
    if (page->to_skip >= service->health_counts[page->health])
        page->to_skip -= service->health_counts[page->health];
    else
        map_walk_start(&page->walk, &service->instances);
    return true;
}

static enum reply_progress step(void *arg, struct writer *out, struct error *err UNUSED)
{
    struct instance_page *page = arg;
    const struct instance *instance = page->to_write > 0 ? map_walk_next(&page->walk) : NULL;

    if (instance == NULL && !walk_next_health(page, out)) {
        write_list_end(out);
        write_object_end(out);
        return REPLY_END;
    }
    if (instance == NULL || (int)instance_health(instance) != page->health)
        return REPLY_MORE;
    if (page->to_skip > 0) {
        page->to_skip--;
    } else {
        page->to_write--;
        write_instance(out, instance);
    }
    return REPLY_MORE;
}

static void free_page(void *arg)
{
    struct instance_page *page = arg;

    map_walk_stop(&page->walk);
    free(page);
}

/* NULL for our own. */
static const char *chosen_origin(struct request *request, const char *name)
{
    const char *peer = request_param(request, "peer"), *to = request_param(request, "to");
    struct permit permit;

    if (!is_empty(to) && catalog_permit(request_api(request)->catalog, to, name, &permit))
        peer = permit.origin;
    return is_empty(peer) ? NULL : arena_strdup(request_arena(request), peer);
}

void ui_list_instances(struct request *request)
{
    static const struct reply_steps steps = { step, free_page };
    const char *name = request_param(request, "service");
    struct page_query query;

    if (is_empty(name)) {
        request_refuse(request, ERR_INVALID, "name a service, as in /ui/instances?service=web");
        return;
    }
    if (!ui_read_query(request, &query))
        return;
    struct instance_page *page = NEW(struct instance_page);

    *page = (struct instance_page){
        .catalog = request_api(request)->catalog,
        .peer = chosen_origin(request, name),
        .name = name,
        .to_skip = query.offset,
        .to_write = query.limit,
        .health = HEALTH_CRITICAL + 1,
    };
    request_reply_sliced(request, "application/json", &steps, page);
}
