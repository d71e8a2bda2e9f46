#include "peerstream/message.h"

#include "base/text.h"

enum {
    FIELD_FIRST_BODY = 1, /* Open, or the draft's Request. */
    FIELD_PEER_ID = 1,
    FIELD_NONCE = 1,
};

static const struct {
    const char *url, *id;
    bool in_draft;
} resources[RESOURCE_UNKNOWN] = {
    [RESOURCE_ROOTS] = { CONSUL_URL("peering.PeeringTrustBundle"), "roots", true },
    [RESOURCE_ADDRESSES] = { CONSUL_URL("peering.PeeringServerAddresses"), "server-addrs", false },
    [RESOURCE_LIST] = { CONSUL_URL("peerstream.ExportedServiceList"), "exported-service-list",
                        false },
    [RESOURCE_SERVICE] = { CONSUL_URL("peerstream.ExportedService"), NULL, true },
};

const char *resource_url(enum resource_type type)
{
    return resources[type].url;
}

const char *resource_id(enum resource_type type)
{
    return resources[type].id;
}

enum resource_type resource_type_of(const char *url)
{
    for (int type = RESOURCE_SERVICE; type >= 0; type--) {
        if (streq(url, resources[type].url))
            return (enum resource_type)type;
    }
    return RESOURCE_UNKNOWN;
}

bool resource_is_wanted(enum resource_type type, enum dialect dialect, bool by_dialer)
{
    if (type == RESOURCE_UNKNOWN || (dialect == DIALECT_DRAFT && !resources[type].in_draft))
        return false;
    return type != RESOURCE_ADDRESSES || by_dialer;
}

static Wire__Request *request_from_draft(struct arena *arena, const Wire__DraftRequest *draft)
{
    Wire__Request *request = ARENA_NEW(arena, Wire__Request);

    wire__request__init(request);
    request->peer_id = draft->peer_id;
    request->nonce = draft->nonce;
    request->resource_url = draft->resource_url;
    request->error = draft->error;
    return request;
}

static Wire__Message *from_draft(struct arena *arena, const Wire__DraftMessage *draft)
{
    Wire__Message *message = ARENA_NEW(arena, Wire__Message);

    switch (draft->body_case) {
    case WIRE__DRAFT_MESSAGE__BODY_REQUEST:
        *message = *MESSAGE_OF(REQUEST, .request = request_from_draft(arena, draft->request));
        break;
    case WIRE__DRAFT_MESSAGE__BODY_RESPONSE:
        *message = *MESSAGE_OF(RESPONSE, .response = draft->response);
        break;
    case WIRE__DRAFT_MESSAGE__BODY_TERMINATED:
        *message = *MESSAGE_OF(TERMINATED, .terminated = draft->terminated);
        break;
    case WIRE__DRAFT_MESSAGE__BODY_HEARTBEAT:
        *message = *MESSAGE_OF(HEARTBEAT, .heartbeat = draft->heartbeat);
        break;
    default:
        wire__message__init(message);
    }
    return message;
}

Wire__Message *message_decode(struct arena *arena, enum dialect dialect, struct bytes data,
                              struct error *err)
{
    if (dialect == DIALECT_RELEASED)
        return pb_unpack(arena, &wire__message__descriptor, data, err);

    const Wire__DraftMessage *draft = pb_unpack(arena, &wire__draft_message__descriptor, data, err);
    return draft ? from_draft(arena, draft) : NULL;
}

static void encode_draft(struct buffer *out, const Wire__Message *message)
{
    Wire__DraftMessage draft = WIRE__DRAFT_MESSAGE__INIT;
    Wire__DraftRequest request = WIRE__DRAFT_REQUEST__INIT;

    switch (message->body_case) {
    case WIRE__MESSAGE__BODY_REQUEST:
        request.peer_id = message->request->peer_id;
        request.nonce = message->request->nonce;
        request.resource_url = message->request->resource_url;
        request.error = message->request->error;
        draft.body_case = WIRE__DRAFT_MESSAGE__BODY_REQUEST;
        draft.request = &request;
        break;
    case WIRE__MESSAGE__BODY_RESPONSE:
        draft.body_case = WIRE__DRAFT_MESSAGE__BODY_RESPONSE;
        draft.response = message->response;
        break;
    case WIRE__MESSAGE__BODY_TERMINATED:
        draft.body_case = WIRE__DRAFT_MESSAGE__BODY_TERMINATED;
        draft.terminated = message->terminated;
        break;
    case WIRE__MESSAGE__BODY_HEARTBEAT:
        draft.body_case = WIRE__DRAFT_MESSAGE__BODY_HEARTBEAT;
        draft.heartbeat = message->heartbeat;
        break;
    default: /* The draft has no other kind. */
        break;
    }
    pb_pack(out, &draft);
}

void message_encode(struct buffer *out, enum dialect dialect, const Wire__Message *message)
{
    if (dialect == DIALECT_DRAFT)
        encode_draft(out, message);
    else
        pb_pack(out, message);
}

const char *message_peer_id(struct arena *arena, struct bytes data)
{
    struct bytes body, id;

    if (!pb_find(data, FIELD_FIRST_BODY, &body) || !pb_find(body, FIELD_PEER_ID, &id) ||
        !text_is_valid(id))
        return "";
    return arena_printf(arena, "%.*s", (int)id.len, (const char *)id.data);
}

struct blob *response_tail(enum resource_type type, const char *id, const char *value_url,
                           struct bytes value)
{
    Wire__Response response = WIRE__RESPONSE__INIT;
    Rpc__Any any = RPC__ANY__INIT;

    any.type_url = (char *)value_url;
    any.value = pb_binary(value);
    response.resource_url = (char *)resource_url(type);
    response.resource_id = pb_binary(bytes_of_string(id));
    response.resource = value_url ? &any : NULL;
    response.operation =
        value_url ? WIRE__OPERATION__OPERATION_UPSERT : WIRE__OPERATION__OPERATION_DELETE;

    struct blob *tail = blob_new(wire__response__get_packed_size(&response));
    wire__response__pack(&response, tail->data);
    return tail;
}

void response_head(struct buffer *out, enum dialect dialect, const char *nonce,
                   const struct blob *tail)
{
    size_t len = strlen(nonce); /* Ours are short, so their field's prefix is two bytes. */
    uint32_t field = dialect == DIALECT_DRAFT ? (uint32_t)WIRE__DRAFT_MESSAGE__BODY_RESPONSE
                                              : (uint32_t)WIRE__MESSAGE__BODY_RESPONSE;

    pb_put_prefix(out, field, 2 + len + tail->len);
    pb_put_prefix(out, FIELD_NONCE, len);
    buffer_append(out, nonce, len);
}
