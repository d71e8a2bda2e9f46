#include "peerstream/termination.h"

#include "base/clock.h"
#include "base/log.h"

#define TOMBSTONE_LIFE (30 * DAY)

struct termination {
    struct peerstream *ps;
    char *id;
    uint64_t stream_number;
    void (*failed)(struct peering *peering, const struct error *err);
};

static struct termination *termination_new(const struct peering *peering)
{
    struct termination *termination = NEW(struct termination);

    termination->ps = peering->ps;
    termination->id = xstrdup(peering->stored->id);
    termination->stream_number = peering->streams;
    return termination;
}

static void termination_free(void *arg, const struct error *err UNUSED)
{
    struct termination *termination = arg;

    free(termination->id);
    free(termination);
}

/* NULL if that stream has gone meanwhile. It may have been revoked, so its word no longer counts;
 * a peer that still means it will say so again. */
static struct peering *still_terminating(const struct termination *termination)
{
    struct peering *peering = peering_with_id(termination->ps, termination->id);

    if (peering == NULL || peering->stream == NULL)
        return NULL;
    return peering->streams == termination->stream_number ? peering : NULL;
}

static Stored__Peering *end_life(struct batch *batch, const struct peering *peering,
                                 Stored__Peering__Life life)
{
    Stored__Peering *stored = peering_edit(batch, peering);

    peering_remove_imports(batch, peering);
    stored->life = life;
    stored->link_lost_at_ms = 0;
    if (stored->accepting != NULL)
        stored->accepting->establishment_hash.len = 0;
    return stored;
}

static bool prepare(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct peering *peering = still_terminating(arg);

    if (peering != NULL)
        peering_put(batch, end_life(batch, peering, STORED__PEERING__LIFE__LIFE_TERMINATED));
    return true;
}

static void on_stored(void *arg, const struct error *err)
{
    struct termination *termination = arg;
    struct peering *peering = still_terminating(termination);

    if (peering != NULL && err != NULL)
        termination->failed(peering, err);
    termination_free(termination, err);
}

void termination_store(struct peering *peering, const char *address,
                       void (*failed)(struct peering *peering, const struct error *err))
{
    static const struct write_ops ops = { prepare, on_stored };
    struct termination *termination = termination_new(peering);

    log_throttled(LOG_LEVEL_INFO, "peering %s: the peer has deleted it, so its imports are removed",
                  peering->name);
    termination->failed = failed;
    peering_submit_for_peer(peering->ps, peering->name, NULL, address, &ops, termination);
}

static bool peer_must_be_told(const struct peering *peering)
{
    const Stored__Accepting *accepting = peering->stored->accepting;

    if (!peering_is_live(peering))
        return false;
    return accepting == NULL || accepting->pending != NULL || accepting->active != NULL ||
           peering_dialect(peering) == DIALECT_DRAFT;
}

void termination_stage_delete(struct batch *batch, const struct peering *peering)
{
    Stored__Peering *tombstone = end_life(batch, peering, STORED__PEERING__LIFE__LIFE_DELETED);

    tombstone->deleted_at_ms = clock_wall();
    if (peer_must_be_told(peering))
        peering_put(batch, tombstone);
    else
        peering_remove(batch, peering);
}

static bool prepare_drop(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct termination *termination = arg;
    const struct peering *tombstone = map_get(peering_tombstones(termination->ps), termination->id);

    if (tombstone != NULL)
        peering_remove(batch, tombstone);
    return true;
}

void termination_drop_tombstone(const struct peering *tombstone)
{
    static const struct write_ops ops = { prepare_drop, termination_free };

    peering_submit(tombstone->ps, tombstone->name, RECORD_ITEM, &ops, termination_new(tombstone));
}

void termination_expire_tombstones(struct peerstream *ps)
{
    const struct peering *tombstone;

    MAP_FOREACH(peering_tombstones(ps), tombstone) {
        if (clock_wall() - tombstone->stored->deleted_at_ms > TOMBSTONE_LIFE)
            termination_drop_tombstone(tombstone);
    }
}
