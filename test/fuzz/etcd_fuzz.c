/* What the etcd store parses: endpoints, the names of parts, sealed values and commits. */
#include "fuzz.h"

#include "store/encoding.h"
#include "store/etcd/endpoints.h"
#include "store/etcd/layout.h"
#include "store/etcd/seal.h"

static void check_sealing(const char *name, struct bytes input)
{
    const struct seal_key key = { { 1 } };
    struct buffer sealed = { 0 }, opened = { 0 };

    seal(&key, name, input, &sealed);
    if (unseal(&key, name, input, &opened) || !unseal(&key, name, buffer_bytes(&sealed), &opened) ||
        !bytes_equal(buffer_bytes(&opened), input))
        abort();
    buffer_fini(&sealed);
    buffer_fini(&opened);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = xstrndup((const char *)data, size);
    struct buffer packed = { 0 };
    struct arena arena = { 0 };
    struct commit commit;
    struct error err;
    struct part part;
    size_t count;

    free(etcd_endpoints_parse(text, &count, &err));
    if (part_parse(LOG, text, &part) && part_parse(CHECKPOINTS, text, &part))
        abort();
    if (commit_unpack(&arena, bytes_of(data, size), &commit, &err))
        commit_pack(&packed, &commit);
    check_sealing(text, bytes_of(data, size));
    buffer_fini(&packed);
    arena_fini(&arena);
    free(text);
    return 0;
}
