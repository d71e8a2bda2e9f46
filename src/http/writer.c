#include "http/writer.h"

#include <assert.h>
#include <inttypes.h>

static void put_char(struct buffer *text, char c)
{
    *buffer_extend(text, 1) = (uint8_t)c;
}

static void put_quoted(struct buffer *text, const char *value)
{
    put_char(text, '"');
    while (*value != '\0') {
        size_t plain = 0;

        while ((unsigned char)value[plain] >= ' ' && value[plain] != '"' && value[plain] != '\\')
            plain++;
        buffer_append(text, value, plain);
        value += plain;
        if (*value == '"' || *value == '\\')
            buffer_printf(text, "\\%c", *value++);
        else if (*value != '\0')
            buffer_printf(text, "\\u%04x", (unsigned)*value++);
    }
    put_char(text, '"');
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
        buffer_printf(begin_value(writer, key), "%" PRId64, value);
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

json_t *written_tree(write_fn *write, const void *item)
{
    struct writer writer = { .makes_tree = true };

    write(&writer, NULL, item);
    return writer.tree;
}
