#include "bench/workload.h"

#include <stdio.h>

#include "base/id.h"
#include "base/pb.h"
#include "base/text.h"
#include "catalog.pb-c.h"
#include "peerstream.pb-c.h"

/* A hub takes one node's writes in turn, so there are many, each with an address of its own. */
#define MAX_NODES 250
#define FIRST_PORT 1024
#define VERSION_KEY "version"

struct bench_instance {
    struct name node, address, service, id, version;
    char node_id[UUID_SIZE];
    int port;
};

void workload_init(struct workload *workload, const char *prefix, struct bench_shape shape)
{
    *workload = (struct workload){ .prefix = prefix, .shape = shape };
    workload->services = xcalloc(MAX(shape.services, 1), sizeof(*workload->services));
    for (size_t i = 0; i < shape.services; i++)
        workload->services[i].version = 1;
}

void workload_fini(struct workload *workload)
{
    for (size_t i = 0; i < workload->shape.services; i++)
        buffer_fini(&workload->services[i].verified);
    free(workload->services);
}

static struct name numbered(const char *prefix, const char *kind, size_t number)
{
    struct name name;

    snprintf(name.text, sizeof(name.text), "%.32s%s%zu", prefix, kind, number);
    return name;
}

struct name workload_service_name(const struct workload *workload, size_t service)
{
    return numbered(workload->prefix, "s", service);
}

struct name workload_node_name(const struct workload *workload, size_t node)
{
    return numbered(workload->prefix, "n", node);
}

size_t workload_find(const struct workload *workload, struct bytes name)
{
    char text[sizeof(struct name)] = "";
    size_t skip = strlen(workload->prefix);
    uint64_t number;

    if (name.len == 0 || name.len >= sizeof(text))
        return NO_SERVICE;
    memcpy(text, name.data, name.len);
    if (!text_has_prefix(text, workload->prefix) || text[skip] != 's' ||
        !text_to_uint(text + skip + 1, UINT32_MAX, &number) || number >= workload->shape.services)
        return NO_SERVICE;
    return number;
}

size_t workload_instance_count(const struct workload *workload)
{
    return workload->shape.services * workload->shape.instances;
}

size_t workload_node_count(size_t instances)
{
    return MIN(instances, MAX_NODES);
}

static struct bench_instance describe(const struct workload *workload, size_t number)
{
    size_t service = number / workload->shape.instances, place = number % workload->shape.instances;
    struct bench_instance instance = {
        .node = workload_node_name(workload, number % MAX_NODES),
        .address = numbered("192.0.2.", "", 1 + number % MAX_NODES),
        .service = workload_service_name(workload, service),
        .id = numbered("", "i", number),
        .version = numbered("", "", place == 0 ? workload->services[service].version : 0),
        .port = FIRST_PORT + (int)place,
    };

    uuid_derive(instance.node_id, "bench", instance.node.text);
    return instance;
}

json_t *workload_registration(const struct workload *workload, size_t instance)
{
    struct bench_instance it = describe(workload, instance);
    json_t *service = json_pack("{ss ss si s{ss}}", "ID", it.id.text, "Service", it.service.text,
                                "Port", it.port, "Meta", VERSION_KEY, it.version.text);
    json_t *check = json_pack("{ss ss ss ss}", "CheckID", it.id.text, "Name", "alive", "Status",
                              "passing", "ServiceID", it.id.text);

    return json_pack("{ss ss ss so so}", "ID", it.node_id, "Node", it.node.text, "Address",
                     it.address.text, "Service", service, "Check", check);
}

size_t workload_change(struct workload *workload, size_t service)
{
    workload->services[service].version++;
    buffer_fini(&workload->services[service].verified);
    return service * workload->shape.instances;
}

static void encode_instance(struct bench_instance it, struct buffer *out)
{
    Wire__Node node = WIRE__NODE__INIT;
    Wire__Pair version = WIRE__PAIR__INIT, *meta = &version;
    Wire__Service service = WIRE__SERVICE__INIT;
    Wire__Check check = WIRE__CHECK__INIT, *checks = &check;
    Wire__Entry entry = WIRE__ENTRY__INIT;
    char check_id[2 * sizeof(it.id)];

    snprintf(check_id, sizeof(check_id), "%s:overall-check", it.id.text);
    node.id = it.node_id;
    node.name = check.node = it.node.text;
    node.address = it.address.text;
    version.key = VERSION_KEY;
    version.value = it.version.text;
    service.id = check.service_id = it.id.text;
    service.name = check.service_name = it.service.text;
    service.port = it.port;
    service.meta = &meta;
    check.id = check_id;
    check.name = "overall-check";
    check.status = "passing";
    entry.node = &node;
    entry.service = &service;
    entry.checks = &checks;
    service.n_meta = entry.n_checks = 1;
    pb_put_prefix(out, 1, wire__entry__get_packed_size(&entry));
    pb_pack(out, &entry);
}

void workload_encode(const struct workload *workload, size_t service, struct buffer *out)
{
    for (size_t i = 0; i < workload->shape.instances; i++)
        encode_instance(describe(workload, service * workload->shape.instances + i), out);
}

static bool has_version(const Wire__Service *service, const char *version)
{
    for (size_t i = 0; i < service->n_meta; i++) {
        if (streq(service->meta[i]->key, VERSION_KEY))
            return streq(service->meta[i]->value, version);
    }
    return false;
}

/* Ticks the entry off in `seen`, if it is an instance of the service as that stands now. */
static bool tick_off(const struct workload *workload, size_t service, const Wire__Entry *entry,
                     bool *seen)
{
    if (entry->node == NULL || entry->service == NULL)
        return false;
    size_t place = (size_t)entry->service->port - FIRST_PORT;

    if (place >= workload->shape.instances || seen[place])
        return false;
    struct bench_instance it = describe(workload, service * workload->shape.instances + place);

    seen[place] = true;
    return streq(entry->service->id, it.id.text) && streq(entry->node->address, it.address.text) &&
           has_version(entry->service, it.version.text);
}

bool workload_verify(struct workload *workload, size_t service, struct bytes encoded)
{
    struct buffer *verified = &workload->services[service].verified;

    if (verified->len > 0 && bytes_equal(encoded, buffer_bytes(verified)))
        return true;

    struct arena arena = { 0 };
    struct error err;
    const Wire__ExportedService *decoded =
        pb_unpack(&arena, &wire__exported_service__descriptor, encoded, &err);
    bool *seen = ARENA_ARRAY(&arena, bool, workload->shape.instances);
    bool ok = decoded != NULL && decoded->n_entries == workload->shape.instances;

    for (size_t i = 0; ok && i < decoded->n_entries; i++) {
        const Wire__Entry *entry =
            pb_unpack(&arena, &wire__entry__descriptor, pb_bytes(decoded->entries[i]), &err);

        ok = entry != NULL && tick_off(workload, service, entry, seen);
    }
    if (ok && verified->len == 0)
        buffer_append(verified, encoded.data, encoded.len);
    arena_fini(&arena);
    return ok;
}
