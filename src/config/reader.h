/* Reads the fields of a JSON value, from a request body or a file, and remembers the last one that
 * it touched, so that an error in a file can be given its line. */
#pragma once

#include "base/json.h"
#include "catalog.pb-c.h"

/* Set `arena` and `err`, and zero the rest. Results live in the arena and borrow their strings from
 * the JSON value, so both must outlive them. */
struct reader {
    struct arena *arena;
    struct error *err;
    const json_t *object; /* Where it is: this object, */
    const char *key;      /* and this key of it, unless NULL. */
};

/* Fails with an error about `key` of `object`, or about the whole object if `key` is NULL. */
bool reader_refuse(struct reader *reader, const json_t *object, const char *key, const char *format,
                   ...) PRINTF_LIKE(4, 5);

/* Fails if `object` is no object, or has a key that is not in `known`, which ends with NULL. */
MUST_USE bool read_only_keys(struct reader *reader, const json_t *object, const char *const *known);

/* Keys match as for json_field(). Each leaves its result alone if the field is absent or null. */
MUST_USE bool read_string(struct reader *reader, const json_t *object, const char *key,
                          char **value);
MUST_USE bool read_strings(struct reader *reader, const json_t *object, const char *key,
                           char ***values, size_t *count);
MUST_USE bool read_bool(struct reader *reader, const json_t *object, const char *key,
                        protobuf_c_boolean *value);
/* From 0 to `max`; it may be quoted. */
MUST_USE bool read_number(struct reader *reader, const json_t *object, const char *key, int32_t max,
                          int32_t *value);
MUST_USE bool read_duration(struct reader *reader, const json_t *object, const char *key,
                            int64_t *ms);
/* As duration_parse(). A bare number is nanoseconds, as clients send them; one that comes to less
 * than a millisecond was meant as something else, and is refused. */
MUST_USE bool written_duration_parse(const char *text, int64_t *ms, struct error *err);
/* One object, which may stand alone in a list, as it does in JSON that was converted from HCL. */
MUST_USE bool read_block(struct reader *reader, const json_t *object, const char *key,
                         const json_t **block);
/* A map of text to text, sorted by key. */
MUST_USE bool read_pairs(struct reader *reader, const json_t *object, const char *key,
                         Wire__Pair ***pairs, size_t *count);

/* Zeroed means empty. */
struct blocks {
    const json_t **items;
    size_t count;
};

/* Appends what `key` holds: one object, a list of them, or repeated blocks. */
MUST_USE bool read_blocks(struct reader *reader, const json_t *object, const char *key,
                          struct blocks *blocks);

/* An entry of a map whose keys the user chooses. Those keys are taken exactly as written. */
struct map_member {
    const json_t *object;
    char *key;
    const json_t *value;
};

struct members {
    struct map_member *items;
    size_t count;
};

/* The entries of the map at `key`, which may be split over several blocks. Nulls are left out. */
MUST_USE bool read_members(struct reader *reader, const json_t *object, const char *key,
                           struct members *members);
/* Moves the reader to a member, before its value is read. */
void reader_enter(struct reader *reader, const struct map_member *member);
MUST_USE bool read_value_strings(struct reader *reader, const json_t *list, char ***values,
                                 size_t *count);

NEVER_NULL Wire__Pair *reader_pair(struct reader *reader, char *key, char *value);
