#include "store/scopes.h"

#include <utlist.h>

static struct gate *child_named(struct gate *parent, const char *name)
{
    struct gate *gate = map_get(&parent->children, name);

    if (gate == NULL) {
        size_t size = strlen(name) + 1;

        gate = xcalloc(1, sizeof(*gate) + size);
        gate->parent = parent;
        gate->name = memcpy(gate + 1, name, size);
        map_put(&parent->children, name, gate);
    }
    return gate;
}

/* The gate after `gate` on the way to the one that the claim names; NULL once that is reached. */
static struct gate *next_gate(const struct claim *claim, const struct gate *gate)
{
    if (gate == claim->gate)
        return NULL;
    return claim->gate->parent == gate ? claim->gate : claim->gate->parent;
}

static bool has_room(const struct gate *gate, const struct claim *claim)
{
    return claim->gate == gate ? gate->inside == 0 : !gate->taken_alone;
}

static void enter(struct gate *gate, const struct claim *claim)
{
    gate->inside++;
    gate->taken_alone = claim->gate == gate;
}

static void advance(struct scopes *scopes, struct claim *claim, struct gate *gate)
{
    for (; gate != NULL; gate = next_gate(claim, gate)) {
        if (gate->waiting != NULL || !has_room(gate, claim)) {
            DL_APPEND(gate->waiting, claim);
            return;
        }
        enter(gate, claim);
    }
    DL_APPEND(scopes->granted, claim);
}

void scopes_claim(struct scopes *scopes, struct claim *claim, struct scope scope)
{
    claim->gate = &scopes->everything;
    if (scope.area != NULL) {
        claim->gate = child_named(claim->gate, scope.area);
        if (scope.item != NULL)
            claim->gate = child_named(claim->gate, scope.item);
    }
    for (struct gate *gate = claim->gate; gate != NULL; gate = gate->parent)
        gate->claims++;
    advance(scopes, claim, &scopes->everything);
}

struct claim *scopes_next(struct scopes *scopes)
{
    struct claim *claim = scopes->granted;

    if (claim != NULL)
        DL_DELETE(scopes->granted, claim);
    return claim;
}

void scopes_put_back(struct scopes *scopes, struct claim *claim)
{
    DL_PREPEND(scopes->granted, claim);
}

static void leave(struct scopes *scopes, struct gate *gate)
{
    gate->inside--;
    gate->taken_alone = false;
    while (gate->waiting != NULL && has_room(gate, gate->waiting)) {
        struct claim *claim = gate->waiting;

        DL_DELETE(gate->waiting, claim);
        enter(gate, claim);
        advance(scopes, claim, next_gate(claim, gate));
    }
}

void scopes_release(struct scopes *scopes, struct claim *claim)
{
    for (struct gate *gate = claim->gate, *parent; gate != NULL; gate = parent) {
        parent = gate->parent;
        leave(scopes, gate);
        if (--gate->claims == 0 && parent != NULL) {
            map_remove(&parent->children, gate->name);
            free(gate);
        }
    }
}

struct scope claim_scope(const struct claim *claim)
{
    const struct gate *gate = claim->gate;

    if (gate->parent != NULL && gate->parent->parent != NULL)
        return (struct scope){ gate->parent->name, gate->name };
    return (struct scope){ gate->name, NULL };
}
