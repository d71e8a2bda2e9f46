/* The first byte is the size of the pieces in which the rest arrives. Framing the messages again
 * must give back the bytes that they came from. */
#include "fuzz.h"
#include "grpc/framer.h"

#define LIMIT 300

static void check_sends(struct outbox *outbox, struct bytes expected)
{
    struct bytes part;

    while (outbox->len > 0) {
        struct bytes run = outbox_peek(outbox);
        if (!take_bytes(&expected, run.len, &part) || !bytes_equal(run, part))
            abort();
        outbox_advance(outbox, run.len);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = bytes_of(data, size), piece, message;
    enum frame_result result = FRAME_INCOMPLETE;
    struct framer framer = { 0 };
    struct outbox outbox = { 0 };
    uint8_t step;

    if (!take_u8(&in, &step))
        return 0;

    const struct bytes stream = in;
    while (result == FRAME_INCOMPLETE && in.len > 0 &&
           take_bytes(&in, MIN(in.len, step + 1U), &piece)) {
        if (framer_held(&framer) >= FRAME_PREFIX_SIZE + LIMIT)
            abort();
        framer_add(&framer, piece);
        while ((result = framer_next(&framer, LIMIT, &message)) == FRAME_MESSAGE)
            outbox_append(&outbox, message, NULL);
    }
    if (outbox.len + framer_held(&framer) + in.len != stream.len)
        abort();
    check_sends(&outbox, stream);
    framer_fini(&framer);
    return 0;
}
