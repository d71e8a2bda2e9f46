/* Lines are the values of the fields below. What is read must be printable, and must read the same
 * after it is written again. */
#include "base/text.h"
#include "fuzz.h"
#include "grpc/fields.h"

static bool same_status(const struct grpc_status *a, const struct grpc_status *b)
{
    return a->code == b->code && streq(a->message, b->message) &&
           (a->detail_url == NULL) == (b->detail_url == NULL) && bytes_equal(a->detail, b->detail);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = { "grpc-status", "grpc-message", "grpc-status-details-bin",
                                         "grpc-timeout" };
    char *text = xstrndup(size > 0 ? (const char *)data : "", size), *rest = text;
    struct fields received = { 0 }, written = { 0 };
    struct arena arena = { 0 };

    for (size_t i = 0; i < ARRAY_LEN(names) && rest != NULL; i++)
        fields_add_text(&received, names[i], strsep(&rest, "\n"));

    struct grpc_status first = fields_get_status(&received, &arena);
    fields_add_status(&written, &first);
    struct grpc_status second = fields_get_status(&written, &arena);
    if (!text_is_valid(bytes_of_string(first.message)) || !same_status(&first, &second) ||
        fields_get_timeout(&received) < 0)
        abort();

    arena_fini(&arena);
    fields_fini(&written);
    fields_fini(&received);
    free(text);
    return 0;
}
