/* The leader's side of a follower's write. It queues the proposal under the write's scope, and
 * commits it only if the follower had seen every commit by the time its turn came. Otherwise it
 * holds the scope while the follower catches up to that moment and decides again.
 *
 * To ask only whether the scope itself has changed would not do: a write may read beyond it, as an
 * instance's reads its node, and must then see all that was acknowledged before it began. */
#include "cluster/service.h"

#include "base/clock.h"
#include "base/loop.h"
#include "cluster.pb-c.h"
#include "store/actor.h"
#include "store/encoding.h"
#include "store/review.h"

#define HOLD_MS (2 * SECOND)
/* A large write takes the follower longer to prepare again. */
#define BYTES_PER_MORE_MS KIB

struct proposer {
    struct cluster *cluster;
    char *member_id;
    struct grpc_call *call; /* NULL once the follower has gone. */
    struct arena arena;
    const Cluster__Proposal *proposal; /* NULL until the write is submitted. */
    struct bytes later_steps, unread;  /* It has only the first step of a large write. */
    struct write *held;
    uint64_t turn_came_at; /* The index when it got its scope; zero until then. */
    struct timer *let_go;
};

static const struct error abandoned = { ERR_UNAVAILABLE, "the follower did not go on in time" };

static struct scope scope_of(const Cluster__Proposal *proposal)
{
    return (struct scope){
        .area = is_empty(proposal->area) ? NULL : proposal->area,
        .item = is_empty(proposal->item) ? NULL : proposal->item,
    };
}

static void send_verdict(const struct proposer *proposer, bool stale)
{
    Cluster__Verdict verdict = CLUSTER__VERDICT__INIT;

    verdict.stale = stale;
    verdict.index = db_index(proposer->cluster->db);
    grpc_call_send_message(proposer->call, &verdict);
}

static void add_actions(struct batch *batch, const Cluster__Proposal *proposal)
{
    for (size_t i = 0; i < proposal->n_actions; i++) {
        const Stored__Action *action = proposal->actions[i];

        if (action->kind == STORED__ACTION__KIND__KIND_REMOVE)
            batch_remove(batch, xstrdup(action->key));
        else
            batch_put_packed(batch, xstrdup(action->key), pb_bytes(action->value));
    }
}

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    struct proposer *proposer = arg;
    const Cluster__Proposal *proposal = proposer->proposal;

    if (proposer->call == NULL)
        return failure(err, abandoned.kind, "%s", abandoned.text);
    if (roster_member(&proposer->cluster->roster, proposer->member_id, err) == NULL)
        return false;
    if (proposer->turn_came_at == 0)
        proposer->turn_came_at = db_index(proposer->cluster->db);
    if (proposal->base_index < proposer->turn_came_at) {
        proposer->held = batch_postpone(batch);
        timer_start(proposer->let_go,
                    HOLD_MS + (int64_t)(proposer->later_steps.len / BYTES_PER_MORE_MS));
        send_verdict(proposer, true);
        return true;
    }
    if (batch_round(batch) == 0) {
        proposer->unread = proposer->later_steps;
        batch_raise_index(batch, proposal->least_index);
        batch_tag(batch, proposal->tag);
        if (proposal->is_reviewed)
            batch_vouch(batch);
    } else {
        proposal = pb_unpack_unbounded(batch_arena(batch), &cluster__proposal__descriptor,
                                       step_take(&proposer->unread, PROPOSAL_ACTIONS), err);
        if (proposal == NULL)
            return false;
    }
    add_actions(batch, proposal);
    if (proposer->unread.len > 0)
        batch_continue(batch);
    return true;
}

static void done(void *arg, const struct error *err)
{
    struct proposer *proposer = arg;
    const struct grpc_status status =
        err ? grpc_status_of(err) : (struct grpc_status){ .code = GRPC_OK };

    if (proposer->call != NULL && err == NULL)
        send_verdict(proposer, false);
    if (proposer->call != NULL)
        grpc_call_finish(proposer->call, &status);
    timer_free(proposer->let_go);
    arena_fini(&proposer->arena);
    free(proposer->member_id);
    free(proposer);
}

static bool awaits_proposal(const struct proposer *proposer)
{
    return proposer->proposal == NULL || proposer->held != NULL;
}

static void stop_waiting(struct proposer *proposer, const struct error *err)
{
    if (proposer->held != NULL)
        write_finish(proposer->held, err);
    else
        done(proposer, err);
}

/* A member of an earlier release does not say for whom it writes, so the audit trail names it. */
static void submit(struct proposer *proposer)
{
    static const struct write_ops ops = { prepare, done };
    const Stored__Member *member = map_get(&proposer->cluster->roster.members, proposer->member_id);
    struct actor *actor = actor_new(
        arena_printf(&proposer->arena, "member %s", member ? member->node : proposer->member_id),
        "");
    struct actor *outer = actor_enter(actor);

    db_submit(proposer->cluster->db, scope_of(proposer->proposal), &ops, proposer);
    actor_release(actor_enter(outer));
}

static void on_proposal(void *arg, struct bytes message)
{
    static const struct error deposed = { ERR_UNAVAILABLE, "this member no longer leads" };
    struct proposer *proposer = arg;
    struct write *held = proposer->held;
    struct error err;

    if (!awaits_proposal(proposer))
        return;
    arena_fini(&proposer->arena);
    proposer->proposal = pb_unpack_unbounded(&proposer->arena, &cluster__proposal__descriptor,
                                             step_take(&message, PROPOSAL_ACTIONS), &err);
    proposer->later_steps =
        bytes_of(arena_copy(&proposer->arena, message.data, message.len), message.len);
    if (proposer->proposal == NULL || !proposer->cluster->leads) {
        stop_waiting(proposer, proposer->proposal ? &deposed : &err);
    } else if (held != NULL) {
        proposer->held = NULL;
        timer_stop(proposer->let_go);
        write_retry(held);
    } else {
        submit(proposer);
    }
}

static void on_half_closed(void *arg)
{
    if (awaits_proposal(arg))
        stop_waiting(arg, &abandoned);
}

static void on_closed(void *arg, const struct grpc_status *status UNUSED)
{
    ((struct proposer *)arg)->call = NULL;
    on_half_closed(arg);
}

/* A large proposal that is still arriving gets more time. */
static void let_go(void *arg)
{
    struct proposer *proposer = arg;
    int64_t left = grpc_call_last_data(proposer->call) + HOLD_MS - clock_now();

    if (left > 0)
        timer_start(proposer->let_go, left);
    else
        stop_waiting(proposer, &abandoned);
}

void serve_forward(struct cluster *cluster, struct grpc_call *call, const char *member_id)
{
    static const struct grpc_handler handler = { .message = on_proposal,
                                                 .half_closed = on_half_closed,
                                                 .closed = on_closed };
    struct proposer *proposer = NEW(struct proposer);

    *proposer =
        (struct proposer){ .cluster = cluster, .member_id = xstrdup(member_id), .call = call };
    proposer->let_go = timer_new(let_go, proposer);
    grpc_call_attach(call, &handler, proposer);
}
