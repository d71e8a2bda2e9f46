/* The page's lists of services: source after source, and a service in each step. */
#include "api/ui/lists.h"
#include "base/search.h"
#include "base/text.h"
#include "catalog/grants.h"

#define MAX_CONSUMERS_SHOWN 6
#define MAX_SURPLUS_NAMES 1024

struct service_page {
    const struct catalog *catalog;
    struct page_query query;
    const char **peer; /* The one being walked, and then the rest up to a NULL. "" is our own. */
    bool walking;
    struct map_walk walk;
    size_t match_count; /* In this source. */
    struct map found;   /* Copies of the first of those names, by their lower case. */
    uint64_t total;
    json_t *rows;
};

static const char *origin_of(const struct service_page *page)
{
    return **page->peer == '\0' ? NULL : *page->peer;
}

struct shown_consumers {
    json_t *shown, *tunnelled;
    json_int_t count;
};

static void list_consumer(void *arg, const char *consumer, bool tunnel)
{
    struct shown_consumers *list = arg;

    if (list->count++ >= MAX_CONSUMERS_SHOWN)
        return;
    json_array_append_new(list->shown, json_string(consumer));
    if (tunnel)
        json_array_append_new(list->tunnelled, json_string(consumer));
}

static json_t *row_of(const struct service_page *page, const char *name)
{
    static const struct source no_source;
    static const struct service absent = { .source = (struct source *)&no_source };
    const struct service *service = catalog_service(page->catalog, origin_of(page), name);
    struct shown_consumers consumers = { .shown = json_array(), .tunnelled = json_array() };

    if (service == NULL)
        service = &absent;
    catalog_each_consumer(page->catalog, origin_of(page), name, list_consumer, &consumers);

    int64_t unlinked_at = service->source->settings.unlinked_at_ms;
    return json_pack("{ss ss sI sI sI sb so so so sI}", "Name", name, "Peer", *page->peer,
                     "Passing", (json_int_t)service->health_counts[HEALTH_PASSING], "Warning",
                     (json_int_t)service->health_counts[HEALTH_WARNING], "Critical",
                     (json_int_t)service->health_counts[HEALTH_CRITICAL], "Stale", unlinked_at != 0,
                     "StaleSince", json_of_date(unlinked_at), "Consumers", consumers.shown,
                     "Tunnelled", consumers.tunnelled, "ConsumerCount", consumers.count);
}

struct consumer_search {
    const char *phrase;
    bool found;
};

static void search_consumer(void *arg, const char *consumer, bool tunnel UNUSED)
{
    struct consumer_search *search = arg;

    search->found |= text_mentions(consumer, search->phrase);
}

/* A peer's whole name also finds what it gets by a pattern. */
static bool goes_to(const struct service_page *page, const char *peer, const char *name)
{
    struct permit permit;

    return catalog_knows_peer(page->catalog, peer) &&
           catalog_permit(page->catalog, peer, name, &permit) &&
           streq(permit.origin != NULL ? permit.origin : "", *page->peer);
}

static bool matches(const struct service_page *page, const char *name)
{
    struct consumer_search search = { .phrase = page->query.search };

    if (text_mentions(name, search.phrase) || text_mentions(*page->peer, search.phrase))
        return true;
    catalog_each_consumer(page->catalog, origin_of(page), name, search_consumer, &search);
    return search.found || goes_to(page, search.phrase, name);
}

/* Those that sort after the page's end would only make the last sort long. */
static void drop_surplus(struct service_page *page)
{
    uint64_t end = page->query.offset + page->query.limit, wanted = end - MIN(page->total, end);

    if (map_count(&page->found) / 2 <= wanted + MAX_SURPLUS_NAMES)
        return;
    void **names = map_sorted(&page->found);

    for (size_t i = wanted; names[i] != NULL; i++)
        free(map_remove(&page->found, text_lower(names[i])));
    free(names);
}

static void offer(struct service_page *page, const char *key, const char *name)
{
    if (!matches(page, name))
        return;
    page->match_count++;
    free(map_put(&page->found, key, xstrdup(name)));
    drop_surplus(page);
}

