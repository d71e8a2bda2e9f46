#include "peerstream/export/payload.h"

#define PART_SIZE (128 * KIB)

static struct payload *payload_new(size_t most_parts)
{
    struct payload *payload = xcalloc(1, sizeof(*payload) + most_parts * sizeof(struct blob *));

    payload->references = 1;
    return payload;
}

static struct payload *add_part(struct payload *payload, struct blob *part)
{
    payload->parts[payload->count++] = part;
    payload->size += part->len;
    return payload;
}

struct payload *payload_upsert(enum resource_type type, const char *id, struct bytes value)
{
    return add_part(payload_new(1), response_tail(type, id, resource_url(type), value));
}

struct payload *payload_of_message(enum resource_type type, const void *message)
{
    struct buffer value = { 0 };

    pb_pack(&value, message);
    struct payload *payload = payload_upsert(type, resource_id(type), buffer_bytes(&value));
    buffer_fini(&value);
    return payload;
}

struct payload *payload_delete(const char *service)
{
    return add_part(payload_new(1),
                    response_tail(RESOURCE_SERVICE, service, NULL, bytes_of(NULL, 0)));
}

struct payload *payload_change(const char *service, struct bytes change)
{
    struct payload *payload = payload_new(change.len / PART_SIZE + 1);
    struct bytes part;

    while (change.len > PART_SIZE && take_bytes(&change, PART_SIZE, &part))
        add_part(payload, response_tail(RESOURCE_SERVICE, service, URL_CHANGE_PART, part));
    return add_part(payload, response_tail(RESOURCE_SERVICE, service, URL_CHANGE, change));
}

struct payload *payload_ref(struct payload *payload)
{
    payload->references++;
    return payload;
}

void payload_drop(struct payload **slot)
{
    struct payload *payload = *slot;

    *slot = NULL;
    if (payload == NULL || --payload->references > 0)
        return;
    for (size_t i = 0; i < payload->count; i++)
        blob_unref(payload->parts[i]);
    free(payload);
}
