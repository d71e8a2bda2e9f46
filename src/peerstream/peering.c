#include "peerstream/peering.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/imports.h"
#include "peerstream/settings.h"
#include "peerstream/stream.h"

bool peering_requires_mtls(const struct peerstream *ps, const Stored__Settings *settings)
{
    return ps->options.require_mtls || settings->require_mtls;
}

bool peering_is_linked(const struct peering *peering)
{
    return peering->stream != NULL && peering->stream->linked;
}

enum peering_state peering_state(const struct peering *peering)
{
    const Stored__Peering *stored = peering->stored;

    if (!peering_is_live(peering))
        return PEERING_TERMINATED;
    if (peering_is_linked(peering))
        return peering->stream->session.stalled ? PEERING_FAILING : PEERING_ACTIVE;
    if (stored->has_streamed || peering->has_streamed || peering->last_error != NULL)
        return PEERING_FAILING;
    if (stored->accepting != NULL && stored->accepting->pending == NULL)
        return PEERING_PENDING;
    return PEERING_ESTABLISHING;
}

const char *peering_state_name(enum peering_state state)
{
    static const char *const names[] = { "PENDING", "ESTABLISHING", "ACTIVE", "FAILING",
                                         "TERMINATED" };

    return names[state];
}

const char *peering_trouble(const struct peering *peering)
{
    enum peering_state state = peering_state(peering);

    if (state == PEERING_TERMINATED)
        return "the peer has deleted this peering; pair again with a new token";
    if (state == PEERING_PENDING)
        return "its token has not been used; run `peering establish` at the other site";
    if (peering->last_error != NULL)
        return peering->last_error;
    if (!peering->ps->leading)
        return "this cluster has no leader to hold the stream";
    return peering->stored->dialing ? "dialing, with no answer yet"
                                    : "waiting for the peer to dial";
}

int64_t peering_unlinked_at(const struct peering *peering)
{
    if (!peering_is_live(peering) || peering_is_linked(peering))
        return 0;
    /* If it has had a link since the record was written, the record is out of date. */
    if (peering->stored->link_lost_at_ms != 0 && !peering->has_streamed)
        return peering->stored->link_lost_at_ms;
    return peering->link_lost_at;
}

void peering_announce(const struct peering *peering)
{
    const struct peering_watcher *watcher;

    if (peering->ps->stopped)
        return;
    LL_FOREACH(peering->ps->watchers, watcher)
        watcher->changed(watcher->arg, peering->name);
}

bool peering_set_error(struct peering *peering, const char *text)
{
    bool news = peering->last_error == NULL || !streq(peering->last_error, text);

    replace_string(&peering->last_error, text);
    return news;
}

void peering_note_refusal(struct peering *peering, const char *source, const char *reason)
{
    log_throttled(LOG_LEVEL_WARN, "refused %s, which asked for %s%s: %s", source,
                  peering ? "peering " : "no known peering", peering ? peering->name : "", reason);
    if (peering == NULL)
        return;
    peering->refused.time = clock_wall();
    replace_string(&peering->refused.source, source);
    replace_string(&peering->refused.reason, reason);
}

bool peering_name_check(const char *name, struct error *err)
{
    if (is_empty(name))
        return failure(err, ERR_INVALID, "PeerName is missing; say what to call the other side");
    if (!text_is_dns_label(name))
        return failure(err, ERR_INVALID,
                       "\"%.80s\" is not a valid peer name; use up to 63 lower-case letters, "
                       "digits and inner hyphens",
                       name);
    return true;
}

struct peering *peering_named(const struct peerstream *ps, const char *name, struct error *err)
{
    struct peering *peering = map_get(&ps->by_name, name);

    if (peering == NULL)
        error_set(err, ERR_NOT_FOUND, "there is no peering \"%.80s\"; `peering list` shows them",
                  name);
    return peering;
}

struct peering *peering_live(const struct peerstream *ps, const char *name, struct error *err)
{
    struct peering *peering = peering_named(ps, name, err);

    if (peering == NULL || peering_is_live(peering))
        return peering;
    error_set(err, ERR_CONFLICT, "peering %s is terminated; pair again with a new token", name);
    return NULL;
}

struct peering *peering_accepted_as(const struct peerstream *ps, const char *id)
{
    struct peering *peering = map_get(&ps->by_id, id);

    return peering != NULL && peering->stored->accepting != NULL ? peering : NULL;
}

void peering_submit(struct peerstream *ps, const char *name, const char *item,
                    const struct write_ops *ops, void *arg)
{
    char *area = xasprintf("peer/%s", name);

    db_submit(ps->db, (struct scope){ area, item }, ops, arg);
    free(area);
}

Stored__Peering *peering_draft(struct batch *batch, const char *name)
{
    struct arena *arena = batch_arena(batch);
    Stored__Peering *stored = ARENA_NEW(arena, Stored__Peering);

    stored__peering__init(stored);
    stored->id = arena_alloc(arena, UUID_SIZE);
    uuid_random(stored->id);
    stored->name = arena_strdup(arena, name);
    stored->settings = ARENA_NEW(arena, Stored__Settings);
    stored__settings__init(stored->settings);
    return stored;
}

Stored__Peering *peering_edit(struct batch *batch, const struct peering *peering)
{
    return pb_copy(batch_arena(batch), peering->stored);
}

void peering_put(struct batch *batch, const Stored__Peering *stored)
{
    batch_put(batch, DB_KEY(PEERING_TABLE, stored->id), stored);
}

void peering_put_with_settings(struct batch *batch, const struct peerstream *ps,
                               const Stored__Peering *stored)
{
    const struct source *source = catalog_source(ps->catalog, stored->name);
    const struct service *service;

    peering_put(batch, stored);
    if (source == NULL)
        return;
    MAP_FOREACH(&source->services, service) {
        if (!settings_admit(stored->settings, service->name))
            import_remove_service(batch, service);
    }
}

void peering_remove(struct batch *batch, const struct peering *peering)
{
    batch_remove(batch, DB_KEY(PEERING_TABLE, peering->stored->id));
}

void peering_remove_imports(struct batch *batch, const struct peering *peering)
{
    import_remove_source(batch, catalog_source(peering->ps->catalog, peering->name));
}

bool peering_reserve(struct peerstream *ps, bool *reserved, struct error *err)
{
    if (*reserved)
        return true;
    if (map_count(&ps->by_name) + ps->creating >= ps->options.max_peerings)
        return failure(err, ERR_LIMIT,
                       "this cluster has its limit of %zu peerings; delete one, or raise "
                       "--max-peerings",
                       ps->options.max_peerings);
    ps->creating++;
    *reserved = true;
    return true;
}

void peering_release(struct peerstream *ps, bool reserved)
{
    ps->creating -= reserved;
}
