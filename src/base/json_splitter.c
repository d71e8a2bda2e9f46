#include "base/json_splitter.h"

#define MAX_ENVELOPE (64 * KIB)

void json_splitter_add(struct json_splitter *splitter, struct bytes data)
{
    struct buffer *input = &splitter->input;

    if (splitter->start > 0) {
        input->len -= splitter->start;
        memmove(input->data, input->data + splitter->start, input->len);
        splitter->scanned -= splitter->start;
        splitter->start = 0;
    }
    if (data.len > 0)
        buffer_append(input, data.data, data.len);
}

size_t json_splitter_backlog(const struct json_splitter *splitter)
{
    return splitter->input.len - splitter->scanned;
}

/* Follows strings and nesting only. Whether it is JSON is for the parser to say. */
static void scan(struct json_splitter *splitter, uint8_t byte)
{
    if (splitter->in_string) {
        splitter->in_string = splitter->escaped || byte != '"';
        splitter->escaped = !splitter->escaped && byte == '\\';
    } else if (byte == '"') {
        splitter->in_string = true;
    } else if (byte == '{' || byte == '[') {
        if (++splitter->depth == splitter->layout)
            splitter->in_array = byte == '[';
    } else if ((byte == '}' || byte == ']') && splitter->depth > 0) {
        splitter->depth--;
    }
}

/* At the level of the objects that we want, or within one. */
static bool is_among_objects(const struct json_splitter *splitter)
{
    return splitter->layout == SPLIT_RUN ||
           (splitter->depth >= splitter->layout && splitter->in_array);
}

/* Most bytes are inside a string of an object, and change nothing. */
static void skip_plain_text(struct json_splitter *splitter)
{
    const uint8_t *data = splitter->input.data;
    size_t at = splitter->scanned;

    if (!splitter->in_string || splitter->escaped)
        return;
    while (at < splitter->input.len && data[at] != '"' && data[at] != '\\')
        at++;
    splitter->scanned = at;
}

bool json_splitter_next(struct json_splitter *splitter, json_t **object, struct error *err)
{
    const size_t level = splitter->layout;
    const struct buffer *input = &splitter->input;

    *object = NULL;
    while (splitter->scanned < input->len) {
        uint8_t byte = input->data[splitter->scanned++];
        bool was_among = is_among_objects(splitter);
        bool was_within = was_among && splitter->depth > level;

        scan(splitter, byte);
        if (is_among_objects(splitter) && splitter->depth > level) {
            skip_plain_text(splitter);
            continue;
        }

        struct bytes text =
            bytes_of(input->data + splitter->start, splitter->scanned - splitter->start);
        splitter->start = splitter->scanned;
        if (was_within)
            return (*object = json_parse(text, err)) != NULL;
        if (!was_among || !is_among_objects(splitter))
            buffer_append(&splitter->envelope, &byte, 1);
        else if (byte > ' ' && byte != ',')
            return failure(err, ERR_INVALID, "it holds something other than objects");
        if (splitter->envelope.len > MAX_ENVELOPE)
            return failure(err, ERR_INVALID, "it is no list");
    }
    if (splitter->max_object > 0 && splitter->scanned - splitter->start > splitter->max_object)
        return failure(err, ERR_LIMIT, "an object is over the limit of %zu bytes",
                       splitter->max_object);
    return true;
}

void json_splitter_fini(struct json_splitter *splitter)
{
    buffer_fini(&splitter->envelope);
    buffer_fini(&splitter->input);
    *splitter = (struct json_splitter){ 0 };
}
