#include "grpc/unary.h"

#include "base/pb.h"

struct grpc_unary {
    struct grpc_call *call;
    const ProtobufCMessageDescriptor *reply_type;
    struct arena arena;
    const void *reply;
    grpc_unary_fn *done;
    void *arg;
};

static void unary_free(struct grpc_unary *unary)
{
    arena_fini(&unary->arena);
    free(unary);
}

static void conclude(struct grpc_unary *unary, const struct grpc_status *status)
{
    unary->done(unary->arg, status, status->code == GRPC_OK ? unary->reply : NULL);
    unary_free(unary);
}

static void conclude_broken(struct grpc_unary *unary, const char *message)
{
    conclude(unary, &(struct grpc_status){ .code = GRPC_INTERNAL, .message = message });
}

static void on_message(void *arg, struct bytes message)
{
    struct grpc_unary *unary = arg;
    struct error err;

    if (unary->reply != NULL)
        error_set(&err, ERR_INVALID, "there was more than one");
    else if ((unary->reply = pb_unpack(&unary->arena, unary->reply_type, message, &err)) != NULL)
        return;
    error_prefix(&err, "cannot read the server's reply");
    grpc_call_cancel(unary->call);
    conclude_broken(unary, err.text);
}

static void on_closed(void *arg, const struct grpc_status *status)
{
    struct grpc_unary *unary = arg;

    if (status->code == GRPC_OK && unary->reply == NULL)
        conclude_broken(unary, "the server sent no reply");
    else
        conclude(unary, status);
}

struct grpc_unary *grpc_unary_start(struct grpc_channel *channel,
                                    const struct grpc_unary_request *request, grpc_unary_fn *done,
                                    void *arg)
{
    static const struct grpc_handler handler = { .message = on_message, .closed = on_closed };
    struct grpc_unary *unary = NEW(struct grpc_unary);

    unary->reply_type = request->reply_type;
    unary->done = done;
    unary->arg = arg;
    unary->call = grpc_channel_call(channel, request->path, request->metadata, request->timeout_ms,
                                    &handler, unary);
    grpc_call_send_message(unary->call, request->message);
    grpc_call_close_send(unary->call);
    return unary;
}

void grpc_unary_cancel(struct grpc_unary *unary)
{
    if (unary == NULL)
        return;
    grpc_call_cancel(unary->call);
    unary_free(unary);
}
