#include "base/bytes.h"

#include <stdarg.h>
#include <stdio.h>

bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

bool take_bytes(struct bytes *in, uint64_t len, struct bytes *slice)
{
    if (len > in->len)
        return false;
    *slice = bytes_of(in->data, len);
    if (len > 0)
        *in = bytes_of(in->data + len, in->len - len);
    return true;
}

bool take_u8(struct bytes *in, uint8_t *value)
{
    struct bytes b;

    if (!take_bytes(in, 1, &b))
        return false;
    *value = b.data[0];
    return true;
}

bool take_be32(struct bytes *in, uint32_t *value)
{
    struct bytes b;

    if (!take_bytes(in, 4, &b))
        return false;
    *value = (uint32_t)b.data[0] << 24 | b.data[1] << 16 | b.data[2] << 8 | b.data[3];
    return true;
}

bool take_varint(struct bytes *in, uint64_t *value)
{
    uint8_t byte;

    *value = 0;
    for (unsigned shift = 0; shift < 64 && take_u8(in, &byte); shift += 7) {
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

uint8_t *buffer_extend(struct buffer *buffer, size_t len)
{
    size_t start = buffer->len;

    buffer->len += len;
    if (buffer->data == NULL || buffer->len >= buffer->capacity) {
        buffer->capacity = MAX(buffer->len + 1, MAX(buffer->capacity * 2, 64));
        buffer->data = xreallocarray(buffer->data, buffer->capacity, 1);
    }
    buffer->data[buffer->len] = '\0';
    return buffer->data + start;
}

void buffer_append(struct buffer *buffer, const void *data, size_t len)
{
    uint8_t *end = buffer_extend(buffer, len);

    if (len > 0)
        memcpy(end, data, len);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int len = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (len < 0)
        return;
    va_start(args, format);
    vsnprintf((char *)buffer_extend(buffer, (size_t)len), (size_t)len + 1, format, args);
    va_end(args);
}

char *buffer_release(struct buffer *buffer)
{
    char *text = buffer->data ? (char *)buffer->data : xstrdup("");

    *buffer = (struct buffer){ 0 };
    return text;
}

void buffer_fini(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){ 0 };
}

struct blob *blob_new(size_t len)
{
    struct blob *blob = xmalloc(sizeof(*blob) + len);

    blob->references = 1;
    blob->len = len;
    return blob;
}

struct blob *blob_of_buffer(struct buffer *buffer)
{
    struct blob *blob = xreallocarray(buffer->data, 1, sizeof(*blob) + buffer->len);

    memmove(blob->data, blob, buffer->len);
    blob->references = 1;
    blob->len = buffer->len;
    *buffer = (struct buffer){ 0 };
    return blob;
}

struct blob *blob_ref(struct blob *blob)
{
    if (blob != NULL)
        blob->references++;
    return blob;
}

void blob_unref(struct blob *blob)
{
    if (blob != NULL && --blob->references == 0)
        free(blob);
}
