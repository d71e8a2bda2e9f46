#include "peerstream/calls.h"

#include "base/address.h"
#include "peerstream/surroundings.h"

const struct grpc_status peering_was_deleted = { .code = GRPC_ABORTED,
                                                 .message = "the peering was deleted" };

void send_in_dialect(struct grpc_call *call, enum dialect dialect, const Wire__Message *message)
{
    struct buffer encoded = { 0 };

    message_encode(&encoded, dialect, message);
    grpc_call_send(call, buffer_bytes(&encoded), NULL);
    buffer_fini(&encoded);
}

void send_open(struct grpc_call *call, const struct peering *peering)
{
    Wire__Open open = WIRE__OPEN__INIT;
    Wire__Remote remote = WIRE__REMOTE__INIT;

    if (peering_dialect(peering) == DIALECT_DRAFT)
        return;
    remote.datacenter = (char *)cluster_datacenter(peerstream_cluster(peering->ps));
    open.peer_id = peering->stored->dialing->peer_id;
    open.stream_secret = peering->stored->dialing->stream_secret;
    open.remote = &remote;
    send_in_dialect(call, DIALECT_RELEASED, MESSAGE_OF(OPEN, .open = &open));
}

struct grpc_status status_for_peer(const struct error *err)
{
    struct grpc_status status = grpc_status_of(err);

    if (err->kind == ERR_INTERNAL || err->kind == ERR_UNAVAILABLE)
        status.message = "this gateway could not store it; its log has the cause";
    return status;
}

void describe_failure(struct error *cause, const char *address, const struct grpc_status *status)
{
    grpc_status_to_error(status, cause);
    if (status->code == GRPC_OK)
        error_set(cause, ERR_UNAVAILABLE, "%s: the peer closed the stream", address);
    else if (status->from_peer)
        error_set(cause, cause->kind, "%s answered %s: %s", address, grpc_code_name(status->code),
                  status->message);
    else
        error_set(cause, cause->kind, "%s: %s", address, status->message);
}

char *leader_hint(const struct grpc_status *status)
{
    struct arena arena = { 0 };
    struct address parsed;
    struct error err;
    char *hint = NULL;

    if (status->code != GRPC_FAILED_PRECONDITION || status->detail_url == NULL ||
        !streq(status->detail_url, URL_LEADER_ADDRESS))
        return NULL;

    const Wire__LeaderAddress *leader =
        pb_unpack(&arena, &wire__leader_address__descriptor, status->detail, &err);
    if (leader != NULL && address_parse(leader->address, &parsed, &err))
        hint = xstrdup(leader->address);
    arena_fini(&arena);
    return hint;
}

struct grpc_status not_leading(const struct peerstream *ps, struct arena *arena)
{
    Wire__LeaderAddress leader = WIRE__LEADER_ADDRESS__INIT;

    if (peerstream_has_stopped(ps))
        return (struct grpc_status){ .code = GRPC_UNAVAILABLE,
                                     .message = "the gateway is shutting down" };

    leader.address = (char *)cluster_leader_address(peerstream_cluster(ps));
    uint8_t *detail = arena_alloc(arena, wire__leader_address__get_packed_size(&leader));
    return (struct grpc_status){
        .code = GRPC_FAILED_PRECONDITION,
        .message = is_empty(leader.address) ? "this cluster has no leader at present"
                                            : "this gateway is not its cluster's leader",
        .detail_url = URL_LEADER_ADDRESS,
        .detail = bytes_of(detail, wire__leader_address__pack(&leader, detail)),
    };
}
