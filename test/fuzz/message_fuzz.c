/* The protobuf check and both dialects. What decodes must encode to something that decodes alike.
 */
#include "fuzz.h"
#include "peerstream/message.h"

static void try_dialect(struct bytes data, enum dialect dialect)
{
    struct arena arena = { 0 };
    struct buffer first = { 0 }, second = { 0 };
    struct error err;
    const Wire__Message *message = message_decode(&arena, dialect, data, &err);

    if (arena.used > 2 * (64 * KIB + 16 * data.len))
        abort();
    message_peer_id(&arena, data);
    if (message != NULL) {
        message_encode(&first, dialect, message);
        message = message_decode(&arena, dialect, buffer_bytes(&first), &err);
        if (message != NULL)
            message_encode(&second, dialect, message);
        /* Encoding can shrink a message to below its budget. */
        if (message ? !bytes_equal(buffer_bytes(&first), buffer_bytes(&second))
                    : err.kind != ERR_LIMIT)
            abort();
    }
    buffer_fini(&first);
    buffer_fini(&second);
    arena_fini(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_dialect(bytes_of(data, size), DIALECT_RELEASED);
    try_dialect(bytes_of(data, size), DIALECT_DRAFT);
    return 0;
}
