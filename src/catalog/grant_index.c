/* Follows the records of the exports, and keeps their grants indexed. */
#include "catalog/grants.h"
#include "catalog/internal.h"

/* The indexes are maps of maps of cells. */
static struct grant_cell *cell_at(const struct map *index, const char *first, const char *second)
{
    const struct map *row = map_get(index, first);

    return row ? map_get(row, second) : NULL;
}

static void cell_file(struct map *index, const char *first, const char *second,
                      struct grant_cell *cell)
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

static struct grant_rule *rule_new(const struct grant *grant)
{
    size_t len = strlen(grant->service) + strlen(grant->from_peer) + strlen(grant->consumer);
    struct grant_rule *rule = xcalloc(1, sizeof(*rule) + len + 3);
    char *from_peer = stpcpy(rule->text, grant->service) + 1;
    char *consumer = stpcpy(from_peer, grant->from_peer) + 1;

    stpcpy(consumer, grant->consumer);
    rule->grant = (struct grant){ rule->text, from_peer, consumer, false, false };
    return rule;
}

static struct grant_rule *rule_obtain(struct grant_index *index, const struct grant *grant)
{
    struct folded service = fold(grant->service);
    struct grant_cell *cell = cell_at(&index->by_consumer, grant->consumer, service.text);

    if (cell == NULL) {
        cell = NEW(struct grant_cell);
        cell_file(&index->by_consumer, grant->consumer, service.text, cell);
        cell_file(&index->by_service, service.text, grant->consumer, cell);
        pattern_lengths_count(&index->consumer_lengths, grant->consumer, true);
    }
    struct grant_rule *rule = map_get(&cell->rules, grant->from_peer);
    if (rule == NULL) {
        map_put(&cell->rules, grant->from_peer, rule = rule_new(grant));
        count_relay(index, grant->from_peer, true);
    }
    return rule;
}

static void rule_free(struct grant_index *index, struct grant_rule *rule)
{
    const struct grant *grant = &rule->grant;
    struct folded service = fold(grant->service);
    struct grant_cell *cell = cell_at(&index->by_consumer, grant->consumer, service.text);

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
    struct grant_rule *rule = rule_obtain(&catalog->grants, grant);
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
        rule_free(&catalog->grants, map_first(&((struct grant_cell *)map_first(row))->rules));
    map_fini(&catalog->exports_parts, NULL);
}
