/* A proposal without a verdict is sent again unchanged, never prepared again: it may have been
 * committed, and then the caller's argument must still describe it. We learn that from its tag. */
#include "cluster/forwarder.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/loop.h"
#include "cluster.pb-c.h"
#include "cluster/methods.h"

#define RESEND_MS 20
/* Losing the leader or etcd ends a write much sooner. */
#define GIVE_UP_MS MINUTE
#define BYTES_PER_MORE_MS 512

struct forwarded {
    struct forwarder *forwarder;
    struct write *write; /* NULL while it is being prepared again, and we only keep the call. */
    char *area, *item;
    struct buffer proposal; /* Up to its actions. */
    struct blob *actions;
    uint64_t tag; /* Zero if it changes nothing. */
    struct grpc_call *call;
    int64_t give_up_at;
    struct timer *timer;
    /* The verdict: */
    uint64_t awaited_index;
    bool stale;
    struct forwarded *prev, *next;
};

struct forwarder {
    struct db *db;
    struct leader_link *link;
    struct forwarded *writes;
};

static const struct error in_doubt = {
    ERR_UNAVAILABLE,
    "this member lost touch with the cluster's leader, so the write may or may not "
    "have been made; check that etcd and the leader are reachable, and try again"
};
static const struct error leaderless = {
    ERR_UNAVAILABLE, "this member lost touch with the cluster's leader; check that etcd and the "
                     "leader are reachable, and try again"
};

static void end_call(struct forwarded *forwarded)
{
    if (forwarded->call != NULL)
        grpc_call_finish(forwarded->call, &(struct grpc_status){ .code = GRPC_OK });
    forwarded->call = NULL;
}

/* Returns the write, if it had one. */
static struct write *release(struct forwarded *forwarded)
{
    struct write *write = forwarded->write;

    end_call(forwarded);
    DL_DELETE(forwarded->forwarder->writes, forwarded);
    timer_free(forwarded->timer);
    buffer_fini(&forwarded->proposal);
    blob_unref(forwarded->actions);
    free(forwarded->area);
    free(forwarded->item);
    free(forwarded);
    return write;
}

static void finish(struct forwarded *forwarded, const struct error *err)
{
    struct write *write = release(forwarded);

    if (write != NULL)
        write_finish(write, err);
}

static void give_up(struct forwarded *forwarded)
{
    finish(forwarded, db_why_leaderless(forwarded->forwarder->db,
                                        forwarded->tag != 0 ? &in_doubt : &leaderless));
}

/* Once the db has prepared it, forward() finds the call again. */
static void prepare_again(struct forwarded *forwarded)
{
    write_retry(forwarded->write);
    forwarded->write = NULL;
}

static void act_on_verdict(struct forwarded *forwarded)
{
    if (forwarded->awaited_index == 0 ||
        db_index(forwarded->forwarder->db) < forwarded->awaited_index)
        return;
    if (forwarded->stale)
        prepare_again(forwarded);
    else
        finish(forwarded, NULL);
}

static void on_verdict(void *arg, struct bytes message)
{
    struct forwarded *forwarded = arg;
    struct arena arena = { 0 };
    struct error err;
    const Cluster__Verdict *verdict =
        pb_unpack(&arena, &cluster__verdict__descriptor, message, &err);

    if (verdict == NULL) {
        give_up(forwarded);
    } else if (forwarded->write != NULL) {
        forwarded->awaited_index = verdict->index;
        forwarded->stale = verdict->stale;
        act_on_verdict(forwarded);
    }
    arena_fini(&arena);
}

static void on_closed(void *arg, const struct grpc_status *status)
{
    struct forwarded *forwarded = arg;
    struct error err;

    forwarded->call = NULL;
    if (forwarded->awaited_index != 0)
        return;
    grpc_status_to_error(status, &err);
    if (err.kind == ERR_INVALID || err.kind == ERR_LIMIT) {
        error_prefix(&err, "the leader refused the write");
        finish(forwarded, &err);
        return;
    }
    timer_start(forwarded->timer, RESEND_MS);
    if (err.kind == ERR_DENIED) /* The connection's certificate is no longer trusted. */
        leader_link_redial(forwarded->forwarder->link);
}

static void send_proposal(struct forwarded *forwarded)
{
    static const struct grpc_handler handler = { .message = on_verdict, .closed = on_closed };
    struct grpc_channel *channel = leader_link_channel(forwarded->forwarder->link);

    timer_start(forwarded->timer, forwarded->give_up_at - clock_now());
    if (channel == NULL)
        return;
    if (forwarded->call == NULL)
        forwarded->call = grpc_channel_call(channel, FORWARD_PATH, NULL, 0, &handler, forwarded);
    grpc_call_send(forwarded->call, buffer_bytes(&forwarded->proposal), forwarded->actions);
}

