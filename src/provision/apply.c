/* Plan, Provision and Status. */
#include <utlist.h>

#include "base/log.h"
#include "base/slices.h"
#include "provision/submissions.h"

#define LONGEST_OWNER 63

/* Its files are read in slices, then it is prepared in rounds, and at last it is freed in slices.
 */
struct apply {
    struct provisioner *provisioner;
    struct rpc *rpc; /* NULL once it has ended. */
    const struct write_ops *ops;
    struct sliced_work *work;
    struct desired desired;
    const char *owner;
    struct plan plan;
    bool is_planned;
    struct submission_draft draft;
    char token[UUID_SIZE];
    struct apply *prev, *next;
};

static void apply_free(struct apply *apply)
{
    DL_DELETE(apply->provisioner->applies, apply);
    sliced_work_free(apply->work);
    submission_draft_fini(&apply->draft);
    plan_fini(&apply->plan);
    config_fini(&apply->desired.config);
    free(apply);
}

void applies_free(struct provisioner *provisioner)
{
    struct apply *apply, *next;

    DL_FOREACH_SAFE(provisioner->applies, apply, next)
        apply_free(apply);
}

/* Its call has been answered. */
static void apply_end(struct apply *apply)
{
    apply->rpc = NULL;
    sliced_work_wake(apply->work);
}

static void on_abandoned(void *arg)
{
    struct apply *apply = arg;

    rpc_release(apply->rpc);
    apply_end(apply);
}

static void submit(struct apply *apply)
{
    struct actor *outer = actor_enter(apply->rpc->actor);

    apply->rpc->abandoned = NULL;
    db_submit(apply->provisioner->db, (struct scope){ 0 }, apply->ops, apply);
    actor_enter(outer);
}

static bool step(void *arg)
{
    struct apply *apply = arg;
    struct error err;

    if (apply->rpc == NULL) {
        if (config_shed(&apply->desired.config))
            return true;
        apply_free(apply);
        return false;
    }
    if (!desired_step(&apply->desired, &err)) {
        rpc_fail(apply->rpc, &err);
        apply->rpc = NULL;
        return true;
    }
    if (apply->desired.is_read)
        submit(apply);
    return !apply->desired.is_read;
}

static const char *find_owner(const struct rpc *rpc, struct error *err)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                  "0123456789-_.";
    const char *given = ((const Peerstream__V1__DesiredState *)rpc->request)->owner;

    if (rpc->actor->is_limited && (is_empty(given) || streq(given, rpc->actor->name)))
        return rpc->actor->name;
    if (rpc->actor->is_limited)
        error_set(err, ERR_DENIED, "the token %s applies only as the owner %s; leave out --owner",
                  rpc->actor->name, rpc->actor->name);
    else if (strlen(given) > LONGEST_OWNER || given[strspn(given, allowed)] != '\0')
        error_set(err, ERR_INVALID, "an owner's name is up to %d letters, digits, '-', '_' and '.'",
                  LONGEST_OWNER);
    else
        return given;
    return NULL;
}

static void start(struct rpc *rpc, const struct write_ops *ops)
{
    struct error err;
    const char *owner = find_owner(rpc, &err);

    if (owner == NULL) {
        rpc_fail(rpc, &err);
        return;
    }
    struct apply *apply = NEW(struct apply);
    *apply = (struct apply){
        .provisioner = rpc->service,
        .rpc = rpc,
        .ops = ops,
        .work = sliced_work_new("reading a desired state", step, apply),
        .desired.request = rpc->request,
        .owner = owner,
    };
    uuid_random(apply->token);
    DL_APPEND(apply->provisioner->applies, apply);
    rpc->abandoned = on_abandoned;
    rpc->arg = apply;
    sliced_work_wake(apply->work);
}

/* Starts the plan afresh, or takes it one step further. */
static bool advance_plan(struct apply *apply, struct batch *batch, struct error *err)
{
    batch_continue(batch);
    if (batch_round(batch) > 0)
        return plan_step(&apply->plan, err);
    submission_draft_fini(&apply->draft);
    plan_start(&apply->plan, apply->provisioner, &apply->desired.config, apply->owner, batch);
    return true;
}

