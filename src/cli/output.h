/* What commands print. Everything passes through text_printable(), so it may come from a peer. */
#pragma once

#include "cli/command.h"

/* One line each: a result on stdout, a remark on stderr, and one that begins "warning: ". */
void print_line(const char *format, ...) PRINTF_LIKE(1, 2);
void print_note(const char *format, ...) PRINTF_LIKE(1, 2);
void print_warning(const char *format, ...) PRINTF_LIKE(1, 2);

/* Whether --format json was given. */
bool wants_json(const struct invocation *cli);
void print_json(const json_t *value);
void print_json_line(const json_t *value); /* For streams of values. */
/* A list, an item at a time, as print_json() would print it whole. `nth` counts from 0. */
void print_json_item(const json_t *value, size_t nth);
void print_json_items_end(size_t count);

/* A string field, or "" if there is none. */
const char *field_text(const json_t *object, const char *key);
/* A list of strings, joined by ", ". Lasts as long as the invocation. */
const char *joined_text(struct invocation *cli, const json_t *strings);
/* "3m ago" or "in 5s" for a date field; "" if there is none. */
const char *age_text(struct invocation *cli, const json_t *object, const char *key);

/* Aligned columns. Zeroed means empty. */
struct grid {
    char **cells;
    size_t count, columns;
};

/* Every row has as many cells as the first, which is usually the headings. Cells are copied; an
 * empty one shows as "-". */
#define GRID_ROW(grid, ...) grid_row(grid, (const char *const[]){ __VA_ARGS__, NULL })
void grid_row(struct grid *grid, const char *const *cells);
/* Prints it on stdout and empties it. */
void grid_print(struct grid *grid);
