#include "config/fields.h"

#include <strings.h>

#include "base/map.h"
#include "base/text.h"
#include "catalog/catalog.h"

#define MOST_META_PAIRS 64
#define LONGEST_META_KEY 128
#define LONGEST_META_VALUE 512

bool read_tenancy(struct reader *reader, const json_t *object)
{
    static const char *const keys[] = { "Namespace", "Partition" };

    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        char *value = NULL;

        if (!read_string(reader, object, keys[i], &value))
            return false;
        if (!is_empty(value) && !streq(value, "default"))
            return failure(reader->err, ERR_INVALID,
                           "\"%s\" can only be \"default\": there are no namespaces or partitions",
                           reader->key);
    }
    return true;
}

bool read_name(struct reader *reader, const json_t *object, const char *key, const char *alias,
               char **name)
{
    char *found = NULL;

    if (!read_string(reader, object, key, &found) ||
        (is_empty(found) && alias != NULL && !read_string(reader, object, alias, &found)))
        return false;
    if (is_empty(found))
        return true;
    if (strlen(found) > LONGEST_NAME)
        return failure(reader->err, ERR_INVALID, "\"%s\" is over the limit of %d bytes",
                       reader->key, LONGEST_NAME);
    *name = found;
    return true;
}

/* A Consul at the other end refuses the whole service for any of these. */
static bool check_meta_pair(const Wire__Pair *pair, struct error *err)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                  "0123456789_-";
    size_t len = strlen(pair->key);

    if (len == 0 || len > LONGEST_META_KEY || strspn(pair->key, allowed) != len)
        return failure(err, ERR_INVALID,
                       "the metadata key \"%.80s\" must be 1 to %d letters, digits, '_' and '-'",
                       pair->key, LONGEST_META_KEY);
    if (text_has_prefix(pair->key, "consul-"))
        return failure(err, ERR_INVALID,
                       "the metadata key \"%s\" begins with the reserved \"consul-\"; rename it",
                       pair->key);
    if (strlen(pair->value) > LONGEST_META_VALUE)
        return failure(err, ERR_INVALID,
                       "the metadata value of \"%s\" is over the limit of %d bytes", pair->key,
                       LONGEST_META_VALUE);
    return true;
}

bool read_meta(struct reader *reader, const json_t *object, const char *key, Wire__Pair ***pairs,
               size_t *count)
{
    if (!read_pairs(reader, object, key, pairs, count))
        return false;
    if (*count > MOST_META_PAIRS)
        return reader_refuse(reader, object, key, "\"%s\" has %zu pairs, over the limit of %d", key,
                             *count, MOST_META_PAIRS);
    for (size_t i = 0; i < *count; i++) {
        const json_t *block = json_field(object, key);

        if (check_meta_pair((*pairs)[i], reader->err))
            continue;
        reader->object = json_is_object(block) ? block : object;
        reader->key = json_is_object(block) ? (*pairs)[i]->key : key;
        return false;
    }
    return true;
}

bool read_locality(struct reader *reader, const json_t *object, Wire__Locality **locality)
{
    static const char *const keys[] = { "Region", "Zone", NULL };
    const json_t *block = NULL;

    if (!read_block(reader, object, "Locality", &block))
        return false;
    if (is_unset(block))
        return true;
    *locality = ARENA_NEW(reader->arena, Wire__Locality);
    wire__locality__init(*locality);
    return read_only_keys(reader, block, keys) &&
           read_string(reader, block, "Region", &(*locality)->region) &&
           read_string(reader, block, "Zone", &(*locality)->zone);
}

bool read_status(struct reader *reader, const json_t *object, char **status)
{
    static char *const statuses[] = { "passing", "warning", "critical", "maintenance" };
    char *found = NULL;

    if (!read_string(reader, object, "Status", &found))
        return false;
    if (is_empty(found))
        return true;
    for (size_t i = 0; i < ARRAY_LEN(statuses); i++) {
        if (strcasecmp(found, statuses[i]) == 0) {
            *status = statuses[i];
            return true;
        }
    }
    return failure(reader->err, ERR_INVALID,
                   "\"%s\" must be passing, warning or critical, not \"%.40s\"", reader->key,
                   found);
}

bool is_unset(const json_t *value)
{
    const char *key;
    json_t *member;

    json_object_foreach((json_t *)value, key, member) {
        if (!is_unset(member))
            return false;
    }
    return !json_is_true(value) && json_string_length(value) == 0 && json_array_size(value) == 0 &&
           json_number_value(value) == 0;
}

bool read_check_blocks(struct reader *reader, const json_t *object, struct blocks *blocks)
{
    size_t kept = 0;

    if (!read_blocks(reader, object, "Check", blocks) ||
        !read_blocks(reader, object, "Checks", blocks))
        return false;
    for (size_t i = 0; i < blocks->count; i++) {
        if (!is_unset(blocks->items[i]))
            blocks->items[kept++] = blocks->items[i];
    }
    blocks->count = kept;
    return true;
}

Stored__Check *new_check(struct reader *reader)
{
    Stored__Check *check = ARENA_NEW(reader->arena, Stored__Check);

    stored__check__init(check);
    check->check = ARENA_NEW(reader->arena, Wire__Check);
    wire__check__init(check->check);
    return check;
}

bool check_ids_differ(struct reader *reader, const struct blocks *blocks,
                      Stored__Check *const *checks)
{
    struct map seen = { 0 };
    size_t i = 0;

    while (i < blocks->count && map_put(&seen, checks[i]->check->id, checks[i]) == NULL)
        i++;
    map_fini(&seen, NULL);
    return i == blocks->count ||
           reader_refuse(reader, blocks->items[i], NULL,
                         "two checks have the ID \"%.80s\"; give each its own",
                         checks[i]->check->id);
}
