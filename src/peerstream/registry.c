#include "peerstream/registry.h"

#include <utlist.h>

#include "base/loop.h"
#include "peerstream/calls.h"
#include "peerstream/core.h"
#include "peerstream/credentials.h"
#include "peerstream/describe.h"
#include "peerstream/dial/dialer.h"
#include "peerstream/report.h"
#include "peerstream/settings.h"
#include "peerstream/stream.h"
#include "peerstream/sweep.h"

#define EPOCH_TABLE "peering-epoch"

struct registry {
    struct peerstream *ps;
    struct peering *unsettled; /* Written by the commit that is being applied. */
    bool new_epoch;            /* That commit is a restore. */
    uint64_t index;            /* Of the last commit that wrote a peering. */
    uint64_t admissions;       /* The last of peering->admission. */

    uint64_t term; /* Rises when every peering must start afresh. */
    bool term_of_a_restore;
    struct peering_sweep *restarts;
};

static void peering_free(void *arg)
{
    struct peering *peering = arg;

    timer_free(peering->timer);
    free(peering->name);
    link_state_fini(&peering->link_state);
    free(peering->peer_version);
    free(peering->refused.source);
    free(peering->refused.reason);
    free(peering);
}

/* Within a commit a successor may have taken the key already. */
static void unlist(struct map *map, const char *key, const struct peering *peering)
{
    if (map_get(map, key) == peering)
        map_remove(map, key);
}

static void unindex(struct peering *peering)
{
    struct peerstream *ps = peering->ps;

    unlist(&ps->by_name, peering->name, peering);
    unlist(&ps->tombstones, peering->stored->id, peering);
    if (peering->stored->dialing != NULL)
        unlist(&ps->by_peer_id, peering->stored->dialing->peer_id, peering);
}

static void reindex(struct peering *peering)
{
    struct peerstream *ps = peering->ps;

    if (peering_is_tombstone(peering))
        map_put(&ps->tombstones, peering->stored->id, peering);
    else
        map_put(&ps->by_name, peering->name, peering);
    if (peering_is_live(peering) && peering->stored->dialing != NULL)
        map_put(&ps->by_peer_id, peering->stored->dialing->peer_id, peering);
}

/* A snapshot can bring any record. One that we could not have written is left alone. */
static const Stored__Peering *sound_peering(const struct record *record)
{
    const Stored__Peering *stored = record ? record->message : NULL;

    if (stored == NULL || stored->settings == NULL ||
        (stored->accepting == NULL) == (stored->dialing == NULL) ||
        !streq(record->key + strlen(PEERING_TABLE "/"), stored->id))
        return NULL;
    return stored;
}

static void on_changed(void *arg, const struct record *old, const struct record *now)
{
    struct registry *registry = arg;
    struct peerstream *ps = registry->ps;
    const Stored__Peering *before = sound_peering(old), *stored = sound_peering(now);
    struct peering *peering = before ? map_get(&ps->by_id, before->id) : NULL;

    if (peering != NULL) {
        unindex(peering);
    } else if (stored != NULL) {
        peering = NEW(struct peering);
        peering->ps = ps;
        peering->term = registry->term;
        peering->name = xstrdup(stored->name);
        map_put(&ps->by_id, stored->id, peering);
    } else {
        return;
    }
    if (!peering->unsettled) {
        peering->unsettled = true;
        peering->before = before;
        LL_PREPEND2(registry->unsettled, peering, next_unsettled);
    }
    peering->record = stored != NULL ? now : NULL;
    if (stored == NULL) {
        map_remove(&ps->by_id, peering->stored->id);
        return;
    }
    peering->stored = stored;
    reindex(peering);
}

static void disconnect(struct peering *peering, const struct grpc_status *status)
{
    dialer_free(peering->dialer);
    if (peering->stream != NULL)
        stream_close(peering->stream, status);
}

static void disconnect_with(struct peering *peering, enum grpc_code code, const char *why)
{
    disconnect(peering, &(struct grpc_status){ .code = code, .message = why });
}

static void forget_history(struct peering *peering)
{
    link_state_change(peering, &(struct link_event){ .kind = LINK_RESET });
}

static bool same_dialing(const Stored__Dialing *a, const Stored__Dialing *b)
{
    return bytes_equal(pb_bytes(a->token_hash), pb_bytes(b->token_hash)) &&
           streq(a->peer_id, b->peer_id);
}

