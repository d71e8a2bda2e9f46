#include "cluster/ask_leader.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/map.h"
#include "cluster.pb-c.h"
#include "cluster/methods.h"
#include "grpc/unary.h"

#define FIND_LEADER_MS (3 * SECOND)
#define ASK_AGAIN_MS 20
/* A leader that is stepping down still answers. */
#define LAST_ANSWER_MS SECOND

/* Leaves streams of the link for writes. */
enum {
    MOST_SENT = 100
};

struct question_handler {
    cluster_question_fn *handle;
    void *arg;
};

/* With its handler. */
struct question {
    cluster_answer_fn *done;
    void *arg;
};

/* On its way to the leader. It is sent again only if it is known not to have been handled. */
struct sent_question {
    struct leader_desk *desk;
    char *topic;
    json_t *request;
    struct question asker;
    struct grpc_unary *call;
    int64_t give_up_at;
    struct timer *timer;
    struct sent_question *prev, *next;
};

struct leader_desk {
    const struct db *db;
    struct map topics;
    enum db_role role;
    struct leader_link *link;
    struct sent_question *inquiries;
    size_t sent;
};

static const struct error leaderless = {
    ERR_UNAVAILABLE, "this gateway is not in touch with a leader; check that etcd and the other "
                     "members are reachable, and try again"
};

ProtobufCBinaryData question_json_pack(struct arena *arena, const json_t *value)
{
    char *text = value ? json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY) : NULL;
    struct bytes packed = bytes_of_string(arena_strdup(arena, text ? text : ""));

    free(text);
    return pb_binary(packed);
}

bool question_json_unpack(ProtobufCBinaryData packed, json_t **value, struct error *err)
{
    *value = packed.len > 0 ? json_parse(pb_bytes(packed), err) : NULL;
    return packed.len == 0 || *value != NULL;
}

void cluster_answer(struct question *question, json_t *answer, const struct error *err)
{
    question->done(question->arg, answer, answer ? NULL : err);
    json_decref(answer);
    free(question);
}

static void handle_here(const struct leader_desk *desk, const char *name, const json_t *request,
                        struct question asker)
{
    const struct question_handler *topic = map_get(&desk->topics, name);
    struct question *question = NEW(struct question);
    struct error err;

    *question = asker;
    if (topic != NULL) {
        topic->handle(topic->arg, request, question);
        return;
    }
    error_set(&err, ERR_INVALID, "the leader knows nothing of \"%s\"; upgrade it", name);
    cluster_answer(question, NULL, &err);
}

static void inquiry_free(struct sent_question *inquiry)
{
    DL_DELETE(inquiry->desk->inquiries, inquiry);
    inquiry->desk->sent -= inquiry->call != NULL;
    grpc_unary_cancel(inquiry->call);
    timer_free(inquiry->timer);
    json_decref(inquiry->request);
    free(inquiry->topic);
    free(inquiry);
}

static void conclude(struct sent_question *inquiry, json_t *answer, const struct error *err)
{
    struct question asker = inquiry->asker;

    inquiry_free(inquiry);
    asker.done(asker.arg, answer, answer ? NULL : err);
}

static void take_answer(struct sent_question *inquiry, const Cluster__Answer *reply)
{
    const struct grpc_status status = {
        .code = (enum grpc_code)reply->error_code,
        .message = reply->error_text,
    };
    json_t *answer = NULL;
    struct error err;

    if (question_json_unpack(reply->json, &answer, &err))
        grpc_status_to_error(&status, &err);
    conclude(inquiry, answer, &err);
    json_decref(answer);
}

static void on_reply(void *arg, const struct grpc_status *status, const void *reply)
{
    struct sent_question *inquiry = arg;
    struct leader_desk *desk = inquiry->desk;

    inquiry->call = NULL;
    desk->sent--;
    if (reply != NULL) {
        take_answer(inquiry, reply);
    } else if (status->code == GRPC_FAILED_PRECONDITION || status->code == GRPC_PERMISSION_DENIED) {
        timer_start(inquiry->timer, ASK_AGAIN_MS);
        if (status->code == GRPC_PERMISSION_DENIED)
            leader_link_redial(desk->link);
    } else {
        conclude(inquiry, NULL, db_why_leaderless(desk->db, &leaderless));
    }
}

