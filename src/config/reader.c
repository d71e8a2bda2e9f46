#include "config/reader.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/duration.h"
#include "base/text.h"
#include "catalog/pairs.h"
#include "config/spelling.h"

bool reader_refuse(struct reader *reader, const json_t *object, const char *key, const char *format,
                   ...)
{
    char text[sizeof(reader->err->text)];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    reader->object = object;
    reader->key = key;
    return failure(reader->err, ERR_INVALID, "%s", text);
}

/* The field that the reader is at is not `expected`. */
static bool mistyped(struct reader *reader, const char *expected)
{
    return failure(reader->err, ERR_INVALID, "\"%.80s\" must be %s", reader->key, expected);
}

/* Moves the reader to the field. Two spellings of one key must not disagree. */
static bool visit(struct reader *reader, const json_t *object, const char *key, json_t **field)
{
    const char *name;
    json_t *value;

    *field = NULL;
    json_object_foreach((json_t *)object, name, value) {
        if (json_is_null(value) || !json_keys_match(name, key))
            continue;
        if (*field != NULL && !json_equal(*field, value))
            return reader_refuse(reader, object, name, "\"%.80s\" is given twice; keep one", name);
        reader->object = object;
        reader->key = name;
        *field = value;
    }
    return true;
}

static bool refuse_key(struct reader *reader, const json_t *object, const char *key,
                       const char *const *known)
{
    for (; *known != NULL; known++) {
        if (is_misspelling(key, *known))
            return reader_refuse(reader, object, key, "unknown key \"%s\"; did you mean \"%s\"?",
                                 key, *known);
    }
    return reader_refuse(reader, object, key, "unknown key \"%.80s\"; check its spelling", key);
}

bool read_only_keys(struct reader *reader, const json_t *object, const char *const *known)
{
    const char *name;
    json_t *value;

    if (!json_is_object(object))
        return failure(reader->err, ERR_INVALID, "expected an object, written { ... }");
    json_object_foreach((json_t *)object, name, value) {
        const char *const *candidate = known;

        while (*candidate != NULL && !json_keys_match(*candidate, name))
            candidate++;
        if (*candidate == NULL)
            return refuse_key(reader, object, name, known);
    }
    return true;
}

/* NULL for a fraction, whose spelling is lost: version 1.10 would become 1.1. */
static char *scalar_text(struct reader *reader, const json_t *value)
{
    if (json_is_integer(value))
        return arena_printf(reader->arena, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    return (char *)json_string_value(value);
}

bool read_string(struct reader *reader, const json_t *object, const char *key, char **value)
{
    json_t *field;

    if (!visit(reader, object, key, &field))
        return false;
    if (field == NULL)
        return true;
    if (!json_is_string(field))
        return mistyped(reader, "text in quotes");
    *value = (char *)json_string_value(field);
    return true;
}

/* A lone value stands for a list of one. */
static size_t list_size(const json_t *list)
{
    return json_is_array(list) ? json_array_size(list) : 1;
}

static const json_t *list_item(const json_t *list, size_t index)
{
    return json_is_array(list) ? json_array_get(list, index) : list;
}

bool read_value_strings(struct reader *reader, const json_t *list, char ***values, size_t *count)
{
    *values = ARENA_ARRAY(reader->arena, char *, list_size(list));
    *count = 0;
    for (size_t i = 0; i < list_size(list); i++) {
        char *text = scalar_text(reader, list_item(list, i));

        if (text != NULL)
            (*values)[(*count)++] = text;
        else if (!json_is_null(list_item(list, i)))
            return mistyped(reader, "a list of text in quotes");
    }
    return true;
}

bool read_strings(struct reader *reader, const json_t *object, const char *key, char ***values,
                  size_t *count)
{
    json_t *field;

    return visit(reader, object, key, &field) &&
           (field == NULL || read_value_strings(reader, field, values, count));
}

bool read_bool(struct reader *reader, const json_t *object, const char *key,
               protobuf_c_boolean *value)
{
    json_t *field;

    if (!visit(reader, object, key, &field))
        return false;
    if (field == NULL)
        return true;
    const char *text = scalar_text(reader, field);
    if (text == NULL || (!streq(text, "true") && !streq(text, "false")))
        return mistyped(reader, "true or false");
    *value = streq(text, "true");
    return true;
}

/* Some tools write every number with a point or an exponent. */
static const char *number_text(struct reader *reader, const json_t *value)
{
    if (json_is_real(value))
        return arena_printf(reader->arena, "%.19g", json_real_value(value));
    return scalar_text(reader, value);
}

bool read_number(struct reader *reader, const json_t *object, const char *key, int32_t max,
                 int32_t *value)
{
    json_t *field;
    uint64_t number;

    if (!visit(reader, object, key, &field))
        return false;
    if (field == NULL)
        return true;
    const char *text = number_text(reader, field);
    if (text == NULL || !text_to_uint(text, (uint64_t)max, &number))
        return mistyped(reader, arena_printf(reader->arena, "a whole number from 0 to %d", max));
    *value = (int32_t)number;
    return true;
}

bool written_duration_parse(const char *text, int64_t *ms, struct error *err)
{
    const double ns_per_ms = 1e6;
    char *end;
    double number = strtod(text, &end);

    if (*end == '\0' && number > 0 && number < ns_per_ms)
        return failure(err, ERR_INVALID,
                       "a bare %.20s would be nanoseconds; give it a unit, as in \"%.20ss\"", text,
                       text);
    return duration_parse(text, ms, err);
}

bool read_duration(struct reader *reader, const json_t *object, const char *key, int64_t *ms)
{
    json_t *field;

    if (!visit(reader, object, key, &field))
        return false;
    if (field == NULL)
        return true;
    const char *text = number_text(reader, field);
    if (text == NULL)
        return mistyped(reader, "a duration, such as \"30s\"");
    return is_empty(text) || written_duration_parse(text, ms, reader->err) ||
           failure_in(reader->err, "\"%.80s\"", reader->key);
}

static bool append_blocks(struct reader *reader, const json_t *list, struct blocks *blocks)
{
    const json_t **items =
        ARENA_ARRAY(reader->arena, const json_t *, blocks->count + list_size(list));

    for (size_t i = 0; i < blocks->count; i++)
        items[i] = blocks->items[i];
    blocks->items = items;
    for (size_t i = 0; i < list_size(list); i++) {
        if (json_is_object(list_item(list, i)))
            items[blocks->count++] = list_item(list, i);
        else if (!json_is_null(list_item(list, i)))
            return mistyped(reader, "an object, written { ... }");
    }
    return true;
}

bool read_blocks(struct reader *reader, const json_t *object, const char *key,
                 struct blocks *blocks)
{
    enum {
        MOST_SPELLINGS = 8
    }; /* Each one copies the list. */
    size_t spellings = 0;
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)object, name, value) {
        if (!json_keys_match(name, key))
            continue;
        reader->object = object;
        reader->key = name;
        if (++spellings > MOST_SPELLINGS)
            return mistyped(reader, "spelt one way");
        if (!append_blocks(reader, value, blocks))
            return false;
    }
    return true;
}

