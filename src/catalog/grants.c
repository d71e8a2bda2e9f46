/* Keeps the grants indexed, both by consumer and by service, and answers from that. */
#include "catalog/grants.h"

#include "base/text.h"
#include "catalog/internal.h"
#include "catalog/pairs.h"

/* One grant, however often it is given. */
struct rule {
    struct grant grant;
    int given, with_tunnel, with_proxy_protocol;
    char text[];
};

/* The rules for one consumer and one service, which differ in their origin. */
struct cell {
    struct map rules; /* By from_peer. */
};

/* The indexes are maps of maps of cells. */
static struct cell *cell_at(const struct map *index, const char *first, const char *second)
{
    const struct map *row = map_get(index, first);

    return row ? map_get(row, second) : NULL;
}

static void cell_file(struct map *index, const char *first, const char *second, struct cell *cell)
{
    struct map *row = map_get(index, first);

    if (row == NULL)
        map_put(index, first, row = NEW(struct map));
    map_put(row, second, cell);
}

static void cell_unfile(struct map *index, const char *first, const char *second)
{
    struct map *row = map_get(index, first);

    map_remove(row, second);
    if (map_count(row) == 0)
        free(map_remove(index, first));
}

static void count_relay(struct grant_index *index, const char *from_peer, bool present)
{
    size_t *count = map_get(&index->relays, from_peer);

    if (count == NULL)
        map_put(&index->relays, from_peer, count = NEW(size_t));
    if (present)
        ++*count;
    else if (--*count == 0)
        free(map_remove(&index->relays, from_peer));
    pattern_lengths_count(&index->origin_lengths, from_peer, present);
}

static struct rule *rule_new(const struct grant *grant)
{
    size_t len = strlen(grant->service) + strlen(grant->from_peer) + strlen(grant->consumer);
    struct rule *rule = xcalloc(1, sizeof(*rule) + len + 3);
    char *from_peer = stpcpy(rule->text, grant->service) + 1;
    char *consumer = stpcpy(from_peer, grant->from_peer) + 1;

    stpcpy(consumer, grant->consumer);
    rule->grant = (struct grant){ rule->text, from_peer, consumer, false, false };
    return rule;
}

static struct rule *rule_obtain(struct grant_index *index, const struct grant *grant)
{
    struct folded service = fold(grant->service);
    struct cell *cell = cell_at(&index->by_consumer, grant->consumer, service.text);

    if (cell == NULL) {
        cell = NEW(struct cell);
        cell_file(&index->by_consumer, grant->consumer, service.text, cell);
        cell_file(&index->by_service, service.text, grant->consumer, cell);
        pattern_lengths_count(&index->consumer_lengths, grant->consumer, true);
    }
    struct rule *rule = map_get(&cell->rules, grant->from_peer);
    if (rule == NULL) {
        map_put(&cell->rules, grant->from_peer, rule = rule_new(grant));
        count_relay(index, grant->from_peer, true);
    }
    return rule;
}

static void rule_free(struct grant_index *index, struct rule *rule)
{
    const struct grant *grant = &rule->grant;
    struct folded service = fold(grant->service);
    struct cell *cell = cell_at(&index->by_consumer, grant->consumer, service.text);

    map_remove(&cell->rules, grant->from_peer);
    count_relay(index, grant->from_peer, false);
    if (map_count(&cell->rules) == 0) {
        cell_unfile(&index->by_consumer, grant->consumer, service.text);
        cell_unfile(&index->by_service, service.text, grant->consumer);
        pattern_lengths_count(&index->consumer_lengths, grant->consumer, false);
        free(cell);
    }
    free(rule);
}

/* `step` is 1 or -1. */
static void count_grant(struct catalog *catalog, const struct grant *grant, int step)
{
    struct rule *rule = rule_obtain(&catalog->grants, grant);
    struct grant before = rule->grant;
    bool is_new = rule->given == 0;

    rule->given += step;
    rule->with_tunnel += step * grant->tunnel;
    rule->with_proxy_protocol += step * grant->proxy_protocol;
    rule->grant.tunnel = rule->with_tunnel > 0;
    rule->grant.proxy_protocol = rule->with_proxy_protocol > 0;
    if (is_new || rule->given == 0 || rule->grant.tunnel != before.tunnel ||
        rule->grant.proxy_protocol != before.proxy_protocol)
        mark_grant(catalog, &rule->grant);
    if (rule->given == 0)
        rule_free(&catalog->grants, rule);
}

/* The caller frees the array. */
static struct grant *grants_of(const struct record *record, size_t *count)
{
    const Stored__Exports *exports = record ? record->message : &no_exports;
    size_t total = 0;

    for (size_t i = 0; i < exports->n_exports; i++)
        total += exports->exports[i]->n_consumers;

    struct grant *grants = xcalloc(total + 1, sizeof(*grants));
    *count = 0;
    for (size_t i = 0; i < exports->n_exports; i++) {
        for (size_t j = 0; j < exports->exports[i]->n_consumers; j++)
            grants[(*count)++] = grant_of(exports->exports[i], j);
    }
    return grants;
}

