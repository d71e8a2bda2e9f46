#include "catalog/spellings.h"

#include "base/text.h"

struct folded fold(const char *name)
{
    struct folded folded;
    size_t len = strnlen(name, sizeof(folded.text) - 1);

    memcpy(folded.text, name, len);
    folded.text[len] = '\0';
    text_lower(folded.text);
    return folded;
}

void spellings_add(struct spellings *spellings, const char *key, void *value)
{
    char *lower = text_lower(xstrdup(key));

    if (!streq(lower, key)) {
        struct map *alike = map_get(&spellings->by_lower_case, lower);

        if (alike == NULL) {
            alike = NEW(struct map);
            map_put(&spellings->by_lower_case, lower, alike);
        }
        map_put(alike, key, value);
    }
    free(lower);
}

void spellings_remove(struct spellings *spellings, const char *key)
{
    char *lower = text_lower(xstrdup(key));
    struct map *alike = map_get(&spellings->by_lower_case, lower);

    if (alike != NULL && map_remove(alike, key) != NULL && map_count(alike) == 0)
        free(map_remove(&spellings->by_lower_case, lower));
    free(lower);
}

void *spellings_find(const struct spellings *spellings, const struct map *map, const char *key)
{
    void *value = map_get(map, key);

    if (value != NULL)
        return value;
    char *lower = text_lower(xstrdup(key));
    const struct map *alike = map_get(&spellings->by_lower_case, lower);
    value = map_get(map, lower);
    free(lower);
    return value == NULL && alike != NULL ? map_first(alike) : value;
}
