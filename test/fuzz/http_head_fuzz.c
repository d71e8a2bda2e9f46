/* The head of a request, with its URL, in small pieces. None has a large body unless the handler
 * admits it. */
#include "fuzz.h"
#include "http/body.h"

#define PIECE 7

static bool admit_none(void *arg UNUSED, const struct request *request UNUSED, size_t *limit UNUSED,
                       struct http_refusal *refusal)
{
    return http_refuse(refusal, STATUS_FORBIDDEN, "no token");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct http_handler handler = { .admit_body = admit_none };
    static struct http_server server;
    struct request request = { .handler = &handler, .server = &server };
    struct head_scanner scanner = { 0 };
    struct http_refusal refusal;
    size_t limit;
    bool ok = true;

    for (size_t at = 0; ok && !scanner.whole && at < size; at += PIECE) {
        buffer_append(&scanner.text, data + at, MIN(PIECE, size - at));
        ok = head_scan(&scanner, &refusal);
    }
    if (ok && scanner.whole && head_parse(&request.arena, &scanner, &request.head, &refusal) &&
        body_admit(&request, &limit, &refusal) &&
        (limit > HTTP_SMALL_BODY || request.head.length > limit || request.head.is_chunked))
        abort();
    head_scanner_fini(&scanner);
    arena_fini(&request.arena);
    return 0;
}
