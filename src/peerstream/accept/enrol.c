/* The count is exact because a use is spent in the very commit that makes its peering, and that
 * write overlaps every other. An edge that asks again is known by its stream secret, which follows
 * from its claim, and is answered as before whatever has become of the enrolment. */
#include "peerstream/accept/enrol.h"

#include <utlist.h>

#include "base/text.h"
#include "peerstream/core.h"
#include "peerstream/credentials.h"
#include "peerstream/enrolment/table.h"

/* No key of ours goes into it, so it stays the same through a rotation. */
static void derive_secret(struct caller *caller, const char *peering_id)
{
    caller->enrolled_id = arena_strdup(&caller->arena, peering_id);
    uuid_derive(caller->new_secret, caller->claim,
                arena_printf(&caller->arena, "%s/%s", caller->secret, peering_id));
}

static bool is_repeat(struct caller *caller)
{
    const struct peering *peering = map_get(&caller->ps->by_name, caller->enrol_as);

    if (caller->claim == NULL || peering == NULL || !peering_is_live(peering) ||
        peering->stored->accepting == NULL)
        return false;
    derive_secret(caller, peering->stored->id);
    return credential_holds(peering->stored->accepting->pending, caller->new_secret) ||
           credential_holds(peering->stored->accepting->active, caller->new_secret);
}

static bool takes_name(const Stored__Enrolment *enrolment, const char *name)
{
    for (size_t i = 0; i < enrolment->n_peers; i++) {
        if (pattern_matches(enrolment->peers[i], name))
            return true;
    }
    return false;
}

static bool check_name(const struct caller *caller, const Stored__Enrolment *enrolment,
                       struct error *err)
{
    const char *name = caller->enrol_as;
    const struct peering *namesake = map_get(&caller->ps->by_name, name);

    if (is_empty(name) || caller->claim == NULL)
        return failure(err, ERR_DENIED,
                       "only peerstream 0.2 and later can enrol; give this peer a token of its own "
                       "with `peering generate-token`");
    if (!text_is_dns_label(name))
        return failure(err, ERR_DENIED,
                       "the datacenter \"%.80s\" cannot name a peering; give the gateway a "
                       "--datacenter of lower-case letters, digits and inner hyphens",
                       name);
    if (!takes_name(enrolment, name))
        return failure(err, ERR_DENIED,
                       "the datacenter \"%s\" is not among its peers (%s%s); change the gateway's "
                       "--datacenter",
                       name, enrolment->peers[0], enrolment->n_peers > 1 ? ", ..." : "");
    if (namesake != NULL && peering_is_live(namesake))
        return failure(err, ERR_DENIED,
                       "the name \"%s\" is in use; choose another --datacenter, or if this gateway "
                       "replaces that one, run `peering delete` for it on the accepting side",
                       name);
    return true;
}

static const Stored__Enrolment *judge(const struct caller *caller, struct error *err)
{
    const Stored__Enrolment *enrolment = enrolment_with_id(caller->ps->enrolments, caller->peer_id);

    if (enrolment == NULL || !secret_matches(caller->secret, enrolment->secret_hash)) {
        error_set(err, ERR_DENIED, "the enrolment is unknown or revoked; " ENROL_AGAIN);
        return NULL;
    }
    if (enrolment_check_open(enrolment, err) && check_name(caller, enrolment, err))
        return enrolment;
    error_prefix(err, "enrolment %s", enrolment->name);
    return NULL;
}

static bool stage_peering(struct caller *caller, const Stored__Enrolment *enrolment,
                          struct batch *batch, struct error *err)
{
    const struct peering *terminated = map_get(&caller->ps->by_name, caller->enrol_as);
    Stored__Peering *stored = peering_draft_accepting(batch, caller->enrol_as);

    stored->enrolment = enrolment->name;
    stored->settings = enrolment->settings;
    stored->meta = enrolment->meta;
    stored->n_meta = enrolment->n_meta;
    stored->remote_datacenter = stored->name;
    derive_secret(caller, stored->id);
    if (!credentials_grant(caller->ps, batch_arena(batch), stored, caller->new_secret,
                           grpc_call_peer_chain(caller->call), err))
        return false;
    if (terminated != NULL)
        peering_remove(batch, terminated);
    else if (!peering_reserve(caller->ps, &caller->reserved, err))
        return false;
    peering_put(batch, stored);
    return true;
}

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    struct caller *caller = arg;

    if (caller->call == NULL)
        return failure(err, ERR_UNAVAILABLE, "the dialer has gone, so no use is spent");
    if (is_repeat(caller))
        return true;

    const Stored__Enrolment *enrolment = judge(caller, err);
    if (enrolment == NULL || !stage_peering(caller, enrolment, batch, err))
        return false;

    Stored__Enrolment spent = *enrolment;
    spent.uses_spent++;
    enrolment_put(batch, &spent);
    return true;
}

static void submit_first(struct peerstream *ps);

static void on_written(void *arg, const struct error *err)
{
    struct caller *caller = arg;
    struct peerstream *ps = caller->ps;

    DL_DELETE(ps->enrolling, caller);
    peering_release(ps, caller->reserved);
    caller_answer_exchange(caller, err);
    submit_first(ps);
}

/* One at a time, so that a crowd of edges holds up any other write by one commit at most. */
static void submit_first(struct peerstream *ps)
{
    static const struct write_ops ops = { prepare, on_written };
    struct caller *caller;

    while ((caller = ps->enrolling) != NULL && (caller->call == NULL || ps->stopped)) {
        DL_DELETE(ps->enrolling, caller);
        caller_refuse(caller, &shutting_down);
    }
    if (caller == NULL)
        return;

    struct actor *outer =
        peering_enter_peer(caller->enrol_as, grpc_call_peer_address(caller->call));
    db_submit(ps->db, (struct scope){ .area = NULL }, &ops, caller);
    peering_leave_peer(outer);
}

bool wants_to_enrol(const struct caller *caller)
{
    return !is_empty(caller->enrol_as) ||
           enrolment_with_id(caller->ps->enrolments, caller->peer_id) != NULL;
}

void enrol_caller(struct caller *caller)
{
    struct peerstream *ps = caller->ps;
    struct error err;

    /* Judged here too, so that only one who will spend a use gets as far as the queue. */
    if (is_repeat(caller)) {
        caller_answer_exchange(caller, NULL);
        return;
    }
    if (judge(caller, &err) == NULL) {
        caller_refuse(caller, &err);
        return;
    }
    DL_APPEND(ps->enrolling, caller);
    if (ps->enrolling == caller)
        submit_first(ps);
}