static void offer_absent(struct service_page *page, const Stored__Exports *exports,
                         struct map *seen)
{
    for (size_t i = 0; i < exports->n_exports; i++) {
        Stored__Export *export = exports->exports[i];

        if (!is_empty(export->from_peer) || pattern_is_wild(export->name) ||
            catalog_service(page->catalog, NULL, export->name) != NULL)
            continue;
        char *key = text_lower(xstrdup(export->name));

        if (map_put(seen, key, export) == NULL)
            offer(page, key, export->name);
        free(key);
    }
}

static void offer_all_absent(struct service_page *page)
{
    const struct record *part;
    struct map seen = { 0 };

    offer_absent(page, catalog_exports(page->catalog), &seen);
    MAP_FOREACH(catalog_exports_parts(page->catalog), part)
        offer_absent(page, record_message(part), &seen);
    map_fini(&seen, NULL);
}

static bool has_rows_among_next(const struct service_page *page, size_t count)
{
    return page->total + count > page->query.offset &&
           json_array_size(page->rows) < page->query.limit;
}

static void add_found(struct service_page *page)
{
    size_t count = map_count(&page->found);

    if (has_rows_among_next(page, count)) {
        void **names = map_sorted(&page->found);

        for (size_t i = MAX(page->query.offset, page->total) - page->total;
             i < count && json_array_size(page->rows) < page->query.limit; i++)
            json_array_append_new(page->rows, row_of(page, names[i]));
        free(names);
    }
    page->total += page->match_count;
    page->match_count = 0;
    map_fini(&page->found, free);
}

/* Most sources of a hub are off the page, and without a search need only be counted. */
static void enter_source(struct service_page *page)
{
    const struct source *source = catalog_source(page->catalog, origin_of(page));
    size_t count = source != NULL ? map_count(&source->services) : 0;

    if (origin_of(page) != NULL && is_empty(page->query.search) &&
        !has_rows_among_next(page, count))
        page->total += count;
    else if (source != NULL)
        map_walk_start(&page->walk, &source->services);
    page->walking = true;
}

static enum reply_progress step(void *arg, struct writer *out, struct error *err UNUSED)
{
    struct service_page *page = arg;

    if (*page->peer == NULL) {
        write_object(out, NULL);
        write_number(out, "Total", (int64_t)page->total);
        write_json(out, "Rows", page->rows);
        write_object_end(out);
        return REPLY_END;
    }
    if (!page->walking)
        enter_source(page);

    const struct service *service = map_walk_next(&page->walk);
    if (service != NULL) {
        offer(page, service->key, service->name);
        return REPLY_MORE;
    }
    if (origin_of(page) == NULL)
        offer_all_absent(page);
    add_found(page);
    page->walking = false;
    page->peer++;
    return REPLY_MORE;
}

static void free_page(void *arg)
{
    struct service_page *page = arg;

    map_walk_stop(&page->walk);
    map_fini(&page->found, free);
    json_decref(page->rows);
    free(page);
}

/* `peers` must last as long as the request. */
static void list_services(struct request *request, const char **peers)
{
    static const struct reply_steps steps = { step, free_page };
    struct page_query query;

    if (!ui_read_query(request, &query))
        return;
    struct service_page *page = NEW(struct service_page);

    *page = (struct service_page){ .catalog = request_api(request)->catalog,
                                   .query = query,
                                   .peer = peers,
                                   .rows = json_array() };
    request_reply_sliced(request, "application/json", &steps, page);
}

void ui_list_imports(struct request *request)
{
    const char **known = catalog_peers(request_api(request)->catalog);
    size_t count = 0;

    while (known[count] != NULL)
        count++;
    const char **peers = ARENA_ARRAY(request_arena(request), const char *, count + 1);
    for (size_t i = 0; i < count; i++)
        peers[i] = arena_strdup(request_arena(request), known[i]);
    free(known);
    list_services(request, peers);
}

void ui_list_exports(struct request *request)
{
    static const char *own[] = { "", NULL };

    list_services(request, own);
}
