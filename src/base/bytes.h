/* Runs of bytes: borrowed (bytes), growing (buffer) and shared (blob). */
#pragma once

#include "base/base.h"

/* Borrowed. It is also the checked cursor that parsers read through. */
struct bytes {
    const uint8_t *data;
    size_t len;
};

static inline struct bytes bytes_of(const void *data, size_t len)
{
    return (struct bytes){ data, len };
}

static inline struct bytes bytes_of_string(const char *text)
{
    return bytes_of(text, strlen(text));
}

bool bytes_equal(struct bytes a, struct bytes b);

/* Each takes a value off the front of `in`, or returns false if `in` ends first. */
MUST_USE bool take_u8(struct bytes *in, uint8_t *value);
MUST_USE bool take_be32(struct bytes *in, uint32_t *value);
MUST_USE bool take_varint(struct bytes *in, uint64_t *value);
MUST_USE bool take_bytes(struct bytes *in, uint64_t len, struct bytes *slice);

/* Zeroed means empty. Once anything was appended, a NUL follows the contents. */
struct buffer {
    uint8_t *data;
    size_t len, capacity;
};

/* Adds `len` bytes for the caller to fill. */
NEVER_NULL uint8_t *buffer_extend(struct buffer *buffer, size_t len);
void buffer_append(struct buffer *buffer, const void *data, size_t len);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Hands the contents over as a string, for the caller to free, and empties the buffer. */
NEVER_NULL char *buffer_release(struct buffer *buffer);
void buffer_fini(struct buffer *buffer);

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return bytes_of(buffer->data, buffer->len);
}

/* Counted, and never changed once shared. For the loop's thread only. */
struct blob {
    size_t references, len;
    uint8_t data[];
};

/* `len` bytes for the caller to fill, with one reference. */
NEVER_NULL struct blob *blob_new(size_t len);
/* Takes the contents, without a second copy, and empties the buffer. */
NEVER_NULL struct blob *blob_of_buffer(struct buffer *buffer);
struct blob *blob_ref(struct blob *blob);
void blob_unref(struct blob *blob); /* Both accept NULL. */
