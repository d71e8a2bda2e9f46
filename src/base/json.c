#include "base/json.h"

#include <ctype.h>
#include <stdio.h>

#include "base/duration.h"
#include "base/text.h"

#define DEEPEST 64
#define NANOSECONDS_IN_A_MS 1000000

static bool nests_within(json_t *value, int levels)
{
    const char *key;
    size_t index;
    json_t *child;

    if (levels == 0)
        return !json_is_object(value) && !json_is_array(value);
    json_array_foreach(value, index, child) {
        if (!nests_within(child, levels - 1))
            return false;
    }
    json_object_foreach(value, key, child) {
        if (!nests_within(child, levels - 1))
            return false;
    }
    return true;
}

static bool is_past_int64(struct bytes word)
{
    static const char highest[] = "9223372036854775807";

    for (size_t i = 0; i < word.len; i++) {
        if (!isdigit(word.data[i]))
            return false;
    }
    return word.len > strlen(highest) ||
           (word.len == strlen(highest) && memcmp(word.data, highest, word.len) > 0);
}

/* A whole string or number, or else one byte. */
static size_t word_length(struct bytes text)
{
    size_t len = 1;

    if (text.data[0] == '"') {
        while (len < text.len && text.data[len] != '"')
            len += text.data[len] == '\\' ? 2 : 1;
        return MIN(len + 1, text.len);
    }
    for (len = 0;
         len < text.len && text.data[len] != '\0' && strchr("0123456789+-.eE", text.data[len]);)
        len++;
    return MAX(len, 1);
}

/* jansson refuses an integer past 2^63, such as Consul's Hash. Those alone are read as reals. */
static json_t *load_widened(struct bytes text, json_error_t *why)
{
    struct buffer widened = { 0 };
    struct bytes word;

    while (text.len > 0 && take_bytes(&text, word_length(text), &word)) {
        buffer_append(&widened, word.data, word.len);
        if (is_past_int64(word))
            buffer_append(&widened, ".0", 2);
    }

    json_t *value = json_loadb((const char *)widened.data, widened.len, JSON_DECODE_ANY, why);
    buffer_fini(&widened);
    return value;
}

json_t *json_parse(struct bytes text, struct error *err)
{
    struct bytes rest = text, start;
    json_error_t why;

    if (take_bytes(&rest, 3, &start) && bytes_equal(start, bytes_of_string("\xef\xbb\xbf")))
        text = rest;
    json_t *value =
        json_loadb(text.len ? (const char *)text.data : "", text.len, JSON_DECODE_ANY, &why);
    if (value == NULL && json_error_code(&why) == json_error_numeric_overflow)
        value = load_widened(text, &why);
    if (value == NULL) {
        char *quote = strstr(why.text, " near '"); /* What it quotes may be a secret. */

        error_set(err, ERR_INVALID, "invalid JSON at line %d, column %d: %.*s", why.line,
                  why.column, (int)(quote ? (size_t)(quote - why.text) : strlen(why.text)),
                  why.text);
    } else if (!nests_within(value, DEEPEST)) {
        error_set(err, ERR_LIMIT, "the JSON is nested over the limit of %d levels", DEEPEST);
        json_decref(value);
        value = NULL;
    }
    return value;
}

bool json_keys_match(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "_");
        b += strspn(b, "_");
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (*a == '\0')
            return true;
    }
}

json_t *json_field(const json_t *object, const char *key)
{
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)object, name, value) {
        if (json_keys_match(name, key) && !json_is_null(value))
            return value;
    }
    return NULL;
}

bool json_only_keys(const json_t *object, const char *const *known, struct error *err)
{
    const char *name;
    json_t *value;

    if (!json_is_object(object))
        return failure(err, ERR_INVALID, "expected a JSON object");
    json_object_foreach((json_t *)object, name, value) {
        const char *const *candidate = known;

        while (*candidate != NULL && !json_keys_match(*candidate, name))
            candidate++;
        if (*candidate == NULL)
            return failure(err, ERR_INVALID, "unknown key \"%.80s\"; check its spelling", name);
    }
    return true;
}

bool json_get_string(const json_t *object, const char *key, char **value, struct error *err)
{
    const json_t *field = json_field(object, key);

    if (field == NULL)
        return true;
    if (!json_is_string(field))
        return failure(err, ERR_INVALID, "%s must be a string", key);
    *value = (char *)json_string_value(field);
    return true;
}

bool json_get_bool(const json_t *object, const char *key, bool *value, struct error *err)
{
    const json_t *field = json_field(object, key);

    if (field == NULL)
        return true;
    if (!json_is_boolean(field))
        return failure(err, ERR_INVALID, "%s must be true or false", key);
    *value = json_is_true(field);
    return true;
}

bool json_get_duration(const json_t *object, const char *key, int64_t *ms, struct error *err)
{
    const json_t *field = json_field(object, key);
    char number[32];

    if (field == NULL)
        return true;
    if (!json_is_string(field) && !json_is_number(field))
        return failure(err, ERR_INVALID, "%s must be a duration, such as \"30s\"", key);
    snprintf(number, sizeof(number), "%.0f", json_number_value(field));

    const char *text = json_is_string(field) ? json_string_value(field) : number;
    uint64_t nanoseconds;
    if (text_to_uint(text, NANOSECONDS_IN_A_MS - 1, &nanoseconds) && nanoseconds > 0)
        return failure(
            err, ERR_INVALID,
            "%s is %s, which without a unit means nanoseconds; write \"%ss\" for seconds", key,
            text, text);
    return duration_parse(text, ms, err) || failure_in(err, "%s", key);
}

bool json_get_strings(const json_t *object, const char *key, struct arena *arena, char ***values,
                      size_t *count, struct error *err)
{
    const json_t *field = json_field(object, key);

    if (field == NULL)
        return true;
    size_t size = json_array_size(field), filled = 0;
    char **strings = ARENA_ARRAY(arena, char *, size);
    for (; filled < size && json_is_string(json_array_get(field, filled)); filled++)
        strings[filled] = (char *)json_string_value(json_array_get(field, filled));
    if (!json_is_array(field) || filled < size)
        return failure(err, ERR_INVALID, "%s must be a list of strings", key);
    *values = strings;
    *count = size;
    return true;
}

json_t *json_of_strings(char *const *values, size_t count)
{
    json_t *array = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_string(values[i]));
    return array;
}

json_t *json_of_date(int64_t wall_ms)
{
    return wall_ms != 0 ? json_string(date_text(wall_ms).text) : json_null();
}