/* Ends a link that the record no longer allows. */
static void enforce(struct peering *peering, const Stored__Peering *before)
{
    const Stored__Peering *now = peering->stored;
    const Stored__Credential *was_active = before->accepting ? before->accepting->active : NULL;
    const Stored__Credential *active = now->accepting ? now->accepting->active : NULL;

    if (now->life != before->life && peering_is_tombstone(peering)) {
        disconnect(peering, &peering_was_deleted);
    } else if (now->life != before->life || (now->dialing == NULL) != (before->dialing == NULL)) {
        disconnect_with(peering, GRPC_ABORTED, "the peering is terminated");
        forget_history(peering);
    } else if (was_active != NULL && active == NULL) {
        disconnect_with(peering, GRPC_PERMISSION_DENIED,
                        "this peering's credentials were revoked; pair again with a new token");
        forget_history(peering);
    } else if (was_active != NULL && !credential_equals(was_active, active)) {
        stream_replace(peering->stream);
    } else if (now->dialing != NULL && !same_dialing(now->dialing, before->dialing)) {
        disconnect_with(peering, GRPC_UNAVAILABLE, "the peering has new credentials");
        forget_history(peering);
    } else if (settings_need_new_stream(before->settings, now->settings)) {
        disconnect_with(peering, GRPC_UNAVAILABLE, STREAM_NEW_SETTINGS);
    }
}

static void resume_dialing(struct peering *peering)
{
    if (peering->ps->leading && peering->stored->dialing != NULL && peering->dialer == NULL &&
        peering->stored->life != STORED__PEERING__LIFE__LIFE_TERMINATED)
        dialer_start(peering);
}

static void settle(struct peering *peering)
{
    struct peerstream *ps = peering->ps;

    peering->unsettled = false;
    if (peering->before == NULL || !credentials_still_admit(peering->before, peering->stored))
        peering->admission = ++ps->registry->admissions;
    if (peering->record == NULL)
        disconnect_with(peering, GRPC_ABORTED, "the peering is deleted");
    else if (peering->before != NULL)
        enforce(peering, peering->before);

    if (map_get(&ps->by_name, peering->name) == NULL)
        catalog_configure_peer(ps->catalog, peering->name, NULL);
    link_state_change(peering, &(struct link_event){ .kind = LINK_RECORD_WRITTEN });
    if (peering->record == NULL)
        peering_free(peering);
    else
        resume_dialing(peering);
}

static void on_new_epoch(void *arg, const struct record *old UNUSED,
                         const struct record *now UNUSED)
{
    struct registry *registry = arg;

    registry->new_epoch = true;
}

void peerstream_stage_resync(struct batch *batch)
{
    Stored__Epoch epoch = STORED__EPOCH__INIT;
    char id[UUID_SIZE];

    uuid_random(id);
    epoch.id = id;
    batch_put(batch, DB_KEY(EPOCH_TABLE), &epoch);
}

void registry_catch_up(struct peering *peering)
{
    const struct registry *registry = peering->ps->registry;
    struct grpc_status farewell = { .code = GRPC_UNAVAILABLE,
                                    .message = "a snapshot was restored; reconnect" };
    struct arena arena = { 0 };

    if (peering->term == registry->term)
        return;
    peering->term = registry->term;
    if (peering->stream != NULL && !registry->term_of_a_restore)
        farewell = not_leading(peering->ps, &arena);
    disconnect(peering, &farewell);
    forget_history(peering);
    resume_dialing(peering);
    arena_fini(&arena);
}

static void begin_term(struct registry *registry, bool of_a_restore)
{
    registry->term++;
    registry->term_of_a_restore = of_a_restore;
    sweep_start(registry->restarts);
}

void registry_follow_leadership(struct peerstream *ps)
{
    begin_term(ps->registry, false);
}

void registry_finish_restarts(struct peerstream *ps)
{
    sweep_finish(ps->registry->restarts);
}

static void on_settled(void *arg)
{
    struct registry *registry = arg;

    /* A load may hide removals, so it counts as a change. */
    if (registry->unsettled != NULL || registry->index == 0)
        registry->index = db_index(registry->ps->db);
    while (registry->unsettled != NULL) {
        struct peering *peering = registry->unsettled;

        registry->unsettled = peering->next_unsettled;
        settle(peering);
    }
    if (registry->new_epoch)
        begin_term(registry, true);
    registry->new_epoch = false;
}

uint64_t peering_index(const struct peerstream *ps)
{
    return MAX(ps->registry->index, 1);
}

struct registry *registry_new(struct peerstream *ps)
{
    static const struct table table = {
        .name = PEERING_TABLE,
        .type = &stored__peering__descriptor,
        .changed = on_changed,
        .settled = on_settled,
        .describe = describe_peering,
    };
    static const struct table epoch = {
        .name = EPOCH_TABLE,
        .type = &stored__epoch__descriptor,
        .changed = on_new_epoch,
        .is_expendable = true,
    };
    struct registry *registry = NEW(struct registry);

    registry->ps = ps;
    registry->restarts = sweep_new(ps, "starting every peering afresh", registry_catch_up);
    db_add_table(ps->db, &table, registry);
    db_add_table(ps->db, &epoch, registry);
    return registry;
}

void registry_free(struct registry *registry)
{
    struct peerstream *ps = registry->ps;

    map_fini(&ps->by_name, NULL);
    map_fini(&ps->tombstones, NULL);
    map_fini(&ps->by_peer_id, NULL);
    map_fini(&ps->by_id, peering_free);
    sweep_free(registry->restarts);
    free(registry);
}
