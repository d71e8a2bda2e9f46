#include "grpc/framer.h"

#include <arpa/inet.h>
#include <utlist.h>

struct outgoing {
    struct outgoing *prev, *next;
    struct blob *tail;
    size_t head_len;
    uint8_t head[]; /* With the prefix. */
};

void framer_add(struct framer *framer, struct bytes data)
{
    if (data.len > 0)
        buffer_append(&framer->held, data.data, data.len);
}

size_t framer_held(const struct framer *framer)
{
    return framer->held.len - framer->taken;
}

static struct bytes untaken(const struct framer *framer)
{
    return bytes_of(framer->held.data ? framer->held.data + framer->taken : NULL,
                    framer_held(framer));
}

static enum frame_result await_more(struct framer *framer)
{
    struct framer rest = { 0 };

    if (framer->taken > 0) {
        framer_add(&rest, untaken(framer));
        framer_fini(framer);
        *framer = rest;
    }
    return FRAME_INCOMPLETE;
}

enum frame_result framer_next(struct framer *framer, size_t limit, struct bytes *message)
{
    struct bytes in = untaken(framer);
    uint8_t flags;
    uint32_t len;

    if (!take_u8(&in, &flags) || !take_be32(&in, &len))
        return await_more(framer);
    if (flags != 0)
        return FRAME_COMPRESSED;
    if (len > limit)
        return FRAME_TOO_LARGE;
    if (!take_bytes(&in, len, message))
        return await_more(framer);
    framer->taken += FRAME_PREFIX_SIZE + (size_t)len;
    return FRAME_MESSAGE;
}

void framer_fini(struct framer *framer)
{
    buffer_fini(&framer->held);
    framer->taken = 0;
}

static size_t tail_len(const struct outgoing *message)
{
    return message->tail ? message->tail->len : 0;
}

static struct outgoing *outgoing_new(struct outbox *outbox, struct bytes head, struct blob *tail)
{
    struct outgoing *message = xmalloc(sizeof(*message) + FRAME_PREFIX_SIZE + head.len);

    message->tail = blob_ref(tail);
    message->head_len = FRAME_PREFIX_SIZE + head.len;

    uint32_t len = htonl((uint32_t)(head.len + tail_len(message)));
    message->head[0] = 0;
    memcpy(message->head + 1, &len, sizeof(len));
    if (head.len > 0)
        memcpy(message->head + FRAME_PREFIX_SIZE, head.data, head.len);
    outbox->len += message->head_len + tail_len(message);
    outbox->tail_len += tail_len(message);
    return message;
}

void outbox_append(struct outbox *outbox, struct bytes head, struct blob *tail)
{
    struct outgoing *message = outgoing_new(outbox, head, tail);

    DL_APPEND(outbox->messages, message);
}

void outbox_prepend(struct outbox *outbox, struct bytes message)
{
    struct outgoing *urgent = outgoing_new(outbox, message, NULL);
    struct outgoing *begun = outbox->sent > 0 ? outbox->messages : NULL;

    DL_APPEND_ELEM(outbox->messages, begun, urgent);
}

struct bytes outbox_peek(const struct outbox *outbox)
{
    const struct outgoing *first = outbox->messages;

    if (outbox->sent < first->head_len)
        return bytes_of(first->head + outbox->sent, first->head_len - outbox->sent);

    size_t offset = outbox->sent - first->head_len;
    return bytes_of(first->tail->data + offset, first->tail->len - offset);
}

static void drop_first(struct outbox *outbox)
{
    struct outgoing *first = outbox->messages;

    DL_DELETE(outbox->messages, first);
    blob_unref(first->tail);
    free(first);
    outbox->sent = 0;
}

void outbox_advance(struct outbox *outbox, size_t len)
{
    const struct outgoing *first = outbox->messages;

    if (outbox->sent >= first->head_len)
        outbox->tail_len -= len;
    outbox->len -= len;
    outbox->sent += len;
    if (outbox->sent == first->head_len + tail_len(first))
        drop_first(outbox);
}

void outbox_fini(struct outbox *outbox)
{
    while (outbox->messages != NULL)
        drop_first(outbox);
    *outbox = (struct outbox){ 0 };
}
