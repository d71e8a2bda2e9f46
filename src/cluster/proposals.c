/* The leader's side of a follower's write. It queues the proposal under the write's scope, and
 * commits it only if nothing in that scope has changed since the follower decided. Otherwise it
 * holds the scope while the follower catches up and decides again, so a busy scope starves no one.
 */
#include "cluster/service.h"

#include "base/clock.h"
#include "base/loop.h"
#include "cluster.pb-c.h"

#define HOLD_MS (2 * SECOND)

struct proposer {
    struct cluster *cluster;
    struct grpc_call *call; /* NULL once the follower has gone. */
    struct arena arena;
    const Cluster__Proposal *proposal; /* NULL until the write is submitted. */
    struct write *held;
    uint64_t held_at; /* The index since which nothing in its scope can have changed, or zero. */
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

static bool is_stale(const struct proposer *proposer)
{
    const Cluster__Proposal *proposal = proposer->proposal;

    if (proposer->held_at != 0)
        return proposal->base_index < proposer->held_at;
    return db_changed_since(proposer->cluster->db, scope_of(proposal), proposal->base_index);
}

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    struct proposer *proposer = arg;
    const Cluster__Proposal *proposal = proposer->proposal;

    if (proposer->call == NULL)
        return failure(err, abandoned.kind, "%s", abandoned.text);
    if (is_stale(proposer)) {
        proposer->held = batch_postpone(batch);
        proposer->held_at = db_index(proposer->cluster->db);
        timer_start(proposer->let_go, HOLD_MS);
        send_verdict(proposer, true);
        return true;
    }
    for (size_t i = 0; i < proposal->n_actions; i++) {
        const Stored__Action *action = proposal->actions[i];

        if (action->kind == STORED__ACTION__KIND__KIND_REMOVE)
            batch_remove(batch, xstrdup(action->key));
        else
            batch_put_packed(batch, xstrdup(action->key), pb_bytes(action->value));
    }
    batch_raise_index(batch, proposal->least_index);
    batch_tag(batch, proposal->tag);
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

static void on_proposal(void *arg, struct bytes message)
{
    static const struct write_ops ops = { prepare, done };
    static const struct error deposed = { ERR_UNAVAILABLE, "this member no longer leads" };
    struct proposer *proposer = arg;
    struct write *held = proposer->held;
    struct error err;

    if (!awaits_proposal(proposer))
        return;
    arena_fini(&proposer->arena);
    proposer->proposal =
        pb_unpack_stored(&proposer->arena, &cluster__proposal__descriptor, message, &err);
    if (proposer->proposal == NULL || !proposer->cluster->leads) {
        stop_waiting(proposer, proposer->proposal ? &deposed : &err);
    } else if (held != NULL) {
        proposer->held = NULL;
        timer_stop(proposer->let_go);
        write_retry(held);
    } else {
        db_submit(proposer->cluster->db, scope_of(proposer->proposal), &ops, proposer);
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

void serve_forward(struct cluster *cluster, struct grpc_call *call)
{
    static const struct grpc_handler handler = { .message = on_proposal,
                                                 .half_closed = on_half_closed,
                                                 .closed = on_closed };
    struct proposer *proposer = NEW(struct proposer);

    *proposer = (struct proposer){ .cluster = cluster, .call = call };
    proposer->let_go = timer_new(let_go, proposer);
    grpc_call_attach(call, &handler, proposer);
}
