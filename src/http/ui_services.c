#include "http/ui_services.h"

#include "base/text.h"
#include "catalog/catalog.h"

#define MAX_ROWS 100
#define MAX_CONSUMERS_SHOWN 6

struct page {
    const struct catalog *catalog;
    const char *search;
    uint64_t offset, limit, total;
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
    return strcasestr(name, page->search) != NULL || strcasestr(peer, page->search) != NULL;
}

static void offer(struct page *page, const char *peer, const char *name)
{
    if (matches(page, peer, name) && page->total++ >= page->offset &&
        json_array_size(page->rows) < page->limit)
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
    if (count == 0 || page->total + count <= page->offset ||
        json_array_size(page->rows) == page->limit) {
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

static void list(struct request *request, void (*fill)(struct page *page))
{
    const char *search = request_param(request, "search");
    struct page page = {
        .catalog = request_api(request)->catalog,
        .search = search != NULL ? search : "",
        .limit = MAX_ROWS,
    };
    struct error err;

    if (!request_number(request, "offset", &page.offset, &err) ||
        !request_number(request, "limit", &page.limit, &err)) {
        request_fail(request, &err);
        return;
    }
    page.limit = MIN(page.limit, MAX_ROWS);
    page.rows = json_array();
    fill(&page);
    request_reply_json(request,
                       json_pack("{sI so}", "Total", (json_int_t)page.total, "Rows", page.rows));
}

void ui_list_imports(struct request *request)
{
    list(request, offer_imports);
}

void ui_list_exports(struct request *request)
{
    list(request, offer_exports);
}
