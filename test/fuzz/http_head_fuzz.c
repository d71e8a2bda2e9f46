/* The head of a request, with its URL. Without a token, none is allowed a large body. */
#include "fuzz.h"
#include "http/internal.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct access access = { .has_admin = true };
    static const struct http_server server = { .options.access = &access };
    char *head = xstrndup(size > 0 ? (const char *)data : "", size);
    struct body_limits limits;
    struct refusal refusal;

    if (head_admit(&server, head, &limits, &refusal) && limits.most > SMALL_BODY)
        abort();
    free(head);
    return 0;
}
