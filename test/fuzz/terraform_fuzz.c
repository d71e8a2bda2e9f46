/* Whatever a command prints must become a line and an update that can be stored and read back. */
#include "base/pb.h"
#include "base/text.h"
#include "fuzz.h"
#include "jobs/terraform.h"

static void check_round_trip(struct arena *arena, const ProtobufCMessage *message)
{
    struct buffer packed = { 0 };
    struct error err;

    pb_pack(&packed, message);
    if (pb_unpack(arena, message->descriptor, buffer_bytes(&packed), &err) == NULL)
        abort();
    buffer_fini(&packed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = { 0 };
    struct terraform_event event;

    if (!text_is_valid(bytes_of(data, size)))
        return 0;

    char *text = xstrndup((const char *)data, size);
    terraform_read(&arena, text, &event);
    if (strlen(event.line.text) > MAX_LOG_TEXT)
        abort();
    check_round_trip(&arena, &event.line.base);
    check_round_trip(&arena, &event.update.base);
    arena_fini(&arena);
    free(text);
    return 0;
}
