/* Tokens, both as given and as the JSON inside one. What decodes must survive a round trip. */
#include "base/text.h"
#include "fuzz.h"
#include "peerstream/token.h"

static void try_token(char *text)
{
    struct arena arena = { 0 };
    struct token token, again;
    struct error err;

    if (token_decode(&arena, text, &token, &err)) {
        char *encoded = token_encode(&token);

        if (!token_decode(&arena, encoded, &again, &err) || !streq(again.secret, token.secret))
            abort();
        free(encoded);
    }
    arena_fini(&arena);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_token(xstrndup((const char *)data, size));
    try_token(base64_encode(bytes_of(data, size), true));
    return 0;
}