/* A plan is an apply that refuses itself at the last moment, so the two cannot disagree on what
 * would change. Rights are judged only after that. */
static bool prepare_plan(void *arg, struct batch *batch, struct error *err)
{
    struct apply *apply = arg;

    apply->is_planned = batch_round(batch) > 0 && plan_is_made(&apply->plan);
    return apply->is_planned ? failure(err, ERR_CONFLICT, "this is only a plan")
                             : advance_plan(apply, batch, err);
}

static void on_planned(void *arg, const struct error *err)
{
    struct apply *apply = arg;
    Peerstream__V1__PlanResponse response = PEERSTREAM__V1__PLAN_RESPONSE__INIT;

    response.changes = apply->plan.changes;
    response.n_changes = apply->plan.n_changes;
    response.warnings = apply->plan.warnings;
    response.n_warnings = apply->plan.n_warnings;
    if (apply->is_planned)
        rpc_reply(apply->rpc, &response);
    else
        rpc_fail(apply->rpc, err);
    apply_end(apply);
}

void serve_plan(struct rpc *rpc)
{
    static const struct write_ops ops = { prepare_plan, on_planned };

    start(rpc, &ops);
}

static bool prepare_provision(void *arg, struct batch *batch, struct error *err)
{
    struct apply *apply = arg;

    if (batch_round(batch) == 0 || !plan_is_made(&apply->plan))
        return advance_plan(apply, batch, err);
    if (apply->plan.n_changes > 0 && submission_draft_step(&apply->draft, &apply->plan))
        batch_continue(batch);
    else if (apply->plan.n_changes > 0)
        submissions_add(apply->provisioner->submissions, apply->token, &apply->draft, &apply->plan);
    return true;
}

static void reply_provisioned(struct apply *apply)
{
    struct rpc *rpc = apply->rpc;
    Peerstream__V1__ProvisionResponse response = PEERSTREAM__V1__PROVISION_RESPONSE__INIT;

    response.warnings = apply->plan.warnings;
    response.n_warnings = apply->plan.n_warnings;
    if (apply->plan.n_changes > 0) {
        log_info("applied a desired state with %zu changes as %s", apply->plan.n_changes,
                 apply->token);
        response.result = RESULT_SUBMITTED;
        response.token = apply->token;
        response.changes = apply->plan.changes;
        response.n_changes = apply->plan.n_changes;
    } else {
        response.result = RESULT_NO_CHANGES;
        submissions_list_unconfirmed(apply->provisioner->submissions, apply->owner, &rpc->arena,
                                     &response);
    }
    rpc_reply(rpc, &response);
}

static void on_provisioned(void *arg, const struct error *err)
{
    struct apply *apply = arg;

    if (err == NULL)
        reply_provisioned(apply);
    else
        rpc_fail(apply->rpc, err);
    apply_end(apply);
}

void serve_provision(struct rpc *rpc)
{
    static const struct write_ops ops = { prepare_provision, on_provisioned };

    start(rpc, &ops);
}

static void reply_status(void *arg, const struct error *behind)
{
    struct rpc *rpc = arg;
    const struct provisioner *provisioner = rpc->service;
    const Peerstream__V1__StatusRequest *request = rpc->request;
    Peerstream__V1__StatusResponse status = PEERSTREAM__V1__STATUS_RESPONSE__INIT;
    struct error err;

    if (behind != NULL)
        rpc_fail(rpc, behind);
    else if (!submissions_status(provisioner->submissions, request->token, &rpc->arena, &status,
                                 &err))
        rpc_fail(rpc, &err);
    else
        rpc_reply(rpc, &status);
}

void serve_status(struct rpc *rpc)
{
    const struct provisioner *provisioner = rpc->service;

    db_barrier(provisioner->db, reply_status, rpc);
}
