#include "http/indent.h"

#define WIDTH 4

static void break_line(const struct indentation *state, struct buffer *out)
{
    buffer_append(out, "\n", 1);
    memset(buffer_extend(out, state->depth * WIDTH), ' ', state->depth * WIDTH);
}

static void put_within_string(struct indentation *state, struct buffer *out, uint8_t c)
{
    buffer_append(out, &c, 1);
    state->in_string = c != '"' || state->after_backslash;
    state->after_backslash = c == '\\' && !state->after_backslash;
}

static void put_outside_string(struct indentation *state, struct buffer *out, uint8_t c)
{
    bool closes = c == '}' || c == ']';

    state->depth -= closes && state->depth > 0;
    if (closes != state->just_opened) /* An empty list or object stays on its line. */
        break_line(state, out);
    buffer_append(out, &c, 1);
    state->in_string = c == '"';
    state->just_opened = c == '{' || c == '[';
    state->depth += state->just_opened;
    if (c == ',')
        break_line(state, out);
    else if (c == ':')
        buffer_append(out, " ", 1);
}

struct blob *indent_json(struct indentation *state, struct blob *piece)
{
    struct buffer out = { 0 };

    for (size_t i = 0; i < piece->len; i++)
        (state->in_string ? put_within_string : put_outside_string)(state, &out, piece->data[i]);
    blob_unref(piece);
    return blob_of_buffer(&out);
}
