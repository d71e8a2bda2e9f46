#include "http/writer.h"

#include <assert.h>

static void put_char(struct buffer *text, char c)
{
    *buffer_extend(text, 1) = (uint8_t)c;
}

static bool is_plain(char c)
{
    return (unsigned char)c >= ' ' && c != '"' && c != '\\';
}

static void put_escaped(struct buffer *text, const char *value)
{
    put_char(text, '"');
    for (; *value != '\0'; value++) {
        if (is_plain(*value))
            put_char(text, *value);
        else
            buffer_printf(text, *value >= ' ' ? "\\%c" : "\\u%04x", *value);
    }
    put_char(text, '"');
}

static void put_quoted(struct buffer *text, const char *value)
{
    size_t len = 0;

    while (is_plain(value[len]))
        len++;
    if (value[len] != '\0') {
        put_escaped(text, value);
        return;
    }
    uint8_t *quoted = buffer_extend(text, len + 2);
    quoted[0] = quoted[len + 1] = '"';
    memcpy(quoted + 1, value, len);
}

/* A long reply has a million of these, and printf is slow. */
static void put_number(struct buffer *text, int64_t value)
{
    char digits[20], *end = digits + sizeof(digits), *start = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;

    do
        *--start = (char)('0' + rest % 10);
    while ((rest /= 10) > 0);
    if (value < 0)
        *--start = '-';
    buffer_append(text, start, (size_t)(end - start));
}

/* Writes what goes before a value. */
static struct buffer *begin_value(struct writer *writer, const char *key)
{
    struct buffer *text = &writer->text;

    if (text->len > 0 && text->data[text->len - 1] != '[' && text->data[text->len - 1] != '{')
        put_char(text, ',');
    if (key != NULL) {
        put_quoted(text, key);
        put_char(text, ':');
    }
    return text;
}

static void attach(struct writer *writer, const char *key, json_t *value)
{
    if (writer->depth == 0)
        writer->tree = value;
    else if (key != NULL)
        json_object_set_new_nocheck(writer->open[writer->depth - 1], key, value);
    else
        json_array_append_new(writer->open[writer->depth - 1], value);
}

static void descend(struct writer *writer, const char *key, json_t *container)
{
    assert(writer->depth < ARRAY_LEN(writer->open));
    attach(writer, key, container);
    writer->open[writer->depth++] = container;
}

static void ascend(struct writer *writer, char bracket)
{
    if (writer->makes_tree)
        writer->depth--;
    else
        put_char(&writer->text, bracket);
}

void write_object(struct writer *writer, const char *key)
{
    if (writer->makes_tree)
        descend(writer, key, json_object());
    else
        put_char(begin_value(writer, key), '{');
}

void write_object_end(struct writer *writer)
{
    ascend(writer, '}');
}

void write_list(struct writer *writer, const char *key)
{
    if (writer->makes_tree)
        descend(writer, key, json_array());
    else
        put_char(begin_value(writer, key), '[');
}

void write_list_end(struct writer *writer)
{
    ascend(writer, ']');
}

void write_string(struct writer *writer, const char *key, const char *value)
{
    if (writer->makes_tree)
        attach(writer, key, json_string_nocheck(value));
    else
        put_quoted(begin_value(writer, key), value);
}

void write_unless_empty(struct writer *writer, const char *key, const char *value)
{
    if (!is_empty(value))
        write_string(writer, key, value);
}

void write_strings(struct writer *writer, const char *key, char *const *values, size_t count)
{
    write_list(writer, key);
    for (size_t i = 0; i < count; i++)
        write_string(writer, NULL, values[i]);
    write_list_end(writer);
}

void write_number(struct writer *writer, const char *key, int64_t value)
{
    if (writer->makes_tree)
        attach(writer, key, json_integer(value));
    else
        put_number(begin_value(writer, key), value);
}

static void write_literal(struct writer *writer, const char *key, json_t *value, const char *text)
{
    if (writer->makes_tree)
        attach(writer, key, value);
    else
        buffer_append(begin_value(writer, key), text, strlen(text));
}

void write_bool(struct writer *writer, const char *key, bool value)
{
    write_literal(writer, key, json_boolean(value), value ? "true" : "false");
}

void write_null(struct writer *writer, const char *key)
{
    write_literal(writer, key, json_null(), "null");
}

void write_json(struct writer *writer, const char *key, const json_t *value)
{
    char *text = allocated(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY));

    write_literal(writer, key, writer->makes_tree ? json_deep_copy(value) : NULL, text);
    free(text);
}

json_t *written_tree(write_fn *write, const void *item)
{
    struct writer writer = { .makes_tree = true };

    write(&writer, NULL, item);
    return writer.tree;
}
