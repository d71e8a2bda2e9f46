#include "api/listing/gathering.h"

#include <strings.h>
#include <utlist.h>

#include "api/listing/layout.h"
#include "base/text.h"
#include "catalog/views.h"

#define CHANGES_IN_A_STEP 4 /* So that it outruns any sliced work that makes them. */
#define ROWS_SIFTED_IN_A_STEP 256
#define FEW_INSTANCES                                                                              \
    64               /* A node's list is walked in one step, since no walk survives its change. */
#define FEW_CHECKS 8 /* More than these of one node are kept once for all its instances. */

struct missed_change {
    const char *peer, *service, *name;
    struct missed_change *prev, *next;
};

struct gathering {
    const struct catalog *catalog;
    const struct selection *selection;
    struct rows *rows;
    struct arena arena;
    bool is_merged, is_pattern;

    const char **peers; /* NULL stands for our own. */
    size_t peer_count, peers_begun;
    struct map_walk services, instances, nodes;
    struct missed_change *missed;
    bool has_its_version;

    struct map node_checks;  /* By the name of a local node. */
    struct map chosen_peers; /* By service, where imports are merged; "" for our own. */
    struct buffer check_room;

    bool is_sorted;
    size_t sifted, kept;
    int64_t unlinked_at_ms;
};

static const char *named(const struct selection *selection, enum path_subject subject)
{
    return selection->layout->subject == subject ? selection->topic.name : NULL;
}

static bool has_few_instances(const struct node *node)
{
    const struct instance *instance = node->instances;

    for (int i = 0; i < FEW_INSTANCES && instance != NULL; i++)
        instance = instance->next;
    return instance == NULL;
}

size_t gathering_extent(const struct catalog *catalog, const struct selection *selection)
{
    const char *service = named(selection, NAMES_SERVICE), *node = named(selection, NAMES_NODE);
    size_t extent = 0;

    if (service != NULL) {
        const struct service **services = view_services(catalog, selection->topic.peer, service);

        for (size_t i = 0; services[i] != NULL; i++)
            extent += map_count(&services[i]->instances);
        free(services);
        return extent;
    }
    const struct source **sources = view_sources(catalog, selection->topic.peer);

    for (size_t i = 0; sources[i] != NULL; i++) {
        const struct node *found =
            node ? catalog_node_any_case(catalog, sources[i]->peer, node) : NULL;

        extent++;
        if (node == NULL || (found != NULL && !has_few_instances(found)))
            extent += map_count(&sources[i]->nodes) + sources[i]->instance_count;
    }
    free(sources);
    return extent;
}

static const char *kept(struct gathering *g, const char *text)
{
    return text != NULL ? arena_strdup(&g->arena, text) : NULL;
}

static void add_peer(struct gathering *g, const struct source *source)
{
    g->peers = arena_grow(&g->arena, g->peers, g->peer_count, sizeof(*g->peers));
    g->peers[g->peer_count++] = kept(g, source->peer);
}

/* Where imports are merged, any source may be the chosen one by the end, so all are gathered. */
static void list_peers(struct gathering *g)
{
    const char *view = g->selection->topic.peer, *service = named(g->selection, NAMES_SERVICE);

    if (service != NULL && !g->is_merged) {
        const struct service **services = view_services(g->catalog, view, service);

        for (size_t i = 0; services[i] != NULL; i++)
            add_peer(g, services[i]->source);
        free(services);
    } else {
        const struct source **sources = view_sources(g->catalog, view);

        for (size_t i = 0; sources[i] != NULL; i++)
            add_peer(g, sources[i]);
        free(sources);
    }
}

struct gathering *gathering_new(const struct catalog *catalog, const struct selection *selection,
                                struct rows *rows)
{
    struct gathering *g = NEW(struct gathering);
    const char *view = selection->topic.peer;

    g->catalog = catalog;
    g->selection = selection;
    g->rows = rows;
    g->is_merged = view_is_merged(view);
    g->is_pattern = view != NULL && pattern_is_wild(view);
    list_peers(g);
    return g;
}

void gathering_free(struct gathering *g)
{
    if (g == NULL)
        return;
    map_walk_stop(&g->services);
    map_walk_stop(&g->instances);
    map_walk_stop(&g->nodes);
    map_fini(&g->node_checks, NULL);
    map_fini(&g->chosen_peers, NULL);
    buffer_fini(&g->check_room);
    arena_fini(&g->arena);
    free(g);
}

