/* Join tokens. The input is tried as the token's text, and as the bytes within it. */
#include "fuzz.h"

#include "base/text.h"
#include "cluster/join_token.h"

static void decode(char *text)
{
    struct arena arena = { 0 };
    struct error err;
    const Cluster__JoinToken *token = join_token_decode(&arena, text, &err);

    if (token != NULL) {
        char *encoded = join_token_encode(token);
        const Cluster__JoinToken *again = join_token_decode(&arena, encoded, &err);

        if (again == NULL || !streq(again->secret, token->secret))
            abort();
        free(encoded);
    }
    arena_fini(&arena);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    decode(xstrndup((const char *)data, size));
    decode(base64_encode(bytes_of(data, size), true));
    return 0;
}
