/* Whatever parses as a filter can be evaluated, and "not" turns its result around. */
#include "api/filter/filter.h"
#include "api/views.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = { 0 };
    struct error err;
    const char *text = arena_printf(&arena, "%.*s", (int)size, size > 0 ? (const char *)data : "");
    struct filter *filter = filter_parse(&arena, text, health_entry_shape, &err);

    if (filter != NULL) {
        struct filter *opposite =
            filter_parse(&arena, arena_printf(&arena, "not (%s)", text), health_entry_shape, &err);
        json_t *value = json_loads(health_entry_shape, 0, NULL);

        if (opposite ? filter_admits_json(opposite, value) == filter_admits_json(filter, value)
                     : err.kind != ERR_LIMIT)
            abort();
        json_decref(value);
    }
    arena_fini(&arena);
    return 0;
}
