#include "provision/list.h"

void *list_grow(struct arena *arena, void *items, size_t count)
{
    bool is_full = (count & (count - 1)) == 0; /* The room is the next power of two. */

    if (!is_full)
        return items;
    void **larger = ARENA_ARRAY(arena, void *, MAX(2 * count, 1));
    if (count > 0)
        memcpy(larger, items, count * sizeof(void *));
    return larger;
}

char *text_cut(struct arena *arena, const char *text, size_t limit)
{
    size_t len = strnlen(text, limit);

    while (len > 0 && ((uint8_t)text[len] & 0xc0) == 0x80)
        len--;
    return arena_printf(arena, "%.*s", (int)len, text);
}
