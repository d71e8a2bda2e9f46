/* A check's URL, whose host can be replaced, and whose label must stay one line. */
#include <assert.h>

#include "config/target.h"
#include "fuzz.h"
#include "http/client.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = xstrndup((const char *)data, size);
    struct arena arena = { 0 };
    struct error err;
    char *label = http_url_public(text, &err);

    assert(strlen(target_host(&arena, text)) <= strlen(text));
    assert(strstr(target_with_host(&arena, text, "2001:db8::1"), "[2001:db8::1]") != NULL);
    assert(label == NULL || strpbrk(label, "\r\n") == NULL);
    arena_fini(&arena);
    free(label);
    free(text);
    return 0;
}
