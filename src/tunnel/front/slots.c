#include "tunnel/front/slots.h"

#include <unistd.h>

#include "base/address.h"
#include "tunnel/tunnels.h"

bool slots_cover(const struct port_slots *slots, uint32_t number)
{
    return number >= slots->options.first_port && number <= slots->options.last_port;
}

static struct port_slot *find_slot(const struct port_slots *slots, uint32_t number)
{
    return slots->by_number ? slots->by_number[number] : NULL;
}

struct port_slot *slot_at(struct port_slots *slots, uint16_t number)
{
    if (slots->by_number == NULL)
        slots->by_number = xcalloc(UINT16_MAX + 1, sizeof(struct port_slot *));
    if (slots->by_number[number] == NULL) {
        slots->by_number[number] = NEW(struct port_slot);
        slots->by_number[number]->all = slots;
        slots->by_number[number]->number = number;
    }
    return slots->by_number[number];
}

void slot_listen(struct port_slot *slot)
{
    const struct port_slots *slots = slot->all;

    entrance_open(&slot->entrance, slots->kind, slots->tunnels,
                  address_text(slots->options.address, slot->number).text);
}

void slot_carry(struct entrance *entrance, int fd)
{
    const struct port_slot *slot = CONTAINER_OF(entrance, struct port_slot, entrance);

    if (!slot_is_assigned(slot)) {
        close(fd);
        return;
    }

    const struct tunnel_target target = {
        .peers = &slot->stored->peer,
        .peer_count = 1,
        .service = slot->stored->service,
        .node = slot->stored->node,
        .instance = slot->stored->id,
        .origin = slot->stored->origin,
        .port_name = slot->stored->port,
    };
    tunnels_carry(entrance->tunnels, fd, &target);
}

void slot_tidy(struct port_slot *slot)
{
    if (slot->is_planned || slot_is_assigned(slot))
        return;
    entrance_close(&slot->entrance);
    if (slot->stored == NULL) {
        slot->all->by_number[slot->number] = NULL;
        free(slot);
    }
}

bool slot_claim(struct port_slot *slot)
{
    const struct port_slots *slots = slot->all;

    return !slot->is_planned && slots_cover(slots, slot->number) &&
           !listeners_use_port(slots->listeners, slot->number) &&
           entrance_open_if_free(&slot->entrance, slots->kind, slots->tunnels,
                                 address_text(slots->options.address, slot->number).text);
}

static int compare_candidates(const void *a, const void *b)
{
    const struct port_candidate *left = a, *right = b;

    if (left->freed_order != right->freed_order)
        return left->freed_order > right->freed_order ? -1 : 1;
    return right->number - left->number;
}

/* False if it is assigned. */
static bool describe_candidate(const struct port_slots *slots, uint32_t number,
                               struct port_candidate *candidate)
{
    const struct port_slot *slot = find_slot(slots, number);
    const Stored__TunnelPort *stored = slot ? slot->stored : NULL;

    *candidate = (struct port_candidate){ stored ? stored->freed_order : 0, (uint16_t)number };
    return stored == NULL || stored->freed_order != 0;
}

/* Whatever is freed afterwards belongs behind all of these, so the list is good until it is used
 * up. */
static void list_candidates(struct port_slots *slots)
{
    const struct tunnel_front_options *options = &slots->options;

    slots->candidates =
        xreallocarray(slots->candidates, options->last_port - options->first_port + 1U,
                      sizeof(*slots->candidates));
    for (uint32_t number = options->first_port; number <= options->last_port; number++)
        slots->candidate_count +=
            describe_candidate(slots, number, &slots->candidates[slots->candidate_count]);
    qsort(slots->candidates, slots->candidate_count, sizeof(*slots->candidates),
          compare_candidates);
    slots->has_listed_all = true;
}

bool slots_claim_next(struct port_slots *slots, struct port_slot **claimed)
{
    struct port_candidate now;

    *claimed = NULL;
    if (slots->candidate_count == 0 && !slots->has_listed_all)
        list_candidates(slots);
    if (slots->candidate_count == 0)
        return false;

    struct port_candidate listed = slots->candidates[--slots->candidate_count];
    if (!describe_candidate(slots, listed.number, &now) || now.freed_order != listed.freed_order)
        return true;

    struct port_slot *slot = slot_at(slots, listed.number);
    if (slot_claim(slot))
        *claimed = slot;
    else
        slot_tidy(slot);
    return true;
}

void slots_fini(struct port_slots *slots)
{
    for (size_t number = 0; slots->by_number != NULL && number <= UINT16_MAX; number++) {
        if (slots->by_number[number] != NULL)
            entrance_close(&slots->by_number[number]->entrance);
        free(slots->by_number[number]);
    }
    free(slots->by_number);
    free(slots->candidates);
}
