#include "provision/difference.h"

#include "base/pb.h"
#include "provision/list.h"

bool messages_equal(const void *a, const void *b)
{
    struct buffer packed_a = { 0 }, packed_b = { 0 };

    if (a == NULL || b == NULL)
        return a == b;
    pb_pack(&packed_a, a);
    pb_pack(&packed_b, b);
    bool equal = bytes_equal(buffer_bytes(&packed_a), buffer_bytes(&packed_b));
    buffer_fini(&packed_a);
    buffer_fini(&packed_b);
    return equal;
}

static void show_field(struct buffer *out, const void *message,
                       const ProtobufCFieldDescriptor *field);

static void show_message(struct buffer *out, const ProtobufCMessage *message)
{
    buffer_printf(out, "{");
    for (unsigned i = 0; message != NULL && i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];

        buffer_printf(out, "%s%s ", i > 0 ? ", " : "", field->name);
        show_field(out, message, field);
    }
    buffer_printf(out, "}");
}

/* Only the types that a service has. */
static void show_value(struct buffer *out, ProtobufCType type, const void *value)
{
    if (type == PROTOBUF_C_TYPE_STRING)
        buffer_printf(out, "\"%s\"", *(char *const *)value);
    else if (type == PROTOBUF_C_TYPE_MESSAGE)
        show_message(out, *(ProtobufCMessage *const *)value);
    else if (type == PROTOBUF_C_TYPE_BOOL)
        buffer_printf(out, "%s", *(const protobuf_c_boolean *)value ? "true" : "false");
    else if (type == PROTOBUF_C_TYPE_INT32)
        buffer_printf(out, "%d", *(const int32_t *)value);
}

static void show_field(struct buffer *out, const void *message,
                       const ProtobufCFieldDescriptor *field)
{
    const void *value = (const char *)message + field->offset;

    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        show_value(out, field->type, value);
        return;
    }
    size_t count = *(const size_t *)((const char *)message + field->quantifier_offset);
    void *const *items = *(void *const *const *)value;

    buffer_printf(out, "[");
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "%s", i > 0 ? ", " : "");
        show_value(out, field->type, &items[i]);
    }
    buffer_printf(out, "]");
}

void list_differences(struct arena *arena, const void *before, const void *after,
                      Peerstream__V1__Change *change)
{
    const ProtobufCMessageDescriptor *type = ((const ProtobufCMessage *)before)->descriptor;

    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        struct buffer old = { 0 }, now = { 0 };

        show_field(&old, before, field);
        show_field(&now, after, field);
        if (!bytes_equal(buffer_bytes(&old), buffer_bytes(&now)))
            LIST_ADD(arena, change, details,
                     arena_printf(arena, "%s: %s -> %s", field->name, (const char *)old.data,
                                  (const char *)now.data));
        buffer_fini(&old);
        buffer_fini(&now);
    }
}
