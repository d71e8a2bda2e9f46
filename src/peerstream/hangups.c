#include "peerstream/hangups.h"

#include <utlist.h>

#include "base/arena.h"
#include "base/loop.h"
#include "base/turns.h"

#define HANGUPS_PER_TURN 64

struct hangup {
    struct hangups *hangups;
    struct hangup *prev, *next;
    struct grpc_call *call;
    struct arena arena;
    struct bytes last_words;
    struct grpc_status status;
};

struct hangups {
    struct hangup *waiting;
    struct timer *next_turn;
    unsigned in_this_turn;
};

static void hangup_free(struct hangups *hangups, struct hangup *hangup)
{
    DL_DELETE(hangups->waiting, hangup);
    arena_fini(&hangup->arena);
    free(hangup);
}

static void hang_up_first(struct hangups *hangups)
{
    struct hangup *first = hangups->waiting;

    if (first->last_words.len > 0)
        grpc_call_send(first->call, first->last_words, NULL);
    grpc_call_finish(first->call, &first->status);
    hangup_free(hangups, first);
    hangups->in_this_turn++;
}

static void hang_up_some(struct hangups *hangups)
{
    while (hangups->waiting != NULL && hangups->in_this_turn < HANGUPS_PER_TURN)
        hang_up_first(hangups);
    if (hangups->in_this_turn > 0 && !timer_is_pending(hangups->next_turn))
        timer_start(hangups->next_turn, 0);
}

static void on_next_turn(void *arg)
{
    struct hangups *hangups = arg;

    turn_note_work("ending streams");
    hangups->in_this_turn = 0;
    hang_up_some(hangups);
}

static void on_closed(void *arg, const struct grpc_status *status UNUSED)
{
    struct hangup *hangup = arg;

    hangup_free(hangup->hangups, hangup);
}

static struct bytes copy_bytes(struct arena *arena, struct bytes data)
{
    return data.len > 0 ? bytes_of(arena_copy(arena, data.data, data.len), data.len)
                        : bytes_of(NULL, 0);
}

void hangups_add(struct hangups *hangups, struct grpc_call *call, struct bytes last_words,
                 const struct grpc_status *status)
{
    static const struct grpc_handler deaf = { .closed = on_closed };
    struct hangup *hangup = NEW(struct hangup);
    struct arena *arena = &hangup->arena;

    hangup->hangups = hangups;
    hangup->call = call;
    hangup->last_words = copy_bytes(arena, last_words);
    hangup->status = (struct grpc_status){
        .code = status->code,
        .message = arena_strdup(arena, status->message),
        .detail_url = status->detail_url ? arena_strdup(arena, status->detail_url) : NULL,
        .detail = copy_bytes(arena, status->detail),
    };
    grpc_call_attach(call, &deaf, hangup);
    DL_APPEND(hangups->waiting, hangup);
    hang_up_some(hangups);
}

void hangups_flush(struct hangups *hangups)
{
    while (hangups->waiting != NULL)
        hang_up_first(hangups);
}

struct hangups *hangups_new(void)
{
    struct hangups *hangups = NEW(struct hangups);

    hangups->next_turn = timer_new(on_next_turn, hangups);
    return hangups;
}

void hangups_free(struct hangups *hangups)
{
    timer_free(hangups->next_turn);
    free(hangups);
}
