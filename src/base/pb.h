/* protobuf-c made safe for bytes from outside. Alone it follows any nesting, cuts a string at a
 * NUL, passes invalid UTF-8, and lets a small message unpack to thousands of times its size. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/bytes.h"
#include "base/error.h"

/* Checks `data`, then unpacks it into `arena`, within a budget that follows from its size. NULL on
 * failure. Unknown fields are dropped. */
MUST_USE void *pb_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type,
                         struct bytes data, struct error *err);
/* Whether a peer's pb_unpack() would take it: valid text, and not too many fields for its size. */
MUST_USE bool pb_would_unpack(const void *message, struct error *err);

/* For bytes that we packed: as above with no budget. */
MUST_USE void *pb_unpack_unbounded(struct arena *arena, const ProtobufCMessageDescriptor *type,
                                   struct bytes data, struct error *err);
/* For bytes that were unpacked as this type before, and so need no check. */
NEVER_NULL void *pb_unpack_again(struct arena *arena, const ProtobufCMessageDescriptor *type,
                                 struct bytes data);
/* As pb_unpack_unbounded(), in one allocation of just the size needed, to be kept for long. */
MUST_USE void *pb_unpack_stored(struct arena *arena, const ProtobufCMessageDescriptor *type,
                                struct bytes data, struct error *err);

/* Appends any protobuf-c message. */
void pb_pack(struct buffer *out, const void *message);

/* A deep copy of any protobuf-c message, and the bytes of memory that one takes. */
NEVER_NULL void *pb_copy(struct arena *arena, const void *message);
size_t pb_footprint(const void *message);

/* Appends the tag and length that go before `len` bytes of a string or message field. */
void pb_put_prefix(struct buffer *out, uint32_t field, size_t len);

struct pb_field {
    uint32_t number;
    ProtobufCWireType wire_type;
    uint64_t varint;
    struct bytes value; /* Of a length-prefixed field. */
};

/* False at the end of `in`, and at what is not protobuf. */
MUST_USE bool pb_take_field(struct bytes *in, struct pb_field *field);

/* Finds the last value of a string or message field without a schema. */
MUST_USE bool pb_find(struct bytes message, uint32_t field, struct bytes *value);

static inline struct bytes pb_bytes(ProtobufCBinaryData data)
{
    return bytes_of(data.data, data.len);
}

static inline ProtobufCBinaryData pb_binary(struct bytes data)
{
    return (ProtobufCBinaryData){ .len = data.len, .data = (uint8_t *)data.data };
}
