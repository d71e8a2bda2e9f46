/* gRPC's framing: each message follows a flag byte and a 32-bit length, and is split over DATA
 * frames at will. */
#pragma once

#include "base/bytes.h"

#define FRAME_PREFIX_SIZE 5

enum frame_result {
    FRAME_MESSAGE,
    FRAME_INCOMPLETE,
    FRAME_TOO_LARGE,
    FRAME_COMPRESSED, /* We never offer an encoding, so none may be used. */
};

/* Bytes received and not yet taken as messages. Zeroed means empty. */
struct framer {
    struct buffer held;
    size_t taken;
};

void framer_add(struct framer *framer, struct bytes data);
/* The message is borrowed until the next call here. Memory follows the bytes that have come, never
 * the length that was announced, and FRAME_INCOMPLETE gives back all that is no longer needed. */
enum frame_result framer_next(struct framer *framer, size_t limit, struct bytes *message);
size_t framer_held(const struct framer *framer);
void framer_fini(struct framer *framer);

/* Messages that wait to leave. Zeroed means empty. */
struct outbox {
    struct outgoing *messages;
    size_t sent;          /* Of the first message. */
    size_t len, tail_len; /* Bytes left in all, and those of them in shared tails. */
};

/* Frames a copy of `head` and a reference to `tail`, which may be NULL. */
void outbox_append(struct outbox *outbox, struct bytes head, struct blob *tail);
/* Goes ahead of all that have not begun to leave. */
void outbox_prepend(struct outbox *outbox, struct bytes message);
/* The next run of bytes, of an outbox that is not empty; and the removal of part or all of it. */
struct bytes outbox_peek(const struct outbox *outbox);
void outbox_advance(struct outbox *outbox, size_t len);
void outbox_fini(struct outbox *outbox);
