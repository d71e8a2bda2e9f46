#include "bench/stage.h"

#include <stdio.h>

#include "base/text.h"

#define EXPORTS_PATH "/v1/config/exported-services/default"
#define EXPORTS_TRIES 10

struct name stage_peer_name(const struct stage *stage, size_t peer)
{
    struct name name;

    snprintf(name.text, sizeof(name.text), "%s%zu", stage->run->prefix, peer);
    return name;
}

static json_t *make_registration(void *arg, size_t instance, struct buffer *path)
{
    const struct stage *stage = arg;

    buffer_printf(path, "/v1/catalog/register");
    return workload_registration(&stage->fleet->workload, instance);
}

bool stage_catalog(struct stage *stage, struct error *err)
{
    struct requests registrations = {
        .step = "registering instances",
        .method = "PUT",
        .count = workload_instance_count(&stage->fleet->workload),
        .make = make_registration,
        .arg = stage,
        .sent = &stage->instances,
    };

    return run_requests(stage->run, &registrations, err);
}

/* Consul takes no pattern for a consumer. Naming each peer under each service would outgrow the
 * largest entry that it stores, so the pattern is on the side of the services. */
static void add_our_export(const struct stage *stage, json_t *exports)
{
    json_t *consumers = json_array();

    for (size_t i = 0; i < stage->peerings; i++)
        json_array_append_new(consumers, json_pack("{ss}", "Peer", stage_peer_name(stage, i).text));
    json_array_append_new(exports, json_pack("{ss so}", "Name", "*", "Consumers", consumers));
}

/* Returns the exports that are not ours. Someone may have added consumers to ours meanwhile. */
static json_t *other_exports(const struct stage *stage, const json_t *entry)
{
    json_t *others = json_array(), *export, *consumer;
    size_t i, j;

    json_array_foreach(json_field(entry, "Services"), i, export) {
        json_t *consumers = json_array();

        json_array_foreach(json_field(export, "Consumers"), j, consumer) {
            const char *peer = json_string_value(json_field(consumer, "Peer"));

            if (peer == NULL || !text_has_prefix(peer, stage->run->prefix))
                json_array_append(consumers, consumer);
        }
        if (json_array_size(consumers) > 0 || j == 0)
            json_array_append(others, export);
        json_object_set_new(export, "Consumers", consumers);
    }
    return others;
}

/* Leaves *entry NULL if there is none. One that cannot be read must not pass for that. */
static bool read_exports(struct stage *stage, json_t **entry, struct error *err)
{
    if (!run_call(stage->run, "GET", EXPORTS_PATH, NULL, entry, err))
        return err->kind == ERR_NOT_FOUND;
    if (json_is_object(*entry))
        return true;
    json_decref(*entry);
    return failure(err, ERR_INVALID, "the hub's exports entry is not a JSON object");
}

/* Reads the entry and writes it back. Says in *written whether nobody else wrote in between. */
static bool try_exports(struct stage *stage, bool add, bool *written, struct error *err)
{
    json_t *entry = NULL, *answer = NULL;
    char path[128];

    if (!read_exports(stage, &entry, err))
        return false;
    json_int_t index = json_integer_value(json_field(entry, "ModifyIndex"));
    json_t *exports = other_exports(stage, entry);

    if (add) {
        stage->exported = true;
        stage->found_exports = entry != NULL;
        add_our_export(stage, exports);
    }
    bool keep = json_array_size(exports) > 0 || stage->found_exports;
    json_t *body = keep
                       ? json_pack("{ss ss sO sO*}", "Kind", "exported-services", "Name", "default",
                                   "Services", exports, "Meta", json_field(entry, "Meta"))
                       : NULL;

    snprintf(path, sizeof(path), "%s?cas=%lld", keep ? "/v1/config" : EXPORTS_PATH, index);
    bool ok = (!keep && entry == NULL) ||
              run_call(stage->run, keep ? "PUT" : "DELETE", path, body, &answer, err);

    *written = !json_is_false(answer);
    json_decref(answer);
    json_decref(exports);
    json_decref(entry);
    return ok;
}

static bool edit_exports(struct stage *stage, bool add, struct error *err)
{
    for (int i = 0; i < EXPORTS_TRIES; i++) {
        bool written = false;

        if (!try_exports(stage, add, &written, err)) {
            /* A refused write changed nothing, so there is nothing to undo. */
            stage->exported = stage->exported && (!add || err->kind == ERR_UNAVAILABLE);
            return failure_in(err, "changing the exports");
        }
        if (written)
            return true;
    }
    return failure(err, ERR_CONFLICT, "something else keeps changing the hub's exports");
}

static json_t *make_token_request(void *arg, size_t peer, struct buffer *path)
{
    buffer_printf(path, "/v1/peering/token");
    return json_pack("{ss}", "PeerName", stage_peer_name(arg, peer).text);
}

static bool read_token(void *arg, size_t peer, const json_t *answer, struct error *err)
{
    const struct stage *stage = arg;
    const char *token = json_string_value(json_field(answer, "PeeringToken"));

    if (token == NULL)
        return failure(err, ERR_INVALID, "the answer holds no token; is that address a hub's API?");
    return fleet_give_token(stage->fleet, peer, token, err);
}

bool stage_peerings(struct stage *stage, struct error *err)
{
    struct requests tokens = {
        .step = "generating tokens",
        .method = "POST",
        .count = stage->fleet->count,
        .make = make_token_request,
        .read = read_token,
        .arg = stage,
        .sent = &stage->peerings,
    };

    return run_requests(stage->run, &tokens, err) &&
           (stage->instances == 0 || edit_exports(stage, true, err));
}

static json_t *make_peering_removal(void *arg, size_t peer, struct buffer *path)
{
    buffer_printf(path, "/v1/peering/%s", stage_peer_name(arg, peer).text);
    return NULL;
}

static json_t *make_node_removal(void *arg, size_t node, struct buffer *path)
{
    const struct stage *stage = arg;

    buffer_printf(path, "/v1/catalog/deregister");
    return json_pack("{ss}", "Node", workload_node_name(&stage->fleet->workload, node).text);
}

bool stage_remove(struct stage *stage, struct error *err)
{
    struct requests peerings = {
        .step = "deleting peerings",
        .method = "DELETE",
        .count = stage->peerings,
        .make = make_peering_removal,
        .arg = stage,
        .may_be_absent = true,
    };
    struct requests nodes = {
        .step = "deregistering nodes",
        .method = "PUT",
        .count = workload_node_count(stage->instances),
        .make = make_node_removal,
        .arg = stage,
        .may_be_absent = true,
    };
    struct error later;

    /* A step that fails does not keep the others from removing what they can. */
    bool ok = !stage->exported || edit_exports(stage, false, err);
    ok &= run_requests(stage->run, &peerings, ok ? err : &later);
    ok &= run_requests(stage->run, &nodes, ok ? err : &later);
    return ok;
}