static const struct record **room_for(struct gathering *g, size_t count)
{
    g->check_room.len = 0;
    return (void *)buffer_extend(&g->check_room, count * sizeof(void *));
}

static struct check_records keep_node_checks(struct gathering *g, const struct node *node)
{
    const struct check_records *known = node->checks ? map_get(&g->node_checks, node->name) : NULL;

    if (known != NULL)
        return *known;

    struct check_records checks = rows_keep_checks(
        g->rows, check_records_of(node->checks, room_for(g, checks_count(node->checks))));
    if (checks.count > FEW_CHECKS)
        map_put(&g->node_checks, node->name, arena_copy(&g->arena, &checks, sizeof(checks)));
    return checks;
}

static bool is_wanted_node(const struct gathering *g, const struct node *node)
{
    const char *name = named(g->selection, NAMES_NODE);

    return name == NULL || node == catalog_node_any_case(g->catalog, node->source->peer, name);
}

/* Both return whether they have added a row. */
static bool take_instance(struct gathering *g, const struct instance *instance)
{
    const struct selection *selection = g->selection;
    struct row_group group = row_group_of(instance->service->source, instance->service->key);
    struct row row = row_of_instance(&group, instance);

    if ((selection->passing && instance_health(instance) != HEALTH_PASSING) ||
        !is_wanted_node(g, instance->node))
        return false;
    group.names_peer = g->is_pattern;
    if (selection->layout->filtered == write_health_entry)
        row.node_checks = keep_node_checks(g, instance->node);
    if (selection->layout->shows_checks)
        row.checks =
            check_records_of(instance->checks, room_for(g, checks_count(instance->checks)));
    if (!selection_wants(selection, &row))
        return false;
    rows_add(g->rows, &row);
    return true;
}

static bool take_node(struct gathering *g, const struct node *node)
{
    if ((g->is_merged && node->source->peer != NULL) || !is_wanted_node(g, node))
        return false;
    struct row_group group = row_group_of(node->source, "");
    char *key = instance_key(node->name, "");
    struct row row = row_of_node(&group, node, key);

    if (g->selection->layout->shows_checks)
        row.checks = check_records_of(node->checks, room_for(g, checks_count(node->checks)));

    bool wanted = selection_wants(g->selection, &row);
    if (wanted)
        rows_add(g->rows, &row);
    free(key);
    return wanted;
}

static bool takes_instances_of(const struct gathering *g, const char *peer)
{
    return !g->selection->layout->only_nodes || (g->is_merged && peer != NULL);
}

static void note_choice(struct gathering *g, const char *service)
{
    const struct service *chosen =
        g->is_merged ? catalog_failover_service(g->catalog, service) : NULL;

    if (chosen != NULL)
        map_put(&g->chosen_peers, chosen->key,
                (void *)(chosen->source->peer ? kept(g, chosen->source->peer) : ""));
}

static void begin_service(struct gathering *g, const struct service *service)
{
    if (service == NULL)
        return;
    note_choice(g, service->key);
    map_walk_start(&g->instances, &service->instances);
}

static void begin_node(struct gathering *g, const struct node *node)
{
    const struct instance *instance;

    if (node == NULL)
        return;
    take_node(g, node);
    if (!has_few_instances(node)) {
        map_walk_start(&g->services, &node->source->services);
        return;
    }
    DL_FOREACH(node->instances, instance) {
        note_choice(g, instance->service->key);
        take_instance(g, instance);
    }
}

static void begin_source(struct gathering *g, const char *peer)
{
    const struct selection *selection = g->selection;
    const struct source *source = catalog_source(g->catalog, peer);

    if (selection->layout->subject == NAMES_SERVICE) {
        begin_service(g, catalog_service(g->catalog, peer, selection->topic.name));
    } else if (selection->layout->subject == NAMES_NODE) {
        begin_node(g, catalog_node_any_case(g->catalog, peer, selection->topic.name));
    } else if (source != NULL) {
        if (takes_instances_of(g, peer))
            map_walk_start(&g->services, &source->services);
        if (selection->layout->by_node)
            map_walk_start(&g->nodes, &source->nodes);
    }
}

static bool is_in_view(const struct gathering *g, const char *peer)
{
    const char *view = g->selection->topic.peer;

    if (g->is_merged) /* Rows of a peer that is none to fall back on are never the chosen ones. */
        return true;
    return view == NULL || peer == NULL ? view == peer : pattern_matches(view, peer);
}

