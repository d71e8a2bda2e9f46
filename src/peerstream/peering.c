#include "peerstream/peering.h"

#include "base/address.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/imports.h"
#include "catalog/validate.h"
#include "peerstream/core.h"
#include "peerstream/dial/peer_flag.h"
#include "peerstream/settings.h"
#include "store/actor.h"

bool peering_requires_mtls(const struct peerstream *ps, const Stored__Settings *settings)
{
    return ps->options.require_mtls || settings->require_mtls;
}

bool peering_is_unpaired(const struct peering *peering)
{
    const Stored__Accepting *accepting = peering->stored->accepting;

    return accepting != NULL && accepting->pending == NULL && accepting->active == NULL &&
           !peering->stored->has_streamed && !peering->link_state.has_been_up;
}

int64_t peering_token_expiry(const struct peering *peering)
{
    return peering_is_live(peering) && peering_is_unpaired(peering)
               ? peering->stored->accepting->establishment_expires_at_ms
               : 0;
}

bool peering_token_has_expired(const struct peering *peering)
{
    return peering_token_expiry(peering) != 0 && clock_wall() > peering_token_expiry(peering);
}

enum peering_state peering_state(const struct peering *peering)
{
    const struct link_state *link = &peering->link_state;

    if (!peering_is_live(peering))
        return PEERING_TERMINATED;
    if (link->phase == LINK_UP)
        return PEERING_ACTIVE;
    if (peering->stored->has_streamed || link->has_been_up || link->error != NULL ||
        peering_token_has_expired(peering))
        return PEERING_FAILING;
    return peering_is_unpaired(peering) ? PEERING_PENDING : PEERING_ESTABLISHING;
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
    if (peering_token_has_expired(peering))
        return "its token expired unused; make a new one with `peering generate-token`, or delete "
               "the peering";
    if (peering->link_state.error != NULL)
        return peering->link_state.error;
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
    if (peering->stored->link_lost_at_ms != 0 && !peering->link_state.has_been_up)
        return peering->stored->link_lost_at_ms;
    return peering->link_state.lost_at;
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

bool peering_pattern_check(const char *pattern, struct error *err)
{
    if (!pattern_is_wild(pattern))
        return peering_name_check(pattern, err);
    return is_peer_pattern(pattern) ||
           failure(err, ERR_INVALID,
                   "\"%.80s\" matches no valid peer name; write lower-case letters, digits "
                   "and hyphens, and then one *",
                   pattern);
}

const struct map *peerings_by_name(const struct peerstream *ps)
{
    return &ps->by_name;
}

const struct map *peering_tombstones(const struct peerstream *ps)
{
    return &ps->tombstones;
}

struct peering *peering_find(const struct peerstream *ps, const char *name)
{
    return map_get(&ps->by_name, name);
}

struct peering *peering_dialing_as(const struct peerstream *ps, const char *peer_id)
{
    return map_get(&ps->by_peer_id, peer_id);
}

struct peering *peering_with_id(const struct peerstream *ps, const char *id)
{
    return map_get(&ps->by_id, id);
}

struct peering *peering_named(const struct peerstream *ps, const char *name, struct error *err)
{
    struct peering *peering = map_get(&ps->by_name, name);
    const struct peering *attempt = peering == NULL ? peer_flag_attempt(ps, name) : NULL;

    if (attempt != NULL)
        error_set(err, ERR_NOT_FOUND, "peering %s: %s", name, peering_trouble(attempt));
    else if (peering == NULL)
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
    struct peering *peering = peering_with_id(ps, id);

    return peering != NULL && peering->stored->accepting != NULL ? peering : NULL;
}

void peering_submit(struct peerstream *ps, const char *name, const char *item,
                    const struct write_ops *ops, void *arg)
{
    char *area = xasprintf("peer/%s", name);

    db_submit(ps->db, (struct scope){ area, item }, ops, arg);
    free(area);
}

struct actor *peering_enter_peer(const char *name, const char *address)
{
    char *title = xasprintf("peer %s", name);
    struct address parsed;
    struct error unused;
    struct actor *peer =
        actor_new(title, address_parse(address, &parsed, &unused) ? parsed.host : "");

    free(title);
    return actor_enter(peer);
}

void peering_leave_peer(struct actor *outer)
{
    actor_release(actor_enter(outer));
}

void peering_submit_for_peer(struct peerstream *ps, const char *name, const char *item,
                             const char *address, const struct write_ops *ops, void *arg)
{
    struct actor *outer = peering_enter_peer(name, address);

    peering_submit(ps, name, item, ops, arg);
    peering_leave_peer(outer);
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

Stored__Peering *peering_draft_accepting(struct batch *batch, const char *name)
{
    Stored__Peering *stored = peering_draft(batch, name);

    stored->accepting = ARENA_NEW(batch_arena(batch), Stored__Accepting);
    stored__accepting__init(stored->accepting);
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

/* A copy of the settings, for as long as a sweep takes. */
struct import_filter {
    struct arena arena;
    const Stored__Settings *settings;
};

static bool filter_keeps(void *filter, const char *service)
{
    return settings_admit(((struct import_filter *)filter)->settings, service);
}

static void filter_free(void *filter)
{
    arena_fini(&((struct import_filter *)filter)->arena);
    free(filter);
}

void peering_put_with_settings(struct batch *batch, const struct peerstream *ps,
                               const Stored__Peering *stored)
{
    peering_put(batch, stored);
    if (!stored->settings->filter_imports)
        return;

    struct import_filter *filter = NEW(struct import_filter);
    filter->settings = pb_copy(&filter->arena, stored->settings);
    import_sweep(batch, catalog_source(ps->catalog, stored->name), filter_keeps, filter_free,
                 filter);
}

void peering_remove(struct batch *batch, const struct peering *peering)
{
    batch_remove(batch, DB_KEY(PEERING_TABLE, peering->stored->id));
}

void peering_remove_imports(struct batch *batch, const struct peering *peering)
{
    import_sweep(batch, catalog_source(peering->ps->catalog, peering->name), NULL, NULL, NULL);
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
