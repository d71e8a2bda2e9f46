/* The head of a request, with its URL, in small pieces. Without a token, none may have a large
 * body. */
#include "fuzz.h"
#include "http/head.h"

#define PIECE 7

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct access access = { .has_admin = true };
    static const struct http_server server = { .options.access = &access };
    struct head head = { 0 };
    struct body_limits limits;
    struct refusal refusal;
    bool ok = true;

    for (size_t at = 0; ok && !head.whole && at < size; at += PIECE) {
        buffer_append(&head.text, data + at, MIN(PIECE, size - at));
        ok = head_scan(&head, &refusal);
    }
    if (ok && head.whole && head_admit(&server, &head, &limits, &refusal) &&
        limits.most > SMALL_BODY)
        abort();
    head_fini(&head);
    return 0;
}
