#include "http/body.h"

#include "base/slices.h"
#include "http/engine.h"

#define COPIED_AT_ONCE MIB

bool refuse_large_body(struct http_refusal *refusal, size_t limit)
{
    return http_refuse(refusal, STATUS_BODY_TOO_LARGE,
                       "the request's body is over the limit of %zu MiB; send less at a time",
                       limit / MIB);
}

static bool refuse_for_memory(struct http_refusal *refusal, size_t len)
{
    return http_refuse(refusal, STATUS_UNAVAILABLE,
                       "the gateway has too little memory for a body of %zu MiB; give it more",
                       len / MIB);
}

/* A body is held twice for a moment. To run out on the way could fail any other allocation. */
static bool memory_suffices(size_t len)
{
    void *volatile trial = malloc(2 * len);
    bool suffices = trial != NULL;

    free(trial);
    return suffices;
}

bool body_admit(const struct request *request, size_t *limit, struct http_refusal *refusal)
{
    const struct http_head *head = &request->head;

    *limit = HTTP_SMALL_BODY;
    if (!head->is_chunked && head->length <= HTTP_SMALL_BODY)
        return true;
    if (head->bad_target != NULL)
        return http_refuse(refusal, STATUS_BAD_REQUEST, "%s", head->bad_target->text);
    if (!request->handler->admit_body(request->server->arg, request, limit, refusal))
        return false;
    if (head->length > *limit)
        return refuse_large_body(refusal, *limit);
    return head->length <= COPIED_AT_ONCE || memory_suffices(head->length) ||
           refuse_for_memory(refusal, head->length);
}

/* False once it has handed the request over. */
static bool copy_some(void *arg)
{
    struct request *request = arg;
    size_t left = socket_body_left(request->socket), len = MIN(left, COPIED_AT_ONCE);

    socket_take_body(request->socket, request->body + request->body_len, len);
    request->body_len += len;
    if (len < left)
        return true;
    request->is_handlers = true;
    request->handler->serve(request->server->arg, request);
    return false;
}

static bool make_room(struct request *request, size_t limit, struct http_refusal *refusal)
{
    size_t len = socket_body_left(request->socket);

    if (request->head.bad_target != NULL)
        return http_refuse(refusal, STATUS_BAD_REQUEST, "%s", request->head.bad_target->text);
    if (len > limit)
        return refuse_large_body(refusal, limit);
    request->body = malloc(len + 1);
    return request->body != NULL || refuse_for_memory(refusal, len);
}

void body_gather(struct request *request, size_t limit)
{
    struct http_refusal refusal;

    if (!make_room(request, limit, &refusal)) {
        request_reply_refusal(request, &refusal);
    } else if (copy_some(request)) {
        request->gathering = sliced_work_new("reading a large request", copy_some, request);
        sliced_work_wake(request->gathering);
    }
}
