#include "peerstream/links/saver.h"

#include "base/log.h"
#include "base/loop.h"
#include "peerstream/export/ledger.h"
#include "peerstream/links/last_alive.h"
#include "peerstream/surroundings.h"

#define BRIEF_OUTAGE (5 * MINUTE)

struct state_save {
    struct peerstream *ps;
    char *id;
    uint64_t stream_number, names_version; /* Whose draft names were written. */
};

static void on_timer(void *arg)
{
    struct peering *peering = arg;

    saver_review(peering);
    if (peering_token_has_expired(peering))
        peerstream_announce(peering->ps, peering->name);
}

/* Most peerings wait for nothing, and have no timer. */
static void review_in(struct peering *peering, int64_t delay)
{
    timer_free(peering->timer);
    peering->timer = delay == NEVER ? NULL : timer_new(on_timer, peering);
    if (peering->timer != NULL)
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

    return dialing != NULL && peering->link_state.good_address != NULL &&
           !streq(dialing->last_good_address, peering->link_state.good_address);
}

static struct ledger *unsaved_draft_ledger(const struct peering *peering)
{
    struct ledger *ledger = peering->ledger;

    if (ledger == NULL || peering_dialect(peering) != DIALECT_DRAFT)
        return NULL;
    return ledger->names_saved != ledger->names_version ? ledger : NULL;
}

static bool has_tunnels(const struct peering *peering)
{
    const struct link_state *state = &peering->link_state;

    return state->has_been_up ? state->tunnels_lack == NULL : peering->stored->has_tunnels;
}

static bool needs_saving(const struct peering *peering)
{
    return (peering->link_state.has_been_up && !peering->stored->has_streamed) ||
           has_new_address(peering) || has_tunnels(peering) != peering->stored->has_tunnels ||
           lost_at_to_store(peering) != peering->stored->link_lost_at_ms ||
           unsaved_draft_ledger(peering) != NULL;
}

static void copy_draft_names(struct batch *batch, Stored__Peering *stored,
                             const struct ledger *ledger)
{
    const char **names = ledger_names(ledger, true);

    stored->n_draft_sent = 0;
    while (names[stored->n_draft_sent] != NULL)
        stored->n_draft_sent++;
    stored->draft_sent =
        arena_copy(batch_arena(batch), names, stored->n_draft_sent * sizeof(*names));
    free(names);
}

static bool prepare_save(void *arg, struct batch *batch, struct error *err UNUSED)
{
    struct state_save *save = arg;
    const struct peering *peering = peering_with_id(save->ps, save->id);

    if (peering == NULL || !peerstream_leads(save->ps) || !peering_is_live(peering))
        return true;

    Stored__Peering *stored = peering_edit(batch, peering);
    const struct ledger *ledger = unsaved_draft_ledger(peering);
    stored->has_streamed |= peering->link_state.has_been_up;
    stored->has_tunnels = has_tunnels(peering);
    stored->link_lost_at_ms = lost_at_to_store(peering);
    if (has_new_address(peering))
        stored->dialing->last_good_address = peering->link_state.good_address;
    if (ledger != NULL) {
        copy_draft_names(batch, stored, ledger);
        save->stream_number = peering->streams;
        save->names_version = ledger->names_version;
    }
    peering_put(batch, stored);
    return true;
}

static void on_saved(void *arg, const struct error *err)
{
    struct state_save *save = arg;
    struct peering *peering =
        peerstream_has_stopped(save->ps) ? NULL : peering_with_id(save->ps, save->id);

    if (peering != NULL && err != NULL) {
        log_throttled(LOG_LEVEL_WARN, "peering %s: cannot save its state: %s", peering->name,
                      err->text);
        peering->saving = false;
        review_in(peering, backoff_next(&peering->save_backoff, SECOND, 30 * SECOND));
    } else if (peering != NULL) {
        struct ledger *ledger = unsaved_draft_ledger(peering);

        if (ledger != NULL && save->stream_number == peering->streams) {
            ledger->names_saved = save->names_version;
            ledger->link->ops->wake(ledger->link);
        }
        peering->saving = false;
        peering->save_backoff = (struct backoff){ 0 };
        saver_review(peering);
    }
    free(save->id);
    free(save);
}

/* Returns how long until its imports go stale, or NEVER. */
static int64_t configure_catalog(struct peering *peering)
{
    const Stored__Settings *settings = peering->stored->settings;
    struct source_settings source = {
        .use_wan_addresses = settings->use_wan_addresses,
        .use_tunnels = settings->use_tunnels,
        .unlinked_at_ms = peering_unlinked_at(peering),
    };
    int64_t remaining = NEVER;

    if (settings->stale_after_ms > 0 && source.unlinked_at_ms != 0)
        remaining = source.unlinked_at_ms + settings->stale_after_ms - clock_wall();
    source.stale = remaining <= 0;
    catalog_configure_peer(peerstream_catalog(peering->ps), peering->name, &source);
    return source.stale ? NEVER : remaining;
}

void saver_review(struct peering *peering)
{
    static const struct write_ops ops = { prepare_save, on_saved };

    if (peerstream_has_stopped(peering->ps) || peering->record == NULL ||
        peering_is_tombstone(peering))
        return;

    bool saves = peerstream_leads(peering->ps) && peering_is_live(peering);
    int64_t next = configure_catalog(peering), loss = saves ? loss_matters_in(peering) : 0;
    if (peering_token_expiry(peering) != 0 && !peering_token_has_expired(peering))
        next = MIN(next, peering_token_expiry(peering) + 1 - clock_wall());
    review_in(peering, loss > 0 ? MIN(next, loss) : next);
    if (!saves)
        return;
    if (peering_is_linked(peering))
        last_alive_cover(peering);
    if (!peering->saving && needs_saving(peering)) {
        struct state_save *save = NEW(struct state_save);

        *save = (struct state_save){ .ps = peering->ps, .id = xstrdup(peering->stored->id) };
        peering->saving = true;
        peering_submit(peering->ps, peering->name, RECORD_ITEM, &ops, save);
    }
}
