#include "tunnel/wire.h"

#include "base/pb.h"
#include "base/text.h"

/* A service's name may hold what :authority may not, so each side says its part in a message. */
#define REQUEST_FIELD "peerstream-flow-bin"
#define REFUSAL_FIELD "peerstream-refusal-bin"
#define FIRST_RESET_CODE 0x7000

static const char *const cause_names[FLOW_CAUSES] = {
    [FLOW_NO_INSTANCE] = "no_instance",
    [FLOW_NO_LINK] = "no_link",
    [FLOW_NO_RIGHT] = "no_right",
    [FLOW_FORBIDDEN_ADDRESS] = "forbidden_address",
    [FLOW_CONNECT_FAILED] = "connect_failed",
    [FLOW_LIMIT] = "limit",
    [FLOW_LOOP] = "loop",
    [FLOW_DRAINING] = "draining",
    [FLOW_LINK_LOST] = "link_lost",
    [FLOW_REVOKED] = "revoked",
};

const char *flow_cause_name(enum flow_cause cause)
{
    return cause_names[cause];
}

static void add_message(struct fields *fields, const char *name, const void *message)
{
    struct buffer packed = { 0 };

    pb_pack(&packed, message);

    char *text = base64_encode(buffer_bytes(&packed), false);
    fields_add_text(fields, name, text);
    free(text);
    buffer_fini(&packed);
}

static void *get_message(const struct fields *fields, const char *name,
                         const ProtobufCMessageDescriptor *type, struct arena *arena,
                         struct error *err)
{
    const char *text = fields_get(fields, name);
    struct buffer packed = { 0 };
    void *message = NULL;

    if (text != NULL && base64_decode(text, &packed))
        message = pb_unpack(arena, type, buffer_bytes(&packed), err);
    else
        error_set(err, ERR_INVALID, "%s is missing, or is not base64", name);
    buffer_fini(&packed);
    return message;
}

static bool field_is(const struct fields *fields, const char *name, const char *value)
{
    const char *found = fields_get(fields, name);

    return found != NULL && streq(found, value);
}

void wire_write_request(struct fields *fields, const Tunnel__Request *request)
{
    fields_add_text(fields, ":method", "CONNECT");
    fields_add_text(fields, ":authority", "flow");
    add_message(fields, REQUEST_FIELD, request);
}

Tunnel__Request *wire_read_request(const struct fields *fields, struct arena *arena,
                                   struct error *err)
{
    Tunnel__Request *request =
        get_message(fields, REQUEST_FIELD, &tunnel__request__descriptor, arena, err);

    if (request == NULL)
        return NULL;
    if (field_is(fields, ":method", "CONNECT") && request->client.len == sizeof(struct tcp_end) &&
        request->listener.len == sizeof(struct tcp_end))
        return request;
    error_set(err, ERR_INVALID, "it is no CONNECT, or lacks its client's addresses");
    return NULL;
}

void wire_write_answer(struct fields *fields, const Tunnel__Refusal *refusal)
{
    fields_add_text(fields, ":status", refusal ? "503" : "200");
    if (refusal != NULL)
        add_message(fields, REFUSAL_FIELD, refusal);
}

const Tunnel__Refusal *wire_read_answer(const struct fields *fields, struct arena *arena)
{
    static const Tunnel__Refusal unexplained = TUNNEL__REFUSAL__INIT;
    struct error err;

    if (field_is(fields, ":status", "200"))
        return NULL;

    const Tunnel__Refusal *refusal =
        get_message(fields, REFUSAL_FIELD, &tunnel__refusal__descriptor, arena, &err);
    return refusal ? refusal : &unexplained;
}

Tunnel__Refusal wire_refusal(const struct flow_failure *why, bool try_again)
{
    Tunnel__Refusal refusal = TUNNEL__REFUSAL__INIT;

    refusal.cause = (char *)cause_names[why->cause];
    refusal.text = (char *)why->err.text;
    refusal.try_again = try_again;
    return refusal;
}

void wire_read_refusal(const Tunnel__Refusal *refusal, struct flow_failure *why)
{
    why->cause = FLOW_CONNECT_FAILED; /* For one that a later version has added. */
    for (enum flow_cause cause = 0; cause < FLOW_CAUSES; cause++) {
        if (streq(refusal->cause, cause_names[cause]))
            why->cause = cause;
    }
    error_set(&why->err, ERR_UNAVAILABLE, "%s",
              is_empty(refusal->text) ? "no reason was given" : refusal->text);
}

uint32_t wire_reset_code(enum flow_cause cause)
{
    return FIRST_RESET_CODE + cause;
}

bool wire_read_reset_code(uint32_t code, enum flow_cause *cause)
{
    if (code < FIRST_RESET_CODE || code >= FIRST_RESET_CODE + FLOW_CAUSES)
        return false;
    *cause = code - FIRST_RESET_CODE;
    return true;
}
