#include "peerstream/upkeep.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "peerstream/pulse.h"
#include "peerstream/stream.h"

#define TOMBSTONE_LIFE (30 * DAY)
#define RETRY_DELAY SECOND
#define BRIEF_OUTAGE (5 * MINUTE)

struct chore {
    struct peerstream *ps;
    char *id;
    uint64_t stream_number, names_version; /* Whose draft names were written. */
};

static void submit(const struct peering *peering, const struct write_ops *ops)
{
    struct chore *chore = NEW(struct chore);

    chore->ps = peering->ps;
    chore->id = xstrdup(peering->stored->id);
    peering_submit(peering->ps, peering->name, RECORD_ITEM, ops, chore);
}

static void chore_free(void *arg, const struct error *err UNUSED)
{
    struct chore *chore = arg;

    free(chore->id);
    free(chore);
}

static void on_timer(void *peering)
{
    upkeep_review(peering);
}

static void review_in(struct peering *peering, int64_t delay)
{
    if (peering->timer == NULL)
        peering->timer = timer_new(on_timer, peering);
    timer_start(peering->timer, delay);
}

/* How long until the loss of the link is worth a write. Unless other members must go stale on
 * time, a brief one is not: a hub's restart would write every peering twice. */
static int64_t loss_matters_in(const struct peering *peering)
{
    const Stored__Peering *stored = peering->stored;
    int64_t lost_at = peering_unlinked_at(peering);

    if (lost_at == 0 || lost_at == stored->link_lost_at_ms || stored->settings->stale_after_ms > 0)
        return 0;
    return lost_at + BRIEF_OUTAGE - clock_wall();
}

static int64_t lost_at_to_store(const struct peering *peering)
{
    return loss_matters_in(peering) <= 0 ? peering_unlinked_at(peering) : 0;
}

static bool has_new_address(const struct peering *peering)
{
    const Stored__Dialing *dialing = peering->stored->dialing;

    return dialing != NULL && peering->good_address != NULL &&
           !streq(dialing->last_good_address, peering->good_address);
}

static struct ledger *unsaved_draft_ledger(const struct peering *peering)
{
    struct ledger *ledger = peering->stream ? &peering->stream->session.ledger : NULL;

    if (ledger == NULL || peering_dialect(peering) != DIALECT_DRAFT)
        return NULL;
    return ledger->names_saved != ledger->names_version ? ledger : NULL;
}

static bool needs_saving(const struct peering *peering)
{
    return (peering->has_streamed && !peering->stored->has_streamed) || has_new_address(peering) ||
           lost_at_to_store(peering) != peering->stored->link_lost_at_ms ||
           unsaved_draft_ledger(peering) != NULL;
}

static void copy_draft_names(struct batch *batch, Stored__Peering *stored,
                             const struct ledger *ledger)
{
    struct item *item;

    stored->n_draft_sent = 0;
    stored->draft_sent = ARENA_ARRAY(batch_arena(batch), char *, map_count(&ledger->services));
    MAP_FOREACH(&ledger->services, item)
        stored->draft_sent[stored->n_draft_sent++] = item->name;
}

static bool prepare_save(void *arg, struct batch *batch, struct error *err UNUSED)
{
    struct chore *chore = arg;
    const struct peering *peering = map_get(&chore->ps->by_id, chore->id);

    if (peering == NULL || !chore->ps->leading || !peering_is_live(peering))
        return true;

    Stored__Peering *stored = peering_edit(batch, peering);
    const struct ledger *ledger = unsaved_draft_ledger(peering);
    stored->has_streamed |= peering->has_streamed;
    stored->link_lost_at_ms = lost_at_to_store(peering);
    if (has_new_address(peering))
        stored->dialing->last_good_address = peering->good_address;
    if (ledger != NULL) {
        copy_draft_names(batch, stored, ledger);
        chore->stream_number = peering->streams;
        chore->names_version = ledger->names_version;
    }
    peering_put(batch, stored);
    return true;
}

static void on_saved(void *arg, const struct error *err)
{
    const struct chore *chore = arg;
    struct peering *peering = chore->ps->stopped ? NULL : map_get(&chore->ps->by_id, chore->id);

    if (peering != NULL && err != NULL) {
        log_throttled(LOG_LEVEL_WARN, "peering %s: cannot save its state: %s", peering->name,
                      err->text);
        peering->saving = false;
        review_in(peering, RETRY_DELAY);
    } else if (peering != NULL) {
        struct ledger *ledger = unsaved_draft_ledger(peering);

        if (ledger != NULL && chore->stream_number == peering->streams) {
            ledger->names_saved = chore->names_version;
            ledger->link->ops->wake(ledger->link);
        }
        peering->saving = false;
        upkeep_review(peering);
    }
    chore_free(arg, err);
}

static void configure_catalog(struct peering *peering)
{
    const Stored__Settings *settings = peering->stored->settings;
    struct source_settings source = {
        .use_wan_addresses = settings->use_wan_addresses,
        .unlinked_at_ms = peering_unlinked_at(peering),
    };

    if (settings->stale_after_ms > 0 && source.unlinked_at_ms != 0) {
        int64_t remaining = source.unlinked_at_ms + settings->stale_after_ms - clock_wall();

        source.stale = remaining <= 0;
        if (!source.stale)
            review_in(peering, remaining);
    }
    catalog_configure_peer(peering->ps->catalog, peering->name, &source);
}

void upkeep_review(struct peering *peering)
{
    static const struct write_ops save = { prepare_save, on_saved };

    if (peering->ps->stopped || peering->removed || peering_is_tombstone(peering))
        return;
    configure_catalog(peering);
    if (!peering->ps->leading || !peering_is_live(peering))
        return;
    if (peering_is_linked(peering))
        pulse_cover(peering);
    else if (loss_matters_in(peering) > 0)
        review_in(peering, loss_matters_in(peering));
    if (!peering->saving && needs_saving(peering)) {
        peering->saving = true;
        submit(peering, &save);
    }
}

static bool prepare_drop(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct chore *chore = arg;
    const struct peering *tombstone = map_get(&chore->ps->tombstones, chore->id);

    if (tombstone != NULL)
        peering_remove(batch, tombstone);
    return true;
}

void upkeep_drop_tombstone(const struct peering *tombstone)
{
    static const struct write_ops drop = { prepare_drop, chore_free };

    submit(tombstone, &drop);
}

void upkeep_expire_tombstones(struct peerstream *ps)
{
    const struct peering *tombstone;

    MAP_FOREACH(&ps->tombstones, tombstone) {
        if (clock_wall() - tombstone->stored->deleted_at_ms > TOMBSTONE_LIFE)
            upkeep_drop_tombstone(tombstone);
    }
}
