/* The numbers of --use-tunnels: whose each is, its socket, and which is to be used next. For
 * this folder only. */
#pragma once

#include "tunnel/front/entrance.h"
#include "tunnel/front/front.h"

struct port_holder;

/* A number that has a record, or that a write on its way is about. */
struct port_slot {
    struct entrance entrance;
    struct port_slots *all;
    uint16_t number;
    bool is_planned;
    const Stored__TunnelPort *stored;
    struct port_holder *holder; /* The instance that `stored` names. */
    struct port_slot *prev, *next;
};

struct port_candidate {
    uint64_t freed_order; /* Zero if it was never used. */
    uint16_t number;
};

/* Set the first four, and zero the rest. */
struct port_slots {
    struct tunnel_front_options options;
    const struct entrance_kind *kind;
    struct tunnels *tunnels;
    const struct listeners *listeners;

    struct port_slot **by_number;
    struct port_candidate *candidates; /* The next to be used comes last. */
    size_t candidate_count;
    bool has_listed_all; /* Clear it when a number may have become free. */
};

static inline bool slot_is_assigned(const struct port_slot *slot)
{
    return slot->stored != NULL && slot->stored->freed_order == 0;
}

bool slots_cover(const struct port_slots *slots, uint32_t number);
/* Makes it if need be. */
NEVER_NULL struct port_slot *slot_at(struct port_slots *slots, uint16_t number);
void slot_listen(struct port_slot *slot);
/* The `accepted` of a slot's entrance. */
void slot_carry(struct entrance *entrance, int fd);
/* Closes its socket unless it is assigned or planned, and frees it if it has no record either. */
void slot_tidy(struct port_slot *slot);

/* Listens at once, so that no other program takes it while the write is on its way. False if it is
 * not ours to assign. */
MUST_USE bool slot_claim(struct port_slot *slot);
/* Tries one number: those that were never used come first, and then the one that was freed longest
 * ago. False if none is left; otherwise `claimed` is its slot, or NULL to try another. */
MUST_USE bool slots_claim_next(struct port_slots *slots, struct port_slot **claimed);

/* After numbers were claimed in vain, or another member has been assigning them. */
static inline void slots_list_anew(struct port_slots *slots)
{
    slots->candidate_count = 0;
    slots->has_listed_all = false;
}

static inline bool slots_may_have_more(const struct port_slots *slots)
{
    return slots->candidate_count > 0 || !slots->has_listed_all;
}

void slots_fini(struct port_slots *slots);
