#include "store/entry_set.h"

#include "base/map.h"

#define FEWEST_CELLS 8

struct entry_cell {
    uint32_t hash;
    uint32_t place; /* In `all`, from 1. Zero in a free cell. */
};

static uint32_t hash_of(const char *key)
{
    return map_hash(key, strlen(key));
}

/* The key's cell, or else the free one where it would go. */
static struct entry_cell *find(const struct entry_set *set, const char *key, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct entry_cell *cell = &set->cells[at & (set->cell_count - 1)];

        if (cell->place == 0 ||
            (cell->hash == hash && streq(set->all[cell->place - 1]->key_and_value, key)))
            return cell;
    }
}

static size_t capacity_of(size_t cell_count)
{
    return cell_count * 5 / 6;
}

static void make_room(struct entry_set *set)
{
    if (set->count < capacity_of(set->cell_count))
        return;

    size_t count = MAX(2 * set->cell_count, FEWEST_CELLS);
    struct entry_cell *cells = xreallocarray(NULL, count, sizeof(*cells));

    /* Each page from calloc() would fault twice, since it is read before it is written. */
    explicit_bzero(cells, count * sizeof(*cells));
    for (size_t i = 0; i < set->cell_count; i++) {
        size_t at = set->cells[i].hash & (count - 1);

        if (set->cells[i].place == 0)
            continue;
        while (cells[at].place != 0)
            at = (at + 1) & (count - 1);
        cells[at] = set->cells[i];
    }
    free(set->cells);
    set->cells = cells;
    set->cell_count = count;
    set->all = xreallocarray(set->all, capacity_of(count), sizeof(struct entry *));
}

struct entry *entry_set_get(const struct entry_set *set, const char *key)
{
    uint32_t place = set->count > 0 ? find(set, key, hash_of(key))->place : 0;

    return place > 0 ? set->all[place - 1] : NULL;
}

struct entry *entry_set_put(struct entry_set *set, struct entry *entry)
{
    uint32_t hash = hash_of(entry->record.key);

    make_room(set);

    struct entry_cell *cell = find(set, entry->record.key, hash);
    struct entry *old = cell->place > 0 ? set->all[cell->place - 1] : NULL;
    if (old == NULL)
        *cell = (struct entry_cell){ hash, (uint32_t)++set->count };
    set->all[cell->place - 1] = entry;
    return old;
}

/* Each later cell of the run moves back into the gap, unless that is before its own first choice.
 */
static void free_cell(struct entry_set *set, size_t gap)
{
    size_t mask = set->cell_count - 1;

    for (size_t at = (gap + 1) & mask; set->cells[at].place != 0; at = (at + 1) & mask) {
        if (((at - set->cells[at].hash) & mask) >= ((at - gap) & mask)) {
            set->cells[gap] = set->cells[at];
            gap = at;
        }
    }
    set->cells[gap].place = 0;
}

struct entry *entry_set_remove(struct entry_set *set, const char *key)
{
    struct entry_cell *cell = set->count > 0 ? find(set, key, hash_of(key)) : NULL;

    if (cell == NULL || cell->place == 0)
        return NULL;

    uint32_t place = cell->place;
    struct entry *old = set->all[place - 1], *last = set->all[--set->count];
    find(set, last->record.key, hash_of(last->record.key))->place = place;
    set->all[place - 1] = last;
    free_cell(set, (size_t)(cell - set->cells));
    return old;
}

void entry_set_move_to_end(struct entry_set *set, struct entry *entry)
{
    make_room(set);

    struct entry_cell *cell = find(set, entry->record.key, hash_of(entry->record.key));
    set->all[cell->place - 1] = NULL;
    set->all[set->count] = entry;
    cell->place = (uint32_t)++set->count;
}

void entry_set_fini(struct entry_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        entry_release(set->all[i]);
    entry_set_forget(set);
}

void entry_set_forget(struct entry_set *set)
{
    free(set->all);
    free(set->cells);
    *set = (struct entry_set){ 0 };
}
