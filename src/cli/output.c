#include "cli/output.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/text.h"

#define COLUMN_GAP 2

const struct flag format_flags[] = {
    { "format", "table|json", "For people, or for programs", .fallback = "table" },
    { 0 },
};

static char *printable_copy(const char *text)
{
    size_t size = strlen(text) + 1;

    return text_printable(xmalloc(size), size, text);
}

static PRINTF_LIKE(3, 0) void write_line(FILE *stream, const char *label, const char *format,
                                         va_list args)
{
    char *raw = NULL;
    char *line = printable_copy(allocated(vasprintf(&raw, format, args) >= 0 ? raw : NULL));

    if (stream != stdout)
        fflush(stdout); /* Keeps their order when both go to one pipe. */
    fprintf(stream, "%s%s\n", label, line);
    free(line);
    free(raw);
}

void print_line(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    write_line(stdout, "", format, args);
    va_end(args);
}

void print_note(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    write_line(stderr, "", format, args);
    va_end(args);
}

void print_warning(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    write_line(stderr, "warning: ", format, args);
    va_end(args);
}

bool wants_json(const struct invocation *cli)
{
    return streq(flag_text(cli, "format"), "json");
}

/* JSON escapes only the oldest control characters. If there are others, it escapes all. */
static char *dump_json(const json_t *value, size_t layout)
{
    char *compact = allocated(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY));
    char *printable = printable_copy(compact);

    layout |= JSON_ENCODE_ANY | (streq(compact, printable) ? 0 : JSON_ENSURE_ASCII);
    free(printable);
    free(compact);
    return allocated(json_dumps(value, layout));
}

void print_json(const json_t *value)
{
    char *text = dump_json(value, JSON_INDENT(2));

    puts(text);
    free(text);
}

void print_json_line(const json_t *value)
{
    char *text = dump_json(value, JSON_COMPACT);

    puts(text);
    free(text);
}

void print_json_item(const json_t *value, size_t nth)
{
    char *text = dump_json(value, JSON_INDENT(2)), *rest = text;

    putchar(nth == 0 ? '[' : ',');
    for (const char *line; (line = strsep(&rest, "\n")) != NULL;)
        printf("\n  %s", line);
    free(text);
}

void print_json_items_end(size_t count)
{
    puts(count > 0 ? "\n]" : "[]");
}

const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text != NULL ? text : "";
}

const char *joined_text(struct invocation *cli, const json_t *strings)
{
    struct buffer joined = { 0 };
    size_t index;
    json_t *item;

    buffer_append(&joined, "", 0);
    json_array_foreach(strings, index, item) {
        if (json_is_string(item))
            buffer_printf(&joined, "%s%s", index > 0 ? ", " : "", json_string_value(item));
    }
    const char *text = arena_strdup(&cli->arena, (const char *)joined.data);
    buffer_fini(&joined);
    return text;
}

const char *age_text(struct invocation *cli, const json_t *object, const char *key)
{
    static const struct {
        int64_t ms;
        char letter;
    } units[] = { { DAY, 'd' }, { HOUR, 'h' }, { MINUTE, 'm' }, { SECOND, 's' } };
    size_t unit = 0;
    int64_t date;

    if (!date_parse(field_text(object, key), &date))
        return "";
    int64_t age = clock_wall() - date;
    while (unit + 1 < ARRAY_LEN(units) && imaxabs(age) < 2 * units[unit].ms)
        unit++;
    return arena_printf(&cli->arena, age < 0 ? "in %jd%c" : "%jd%c ago",
                        imaxabs(age) / units[unit].ms, units[unit].letter);
}

void grid_row(struct grid *grid, const char *const *cells)
{
    size_t columns = 0;

    while (cells[columns] != NULL)
        columns++;
    grid->columns = columns;
    grid->cells = xreallocarray(grid->cells, grid->count + columns, sizeof(char *));
    for (size_t i = 0; i < columns; i++)
        grid->cells[grid->count++] = printable_copy(is_empty(cells[i]) ? "-" : cells[i]);
}

static size_t count_characters(const char *text)
{
    size_t count = 0;

    for (; *text != '\0'; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void grid_print(struct grid *grid)
{
    size_t *widths = xcalloc(grid->columns + 1, sizeof(*widths));

    for (size_t i = 0; i < grid->count; i++)
        widths[i % grid->columns] =
            MAX(widths[i % grid->columns], count_characters(grid->cells[i]));
    for (size_t i = 0; i < grid->count; i++) {
        size_t column = i % grid->columns;

        if (column + 1 == grid->columns)
            puts(grid->cells[i]);
        else
            printf("%s%*s", grid->cells[i],
                   (int)(widths[column] + COLUMN_GAP - count_characters(grid->cells[i])), "");
        free(grid->cells[i]);
    }
    free(widths);
    free(grid->cells);
    *grid = (struct grid){ 0 };
}
