#include "catalog/grants.h"

#include "base/text.h"
#include "catalog/internal.h"
#include "catalog/pairs.h"

bool service_is_plain(const struct service *service)
{
    return service != NULL && !streq(service->key, "consul") && service->proxy_count == 0;
}

const char *instance_relayed_from(const struct instance *instance)
{
    if (instance->service->source->peer == NULL)
        return NULL;

    const Wire__Service *service = instance_service(instance);
    const Wire__Node *node = instance_node(instance);
    const char *origin = pairs_get(service->meta, service->n_meta, ORIGIN_META_KEY);
    return origin != NULL ? origin : pairs_get(node->meta, node->n_meta, ORIGIN_META_KEY);
}

bool instance_may_leave(const struct instance *instance)
{
    return instance_relayed_from(instance) == NULL;
}

bool service_is_spent(const struct service *service)
{
    return service != NULL && map_count(&service->instances) > 0 &&
           SERVICE_STATE(service)->leaver_count == 0;
}

static bool add_rights(struct permit *permit, const struct grant_rule *rule)
{
    permit->tunnel |= rule != NULL && rule->grant.tunnel;
    permit->proxy_protocol |= rule != NULL && rule->grant.proxy_protocol;
    return rule != NULL;
}

/* Whether the cell, which may be NULL, has rules for this origin. Adds their rights. */
static bool cell_covers(const struct catalog *catalog, const struct grant_cell *cell,
                        const char *origin, struct permit *permit)
{
    const char *key;
    bool covers = false;

    if (cell == NULL || origin == NULL)
        return cell != NULL && add_rights(permit, map_get(&cell->rules, ""));
    EACH_KEY_FOR(origin, &catalog->grants.origin_lengths, key)
    covers |= add_rights(permit, map_get(&cell->rules, key));
    return covers;
}

/* The cells that bear on one peer and one name. */
struct case_file {
    const struct catalog *catalog;
    const char *peer;
    struct {
        const struct grant_cell *named, *every;
    } cells[LONGEST_PEER_NAME + 2];
    size_t count;
};

static bool permit_service(const struct case_file *file, const struct service *service,
                           struct permit *permit)
{
    const char *origin = service->source->peer;
    bool covered = false;

    if (origin != NULL && streq(origin, file->peer))
        return false;
    *permit = (struct permit){ .name = service->name, .origin = origin, .service = service };
    for (size_t i = 0; i < file->count; i++) {
        covered |= cell_covers(file->catalog, file->cells[i].named, origin, permit);
        covered |= service_is_plain(service) &&
                   cell_covers(file->catalog, file->cells[i].every, origin, permit);
    }
    return covered;
}

static bool permit_absent(const struct case_file *file, struct permit *permit)
{
    const struct grant_rule *rule;

    *permit = (struct permit){ 0 };
    for (size_t i = 0; i < file->count; i++) {
        if (file->cells[i].named == NULL)
            continue;
        MAP_FOREACH(&file->cells[i].named->rules, rule) {
            if (streq(rule->grant.from_peer, file->peer))
                continue;
            add_rights(permit, rule);
            if (permit->name != NULL)
                continue;
            permit->name = rule->grant.service;
            permit->origin = is_empty(rule->grant.from_peer) ? NULL : rule->grant.from_peer;
        }
    }
    return permit->name != NULL;
}

/* False if no grant is for this peer. */
static bool open_case(struct case_file *file, const struct catalog *catalog, const char *peer,
                      const char *key)
{
    const char *consumer;

    file->catalog = catalog;
    file->peer = peer;
    file->count = 0;
    EACH_KEY_FOR(peer, &catalog->grants.consumer_lengths, consumer)
    {
        const struct map *row = map_get(&catalog->grants.by_consumer, consumer);

        if (row == NULL)
            continue;
        file->cells[file->count].named = streq(key, EVERY_SERVICE) ? NULL : map_get(row, key);
        file->cells[file->count++].every = map_get(row, EVERY_SERVICE);
    }
    return file->count > 0;
}

/* The first that is covered, of the imports that are spent or of those that are not. */
static bool permit_import(const struct case_file *file, const char *key, bool spent,
                          struct permit *permit)
{
    const struct by_peer *imported = map_get(&file->catalog->namesakes, key);

    for (size_t i = 0; imported != NULL && i < imported->count; i++) {
        const struct service *service = imported->slots[i].value;

        if (service_is_spent(service) == spent && permit_service(file, service, permit))
            return true;
    }
    return false;
}

bool catalog_permit(const struct catalog *catalog, const char *peer, const char *name,
                    struct permit *permit)
{
    struct folded key = fold(name);
    struct case_file file;

    if (!open_case(&file, catalog, peer, key.text))
        return false;

    const struct service *own = map_get(&catalog->local.source.services, key.text);
    return (own != NULL && permit_service(&file, own, permit)) ||
           permit_import(&file, key.text, false, permit) || permit_absent(&file, permit);
}

const char *catalog_spent_origin(const struct catalog *catalog, const char *peer, const char *name)
{
    struct folded key = fold(name);
    struct case_file file;
    struct permit permit;

    if (open_case(&file, catalog, peer, key.text) && permit_import(&file, key.text, true, &permit))
        return permit.origin;
    return NULL;
}

