/* The Location of a redirect, which must never put a space or a line break in the next request. */
#include <assert.h>

#include "config/url.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct url url = { false, "localhost", 80, "localhost", "/a/b?c", "me:pass" };
    char *text = xstrndup((const char *)data, size);
    struct arena arena = { 0 };
    struct error err;

    for (int hop = 0; hop < 2 && url_parse(&arena, text, &url, &url, &err); hop++) {
        assert(url.target[0] == '/');
        assert(strpbrk(url.target, " \r\n") == NULL && strpbrk(url.authority, " \r\n") == NULL);
    }
    arena_fini(&arena);
    free(text);
    return 0;
}
