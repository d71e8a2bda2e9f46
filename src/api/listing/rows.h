/* Rows that hold their records. Whatever takes time with their number is done in steps, each of
 * which returns whether more remain. Zeroed means empty. */
#pragma once

#include "api/row.h"

struct rows {
    const struct row **items;
    size_t count;

    /* For rows.c. */
    struct arena arena;
    struct buffer item_room, held_records;
    const struct row_group *last_group;
    struct merge_sort {
        struct buffer spare;
        size_t width, start, left, right;
    } sort;
};

/* A copy that holds its records, which lasts as long as the rows. */
struct check_records rows_keep_checks(struct rows *rows, struct check_records checks);
/* Adds a copy, and holds its records. Its `node_checks` are from rows_keep_checks(). */
void rows_add(struct rows *rows, const struct row *row);
size_t rows_size(const struct rows *rows); /* In bytes, without the records. */

/* By peer, node and ID, or else by service first. Rows that compare as equal keep their order. */
bool rows_sort_some(struct rows *rows, bool by_node);
bool rows_are_namesakes(const struct row *a, const struct row *b);
bool rows_share_node(const struct row *a, const struct row *b);

/* After the last step they are empty. */
bool rows_release_some(struct rows *rows);
