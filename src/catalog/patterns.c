#include "catalog/patterns.h"

#include "base/text.h"

void pattern_lengths_count(struct pattern_lengths *lengths, const char *key, bool present)
{
    size_t len = strlen(key) - 1;

    if (!pattern_is_wild(key) || len > LONGEST_PEER_NAME)
        return;
    if (present ? lengths->counts[len]++ == 0 : --lengths->counts[len] == 0)
        lengths->used ^= (uint64_t)1 << len;
}

const char *pattern_next(struct pattern_cursor *cursor)
{
    if (!cursor->gave_name) {
        cursor->gave_name = true;
        return cursor->peer;
    }
    if (cursor->remaining == 0)
        return NULL;

    size_t len = (size_t)__builtin_ctzll(cursor->remaining);
    if (len > strlen(cursor->peer))
        return NULL;
    cursor->remaining &= cursor->remaining - 1;
    memcpy(cursor->pattern, cursor->peer, len);
    memcpy(cursor->pattern + len, "*", 2);
    return cursor->pattern;
}

/* How many peers sort before the first `len` bytes of `text`, or also begin with them. */
static size_t count_before(const struct by_peer *list, const char *text, size_t len, bool or_with)
{
    size_t low = 0, high = list->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = strncmp(list->slots[middle].peer, text, len);

        if (order < 0 || (order == 0 && or_with))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void by_peer_add(struct by_peer *list, const char *peer, void *value)
{
    size_t place = count_before(list, peer, strlen(peer) + 1, false);

    list->slots = xreallocarray(list->slots, list->count + 1, sizeof(*list->slots));
    memmove(list->slots + place + 1, list->slots + place,
            (list->count++ - place) * sizeof(*list->slots));
    list->slots[place] = (struct peer_slot){ peer, value };
}

void by_peer_remove(struct by_peer *list, const char *peer)
{
    size_t place = count_before(list, peer, strlen(peer) + 1, false);

    memmove(list->slots + place, list->slots + place + 1,
            (--list->count - place) * sizeof(*list->slots));
    if (list->count == 0) {
        free(list->slots);
        list->slots = NULL;
    }
}

struct by_peer by_peer_matching(const struct by_peer *list, const char *pattern)
{
    if (list == NULL || list->count == 0)
        return (struct by_peer){ 0 };

    size_t len = pattern_is_wild(pattern) ? strlen(pattern) - 1 : strlen(pattern) + 1;
    size_t first = count_before(list, pattern, len, false);
    return (struct by_peer){ list->slots + first, count_before(list, pattern, len, true) - first };
}
