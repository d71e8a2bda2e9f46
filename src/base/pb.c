#include "base/pb.h"

#include "base/text.h"

enum {
    DEEPEST = 16,
    /* protobuf-c notes each field in a list that doubles, before it parses the first. */
    SCAN_COST_PER_FIELD = 64,
    WIRE_TYPE_BITS = 3,
};

bool pb_take_field(struct bytes *in, struct pb_field *field)
{
    uint64_t tag, number;

    if (!take_varint(in, &tag) || tag > UINT32_MAX || tag >> WIRE_TYPE_BITS == 0)
        return false;
    *field = (struct pb_field){ .number = tag >> WIRE_TYPE_BITS, .wire_type = tag & 7 };
    switch (field->wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return take_varint(in, &field->varint);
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
    uint64_t seen = 0; /* By place in the descriptor. No message of ours has over 64 fields. */

    if (depth > DEEPEST)
        return failure(err, ERR_INVALID, "messages are nested over %d deep", DEEPEST);
    *cost += type->sizeof_message;
    while (in.len > 0) {
        struct pb_field field;

        if (!pb_take_field(&in, &field))
            return failure(err, ERR_INVALID, "%s is not valid protobuf", type->short_name);
        *cost += SCAN_COST_PER_FIELD;

        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(type, field.number);
        if (known == NULL || field.wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            continue;
        if (known->type == PROTOBUF_C_TYPE_STRING && !text_is_valid(field.value))
            return failure(err, ERR_INVALID, "%s.%s holds a NUL or invalid UTF-8", type->short_name,
                           known->name);
        if (known->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        /* No encoder sends one twice, and protobuf-c takes quadratic memory to merge them. */
        uint64_t bit = (uint64_t)1 << (known - type->fields) % 64;
        if (known->label != PROTOBUF_C_LABEL_REPEATED && (seen & bit) != 0)
            return failure(err, ERR_INVALID, "%s.%s occurs twice", type->short_name, known->name);
        seen |= bit;
        if (!check(known->descriptor, field.value, depth + 1, cost, err))
            return false;
    }
    return true;
}

/* The values that a field has in a message, as an array. */
static void *values_of(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                       size_t *count)
{
    const void *quantifier = (char *)message + field->quantifier_offset;
    void *member = (char *)message + field->offset;

    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        *count = *(const size_t *)quantifier;
        return *(void **)member;
    }
    *count =
        !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) || *(const uint32_t *)quantifier == field->id;
    return member;
}

/* protobuf-c keeps unknown fields and packs them again. They must not be stored or passed on. */
static void drop_unknown_fields(ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;

    message->n_unknown_fields = 0;
    message->unknown_fields = NULL;
    for (unsigned f = 0; f < type->n_fields; f++) {
        size_t count;

        if (type->fields[f].type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        ProtobufCMessage **children = values_of(message, &type->fields[f], &count);
        for (size_t i = 0; i < count; i++) {
            if (children[i] != NULL)
                drop_unknown_fields(children[i]);
        }
    }
}

static size_t size_of_value(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    default:
        return sizeof(uint32_t);
    }
}

/* Replaces what a value points to by a copy. */
static void deepen(struct arena *arena, ProtobufCType type, void *value)
{
    char **text = value;
    ProtobufCBinaryData *binary = value;
    void **child = value;

    if (type == PROTOBUF_C_TYPE_STRING)
        *text = is_empty(*text) ? (char *)protobuf_c_empty_string : arena_strdup(arena, *text);
    else if (type == PROTOBUF_C_TYPE_BYTES)
        binary->data = binary->len > 0 ? arena_copy(arena, binary->data, binary->len) : NULL;
    else if (type == PROTOBUF_C_TYPE_MESSAGE && *child != NULL)
        *child = pb_copy(arena, *child);
}

void *pb_copy(struct arena *arena, const void *message)
{
    const ProtobufCMessageDescriptor *type = ((const ProtobufCMessage *)message)->descriptor;
    ProtobufCMessage *copy = arena_copy(arena, message, type->sizeof_message);

    for (unsigned f = 0; f < type->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &type->fields[f];
        size_t count, size = size_of_value(field->type);
        char *values = values_of(copy, field, &count);

        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            values = count > 0 ? arena_copy(arena, values, count * size) : NULL;
            *(void **)((char *)copy + field->offset) = values;
        }
        for (size_t i = 0; i < count; i++)
            deepen(arena, field->type, values + i * size);
    }
    return copy;
}

size_t pb_footprint(const void *message)
{
    struct arena trial = { 0 };

    pb_copy(&trial, message);
    size_t size = trial.used;
    arena_fini(&trial);
    return size;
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

static bool check_within_budget(const ProtobufCMessageDescriptor *type, struct bytes data,
                                struct error *err)
{
    size_t cost = data.len;

    return check(type, data, 0, &cost, err) &&
           (cost <= budget_for(data.len) ||
            failure(err, ERR_LIMIT, "%s has too many fields for its %zu bytes", type->short_name,
                    data.len));
}

void *pb_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, struct bytes data,
                struct error *err)
{
    return check_within_budget(type, data, err) ? unpack_checked(arena, type, data, err) : NULL;
}

bool pb_would_unpack(const void *message, struct error *err)
{
    const ProtobufCMessage *header = message;
    struct buffer packed = { 0 };

    pb_pack(&packed, message);
    bool ok = check_within_budget(header->descriptor, buffer_bytes(&packed), err);
    buffer_fini(&packed);
    return ok;
}

void *pb_unpack_unbounded(struct arena *arena, const ProtobufCMessageDescriptor *type,
                          struct bytes data, struct error *err)
{
    size_t cost = 0;

    return check(type, data, 0, &cost, err) ? unpack_checked(arena, type, data, err) : NULL;
}

void *pb_unpack_again(struct arena *arena, const ProtobufCMessageDescriptor *type,
                      struct bytes data)
{
    struct error impossible;

    return allocated(unpack_checked(arena, type, data, &impossible));
}

void *pb_unpack_stored(struct arena *arena, const ProtobufCMessageDescriptor *type,
                       struct bytes data, struct error *err)
{
    struct arena scratch = { 0 };
    void *message = pb_unpack_unbounded(&scratch, type, data, err);

    if (message != NULL) {
        arena_reserve(arena, pb_footprint(message));
        message = pb_copy(arena, message);
    }
    arena_fini(&scratch);
    return message;
}

void pb_pack(struct buffer *out, const void *message)
{
    protobuf_c_message_pack(message,
                            buffer_extend(out, protobuf_c_message_get_packed_size(message)));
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

    for (struct pb_field next; message.len > 0;) {
        if (!pb_take_field(&message, &next))
            return false;
        if (next.number == field && next.wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
            *value = next.value;
            found = true;
        }
    }
    return found;
}
