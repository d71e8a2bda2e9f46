/* Decides when a write's turn has come: once every earlier one that overlaps it has left.
 *
 * The scopes form a tree of gates: everything, each area, each item. A write takes the gate that it
 * names alone, and shares those above it. Each gate admits in order of arrival, so every step costs
 * the same however many writes wait. */
#pragma once

#include "base/map.h"
#include "store/db.h"

struct gate {
    struct gate *parent;
    const char *name;
    struct map children;
    struct claim *waiting;
    size_t claims; /* Those for this gate and below, whether admitted or not. */
    size_t inside;
    bool taken_alone;
};

/* Embedded in a write. */
struct claim {
    struct gate *gate; /* The one that it names. */
    struct claim *prev, *next;
};

/* Zeroed means empty. */
struct scopes {
    struct gate everything;
    struct claim *granted; /* Their turn has come, in order. */
};

void scopes_claim(struct scopes *scopes, struct claim *claim, struct scope scope);
/* Takes the oldest granted claim off the list, or returns NULL. It still holds its scope. */
struct claim *scopes_next(struct scopes *scopes);
/* Both are for a claim from scopes_next(). The first puts it back at the head of the list. */
void scopes_put_back(struct scopes *scopes, struct claim *claim);
void scopes_release(struct scopes *scopes, struct claim *claim);

/* Borrowed until the claim is released. */
struct scope claim_scope(const struct claim *claim);
