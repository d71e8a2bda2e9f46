#include "peerstream/registry.h"

#include <utlist.h>

#include "base/loop.h"
#include "peerstream/bulletin.h"
#include "peerstream/calls.h"
#include "peerstream/credentials.h"
#include "peerstream/dial/dialer.h"
#include "peerstream/pulse.h"
#include "peerstream/settings.h"
#include "peerstream/stream.h"
#include "peerstream/upkeep.h"

#define EPOCH_TABLE "peering-epoch"

static void peering_free(void *arg)
{
    struct peering *peering = arg;

    timer_free(peering->timer);
    free(peering->name);
    free(peering->good_address);
    free(peering->last_error);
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
    struct peerstream *ps = arg;
    const Stored__Peering *before = sound_peering(old), *stored = sound_peering(now);
    struct peering *peering = before ? map_get(&ps->by_id, before->id) : NULL;

    if (peering != NULL) {
        unindex(peering);
    } else if (stored != NULL) {
        peering = NEW(struct peering);
        peering->ps = ps;
        peering->name = xstrdup(stored->name);
        map_put(&ps->by_id, stored->id, peering);
    } else {
        return;
    }
    if (!peering->unsettled) {
        peering->unsettled = true;
        peering->before = before;
        LL_PREPEND2(ps->unsettled, peering, next_unsettled);
    }
    peering->removed = stored == NULL;
    if (peering->removed) {
        map_remove(&ps->by_id, peering->stored->id);
        return;
    }
    peering->record = now;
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
    peering->has_streamed = false;
    peering->link_lost_at = 0;
    replace_string(&peering->last_error, NULL);
    replace_string(&peering->good_address, NULL);
}

/* Ends a link that the record no longer allows. */
static void enforce(struct peering *peering, const Stored__Peering *before)
{
    const Stored__Peering *now = peering->stored;
    const Stored__Credential *was_active = before->accepting ? before->accepting->active : NULL;
    const Stored__Credential *active = now->accepting ? now->accepting->active : NULL;

    if (now->life != before->life && peering_is_tombstone(peering)) {
        dialer_free(peering->dialer);
        if (peering->stream != NULL)
            stream_terminate(peering->stream);
    } else if (now->life != before->life || (now->dialing == NULL) != (before->dialing == NULL)) {
        disconnect_with(peering, GRPC_ABORTED, "the peering is terminated");
        forget_history(peering);
    } else if (was_active != NULL && active == NULL) {
        disconnect_with(peering, GRPC_PERMISSION_DENIED,
                        "this peering's credentials were revoked; pair again with a new token");
        forget_history(peering);
    } else if (was_active != NULL && !credential_equals(was_active, active)) {
        peering->replaced += peering->stream != NULL;
        disconnect_with(peering, GRPC_ABORTED, STREAM_REPLACED);
    } else if (now->dialing != NULL && !bytes_equal(pb_bytes(now->dialing->token_hash),
                                                    pb_bytes(before->dialing->token_hash))) {
        disconnect_with(peering, GRPC_UNAVAILABLE, "the peering has new credentials");
        forget_history(peering);
    } else if (settings_need_new_stream(before->settings, now->settings)) {
        disconnect_with(peering, GRPC_UNAVAILABLE, "the peering's settings changed; reconnect");
    }
}

static void resume_work(struct peering *peering)
{
    const Stored__Peering *stored = peering->stored;

    if (peering->ps->leading) {
        bool unlinked = peering->stream == NULL && peering->link_lost_at == 0;

        if (unlinked && stored->has_streamed)
            peering->link_lost_at = pulse_last(peering->ps);
        if (stored->dialing != NULL && peering->dialer == NULL &&
            stored->life != STORED__PEERING__LIFE__LIFE_TERMINATED)
            dialer_start(peering);
    }
    upkeep_review(peering);
}

static void settle(struct peering *peering)
{
    struct peerstream *ps = peering->ps;

    peering->unsettled = false;
    if (peering->removed)
        disconnect_with(peering, GRPC_ABORTED, "the peering is deleted");
    else if (peering->before != NULL)
        enforce(peering, peering->before);
    if (peering->before == NULL || !credentials_still_admit(peering->before, peering->stored))
        peering->admission = ++ps->admissions;

    if (map_get(&ps->by_name, peering->name) == NULL)
        catalog_configure_peer(ps->catalog, peering->name, NULL);
    peering_announce(peering);
    if (peering->removed)
        peering_free(peering);
    else
        resume_work(peering);
}

static void on_new_epoch(void *arg, const struct record *old UNUSED,
                         const struct record *now UNUSED)
{
    struct peerstream *ps = arg;

    ps->new_epoch = true;
}

void peerstream_stage_resync(struct batch *batch)
{
    Stored__Epoch epoch = STORED__EPOCH__INIT;
    char id[UUID_SIZE];

    uuid_random(id);
    epoch.id = id;
    batch_put(batch, DB_KEY(EPOCH_TABLE), &epoch);
}

static void restart_all(struct peerstream *ps, const struct grpc_status *farewell)
{
    struct peering *peering;

    MAP_FOREACH(&ps->by_id, peering) {
        disconnect(peering, farewell);
        forget_history(peering);
        bulletin_announce(peering); /* Its link may have been the last leader's. */
        if (!ps->stopped)
            resume_work(peering);
    }
}

static void on_settled(void *arg)
{
    struct peerstream *ps = arg;

    /* A load may hide removals, so it counts as a change. */
    if (ps->unsettled != NULL || ps->index == 0)
        ps->index = db_index(ps->db);
    while (ps->unsettled != NULL) {
        struct peering *peering = ps->unsettled;

        ps->unsettled = peering->next_unsettled;
        settle(peering);
    }
    if (ps->new_epoch)
        restart_all(ps, &(struct grpc_status){ .code = GRPC_UNAVAILABLE,
                                               .message = "a snapshot was restored; reconnect" });
    ps->new_epoch = false;
}

void registry_init(struct peerstream *ps)
{
    static const struct table table = {
        .name = PEERING_TABLE,
        .type = &stored__peering__descriptor,
        .changed = on_changed,
        .settled = on_settled,
    };
    static const struct table epoch = {
        .name = EPOCH_TABLE,
        .type = &stored__epoch__descriptor,
        .changed = on_new_epoch,
    };

    db_add_table(ps->db, &table, ps);
    db_add_table(ps->db, &epoch, ps);
}

void registry_fini(struct peerstream *ps)
{
    map_fini(&ps->by_name, NULL);
    map_fini(&ps->tombstones, NULL);
    map_fini(&ps->by_peer_id, NULL);
    map_fini(&ps->by_id, peering_free);
}

void registry_follow_leadership(struct peerstream *ps)
{
    struct arena arena = { 0 };
    struct grpc_status farewell = not_leading(ps, &arena);

    restart_all(ps, &farewell);
    arena_fini(&arena);
}
