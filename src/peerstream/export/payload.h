/* A Response, less its nonce, encoded once and shared by every peer that gets it. */
#pragma once

#include "peerstream/message.h"

struct payload {
    size_t references;
    size_t size; /* Of all parts. */
    size_t count;
    struct blob *parts[]; /* One message each. */
};

/* Each has one reference. */
NEVER_NULL struct payload *payload_upsert(enum resource_type type, const char *id,
                                          struct bytes value);
/* The one resource of a type other than RESOURCE_SERVICE. */
NEVER_NULL struct payload *payload_of_message(enum resource_type type, const void *message);
NEVER_NULL struct payload *payload_delete(const char *service);
/* An encoded ServiceChange, cut into parts so that heartbeats and ACKs can pass between them. */
NEVER_NULL struct payload *payload_change(const char *service, struct bytes change);

struct payload *payload_ref(struct payload *payload);
/* Drops *slot's reference, if it has one, and clears it. */
void payload_drop(struct payload **slot);
