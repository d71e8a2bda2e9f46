#include "api/ui/lists.h"

#include "base/text.h"
#include "catalog/catalog.h"
#include "peerstream/report.h"

#define MAX_ROWS 100
#define MAX_CONSUMERS_SHOWN 6

struct page {
    const struct catalog *catalog;
    struct page_query query;
    uint64_t total;
    json_t *rows;
};

static void add_consumers(json_t *row, const Stored__Exports *exports, const char *peer,
                          const char *name)
{
    json_t *shown = json_array();
    size_t count = 0;

    for (size_t i = 0; i < exports->n_exports; i++) {
        const Stored__Export *export = exports->exports[i];

        if (!streq(export->from_peer, peer) || !pattern_matches(export->name, name))
            continue;
        for (size_t j = 0; j < export->n_consumers && count + j < MAX_CONSUMERS_SHOWN; j++)
            json_array_append_new(shown, json_string(export->consumers[j]));
        count += export->n_consumers;
    }
    json_object_set_new(row, "Consumers", shown);
    json_object_set_new(row, "ConsumerCount", json_integer((json_int_t)count));
}

static json_t *row_of(const struct catalog *catalog, const char *peer, const char *name)
{
    const struct service *service = catalog_service(catalog, is_empty(peer) ? NULL : peer, name);
    const struct instance *instance;
    int counts[HEALTH_CRITICAL + 1] = { 0 };

    if (service != NULL)
        MAP_FOREACH(&service->instances, instance)
            counts[instance_health(instance)]++;
    json_t *row = json_pack("{ss ss si si si sb}", "Name", name, "Peer", peer, "Passing",
                            counts[HEALTH_PASSING], "Warning", counts[HEALTH_WARNING], "Critical",
                            counts[HEALTH_CRITICAL], "Stale",
                            service != NULL && service->source->settings.unlinked_at_ms != 0);
    add_consumers(row, catalog_exports(catalog), peer, name);
    return row;
}

static bool matches(const struct page *page, const char *peer, const char *name)
{
    return strcasestr(name, page->query.search) != NULL ||
           strcasestr(peer, page->query.search) != NULL;
}

static void offer(struct page *page, const char *peer, const char *name)
{
    if (matches(page, peer, name) && page->total++ >= page->query.offset &&
        json_array_size(page->rows) < page->query.limit)
        json_array_append_new(page->rows, row_of(page->catalog, peer, name));
}

/* Only a source that has rows on the page is worth sorting. */
static void offer_source(struct page *page, const struct source *source)
{
    const char *peer = source->peer != NULL ? source->peer : "";
    const struct service *service;
    uint64_t count = 0;

    MAP_FOREACH(&source->services, service)
        count += matches(page, peer, service->name);
    if (count == 0 || page->total + count <= page->query.offset ||
        json_array_size(page->rows) == page->query.limit) {
        page->total += count;
        return;
    }
    void **sorted = map_sorted(&source->services);
    for (size_t i = 0; (service = sorted[i]) != NULL; i++)
        offer(page, peer, service->name);
    free(sorted);
}

static void offer_imports(struct page *page)
{
    const char **peers = catalog_peers(page->catalog);

    for (const char **peer = peers; *peer != NULL; peer++) {
        const struct source *source = catalog_source(page->catalog, *peer);

        if (source != NULL)
            offer_source(page, source);
    }
    free(peers);
}

static void offer_exports(struct page *page)
{
    const struct source *own = catalog_source(page->catalog, NULL);
    const Stored__Exports *exports = catalog_exports(page->catalog);

    if (own != NULL)
        offer_source(page, own);
    for (size_t i = 0; i < exports->n_exports; i++) {
        const Stored__Export *export = exports->exports[i];

        if (is_empty(export->from_peer) && !pattern_is_wild(export->name) &&
            catalog_service(page->catalog, NULL, export->name) == NULL)
            offer(page, "", export->name);
    }
}

/* False if it has refused the request. */
static bool read_query(struct request *request, struct page_query *query)
{
    const char *search = request_param(request, "search"), *state = request_param(request, "state");
    struct error err;

    *query = (struct page_query){ .search = search != NULL ? search : "",
                                  .state = state != NULL ? state : "",
                                  .limit = MAX_ROWS };
    if (!request_number(request, "offset", &query->offset, &err) ||
        !request_number(request, "limit", &query->limit, &err)) {
        request_fail(request, &err);
        return false;
    }
    query->limit = MIN(query->limit, MAX_ROWS);
    return true;
}

static void list_services(struct request *request, void (*fill)(struct page *page))
{
    struct page page = { .catalog = request_api(request)->catalog };

    if (!read_query(request, &page.query))
        return;
    page.rows = json_array();
    fill(&page);
    request_reply_json(request,
                       json_pack("{sI so}", "Total", (json_int_t)page.total, "Rows", page.rows));
}

void ui_list_peerings(struct request *request)
{
    struct page_query query;

    if (read_query(request, &query))
        peering_page(request_api(request)->peerstream, &query, request_on_answer, request);
}

void ui_list_imports(struct request *request)
{
    list_services(request, offer_imports);
}

void ui_list_exports(struct request *request)
{
    list_services(request, offer_exports);
}
