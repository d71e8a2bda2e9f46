/* Finding the keys that match a peer's name, among keys that are names or PREFIX* patterns, at the
 * cost of one lookup for each length of prefix that is in use. */
#pragma once

#include "base/base.h"

#define LONGEST_PEER_NAME 63

/* Zeroed means none. */
struct pattern_lengths {
    uint64_t used; /* A bit for each length of prefix. */
    uint32_t counts[LONGEST_PEER_NAME + 1];
};

/* Counts a key in or out. It ignores one that is no pattern. */
void pattern_lengths_count(struct pattern_lengths *lengths, const char *key, bool present);

struct pattern_cursor {
    const char *peer;
    uint64_t remaining;
    bool gave_name;
    char pattern[LONGEST_PEER_NAME + 2];
};

const char *pattern_next(struct pattern_cursor *cursor);

/* Sets `key` to the peer's name, and then to each pattern that may be in use and matches it. */
#define EACH_KEY_FOR(peer_name, lengths, key)                                                      \
    for (struct pattern_cursor key##_cursor = { .peer = (peer_name),                               \
                                                .remaining = (lengths)->used };                    \
         ((key) = pattern_next(&key##_cursor)) != NULL;)

/* Things of several peers, in the order of the peers' names. Zeroed means empty. */
struct by_peer {
    struct peer_slot {
        const char *peer; /* Borrowed. */
        void *value;
    } * slots;
    size_t count;
};

void by_peer_add(struct by_peer *list, const char *peer, void *value);
void by_peer_remove(struct by_peer *list, const char *peer);
/* The run that a name or pattern matches. It borrows from the list, which may be NULL. */
struct by_peer by_peer_matching(const struct by_peer *list, const char *pattern);
