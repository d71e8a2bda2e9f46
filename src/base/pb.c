#include "base/pb.h"

#include "base/text.h"

enum {
    DEEPEST = 16,
    /* protobuf-c notes each field in a list that doubles, before it parses the first. */
    SCAN_COST_PER_FIELD = 64,
    WIRE_TYPE_BITS = 3,
};

struct field {
    uint32_t number;
    ProtobufCWireType wire_type;
    struct bytes value; /* Of a length-prefixed field. */
};

static bool take_field(struct bytes *in, struct field *field)
{
    uint64_t tag, number;

    if (!take_varint(in, &tag) || tag > UINT32_MAX || tag >> WIRE_TYPE_BITS == 0)
        return false;
    *field = (struct field){ .number = tag >> WIRE_TYPE_BITS, .wire_type = tag & 7 };
    switch (field->wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return take_varint(in, &number);
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        return take_bytes(in, 8, &field->value);
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        return take_bytes(in, 4, &field->value);
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        return take_varint(in, &number) && take_bytes(in, number, &field->value);
    default:
        return false;
    }
}

/* Walks the bytes before protobuf-c does, adding to `cost` the memory that unpacking will take. */
static bool check(const ProtobufCMessageDescriptor *type, struct bytes in, unsigned depth,
                  size_t *cost, struct error *err)
{
    if (depth > DEEPEST)
        return failure(err, ERR_INVALID, "messages are nested over %d deep", DEEPEST);
    *cost += type->sizeof_message;
    while (in.len > 0) {
        struct field field;

        if (!take_field(&in, &field))
            return failure(err, ERR_INVALID, "%s is not valid protobuf", type->short_name);
        *cost += SCAN_COST_PER_FIELD;

        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(type, field.number);
        if (known == NULL || field.wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            continue;
        if (known->type == PROTOBUF_C_TYPE_STRING && !text_is_valid(field.value))
            return failure(err, ERR_INVALID, "%s.%s holds a NUL or invalid UTF-8", type->short_name,
                           known->name);
        if (known->type == PROTOBUF_C_TYPE_MESSAGE &&
            !check(known->descriptor, field.value, depth + 1, cost, err))
            return false;
    }
    return true;
}

/* protobuf-c keeps unknown fields and packs them again. They must not be stored or passed on. */
static void drop_unknown_fields(ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;

    message->n_unknown_fields = 0;
    message->unknown_fields = NULL;
    for (const ProtobufCFieldDescriptor *f = type->fields; f < type->fields + type->n_fields; f++) {
        if (f->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        const void *quantifier = (char *)message + f->quantifier_offset;
        ProtobufCMessage **children = (void *)((char *)message + f->offset);
        size_t count = *children != NULL;

        if (f->label == PROTOBUF_C_LABEL_REPEATED) {
            count = *(const size_t *)quantifier;
            children = *(ProtobufCMessage ***)children;
        } else if ((f->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) &&
                   *(const uint32_t *)quantifier != f->id) {
            continue;
        }
        for (size_t i = 0; i < count; i++)
            drop_unknown_fields(children[i]);
    }
}

static void *allocate(void *arena, size_t size)
{
    return arena_alloc(arena, size);
}

static void keep(void *arena UNUSED, void *pointer UNUSED)
{
}

static void *unpack_checked(struct arena *arena, const ProtobufCMessageDescriptor *type,
                            struct bytes data, struct error *err)
{
    ProtobufCAllocator allocator = { .alloc = allocate, .free = keep, .allocator_data = arena };
    ProtobufCMessage *message = protobuf_c_message_unpack(type, &allocator, data.len, data.data);

    if (message == NULL)
        error_set(err, ERR_INVALID, "%s has a field of the wrong type", type->short_name);
    else
        drop_unknown_fields(message);
    return message;
}

/* Small fields cost the most for their size, and only a small message may be made of them. */
static size_t budget_for(size_t len)
{
    return MIN(64 * KIB + 16 * len, 32 * MIB + 2 * len);
}

void *pb_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, struct bytes data,
                struct error *err)
{
    size_t cost = data.len;

    if (!check(type, data, 0, &cost, err))
        return NULL;
    if (cost > budget_for(data.len)) {
        error_set(err, ERR_LIMIT, "%s has too many fields for its %zu bytes", type->short_name,
                  data.len);
        return NULL;
    }
    return unpack_checked(arena, type, data, err);
}

void *pb_unpack_stored(struct arena *arena, const ProtobufCMessageDescriptor *type,
                       struct bytes data, struct error *err)
{
    struct arena trial = { 0 };
    size_t cost = 0;
    bool ok = check(type, data, 0, &cost, err) && unpack_checked(&trial, type, data, err) != NULL;

    if (ok)
        arena_reserve(arena, trial.used);
    arena_fini(&trial);
    return ok ? unpack_checked(arena, type, data, err) : NULL;
}

void pb_pack(struct buffer *out, const void *message)
{
    protobuf_c_message_pack(message,
                            buffer_extend(out, protobuf_c_message_get_packed_size(message)));
}

void *pb_copy(struct arena *arena, const void *message)
{
    const ProtobufCMessage *original = message;
    struct buffer packed = { 0 };
    struct error err;

    pb_pack(&packed, message);
    void *copy = unpack_checked(arena, original->descriptor, buffer_bytes(&packed), &err);
    buffer_fini(&packed);
    return allocated(copy);
}

static void put_varint(struct buffer *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *buffer_extend(out, 1) = (uint8_t)(value | 0x80);
    *buffer_extend(out, 1) = (uint8_t)value;
}

void pb_put_prefix(struct buffer *out, uint32_t field, size_t len)
{
    put_varint(out, field << WIRE_TYPE_BITS | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    put_varint(out, len);
}

bool pb_find(struct bytes message, uint32_t field, struct bytes *value)
{
    bool found = false;

    for (struct field next; message.len > 0;) {
        if (!take_field(&message, &next))
            return false;
        if (next.number == field && next.wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
            *value = next.value;
            found = true;
        }
    }
    return found;
}
