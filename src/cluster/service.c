#include "cluster/service.h"

#include "base/log.h"
#include "cluster.pb-c.h"
#include "cluster/ask_leader.h"
#include "cluster/methods.h"

struct unary_method {
    const ProtobufCMessageDescriptor *request_type;
    void (*serve)(struct visit *visit);
};

static const struct error not_ready = { ERR_UNAVAILABLE, "this member is not ready" };

static void refuse(struct grpc_call *call, const struct error *err)
{
    const struct grpc_status status = grpc_status_of(err);

    grpc_call_finish(call, &status);
}

static const Stored__Member *identify(const struct cluster *cluster, const struct grpc_call *call,
                                      struct error *err)
{
    char *id = authority_verify_member(cluster->authority, grpc_call_peer_chain(call), err);
    const Stored__Member *member = id ? roster_member(&cluster->roster, id, err) : NULL;

    free(id);
    return member;
}

/* The member that is calling. For anyone else it ends the call, and returns NULL. */
static const Stored__Member *admit_member(const struct cluster *cluster, struct grpc_call *call)
{
    struct error err = not_ready;
    const Stored__Member *member =
        cluster->ready && cluster->running ? identify(cluster, call, &err) : NULL;

    if (member != NULL) {
        grpc_call_trust(call, MAX_MEMBER_MESSAGE);
        return member;
    }
    if (err.kind == ERR_DENIED)
        log_throttled(LOG_LEVEL_WARN, "refused a member's call from %s: %s",
                      grpc_call_peer_address(call), err.text);
    refuse(call, &err);
    return NULL;
}

static const Stored__Member *admit_follower(const struct cluster *cluster, struct grpc_call *call)
{
    static const struct grpc_status not_leading = {
        .code = GRPC_FAILED_PRECONDITION,
        .message = "this member does not lead",
    };
    const Stored__Member *member = admit_member(cluster, call);

    if (member == NULL || cluster->leads)
        return member;
    grpc_call_finish(call, &not_leading);
    return NULL;
}

static void visit_free(struct visit *visit)
{
    arena_fini(&visit->arena);
    free(visit);
}

void visit_reply(struct visit *visit, const void *reply)
{
    if (visit->call != NULL) {
        grpc_call_send_message(visit->call, reply);
        grpc_call_finish(visit->call, &(struct grpc_status){ .code = GRPC_OK });
    }
    visit_free(visit);
}

void visit_fail(struct visit *visit, const struct error *err)
{
    if (visit->call != NULL)
        refuse(visit->call, err);
    visit_free(visit);
}

/* A call can be opened long before its request is sent, and its caller be removed in between. */
static bool caller_remains(const struct visit *visit, struct error *err)
{
    return visit->caller == NULL ||
           roster_member(&visit->cluster->roster, visit->caller, err) != NULL;
}

static void on_request(void *arg, struct bytes message)
{
    struct visit *visit = arg;
    struct error err;

    if (visit->request != NULL)
        return;
    visit->request = pb_unpack(&visit->arena, visit->method->request_type, message, &err);
    if (visit->request == NULL || !caller_remains(visit, &err))
        visit_fail(visit, &err);
    else if (!visit->cluster->ready || !visit->cluster->running)
        visit_fail(visit, &not_ready);
    else
        visit->method->serve(visit);
}

static void on_half_closed(void *arg)
{
    static const struct error empty = { ERR_INVALID, "the call has no request" };
    struct visit *visit = arg;

    if (visit->request == NULL)
        visit_fail(visit, &empty);
}

static void on_visit_closed(void *arg, const struct grpc_status *status UNUSED)
{
    struct visit *visit = arg;

    visit->call = NULL;
    if (visit->request == NULL)
        visit_free(visit);
}

static void begin_visit(struct cluster *cluster, struct grpc_call *call,
                        const struct unary_method *method, const Stored__Member *caller)
{
    static const struct grpc_handler handler = { .message = on_request,
                                                 .half_closed = on_half_closed,
                                                 .closed = on_visit_closed };
    struct visit *visit = NEW(struct visit);

    *visit = (struct visit){ .cluster = cluster, .method = method, .call = call };
    visit->caller = caller ? arena_strdup(&visit->arena, caller->id) : NULL;
    grpc_call_attach(call, &handler, visit);
}

static void on_answer(void *arg, json_t *answer, const struct error *err)
{
    Cluster__Answer reply = CLUSTER__ANSWER__INIT;
    struct visit *visit = arg;

    reply.json = question_json_pack(&visit->arena, answer);
    if (err != NULL) {
        reply.error_code = grpc_status_of(err).code;
        reply.error_text = (char *)err->text;
    }
    visit_reply(visit, &reply);
}

static void serve_ask(struct visit *visit)
{
    const Cluster__Question *question = visit->request;
    json_t *request;
    struct error err;

    if (question_json_unpack(question->json, &request, &err))
        cluster_ask(visit->cluster, question->topic, request, on_answer, visit);
    else
        on_answer(visit, NULL, &err);
}

static void begin_join(void *arg, struct grpc_call *call)
{
    static const struct unary_method join = { &cluster__join_request__descriptor, serve_join };

    begin_visit(arg, call, &join, NULL);
}

static void begin_leave(void *arg, struct grpc_call *call)
{
    static const struct unary_method leave = { &cluster__member_id__descriptor, serve_leave };
    const Stored__Member *caller = admit_member(arg, call);

    if (caller != NULL)
        begin_visit(arg, call, &leave, caller);
}

static void begin_resolve(void *arg, struct grpc_call *call)
{
    static const struct unary_method resolve = { &cluster__member_id__descriptor, serve_resolve };
    const Stored__Member *caller = admit_member(arg, call);

    if (caller != NULL)
        begin_visit(arg, call, &resolve, caller);
}

static void begin_ask(void *arg, struct grpc_call *call)
{
    static const struct unary_method ask = { &cluster__question__descriptor, serve_ask };
    const Stored__Member *caller = admit_follower(arg, call);

    if (caller != NULL)
        begin_visit(arg, call, &ask, caller);
}

static void begin_forward(void *arg, struct grpc_call *call)
{
    const Stored__Member *caller = admit_follower(arg, call);

    if (caller != NULL)
        serve_forward(arg, call, caller->id);
}

static void echo_beat(void *call, struct bytes message UNUSED)
{
    if (grpc_call_backlog(call) == 0)
        grpc_call_send(call, bytes_of("", 0), NULL);
}

static void end_beats(void *call)
{
    grpc_call_finish(call, &(struct grpc_status){ .code = GRPC_OK });
}

static void on_beats_closed(void *call UNUSED, const struct grpc_status *status UNUSED)
{
}

/* Any member echoes, since a follower may learn of an election before its winner does. */
static void begin_follow(void *arg, struct grpc_call *call)
{
    static const struct grpc_handler handler = { .message = echo_beat,
                                                 .half_closed = end_beats,
                                                 .closed = on_beats_closed };

    if (admit_member(arg, call) != NULL)
        grpc_call_attach(call, &handler, call);
}

void service_add(struct cluster *cluster, struct grpc_server *server)
{
    grpc_server_add(server, JOIN_PATH, begin_join, cluster);
    grpc_server_add(server, LEAVE_PATH, begin_leave, cluster);
    grpc_server_add(server, RESOLVE_PATH, begin_resolve, cluster);
    grpc_server_add(server, FOLLOW_PATH, begin_follow, cluster);
    grpc_server_add(server, FORWARD_PATH, begin_forward, cluster);
    grpc_server_add(server, ASK_PATH, begin_ask, cluster);
}
