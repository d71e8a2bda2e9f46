#include "peerstream/export/entry.h"

#include <inttypes.h>
#include <strings.h>

#include "catalog/pairs.h"
#include "catalog/validate.h"

#define RELAYED_SUFFIX ".peer"

/* Output and notes may hold anything, so only the worst status crosses. */
static Wire__Check overall_check(struct arena *arena, const Wire__Entry *entry, enum health health)
{
    Wire__Check check = WIRE__CHECK__INIT;

    check.node = entry->node->name;
    check.id = arena_printf(arena, "%s:overall-check", entry->service->id);
    check.name = "overall-check";
    check.status = (char *)health_name(health);
    check.service_id = entry->service->id;
    check.service_name = entry->service->name;
    return check;
}

static bool looks_relayed(const char *node)
{
    size_t len = strlen(node), suffix_len = strlen(RELAYED_SUFFIX);

    return len >= suffix_len && strcasecmp(node + len - suffix_len, RELAYED_SUFFIX) == 0;
}

/* Consul takes all that we send for one site's: it keys a node by its name or its ID, and an
 * instance by node and ID, in any letter case. No peer is named "_". */
static void keep_apart(struct arena *arena, Wire__Entry *entry, const struct instance *instance)
{
    const char *origin = instance->service->source->peer;
    Wire__Node *node = entry->node;
    Wire__Service *service = entry->service;

    if (origin != NULL || looks_relayed(node->name)) {
        node->name = arena_printf(arena, "%s.%s" RELAYED_SUFFIX, node->name, origin ? origin : "_");
        node->id = "";
    }
    if (instance_has_rival(instance))
        service->id = arena_printf(arena, "%s-%08" PRIx32, service->id,
                                   (uint32_t)digest_of(bytes_of_string(service->id)).low);
}

/* What we imported was held to no rule, and Consul would refuse the whole service for one pair. */
static void keep_acceptable_meta(struct arena *arena, Wire__Service *service)
{
    Wire__Pair **kept = ARENA_ARRAY(arena, Wire__Pair *, MOST_META_PAIRS);
    size_t count = 0;
    struct error unused;

    for (size_t i = 0; i < service->n_meta && count < MOST_META_PAIRS; i++) {
        if (meta_pair_validate(service->meta[i], &unused))
            kept[count++] = service->meta[i];
    }
    service->meta = kept;
    service->n_meta = count;
}

static void mark_origin(struct arena *arena, Wire__Entry *entry, const char *origin, bool is_plain)
{
    Wire__Node *node = entry->node;
    Wire__Service *service = entry->service;

    if (is_plain)
        keep_acceptable_meta(arena, service);
    if (!is_plain || service->n_meta < MOST_META_PAIRS)
        pairs_set(arena, &service->meta, &service->n_meta, ORIGIN_META_KEY, origin);
    /* On every relayed node, since the instances of one node must describe it alike. */
    if (is_plain && node->n_meta < MOST_META_PAIRS)
        pairs_set(arena, &node->meta, &node->n_meta, ORIGIN_META_KEY, origin);
}

void entry_encode(struct buffer *out, const struct instance *instance, const char *name,
                  const char *datacenter, enum wire_form form)
{
    const Wire__Entry *imported = instance_as_imported(instance);
    Wire__Node node = *(imported ? imported->node : instance_node(instance));
    Wire__Service service = *(imported ? imported->service : instance_service(instance));
    size_t check_count = imported ? imported->n_checks : instance_check_count(instance);
    enum health health = instance_real_health(instance);
    Wire__Entry entry = WIRE__ENTRY__INIT;
    struct arena arena = { 0 };
    char node_id[UUID_SIZE];

    entry.node = &node;
    entry.service = &service;
    entry.tunnel = form == FORM_TUNNELLED;
    service.name = (char *)name;
    if (imported == NULL)
        node.datacenter = (char *)datacenter;
    else
        mark_origin(&arena, &entry, instance->service->source->peer, form == FORM_PLAIN);
    if (form == FORM_PLAIN)
        keep_apart(&arena, &entry, instance);

    /* Consul NACKs any other form of ID, and older versions drop a node without one. */
    if (!uuid_is_valid(node.id)) {
        uuid_derive(node_id, node.datacenter, node.name);
        node.id = node_id;
    }

    Wire__Check check = overall_check(&arena, &entry, health);
    entry.checks = (Wire__Check *[]){ &check };
    entry.n_checks = check_count > 0 || health != HEALTH_PASSING;
    pb_pack(out, &entry);
    arena_fini(&arena);
}
