/* Plan, Provision and Status. */
#include "base/log.h"
#include "provision/submissions.h"

struct apply {
    const struct provisioner *provisioner;
    struct rpc *rpc;
    struct config desired;
    struct plan plan;
    bool is_planned;
    char token[UUID_SIZE];
};

static void apply_free(struct apply *apply)
{
    plan_fini(&apply->plan);
    config_fini(&apply->desired);
    free(apply);
}

static void start(struct rpc *rpc, const struct write_ops *ops)
{
    struct apply *apply = NEW(struct apply);
    struct error err;

    apply->provisioner = rpc->service;
    apply->rpc = rpc;
    uuid_random(apply->token);
    if (desired_read(&apply->desired, rpc->request, &err)) {
        db_submit(apply->provisioner->db, (struct scope){ 0 }, ops, apply);
    } else {
        rpc_fail(rpc, &err);
        apply_free(apply);
    }
}

/* A plan is an apply that refuses itself at the last moment, so the two cannot disagree. */
static bool prepare_plan(void *arg, struct batch *batch, struct error *err)
{
    struct apply *apply = arg;

    apply->is_planned = plan_make(&apply->plan, apply->provisioner, &apply->desired, batch, err);
    return apply->is_planned && failure(err, ERR_CONFLICT, "this is only a plan");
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
    apply_free(apply);
}

void serve_plan(struct rpc *rpc)
{
    static const struct write_ops ops = { prepare_plan, on_planned };

    start(rpc, &ops);
}

static bool prepare_provision(void *arg, struct batch *batch, struct error *err)
{
    struct apply *apply = arg;
    const struct provisioner *provisioner = apply->provisioner;

    if (!plan_make(&apply->plan, provisioner, &apply->desired, batch, err))
        return false;
    if (apply->plan.n_changes > 0)
        submissions_add(provisioner->submissions, apply->token, &apply->plan);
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
        submissions_list_unconfirmed(apply->provisioner->submissions, &rpc->arena, &response);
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
    apply_free(apply);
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
