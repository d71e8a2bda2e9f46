/* The envelope of StreamResources. Both dialects decode to, and encode from, a Wire__Message, so
 * that nothing else needs to exist twice. */
#pragma once

#include "base/pb.h"
#include "peerstream.pb-c.h"

#define PEERSTREAM_SERVICE "/hashicorp.consul.internal.peerstream.PeerStreamService/"
#define METHOD_EXCHANGE_SECRET PEERSTREAM_SERVICE "ExchangeSecret"
#define METHOD_STREAM_RESOURCES PEERSTREAM_SERVICE "StreamResources"

#define CONSUL_URL(name) "type.googleapis.com/hashicorp.consul.internal." name
#define URL_LEADER_ADDRESS CONSUL_URL("peerstream.LeaderAddress")

/* The extension: the metadata that announces it, and the types that stand in for a service. */
#define EXTENSION_HEADER "peerstream-extension"
#define CLAIM_HEADER "peerstream-claim" /* Makes an ExchangeSecret safe to repeat. */
#define URL_CHANGE "peerstream/ServiceChange"
#define URL_CHANGE_PART "peerstream/ServiceChangePart"

enum dialect {
    DIALECT_RELEASED,
    DIALECT_DRAFT,
};

enum resource_type {
    RESOURCE_ROOTS,
    RESOURCE_ADDRESSES,
    RESOURCE_LIST,
    RESOURCE_SERVICE,
    RESOURCE_UNKNOWN, /* Also the number of known types. */
};

const char *resource_url(enum resource_type type);
enum resource_type resource_type_of(const char *url);
/* The ResourceID of a type that has only one resource. */
const char *resource_id(enum resource_type type);
/* Whether the dialer, or else the acceptor, subscribes to this type. */
bool resource_is_wanted(enum resource_type type, enum dialect dialect, bool by_dialer);

/* For example MESSAGE_OF(REQUEST, .request = &request). */
#define MESSAGE_OF(kind, ...)                                                                      \
    (&(Wire__Message){ .base = PROTOBUF_C_MESSAGE_INIT(&wire__message__descriptor),                \
                       .body_case = WIRE__MESSAGE__BODY_##kind,                                    \
                       __VA_ARGS__ })
#define EMPTY_BODY (&(Wire__Empty)WIRE__EMPTY__INIT)

/* Into `arena`. A kind of message that we do not know has no body. */
MUST_USE Wire__Message *message_decode(struct arena *arena, enum dialect dialect, struct bytes data,
                                       struct error *err);
void message_encode(struct buffer *out, enum dialect dialect, const Wire__Message *message);

/* The PeerID of a stream's first message, which both dialects keep in one place. "" if none. */
const char *message_peer_id(struct arena *arena, struct bytes data);

/* A Response is sent as a head, made for one peer, and a tail that is the same for all. A NULL
 * `value_url` makes a DELETE. */
NEVER_NULL struct blob *response_tail(enum resource_type type, const char *id,
                                      const char *value_url, struct bytes value);
void response_head(struct buffer *out, enum dialect dialect, const char *nonce,
                   const struct blob *tail);