void catalog_each_grant_to(const struct catalog *catalog, const char *peer,
                           void (*visit)(void *arg, const struct grant *grant), void *arg)
{
    const char *consumer;
    const struct grant_cell *cell;
    const struct grant_rule *rule;

    EACH_KEY_FOR(peer, &catalog->grants.consumer_lengths, consumer)
    {
        const struct map *row = map_get(&catalog->grants.by_consumer, consumer);

        if (row == NULL)
            continue;
        MAP_FOREACH(row, cell) {
            MAP_FOREACH(&cell->rules, rule)
                visit(arg, &rule->grant);
        }
    }
}

void catalog_each_grantee(const struct catalog *catalog, const char *origin, const char *service,
                          void (*visit)(void *arg, const char *consumer), void *arg)
{
    const struct map *row = map_get(&catalog->grants.by_service, fold(service).text);
    const struct grant_cell *cell;
    struct permit unused = { 0 };

    if (row == NULL || (origin != NULL && !catalog_relays(catalog, origin)))
        return;
    MAP_FOREACH(row, cell) {
        if (cell_covers(catalog, cell, origin, &unused))
            visit(arg, MAP_KEY(cell));
    }
}

bool catalog_relays(const struct catalog *catalog, const char *peer)
{
    const char *key;

    EACH_KEY_FOR(peer, &catalog->grants.origin_lengths, key)
    {
        if (map_get(&catalog->grants.relays, key) != NULL)
            return true;
    }
    return false;
}

/* Whether a consumer that is granted a relayed service gets it, and not one that wins over it. */
static bool receives(const struct catalog *catalog, const char *consumer, const char *origin,
                     const char *name)
{
    struct by_peer peers = by_peer_matching(&catalog->sorted_peers, consumer);
    struct permit permit;

    if (peers.count == 0 && pattern_is_wild(consumer))
        return true;
    for (size_t i = 0; i < MAX(peers.count, 1); i++) {
        if (catalog_permit(catalog, peers.count ? peers.slots[i].peer : consumer, name, &permit) &&
            permit.origin != NULL && pattern_matches(permit.origin, origin))
            return true;
    }
    return false;
}

void catalog_each_consumer(const struct catalog *catalog, const char *origin, const char *name,
                           void (*visit)(void *arg, const char *consumer, bool tunnel), void *arg)
{
    static const struct map none;
    const struct service *service = catalog_service(catalog, origin, name);
    const struct map *named = map_get(&catalog->grants.by_service, fold(name).text);
    const struct map *every = map_get(&catalog->grants.by_service, EVERY_SERVICE);
    const struct map *rows[] = { named ? named : &none,
                                 every && service_is_plain(service) ? every : &none };
    const struct grant_cell *cell;

    if (origin != NULL && (!catalog_relays(catalog, origin) || service_is_spent(service)))
        return;
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        MAP_FOREACH(rows[i], cell) {
            const char *consumer = MAP_KEY(cell);
            struct permit rights = { 0 };

            if (!cell_covers(catalog, cell, origin, &rights))
                continue;

            bool by_both = cell_covers(catalog, map_get(rows[1 - i], consumer), origin, &rights);
            if (!(by_both && i == 1) &&
                (origin == NULL || receives(catalog, consumer, origin, name)))
                visit(arg, consumer, rights.tunnel);
        }
    }
}

static void add_keys(struct map *set, const struct map *map)
{
    void *value;

    if (map == NULL)
        return;
    MAP_FOREACH(map, value)
        map_put(set, MAP_KEY(value), (void *)MAP_KEY(value));
}

const char **catalog_recipients(const struct catalog *catalog, const char *name)
{
    struct map consumers = { 0 }, peers = { 0 };
    const char *consumer;
    struct permit permit;

    add_keys(&consumers, map_get(&catalog->grants.by_service, fold(name).text));
    add_keys(&consumers, map_get(&catalog->grants.by_service, EVERY_SERVICE));
    MAP_FOREACH(&consumers, consumer) {
        struct by_peer matches = by_peer_matching(&catalog->sorted_peers, consumer);

        if (!pattern_is_wild(consumer))
            map_put(&peers, consumer, (void *)consumer);
        for (size_t i = 0; i < matches.count; i++)
            map_put(&peers, matches.slots[i].peer, (void *)matches.slots[i].peer);
    }
    MAP_FOREACH(&peers, consumer) {
        if (!catalog_permit(catalog, consumer, name, &permit))
            map_remove(&peers, consumer);
    }
    const char **sorted = (const char **)map_sorted(&peers);
    map_fini(&consumers, NULL);
    map_fini(&peers, NULL);
    return sorted;
}

const char **catalog_candidates(const struct catalog *catalog)
{
    struct map names = { 0 };

    add_keys(&names, &catalog->grants.by_service);
    if (map_remove(&names, EVERY_SERVICE) != NULL) {
        add_keys(&names, &catalog->local.source.services);
        for (size_t i = 0; i < catalog->sorted_peers.count; i++) {
            const struct source *source = catalog->sorted_peers.slots[i].value;

            if (catalog_relays(catalog, source->peer))
                add_keys(&names, &source->services);
        }
    }
    const char **sorted = (const char **)map_sorted(&names);
    map_fini(&names, NULL);
    return sorted;
}
