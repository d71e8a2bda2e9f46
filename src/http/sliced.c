#include "http/sliced.h"

#include <utlist.h>

#include "base/loop.h"
#include "base/slices.h"
#include "http/connection.h"
#include "http/indent.h"

#define STEPS_IN_A_ROW 64
/* To hand over a shared part costs nothing, but to write it does, and that is the next turn's. */
#define BYTES_PER_SLICE (2 * MIB)

struct reply_pump {
    struct sliced_work *work;
    struct timer *next_turn;
    struct sliced_reply *line;
    size_t count;
    unsigned steps_in_a_row;
    uint64_t slice;
    size_t bytes_in_slice;
};

enum sliced_state {
    SLICED_IN_LINE,
    SLICED_WAITING, /* For request_resume(). */
    SLICED_SENDING,
    SLICED_STOPPED,
};

/* In its request's arena. */
struct sliced_reply {
    struct reply_pump *pump;
    struct request *request;
    const char *content_type;
    const struct reply_steps *steps;
    void *arg;

    enum sliced_state state;
    struct writer out;
    struct blob *shared_part;
    struct indentation indentation;
    bool has_begun; /* Its head has left. */
    struct sliced_reply *prev, *next;
};

/* One that is in line already goes to its end. */
static void set_state(struct sliced_reply *reply, enum sliced_state state)
{
    if (reply->state == SLICED_IN_LINE)
        DL_DELETE(reply->pump->line, reply);
    reply->state = state;
    if (state == SLICED_IN_LINE) {
        DL_APPEND(reply->pump->line, reply);
        sliced_work_wake(reply->pump->work);
    }
}

void sliced_reply_stop(struct sliced_reply *reply)
{
    if (reply == NULL || reply->state == SLICED_STOPPED)
        return;
    set_state(reply, SLICED_STOPPED);
    reply->pump->count--;
    buffer_fini(&reply->out.text);
    blob_unref(reply->shared_part);
    if (reply->steps->free != NULL)
        reply->steps->free(reply->arg);
}

static void fail(struct sliced_reply *reply, const struct error *err)
{
    sliced_reply_stop(reply);
    if (reply->has_begun)
        request_cut(reply->request);
    else
        request_fail(reply->request, err);
}

static struct blob *take_part(struct sliced_reply *reply)
{
    struct blob *part = reply->shared_part ? reply->shared_part : blob_of_buffer(&reply->out.text);

    reply->shared_part = NULL;
    if (reply_is_indented(reply->request, reply->content_type))
        part = indent_json(&reply->indentation, part);
    reply->pump->bytes_in_slice += part->len;
    return part;
}

/* The reply may be gone afterwards. */
static void send_part(struct sliced_reply *reply, bool is_last)
{
    struct request *request = reply->request;
    struct blob *part = take_part(reply);
    struct http_refusal refusal;

    if (is_last)
        sliced_reply_stop(reply);
    else
        set_state(reply, SLICED_SENDING);
    if (is_last && !reply->has_begun) {
        reply_whole(request, STATUS_OK, reply->content_type, part);
        return;
    }
    if (reply->has_begun || connection_admits(request->connection, part, &refusal)) {
        if (!reply->has_begun)
            reply_begin(request, STATUS_OK, reply->content_type);
        reply->has_begun = true;
        connection_sending(request->connection, part);
        socket_reply_part(request->socket, part, is_last);
    } else {
        sliced_reply_stop(reply);
        request_reply_refusal(request, &refusal);
    }
    blob_unref(part);
}

static void advance(struct sliced_reply *reply)
{
    struct error err;
    enum reply_progress progress = reply->steps->step(reply->arg, &reply->out, &err);

    if (progress == REPLY_FAILED)
        fail(reply, &err);
    else if (progress == REPLY_WAIT)
        set_state(reply, SLICED_WAITING);
    else if (progress == REPLY_END || reply->shared_part || reply->out.text.len > REPLY_PART_SIZE)
        send_part(reply, progress == REPLY_END);
    else if (++reply->pump->steps_in_a_row % STEPS_IN_A_ROW == 0)
        set_state(reply, SLICED_IN_LINE);
}

static bool pump_step(void *arg)
{
    struct reply_pump *pump = arg;

    if (pump->slice != slices_run()) {
        pump->slice = slices_run();
        pump->bytes_in_slice = 0;
    }
    if (pump->bytes_in_slice >= BYTES_PER_SLICE) {
        timer_start(pump->next_turn, 0);
        return false;
    }
    if (pump->line != NULL)
        advance(pump->line);
    return pump->line != NULL;
}

void request_reply_sliced(struct request *request, const char *content_type,
                          const struct reply_steps *steps, void *arg)
{
    if (request->connection == NULL) {
        if (steps->free != NULL)
            steps->free(arg);
        request_free(request);
        return;
    }
    request->is_handlers = false;
    request->sliced = ARENA_NEW(&request->arena, struct sliced_reply);
    *request->sliced = (struct sliced_reply){ .pump = request->server->pump,
                                              .request = request,
                                              .content_type = content_type,
                                              .steps = steps,
                                              .arg = arg,
                                              .state = SLICED_WAITING };
    request->server->pump->count++;
    request_resume(request);
}

void request_resume(struct request *request)
{
    if (request->sliced->state == SLICED_WAITING)
        set_state(request->sliced, SLICED_IN_LINE);
}

void request_send_part(struct request *request, struct blob *part)
{
    request->sliced->shared_part = blob_ref(part);
}

void sliced_reply_part_sent(struct sliced_reply *reply)
{
    if (reply->state == SLICED_SENDING)
        set_state(reply, SLICED_IN_LINE);
}

static void wake(void *work)
{
    sliced_work_wake(work);
}

struct reply_pump *reply_pump_new(void)
{
    struct reply_pump *pump = NEW(struct reply_pump);

    pump->work = sliced_work_new("writing long HTTP replies", pump_step, pump);
    pump->next_turn = timer_new(wake, pump->work);
    return pump;
}

void reply_pump_free(struct reply_pump *pump)
{
    timer_free(pump->next_turn);
    sliced_work_free(pump->work);
    free(pump);
}

size_t reply_pump_count(const struct reply_pump *pump)
{
    return pump->count;
}
