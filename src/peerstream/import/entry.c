#include "peerstream/import/entry.h"

#include "catalog/pairs.h"
#include "catalog/validate.h"

/* The import limit counts bytes on the wire, so what those unpack to is bounded too. */
#define UNPACKED_BASE (4 * KIB)
#define UNPACKED_PER_BYTE 8

static bool is_port(int32_t port)
{
    return port >= 0 && port <= UINT16_MAX;
}

static bool normalise_service(struct arena *arena, Wire__Service *service, struct error *err)
{
    bool ports_valid = is_port(service->port);

    pairs_normalise(service->meta, &service->n_meta);
    tagged_addresses_normalise(service->tagged_addresses, &service->n_tagged_addresses);
    for (size_t i = 0; i < service->n_tagged_addresses; i++) {
        Wire__TaggedAddress *tagged = service->tagged_addresses[i];

        if (tagged->value == NULL) {
            tagged->value = ARENA_NEW(arena, Wire__Endpoint);
            wire__endpoint__init(tagged->value);
        }
        ports_valid &= is_port(tagged->value->port);
    }
    if (service->weights == NULL) {
        service->weights = ARENA_NEW(arena, Wire__Weights);
        wire__weights__init(service->weights);
        service->weights->passing = service->weights->warning = 1;
    }
    if (!ports_valid)
        return failure(err, ERR_INVALID, "instance %.80s has a port outside 0 to 65535",
                       service->id);
    if (!named_ports_validate(service, err))
        return failure_in(err, "instance %.80s", service->id);
    if (service->port == 0 && service->n_ports > 0)
        service->port = service_default_port(service)->port;
    return true;
}

static bool normalise(struct arena *arena, const char *name, Wire__Entry *entry, struct error *err)
{
    if (entry->node == NULL || is_empty(entry->node->name))
        return failure(err, ERR_INVALID, "an instance has no node");
    if (entry->service == NULL || is_empty(entry->service->id))
        return failure(err, ERR_INVALID, "an instance on node %.80s has no service ID",
                       entry->node->name);
    if (MAX(strlen(entry->node->name), strlen(entry->service->id)) > LONGEST_NAME)
        return failure(err, ERR_LIMIT,
                       "a node's name or an instance's ID is over the limit of %d bytes",
                       LONGEST_NAME);

    /* It is filed under the resource's name, and must not claim another. */
    entry->service->name = (char *)name;
    pairs_normalise(entry->node->meta, &entry->node->n_meta);
    pairs_normalise(entry->node->tagged_addresses, &entry->node->n_tagged_addresses);
    for (size_t i = 0; i < entry->n_checks; i++)
        entry->checks[i]->status = (char *)health_name(health_parse(entry->checks[i]->status));
    return normalise_service(arena, entry->service, err);
}

Wire__Entry *entry_decode(struct arena *arena, const char *service, struct bytes data,
                          struct error *err)
{
    Wire__Entry *entry = pb_unpack(arena, &wire__entry__descriptor, data, err);
    size_t allowed = UNPACKED_BASE + UNPACKED_PER_BYTE * data.len;

    if (entry == NULL || !normalise(arena, service, entry, err))
        return NULL;
    /* The arena also holds protobuf-c's scratch, so it can only rule the excess out. */
    if (arena->used > allowed && pb_footprint(entry) > allowed) {
        error_set(err, ERR_LIMIT, "instance %.80s has too many fields for its %zu bytes",
                  entry->service->id, data.len);
        return NULL;
    }
    return entry;
}