void gathering_note_change(struct gathering *g, const char *peer, const char *service,
                           const char *name)
{
    const char *wanted = named(g->selection, NAMES_SERVICE);

    if (g->has_its_version || !is_in_view(g, peer))
        return;
    if (service == NULL && peer == NULL)
        map_remove(&g->node_checks, name);
    if (service == NULL ? !g->selection->layout->by_node
                        : wanted != NULL && strcasecmp(wanted, service) != 0)
        return;

    struct missed_change *change = ARENA_NEW(&g->arena, struct missed_change);
    change->peer = kept(g, peer);
    change->service = service != NULL ? text_lower(arena_strdup(&g->arena, service)) : NULL;
    change->name = kept(g, name);
    DL_APPEND(g->missed, change);
}

/* A row with nothing in it, which puts an end to those before it. */
static void add_absence(struct gathering *g, const char *peer, const char *service, const char *key)
{
    const struct row_group group = { .source.peer = (char *)peer, .service = service };

    rows_add(g->rows, &(struct row){ .group = &group, .key = key });
}

static void take_node_again(struct gathering *g, const char *peer, const char *name)
{
    const struct node *node = catalog_node(g->catalog, peer, name);
    char *key = instance_key(name, "");

    if (node == NULL || !take_node(g, node))
        add_absence(g, peer, "", key);
    free(key);
}

static void take_instance_again(struct gathering *g, const struct missed_change *change)
{
    const struct service *service = catalog_service(g->catalog, change->peer, change->service);
    const struct instance *instance = service ? map_get(&service->instances, change->name) : NULL;

    note_choice(g, change->service);
    if (takes_instances_of(g, change->peer) && (instance == NULL || !take_instance(g, instance)))
        add_absence(g, change->peer, change->service, change->name);
}

static void catch_up(struct gathering *g)
{
    for (int i = 0; i < CHANGES_IN_A_STEP && g->missed != NULL; i++) {
        struct missed_change *change = g->missed;

        DL_DELETE(g->missed, change);
        if (change->service != NULL)
            take_instance_again(g, change);
        else
            take_node_again(g, change->peer, change->name);
    }
    g->has_its_version = g->missed == NULL;
}

bool gathering_take_some(struct gathering *g)
{
    const void *next;

    if ((next = map_walk_next(&g->instances)) != NULL)
        take_instance(g, next);
    else if ((next = map_walk_next(&g->services)) != NULL)
        begin_service(g, next);
    else if ((next = map_walk_next(&g->nodes)) != NULL)
        take_node(g, next);
    else if (g->peers_begun < g->peer_count)
        begin_source(g, g->peers[g->peers_begun++]);
    else
        catch_up(g);
    return !g->has_its_version;
}

static bool is_of_the_version(const struct gathering *g, size_t nth)
{
    const struct row *row = g->rows->items[nth];
    const char *peer = row->group->source.peer;

    if (nth + 1 < g->rows->count && rows_are_namesakes(row, g->rows->items[nth + 1]))
        return false;
    if (row->instance == NULL)
        return row->node != NULL || row->bare_name != NULL;

    const char *chosen = map_get(&g->chosen_peers, row->group->service);
    return !g->is_merged || (chosen != NULL && streq(chosen, peer ? peer : ""));
}

static void keep_row(struct gathering *g, const struct row *row)
{
    int64_t unlinked_at_ms = row->group->source.settings.unlinked_at_ms;

    g->rows->items[g->kept++] = row;
    if (unlinked_at_ms != 0 && (g->unlinked_at_ms == 0 || unlinked_at_ms < g->unlinked_at_ms))
        g->unlinked_at_ms = unlinked_at_ms;
}

bool gathering_order_some(struct gathering *g)
{
    struct rows *rows = g->rows;

    g->is_sorted = g->is_sorted || !rows_sort_some(rows, g->selection->layout->by_node);
    if (!g->is_sorted)
        return true;
    for (int i = 0; i < ROWS_SIFTED_IN_A_STEP && g->sifted < rows->count; i++, g->sifted++) {
        if (is_of_the_version(g, g->sifted))
            keep_row(g, rows->items[g->sifted]);
    }
    if (g->sifted < rows->count)
        return true;
    rows->count = g->kept;
    return false;
}

int64_t gathering_unlinked_at(const struct gathering *g)
{
    return g->unlinked_at_ms;
}
