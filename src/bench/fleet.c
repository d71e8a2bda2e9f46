#include "bench/fleet.h"

#include "base/clock.h"
#include "base/id.h"
#include "bench/peer.h"
#include "peerstream/message.h"
#include "tls/issue.h"
#include "tls/roots.h"

#define MAX_MESSAGE (64 * MIB)

static struct blob *resource_tail(enum resource_type type, const void *message)
{
    struct buffer packed = { 0 };

    pb_pack(&packed, message);
    struct blob *tail =
        response_tail(type, resource_id(type), resource_url(type), buffer_bytes(&packed));

    buffer_fini(&packed);
    return tail;
}

/* One authority serves all peers, since minting thousands would take longer than the run. */
static bool make_authority(struct fleet *fleet, struct error *err)
{
    Wire__TrustBundle bundle = WIRE__TRUST_BUNDLE__INIT;
    char uuid[UUID_SIZE], *root, *key;

    uuid_random(uuid);
    bundle.trust_domain = arena_printf(&fleet->arena, "%s.consul", uuid);
    tls_issue_root(bundle.trust_domain, &root, &key);
    bundle.roots = &root;
    bundle.n_roots = 1;
    fleet->trust_bundle = resource_tail(RESOURCE_ROOTS, &bundle);

    struct tls_issuer issuer = {
        .root_pem = root,
        .key_pem = key,
        .server_name = arena_printf(&fleet->arena, "server.bench.peering.%s", bundle.trust_domain),
        .leaf_lifetime_ms = 3 * DAY,
    };
    bool ok = !fleet->run->options->client_certificates ||
              tls_identity_issue(fleet->channel.identity, &issuer, err);

    free(root);
    free(key);
    return ok;
}

bool fleet_init(struct fleet *fleet, struct run *run, struct error *err)
{
    const struct bench_options *options = run->options;

    *fleet = (struct fleet){
        .run = run,
        .peers = xcalloc(options->peers, sizeof(struct peer)),
        .count = options->peers,
        .channel = { .identity = tls_identity_new(),
                     .connect_timeout_ms = options->patience_ms,
                     .max_message = MAX_MESSAGE },
        .empty_list = resource_tail(RESOURCE_LIST, &(Wire__ServiceList)WIRE__SERVICE_LIST__INIT),
    };
    workload_init(&fleet->workload, run->prefix, options->exported);
    return make_authority(fleet, err);
}

void fleet_fini(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++)
        peer_fini(&fleet->peers[i]);
    grpc_channels_flush();
    fleet_reset_tally(fleet);
    free(fleet->peers);
    blob_unref(fleet->trust_bundle);
    blob_unref(fleet->empty_list);
    tls_roots_unref(fleet->channel.roots);
    tls_identity_free(fleet->channel.identity);
    workload_fini(&fleet->workload);
    arena_fini(&fleet->arena);
}

static bool learn_hub(struct fleet *fleet, const char *text, struct error *err)
{
    struct token *hub = &fleet->hub;

    if (!token_decode(&fleet->arena, text, hub, err))
        return false;
    if (hub->manual_address_count > 0) {
        hub->addresses = hub->manual_addresses;
        hub->address_count = hub->manual_address_count;
    }
    if (hub->address_count == 0)
        return failure(err, ERR_INVALID, "the hub's token has no address");
    fleet->channel.server_name = hub->server_name;
    fleet->channel.roots = tls_roots_parse(hub->roots, hub->root_count, err);
    return fleet->channel.roots != NULL;
}

bool fleet_give_token(struct fleet *fleet, size_t peer, const char *text, struct error *err)
{
    struct arena arena = { 0 };
    struct token token;
    bool ok = (fleet->channel.roots != NULL || learn_hub(fleet, text, err)) &&
              token_decode(&arena, text, &token, err);

    if (ok)
        peer_init(&fleet->peers[peer], fleet, token.peer_id, token.secret);
    arena_fini(&arena);
    return ok;
}

void fleet_dial(struct fleet *fleet, size_t at_once)
{
    fleet->redials = true;
    for (fleet->next_to_dial = 0; fleet->next_to_dial < MIN(at_once, fleet->count);)
        peer_dial(&fleet->peers[fleet->next_to_dial++]);
}

void fleet_hang_up(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++)
        peer_hang_up(&fleet->peers[i]);
    grpc_channels_flush();
}

size_t fleet_expect_change(struct fleet *fleet, size_t service)
{
    for (size_t i = 0; i < fleet->count; i++)
        peer_expect_change(&fleet->peers[i], service);
    return workload_change(&fleet->workload, service);
}

void fleet_stall(struct fleet *fleet, size_t count, bool stalled)
{
    for (size_t i = 0; i < count; i++) {
        struct grpc_call *stream = fleet->peers[i].stream;

        if (stream != NULL && stalled)
            grpc_call_pause(stream);
        else if (stream != NULL)
            grpc_call_resume(stream);
    }
}

static struct blob *service_tail(const struct workload *services, size_t service, const char *name)
{
    struct buffer packed = { 0 };

    workload_encode(services, service, &packed);
    struct blob *tail = response_tail(RESOURCE_SERVICE, name, resource_url(RESOURCE_SERVICE),
                                      buffer_bytes(&packed));

    buffer_fini(&packed);
    return tail;
}

void fleet_export(struct fleet *fleet, size_t peer, const struct workload *services)
{
    size_t count = services->shape.services;
    struct arena arena = { 0 };
    struct blob **tails = ARENA_ARRAY(&arena, struct blob *, 1 + count);
    Wire__ServiceList list = WIRE__SERVICE_LIST__INIT;

    list.names = ARENA_ARRAY(&arena, char *, count);
    list.n_names = count;
    for (size_t i = 0; i < count; i++) {
        list.names[i] = arena_strdup(&arena, workload_service_name(services, i).text);
        tails[1 + i] = service_tail(services, i, list.names[i]);
    }
    tails[0] = resource_tail(RESOURCE_LIST, &list);
    fleet_reset_tally(fleet);
    for (size_t i = 0; i <= count; i++) {
        peer_respond(&fleet->peers[peer], tails[i]);
        blob_unref(tails[i]);
    }
    arena_fini(&arena);
}

void fleet_reset_tally(struct fleet *fleet)
{
    int64_t now_us = clock_now_us();

    samples_fini(&fleet->tally.latency);
    samples_fini(&fleet->tally.gaps);
    fleet->tally = (struct fleet_tally){ .began_us = now_us, .last_us = now_us };
    fleet->trouble.kind = 0;
}

void fleet_forget_heartbeats(struct fleet *fleet)
{
    fleet->beating = 0;
    for (size_t i = 0; i < fleet->count; i++)
        fleet->peers[i].last_heartbeat_us = 0;
}

void fleet_count_overdue(struct fleet *fleet)
{
    int64_t now_us = clock_now_us();

    for (size_t i = 0; i < fleet->count; i++)
        fleet->tally.missed_heartbeats += peer_missed_heartbeats(&fleet->peers[i], now_us);
}
