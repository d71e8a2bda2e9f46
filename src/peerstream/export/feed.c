#include "peerstream/export/feed.h"

#include <utlist.h>

enum {
    FIELD_ENTRIES = 1, /* Of ExportedService and ServiceChange alike. */
    FIELD_REMOVALS = 2,
    SPARE_MARKS = 64,
    INSTANCES_PER_LOAD = 32,
};

struct piece {
    struct piece *prev, *next;
    struct piece *prev_gone, *next_gone; /* prev_gone is set once the instance has gone. */
    uint64_t version;
    struct digest digest;
    /* A whole field, ready to append to a message: the entry, or once it has gone its name. */
    uint8_t *field;
    size_t field_len;
    char key[];
};

struct feed *feed_new(const struct catalog *catalog, const char *datacenter, const char *origin,
                      const char *name, enum wire_form form)
{
    struct feed *feed = NEW(struct feed);

    feed->catalog = catalog;
    feed->datacenter = datacenter;
    feed->form = form;
    feed->name = xstrdup(name);
    replace_string(&feed->origin, origin);
    return feed;
}

static void piece_free(void *arg)
{
    struct piece *piece = arg;

    free(piece->field);
    free(piece);
}

static void drop_payloads(struct feed *feed)
{
    payload_drop(&feed->plain);
    payload_drop(&feed->whole);
    payload_drop(&feed->delta);
}

void feed_free(struct feed *feed)
{
    map_walk_stop(&feed->unread);
    drop_payloads(feed);
    map_fini(&feed->pieces, piece_free);
    free(feed->origin);
    free(feed->name);
    free(feed);
}

bool feed_is_from(const struct feed *feed, const char *origin)
{
    return streq(feed->origin ? feed->origin : "", origin ? origin : "");
}

static bool is_gone(const struct piece *piece)
{
    return piece->prev_gone != NULL;
}

/* Takes the piece out of the lists and the sums, but not out of the map. */
static void withdraw(struct feed *feed, struct piece *piece)
{
    DL_DELETE(feed->by_age, piece);
    if (is_gone(piece)) {
        DL_DELETE2(feed->gone, piece, prev_gone, next_gone);
        piece->prev_gone = NULL;
        feed->gone_count--;
    } else {
        feed->digest = digest_subtract(feed->digest, piece->digest);
        feed->size -= piece->field_len;
    }
}

static void renew(struct feed *feed, struct piece *piece, uint32_t number, struct bytes value)
{
    struct buffer field = { 0 };

    pb_put_prefix(&field, number, value.len);
    buffer_append(&field, value.data, value.len);
    free(piece->field);
    piece->field = xreallocarray(field.data, field.len, 1);
    piece->field_len = field.len;
    piece->version = feed->version + 1;
    DL_APPEND(feed->by_age, piece);
    feed->edited = true;
}

static void put_entry(struct feed *feed, const char *key, struct bytes entry)
{
    struct piece *piece = map_get(&feed->pieces, key);
    struct digest digest = digest_of(entry);

    if (piece == NULL) {
        piece = xcalloc(1, sizeof(*piece) + strlen(key) + 1);
        memcpy(piece->key, key, strlen(key) + 1);
        map_put(&feed->pieces, key, piece);
    } else if (is_gone(piece) || !digest_equal(piece->digest, digest)) {
        withdraw(feed, piece);
    } else {
        return;
    }
    renew(feed, piece, FIELD_ENTRIES, entry);
    piece->digest = digest;
    feed->digest = digest_add(feed->digest, digest);
    feed->size += piece->field_len;
}

/* The catalog has forgotten the instance by now, so its name comes from what we encoded. */
static void encode_name(struct buffer *out, const struct piece *piece)
{
    Wire__InstanceName name = WIRE__INSTANCE_NAME__INIT;
    struct arena arena = { 0 };
    struct bytes value;
    struct error err;

    if (!pb_find(bytes_of(piece->field, piece->field_len), FIELD_ENTRIES, &value))
        abort();
    const Wire__Entry *entry =
        allocated(pb_unpack_stored(&arena, &wire__entry__descriptor, value, &err));
    name.node = entry->node->name;
    name.id = entry->service->id;
    pb_pack(out, &name);
    arena_fini(&arena);
}

static void remove_entry(struct feed *feed, const char *key)
{
    struct piece *piece = map_get(&feed->pieces, key);
    struct buffer name = { 0 };

    if (piece == NULL || is_gone(piece))
        return;
    encode_name(&name, piece);
    withdraw(feed, piece);
    renew(feed, piece, FIELD_REMOVALS, buffer_bytes(&name));
    DL_APPEND2(feed->gone, piece, prev_gone, next_gone);
    feed->gone_count++;
    buffer_fini(&name);
}