static void send_inquiry(struct sent_question *inquiry, struct grpc_channel *channel)
{
    Cluster__Question message = CLUSTER__QUESTION__INIT;
    const struct grpc_unary_request request = { .path = ASK_PATH,
                                                .message = &message,
                                                .reply_type = &cluster__answer__descriptor };
    struct arena arena = { 0 };

    message.topic = inquiry->topic;
    message.json = question_json_pack(&arena, inquiry->request);
    inquiry->call = grpc_unary_start(channel, &request, on_reply, inquiry);
    inquiry->desk->sent++;
    arena_fini(&arena);
}

static void pursue(void *arg)
{
    struct sent_question *inquiry = arg;
    const struct leader_desk *desk = inquiry->desk;
    struct grpc_channel *channel =
        desk->role == DB_FOLLOWS ? leader_link_channel(desk->link) : NULL;

    if (inquiry->call != NULL || desk->role == DB_REFUSES || clock_now() >= inquiry->give_up_at) {
        conclude(inquiry, NULL, db_why_leaderless(desk->db, &leaderless));
    } else if (desk->role == DB_LEADS) {
        handle_here(desk, inquiry->topic, inquiry->request, inquiry->asker);
        inquiry_free(inquiry);
    } else if (channel != NULL && desk->sent < MOST_SENT) {
        send_inquiry(inquiry, channel);
    } else {
        timer_start(inquiry->timer, ASK_AGAIN_MS);
    }
}

void leader_desk_ask(struct leader_desk *desk, const char *topic, json_t *request,
                     cluster_answer_fn *done, void *arg)
{
    if (desk->role == DB_LEADS) {
        handle_here(desk, topic, request, (struct question){ done, arg });
        json_decref(request);
        return;
    }
    if (desk->role == DB_REFUSES) {
        done(arg, NULL, db_why_leaderless(desk->db, &leaderless));
        json_decref(request);
        return;
    }
    struct sent_question *inquiry = NEW(struct sent_question);
    *inquiry = (struct sent_question){
        .desk = desk,
        .topic = xstrdup(topic),
        .request = request,
        .asker = { done, arg },
        .give_up_at = clock_now() + FIND_LEADER_MS,
        .timer = timer_new(pursue, inquiry),
    };
    DL_APPEND(desk->inquiries, inquiry);
    timer_defer(inquiry->timer);
}

void leader_desk_link_changed(struct leader_desk *desk)
{
    struct sent_question *inquiry;

    DL_FOREACH(desk->inquiries, inquiry) {
        if (!timer_is_pending(inquiry->timer))
            timer_start(inquiry->timer, LAST_ANSWER_MS);
    }
}

void leader_desk_set_route(struct leader_desk *desk, enum db_role role, struct leader_link *link)
{
    struct sent_question *inquiry, *next;

    desk->role = role;
    desk->link = link;
    if (role != DB_REFUSES)
        return;
    DL_FOREACH_SAFE(desk->inquiries, inquiry, next)
        conclude(inquiry, NULL, db_why_leaderless(desk->db, &leaderless));
}

void leader_desk_handle(struct leader_desk *desk, const char *topic, cluster_question_fn *handle,
                        void *arg)
{
    struct question_handler *handler = NEW(struct question_handler);

    *handler = (struct question_handler){ handle, arg };
    free(map_put(&desk->topics, topic, handler));
}

struct leader_desk *leader_desk_new(const struct db *db)
{
    struct leader_desk *desk = NEW(struct leader_desk);

    desk->db = db;
    desk->role = DB_REFUSES;
    return desk;
}

void leader_desk_free(struct leader_desk *desk)
{
    if (desk != NULL)
        map_fini(&desk->topics, free);
    free(desk);
}
