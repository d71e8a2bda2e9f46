#include "provision/list.h"

#include "store/db.h"

char *text_cut(struct arena *arena, const char *text, size_t limit)
{
    size_t len = strnlen(text, limit);

    while (len > 0 && ((uint8_t)text[len] & 0xc0) == 0x80)
        len--;
    return arena_printf(arena, "%.*s", (int)len, text);
}

const void *stored_message(const struct db *db, char *key)
{
    const struct record *record = db_get(db, key);

    free(key);
    return record != NULL ? record->message : NULL;
}