static void on_timer(void *arg)
{
    struct forwarded *forwarded = arg;

    if (forwarded->write == NULL || clock_now() >= forwarded->give_up_at)
        give_up(forwarded);
    else if (forwarded->call == NULL && forwarded->awaited_index == 0)
        send_proposal(forwarded);
    else
        timer_start(forwarded->timer, forwarded->give_up_at - clock_now());
}

static struct forwarded *find_or_add(struct forwarder *forwarder, struct scope scope)
{
    const char *area = scope.area ? scope.area : "", *item = scope.item ? scope.item : "";
    struct forwarded *forwarded;

    DL_FOREACH(forwarder->writes, forwarded) {
        if (forwarded->write == NULL && streq(forwarded->area, area) &&
            streq(forwarded->item, item))
            return forwarded;
    }
    forwarded = NEW(struct forwarded);
    forwarded->forwarder = forwarder;
    forwarded->area = xstrdup(area);
    forwarded->item = xstrdup(item);
    forwarded->give_up_at = clock_now() + GIVE_UP_MS;
    forwarded->timer = timer_new(on_timer, forwarded);
    DL_APPEND(forwarder->writes, forwarded);
    return forwarded;
}

static void forward(void *arg, struct write *write, const struct proposal *proposal)
{
    struct forwarded *forwarded = find_or_add(arg, proposal->scope);
    bool changes = proposal->action_count > 0 || proposal->least_index > 0;
    Cluster__Proposal message = CLUSTER__PROPOSAL__INIT;

    forwarded->write = write;
    forwarded->tag = changes ? 1 + random_below(UINT64_MAX) : 0;
    forwarded->awaited_index = 0;
    forwarded->stale = false;

    message.area = forwarded->area;
    message.item = forwarded->item;
    message.base_index = proposal->base_index;
    message.least_index = proposal->least_index;
    message.tag = forwarded->tag;
    message.is_reviewed = true;
    forwarded->proposal.len = 0;
    pb_pack(&forwarded->proposal, &message);
    blob_unref(forwarded->actions);
    forwarded->actions = blob_of_buffer(proposal->packed_actions);
    forwarded->give_up_at += (int64_t)(forwarded->actions->len / BYTES_PER_MORE_MS);
    send_proposal(forwarded);
}

static bool carries_tag(const struct commit *commit, uint64_t tag)
{
    for (size_t i = 0; i < commit->tag_count; i++) {
        if (commit->tags[i] == tag)
            return true;
    }
    return false;
}

static void applied(void *arg, const struct commit *commit)
{
    struct forwarder *forwarder = arg;
    struct forwarded *forwarded, *next;

    DL_FOREACH_SAFE(forwarder->writes, forwarded, next) {
        bool accepted = forwarded->awaited_index != 0 && !forwarded->stale;

        if (forwarded->write == NULL)
            continue;
        if (carries_tag(commit, forwarded->tag))
            finish(forwarded, NULL);
        else if (commit->whole && forwarded->tag != 0 && !accepted)
            give_up(forwarded); /* A checkpoint has no tags. */
        else
            act_on_verdict(forwarded);
    }
}

struct forwarder *forwarder_new(struct db *db, struct leader_link *link)
{
    static const struct db_forwarder hooks = { forward, applied };
    struct forwarder *forwarder = NEW(struct forwarder);

    *forwarder = (struct forwarder){ .db = db, .link = link };
    db_set_forwarder(db, &hooks, forwarder);
    return forwarder;
}

void forwarder_free(struct forwarder *forwarder)
{
    if (forwarder == NULL)
        return;
    forwarder_set_role(forwarder, DB_REFUSES);
    db_set_forwarder(forwarder->db, NULL, NULL);
    free(forwarder);
}

void forwarder_link_changed(struct forwarder *forwarder)
{
    struct forwarded *forwarded;

    DL_FOREACH(forwarder->writes, forwarded) {
        end_call(forwarded);
        timer_start(forwarded->timer, 0);
    }
}

void forwarder_set_role(struct forwarder *forwarder, enum db_role role)
{
    struct forwarded *forwarded, *next;

    DL_FOREACH_SAFE(forwarder->writes, forwarded, next) {
        if (role == DB_REFUSES) {
            give_up(forwarded);
        } else if (role == DB_LEADS && forwarded->write != NULL) {
            /* We have seen all that earlier leaders wrote, and its tag was not among that. */
            write_retry(release(forwarded));
        }
    }
}
