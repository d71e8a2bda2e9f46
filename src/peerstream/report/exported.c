/* The exports entry, resolved into who gets what. */
#include "base/text.h"
#include "peerstream/core.h"
#include "peerstream/peering.h"
#include "peerstream/report.h"

struct consumers {
    struct map by_service; /* Entries of the answer. */
    json_t *peer;
};

static void add_consumer(void *arg, const char *service, const char *origin UNUSED)
{
    struct consumers *consumers = arg;
    json_t *entry = map_get(&consumers->by_service, service);

    if (entry == NULL) {
        entry = json_pack("{ss s{s[]}}", "Service", service, "Consumers", "Peers");
        map_put(&consumers->by_service, service, entry);
    }
    json_t *peers = json_object_get(json_object_get(entry, "Consumers"), "Peers");
    if (json_array_get(peers, json_array_size(peers) - 1) != consumers->peer)
        json_array_append(peers, consumers->peer);
}

/* Every peering, and every peer that an export names before it exists. */
static void **possible_consumers(const struct peerstream *ps)
{
    const Stored__Exports *exports = catalog_exports(ps->catalog);
    struct map names = { 0 };
    const struct peering *peering;

    MAP_FOREACH(&ps->by_name, peering)
        map_put(&names, peering->name, peering->name);
    for (size_t i = 0; i < exports->n_exports; i++) {
        for (size_t j = 0; j < exports->exports[i]->n_consumers; j++) {
            char *name = exports->exports[i]->consumers[j];

            if (!pattern_is_wild(name))
                map_put(&names, name, name);
        }
    }
    void **sorted = map_sorted(&names);
    map_fini(&names, NULL);
    return sorted;
}

json_t *peering_exported_services(const struct peerstream *ps)
{
    struct consumers consumers = { 0 };
    void **peers = possible_consumers(ps);
    json_t *list = json_array();

    for (void **peer = peers; *peer != NULL; peer++) {
        consumers.peer = json_string(*peer);
        rules_list(&ps->exporter.offer.rules, *peer, add_consumer, &consumers);
        json_decref(consumers.peer);
    }
    void **entries = map_sorted(&consumers.by_service);
    for (void **entry = entries; *entry != NULL; entry++)
        json_array_append_new(list, *entry);
    map_fini(&consumers.by_service, NULL);
    free(entries);
    free(peers);
    return list;
}