static bool same_grant(const struct grant *a, const struct grant *b)
{
    return streq(a->consumer, b->consumer) && streq(a->service, b->service) &&
           streq(a->from_peer, b->from_peer) && a->tunnel == b->tunnel &&
           a->proxy_protocol == b->proxy_protocol;
}

/* What both begin and end with is not even looked up. The new come first, so that a grant that
 * only moves is never absent. */
static void replace_grants(struct catalog *catalog, const struct record *old,
                           const struct record *now)
{
    size_t start = 0, old_end, new_end;
    struct grant *before = grants_of(old, &old_end), *after = grants_of(now, &new_end);

    while (start < MIN(old_end, new_end) && same_grant(&before[start], &after[start]))
        start++;
    while (start < MIN(old_end, new_end) && same_grant(&before[old_end - 1], &after[new_end - 1])) {
        old_end--;
        new_end--;
    }
    for (size_t i = start; i < new_end; i++)
        count_grant(catalog, &after[i], 1);
    for (size_t i = start; i < old_end; i++)
        count_grant(catalog, &before[i], -1);
    free(before);
    free(after);
    catalog->changes.exports = true;
}

void exports_entry_changed(void *arg, const struct record *old, const struct record *now)
{
    struct catalog *catalog = arg;

    catalog->exports = now;
    catalog->changes.entry = true;
    replace_grants(catalog, old, now);
}

static void part_changed(void *arg, const struct record *old, const struct record *now)
{
    struct catalog *catalog = arg;
    const Stored__Exports *part = (now ? now : old)->message;

    if (now != NULL)
        map_put(&catalog->exports_parts, part->owner, (void *)now);
    else
        map_remove(&catalog->exports_parts, part->owner);
    replace_grants(catalog, old, now);
}

const struct table exports_part_table = {
    .name = "exports-part",
    .type = &stored__exports__descriptor,
    .changed = part_changed,
};

const struct map *catalog_exports_parts(const struct catalog *catalog)
{
    return &catalog->exports_parts;
}

void grants_fini(struct catalog *catalog)
{
    const struct map *row;

    while ((row = map_first(&catalog->grants.by_consumer)) != NULL)
        rule_free(&catalog->grants, map_first(&((struct cell *)map_first(row))->rules));
    map_fini(&catalog->exports_parts, NULL);
}

bool service_is_plain(const struct service *service)
{
    return service != NULL && !streq(service->key, "consul") && service->proxy_count == 0;
}

bool instance_may_leave(const struct instance *instance)
{
    const Wire__Entry *entry = instance_as_imported(instance);

    return entry == NULL ||
           (pairs_get(entry->service->meta, entry->service->n_meta, ORIGIN_META_KEY) == NULL &&
            pairs_get(entry->node->meta, entry->node->n_meta, ORIGIN_META_KEY) == NULL);
}

static bool add_rights(struct permit *permit, const struct rule *rule)
{
    permit->tunnel |= rule != NULL && rule->grant.tunnel;
    permit->proxy_protocol |= rule != NULL && rule->grant.proxy_protocol;
    return rule != NULL;
}

/* Whether the cell, which may be NULL, has rules for this origin. Adds their rights. */
static bool cell_covers(const struct catalog *catalog, const struct cell *cell, const char *origin,
                        struct permit *permit)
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
        const struct cell *named, *every;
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
    const struct rule *rule;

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

bool catalog_permit(const struct catalog *catalog, const char *peer, const char *name,
                    struct permit *permit)
{
    struct folded key = fold(name);
    struct case_file file;
    const char *consumer;

    file.catalog = catalog;
    file.peer = peer;
    file.count = 0;
    EACH_KEY_FOR(peer, &catalog->grants.consumer_lengths, consumer) {
        const struct map *row = map_get(&catalog->grants.by_consumer, consumer);

        if (row == NULL)
            continue;
        file.cells[file.count].named = streq(name, EVERY_SERVICE) ? NULL : map_get(row, key.text);
        file.cells[file.count++].every = map_get(row, EVERY_SERVICE);
    }
    if (file.count == 0)
        return false;

    const struct service *own = map_get(&catalog->local.source.services, key.text);
    if (own != NULL && permit_service(&file, own, permit))
        return true;

    const struct by_peer *imported = map_get(&catalog->namesakes, key.text);
    for (size_t i = 0; imported != NULL && i < imported->count; i++) {
        if (permit_service(&file, imported->slots[i].value, permit))
            return true;
    }
    return permit_absent(&file, permit);
}

void catalog_each_grant_to(const struct catalog *catalog, const char *peer,
                           void (*visit)(void *arg, const struct grant *grant), void *arg)
{
    const char *consumer;
    const struct cell *cell;
    const struct rule *rule;

    EACH_KEY_FOR(peer, &catalog->grants.consumer_lengths, consumer) {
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
    const struct cell *cell;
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

    EACH_KEY_FOR(peer, &catalog->grants.origin_lengths, key) {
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

static bool has_instance_that_may_leave(const struct service *service)
{
    const struct instance *instance;

    MAP_FOREACH(&service->instances, instance) {
        if (instance_may_leave(instance))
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
    const struct cell *cell;

    if (origin != NULL && (!catalog_relays(catalog, origin) ||
                           (service != NULL && !has_instance_that_may_leave(service))))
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
