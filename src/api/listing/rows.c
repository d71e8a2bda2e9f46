#include "api/listing/rows.h"

#define ROWS_IN_A_STEP 256

static void hold(struct rows *rows, const struct record *record)
{
    if (record_hold(record) != NULL)
        buffer_append(&rows->held_records, &record, sizeof(void *));
}

struct check_records rows_keep_checks(struct rows *rows, struct check_records checks)
{
    for (size_t i = 0; i < checks.count; i++)
        hold(rows, checks.records[i]);
    checks.records = arena_copy(&rows->arena, checks.records, checks.count * sizeof(void *));
    return checks;
}

static int compare_peers(const struct row_group *a, const struct row_group *b)
{
    return a == b
               ? 0
               : strcmp(a->source.peer ? a->source.peer : "", b->source.peer ? b->source.peer : "");
}

static int compare_services(const struct row_group *a, const struct row_group *b)
{
    return a == b ? 0 : strcmp(a->service, b->service);
}

static bool read_alike(const struct source_settings *a, const struct source_settings *b)
{
    return a->stale == b->stale && a->use_wan_addresses == b->use_wan_addresses;
}

static const struct row_group *keep_group(struct rows *rows, const struct row_group *group)
{
    const struct row_group *last = rows->last_group;

    if (last != NULL && compare_services(last, group) == 0 && compare_peers(last, group) == 0 &&
        read_alike(&last->source.settings, &group->source.settings))
        return last;

    struct row_group *copy = arena_copy(&rows->arena, group, sizeof(*group));
    copy->service = arena_strdup(&rows->arena, group->service);
    if (group->source.peer != NULL)
        copy->source.peer = arena_strdup(&rows->arena, group->source.peer);
    rows->last_group = copy;
    return copy;
}

void rows_add(struct rows *rows, const struct row *row)
{
    struct row *copy = arena_copy(&rows->arena, row, sizeof(*row));
    bool is_bare = row->node == NULL && row->bare_name != NULL;

    copy->key = arena_strdup(&rows->arena, row->key);
    copy->bare_name = is_bare ? arena_strdup(&rows->arena, row->bare_name) : NULL;
    copy->group = keep_group(rows, row->group);
    copy->checks = rows_keep_checks(rows, row->checks);
    hold(rows, row->instance);
    hold(rows, row->node);
    buffer_append(&rows->item_room, &copy, sizeof(void *));
    rows->items = (void *)rows->item_room.data;
    rows->count++;
}

size_t rows_size(const struct rows *rows)
{
    return rows->arena.used + rows->item_room.len + rows->held_records.len;
}

/* As strcmp(), but a node whose name begins another's comes first. */
static int compare_keys(const char *a, const char *b)
{
    while (*a == *b && *a != '\0') {
        a++;
        b++;
    }
    if (*a != '\0' && *b != '\0' && (*a == '/' || *b == '/'))
        return *a == '/' ? -1 : 1;
    return (unsigned char)*a - (unsigned char)*b;
}

static int compare_rows(const struct row *a, const struct row *b, bool by_node)
{
    int order = by_node ? 0 : compare_services(a->group, b->group);

    if (order == 0)
        order = compare_peers(a->group, b->group);
    if (order == 0)
        order = compare_keys(a->key, b->key);
    return order != 0 ? order : compare_services(a->group, b->group);
}

bool rows_are_namesakes(const struct row *a, const struct row *b)
{
    return compare_rows(a, b, false) == 0;
}

bool rows_share_node(const struct row *a, const struct row *b)
{
    size_t node_len = (size_t)(strrchr(a->key, '/') - a->key) + 1;

    return compare_peers(a->group, b->group) == 0 && strncmp(a->key, b->key, node_len) == 0;
}

/* The runs in `spare` are twice as long, so the two change places. */
static void end_pass(struct rows *rows)
{
    struct buffer merged = rows->sort.spare;

    rows->sort = (struct merge_sort){ .spare = rows->item_room, .width = 2 * rows->sort.width };
    rows->item_room = merged;
    rows->items = (void *)merged.data;
}

/* Moves one row of two neighbouring runs to `spare`. */
static void merge_one(struct rows *rows, bool by_node)
{
    struct merge_sort *sort = &rows->sort;
    const struct row **merged = (void *)sort->spare.data;
    size_t middle = MIN(sort->start + sort->width, rows->count);
    size_t end = MIN(middle + sort->width, rows->count);
    size_t left = sort->start + sort->left, right = middle + sort->right, to = left + sort->right;
    bool from_left =
        right == end ||
        (left < middle && compare_rows(rows->items[left], rows->items[right], by_node) <= 0);

    merged[to] = rows->items[from_left ? left : right];
    sort->left += from_left;
    sort->right += !from_left;
    if (to + 1 == rows->count) {
        end_pass(rows);
    } else if (to + 1 == end) {
        sort->start = end;
        sort->left = sort->right = 0;
    }
}

bool rows_sort_some(struct rows *rows, bool by_node)
{
    if (rows->sort.width == 0) {
        rows->sort.width = 1;
        buffer_extend(&rows->sort.spare, rows->item_room.len);
    }
    for (int i = 0; i < ROWS_IN_A_STEP && rows->sort.width < rows->count; i++)
        merge_one(rows, by_node);
    if (rows->sort.width < rows->count)
        return true;
    buffer_fini(&rows->sort.spare);
    return false;
}

bool rows_release_some(struct rows *rows)
{
    const struct record **held = (void *)rows->held_records.data;

    for (int i = 0; i < ROWS_IN_A_STEP && rows->held_records.len > 0; i++) {
        rows->held_records.len -= sizeof(void *);
        record_release(held[rows->held_records.len / sizeof(void *)]);
    }
    if (rows->held_records.len > 0)
        return true;
    buffer_fini(&rows->held_records);
    buffer_fini(&rows->item_room);
    buffer_fini(&rows->sort.spare);
    arena_fini(&rows->arena);
    *rows = (struct rows){ 0 };
    return false;
}
