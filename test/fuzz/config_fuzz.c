/* Any bytes as a definition file. What jansson reads as well must come out the same. */
#include <assert.h>

#include "../unit/support/whole_document.h"
#include "base/pb.h"
#include "config/config.h"
#include "fuzz.h"

static void check_storable(const ProtobufCMessage *message)
{
    struct arena arena = { 0 };
    struct buffer packed = { 0 };
    struct error err;

    pb_pack(&packed, message);
    assert(pb_unpack_stored(&arena, message->descriptor, buffer_bytes(&packed), &err) != NULL);
    buffer_fini(&packed);
    arena_fini(&arena);
}

static void load(struct bytes text)
{
    struct config config = { 0 };
    struct error err;

    if (config_parse(&config, "fuzz", text, &err)) {
        for (size_t i = 0; i < config.services.count; i++)
            check_storable(&config.definitions[i].service->base);
        for (size_t i = 0; i < config.checks.count; i++)
            check_storable(&config.check_definitions[i]->base);
        if (config.exports != NULL)
            json_decref(exports_definition_json(config.exports));
    } else {
        assert(strncmp(err.text, "fuzz:", 5) == 0);
    }
    config_fini(&config);
}

static void compare_with_jansson(struct bytes text)
{
    json_t *expected = json_loadb((const char *)text.data, text.len, JSON_REJECT_DUPLICATES, NULL);
    struct arena arena = { 0 };
    struct error err = { 0 };
    struct reader reader = { .arena = &arena, .err = &err };
    struct registration_definition registration;

    if (expected == NULL)
        return;
    struct document *document = document_parse("fuzz", text, &err);
    assert(document != NULL ? json_equal(document->root, expected) : err.kind == ERR_LIMIT);
    if (registration_definition_read(&reader, expected, &registration))
        check_storable(&registration.node->base);
    document_free(document);
    arena_fini(&arena);
    json_decref(expected);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    load(bytes_of(data, size));
    if (size > 0 && memchr(data, '\0', size) == NULL) /* jansson skips a NUL after a number. */
        compare_with_jansson(bytes_of(data, size));
    return 0;
}
