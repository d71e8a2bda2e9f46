#include "http/writer.h"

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

static void put_value(struct buffer *text, const struct json_piece *piece)
{
    static const char brackets[] = {
        [PIECE_OBJECT] = '{', [PIECE_LIST] = '[', [PIECE_OBJECT_END] = '}', [PIECE_LIST_END] = ']'
    };

    if (piece->kind == PIECE_STRING)
        put_quoted(text, piece->text);
    else if (piece->kind == PIECE_NUMBER)
        put_number(text, piece->number);
    else if (piece->kind == PIECE_BOOL || piece->kind == PIECE_LITERAL)
        buffer_append(text, piece->text, strlen(piece->text));
    else
        put_char(text, brackets[piece->kind]);
}

static void put(struct writer *writer, struct json_piece piece)
{
    if (writer->listen != NULL) {
        writer->listen(writer->arg, &piece);
        return;
    }
    if (writer->after_value && piece.kind != PIECE_OBJECT_END && piece.kind != PIECE_LIST_END)
        put_char(&writer->text, ',');
    if (piece.key != NULL) {
        put_quoted(&writer->text, piece.key);
        put_char(&writer->text, ':');
    }
    put_value(&writer->text, &piece);
    writer->after_value = piece.kind != PIECE_OBJECT && piece.kind != PIECE_LIST;
}

void write_object(struct writer *writer, const char *key)
{
    put(writer, (struct json_piece){ .kind = PIECE_OBJECT, .key = key });
}

void write_object_end(struct writer *writer)
{
    put(writer, (struct json_piece){ .kind = PIECE_OBJECT_END });
}

void write_list(struct writer *writer, const char *key)
{
    put(writer, (struct json_piece){ .kind = PIECE_LIST, .key = key });
}

void write_list_end(struct writer *writer)
{
    put(writer, (struct json_piece){ .kind = PIECE_LIST_END });
}

void write_string(struct writer *writer, const char *key, const char *value)
{
    put(writer, (struct json_piece){ PIECE_STRING, key, .text = value });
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
    put(writer, (struct json_piece){ PIECE_NUMBER, key, .number = value });
}

void write_bool(struct writer *writer, const char *key, bool value)
{
    put(writer, (struct json_piece){ PIECE_BOOL, key, value ? "true" : "false", value });
}

void write_null(struct writer *writer, const char *key)
{
    put(writer, (struct json_piece){ PIECE_LITERAL, key, .text = "null" });
}

static void write_real(struct writer *writer, const char *key, const json_t *value)
{
    char *text = allocated(json_dumps(value, JSON_ENCODE_ANY));

    put(writer, (struct json_piece){ PIECE_LITERAL, key, .text = text });
    free(text);
}

void write_json(struct writer *writer, const char *key, const json_t *value)
{
    const char *name;
    json_t *child;
    size_t index;

    if (json_is_object(value)) {
        write_object(writer, key);
        json_object_foreach((json_t *)value, name, child)
            write_json(writer, name, child);
        write_object_end(writer);
    } else if (json_is_array(value)) {
        write_list(writer, key);
        json_array_foreach(value, index, child)
            write_json(writer, NULL, child);
        write_list_end(writer);
    } else if (json_is_string(value)) {
        write_string(writer, key, json_string_value(value));
    } else if (json_is_integer(value)) {
        write_number(writer, key, json_integer_value(value));
    } else if (json_is_boolean(value)) {
        write_bool(writer, key, json_is_true(value));
    } else if (json_is_real(value)) {
        write_real(writer, key, value);
    } else {
        write_null(writer, key);
    }
}

json_t *written_tree(write_fn *write, const void *item)
{
    struct writer writer = { 0 };

    write(&writer, NULL, item);

    json_t *tree = json_loadb((const char *)writer.text.data, writer.text.len, 0, NULL);
    buffer_fini(&writer.text);
    return allocated(tree);
}