static void read_instance(struct feed *feed, const char *key, const struct instance *instance)
{
    struct buffer entry = { 0 };

    if (instance == NULL || !instance_may_leave(instance)) {
        remove_entry(feed, key);
        return;
    }
    entry_encode(&entry, instance, feed->name, feed->datacenter, feed->form);
    put_entry(feed, key, buffer_bytes(&entry));
    buffer_fini(&entry);
}

void feed_refresh(struct feed *feed, const char *instance_key)
{
    if (!feed->has_begun)
        return;
    const struct service *service = catalog_service(feed->catalog, feed->origin, feed->name);
    read_instance(feed, instance_key, service ? map_get(&service->instances, instance_key) : NULL);
}

/* Once marks outnumber instances, the whole service is as cheap to send as a delta. */
static void forget_old_marks(struct feed *feed)
{
    while (feed->gone_count > map_count(&feed->pieces) - feed->gone_count + SPARE_MARKS) {
        struct piece *oldest = feed->gone;

        feed->oldest_base = oldest->version;
        withdraw(feed, oldest);
        piece_free(map_remove(&feed->pieces, oldest->key));
    }
}

static void next_version(struct feed *feed)
{
    feed->edited = false;
    feed->version++;
    feed->history[feed->version % FEED_HISTORY] = feed->digest;
    drop_payloads(feed);
    forget_old_marks(feed);
}

bool feed_publish(struct feed *feed)
{
    if (feed->version == 0 || !feed->edited)
        return false;
    next_version(feed);
    return true;
}

bool feed_load_some(struct feed *feed)
{
    if (feed->version > 0)
        return true;

    const struct service *service = catalog_service(feed->catalog, feed->origin, feed->name);
    if (!feed->has_begun && service != NULL)
        map_walk_start(&feed->unread, &service->instances);
    feed->has_begun = true;
    for (int count = 0; count < INSTANCES_PER_LOAD; count++) {
        const struct instance *instance = map_walk_next(&feed->unread);

        if (instance == NULL) {
            next_version(feed);
            return true;
        }
        read_instance(feed, instance_own_key(instance), instance);
    }
    return false;
}

uint64_t feed_version_of(const struct feed *feed, struct digest digest)
{
    for (uint64_t version = feed->version; version > 0 && feed->version - version < FEED_HISTORY;
         version--) {
        if (digest_equal(feed->history[version % FEED_HISTORY], digest))
            return version;
    }
    return 0;
}

static void append_entries(struct buffer *out, const struct feed *feed)
{
    const struct piece *piece;

    /* The map's order, unlike by_age, stays put when an instance changes. */
    MAP_FOREACH(&feed->pieces, piece) {
        if (!is_gone(piece))
            buffer_append(out, piece->field, piece->field_len);
    }
}

static void append_changes(struct buffer *out, const struct feed *feed, uint64_t base)
{
    const struct piece *oldest = feed->by_age;

    for (const struct piece *piece = oldest ? oldest->prev : NULL;
         piece != NULL && piece->version > base; piece = piece == oldest ? NULL : piece->prev)
        buffer_append(out, piece->field, piece->field_len);
}

struct payload *feed_plain(struct feed *feed)
{
    if (feed->plain == NULL) {
        struct buffer value = { 0 };

        append_entries(&value, feed);
        feed->plain = payload_upsert(RESOURCE_SERVICE, feed->name, buffer_bytes(&value));
        buffer_fini(&value);
    }
    return feed->plain;
}

static struct payload *encode_change(const struct feed *feed, uint64_t base)
{
    Wire__ServiceChange rest = WIRE__SERVICE_CHANGE__INIT;
    struct buffer value = { 0 };
    uint8_t digest[DIGEST_SIZE];

    if (base == 0)
        append_entries(&value, feed);
    else
        append_changes(&value, feed, base);
    digest_write(feed->digest, digest);
    rest.replace = base == 0;
    rest.digest = pb_binary(bytes_of(digest, sizeof(digest)));
    pb_pack(&value, &rest);

    struct payload *payload = payload_change(feed->name, buffer_bytes(&value));
    buffer_fini(&value);
    return payload;
}

struct payload *feed_change(struct feed *feed, uint64_t base)
{
    if (base == 0 || base < feed->oldest_base) {
        if (feed->whole == NULL)
            feed->whole = encode_change(feed, 0);
        return feed->whole;
    }
    /* Peers that keep up all ask for the same base. */
    if (feed->delta == NULL || feed->delta_base != base) {
        payload_drop(&feed->delta);
        feed->delta = encode_change(feed, base);
        feed->delta_base = base;
    }
    return feed->delta;
}