bool read_block(struct reader *reader, const json_t *object, const char *key, const json_t **block)
{
    struct blocks blocks = { 0 };

    if (!read_blocks(reader, object, key, &blocks))
        return false;
    if (blocks.count > 1)
        return mistyped(reader, "given only once");
    if (blocks.count == 1)
        *block = blocks.items[0];
    return true;
}

bool read_members(struct reader *reader, const json_t *object, const char *key,
                  struct members *members)
{
    struct blocks blocks = { 0 };
    size_t most = 0;
    const char *name;
    json_t *value;

    if (!read_blocks(reader, object, key, &blocks))
        return false;
    for (size_t i = 0; i < blocks.count; i++)
        most += json_object_size(blocks.items[i]);
    *members = (struct members){ ARENA_ARRAY(reader->arena, struct map_member, most), 0 };
    for (size_t i = 0; i < blocks.count; i++) {
        json_object_foreach((json_t *)blocks.items[i], name, value) {
            if (!json_is_null(value))
                members->items[members->count++] =
                    (struct map_member){ blocks.items[i], (char *)name, value };
        }
    }
    return true;
}

void reader_enter(struct reader *reader, const struct map_member *member)
{
    reader->object = member->object;
    reader->key = member->key;
}

Wire__Pair *reader_pair(struct reader *reader, char *key, char *value)
{
    Wire__Pair *pair = ARENA_NEW(reader->arena, Wire__Pair);

    wire__pair__init(pair);
    pair->key = key;
    pair->value = value;
    return pair;
}

bool read_pairs(struct reader *reader, const json_t *object, const char *key, Wire__Pair ***pairs,
                size_t *count)
{
    struct members members;

    if (!read_members(reader, object, key, &members))
        return false;
    if (members.count == 0)
        return true;
    *pairs = ARENA_ARRAY(reader->arena, Wire__Pair *, members.count);
    *count = members.count;
    for (size_t i = 0; i < members.count; i++) {
        char *text = scalar_text(reader, members.items[i].value);

        reader_enter(reader, &members.items[i]);
        if (text == NULL)
            return mistyped(reader, "text in quotes");
        (*pairs)[i] = reader_pair(reader, members.items[i].key, text);
    }
    pairs_normalise(*pairs, count);
    return true;
}
