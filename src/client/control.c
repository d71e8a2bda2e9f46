#include "client/control.h"

#include "base/address.h"
#include "base/clock.h"
#include "base/loop.h"
#include "base/pb.h"
#include "base/text.h"
#include "grpc/channel.h"
#include "tls/identity.h"
#include "tls/roots.h"

#define CONNECT_TIMEOUT (5 * SECOND)
#define MAX_REPLY (256 * MIB)

struct control {
    char **addresses;
    size_t count, current;
    struct grpc_metadata metadata[2];
    struct tls_identity *identity; /* NULL for plaintext. */
    struct tls_roots *roots;
    struct grpc_channel *channel; /* To the current member, once it is needed. */
};

struct control_exchange {
    struct control *control;
    struct grpc_call *call;
    const struct control_method *method;
    const struct exchange_handler *handler;
    void *arg;
};

static bool read_addresses(struct control *control, const struct control_options *options,
                           bool *use_tls, struct error *err)
{
    struct address parsed;

    control->count = options->address_count;
    control->addresses = xcalloc(control->count, sizeof(char *));
    for (size_t i = 0; i < control->count; i++) {
        char *given = options->addresses[i];
        bool is_https = text_has_prefix(given, "https://");
        bool has_scheme = is_https || text_has_prefix(given, "http://");

        *use_tls = *use_tls || is_https;
        control->addresses[i] = has_scheme ? strchr(given, '/') + 2 : given;
        if (!address_parse(control->addresses[i], &parsed, err))
            return failure_in(err, "--control-addr");
    }
    return true;
}

static bool configure(struct control *control, const struct control_options *options,
                      struct error *err)
{
    const char *ca_file = options->ca_file;
    bool use_tls = ca_file != NULL;

    if (!read_addresses(control, options, &use_tls, err))
        return false;
    if (options->token != NULL)
        control->metadata[0] = (struct grpc_metadata){ "x-consul-token", options->token };
    if (!use_tls)
        return true;
    control->identity = tls_identity_new();
    control->roots = ca_file != NULL ? tls_roots_load(ca_file, err) : tls_roots_system();
    return control->roots != NULL;
}

struct control *control_new(const struct control_options *options, struct error *err)
{
    struct control *control = NEW(struct control);

    if (configure(control, options, err))
        return control;
    control_close(control);
    return NULL;
}

void control_close(struct control *control)
{
    if (control == NULL)
        return;
    grpc_channel_close(control->channel);
    grpc_channels_flush();
    tls_roots_unref(control->roots);
    tls_identity_free(control->identity);
    free(control->addresses);
    free(control);
}

size_t control_member_count(const struct control *control)
{
    return control->count;
}

static void on_channel_failed(void *arg, enum grpc_channel_step step UNUSED,
                              const struct error *err UNUSED)
{
    struct control *control = arg;

    grpc_channel_close(control->channel);
    control->channel = NULL;
}

static struct grpc_channel *channel_of(struct control *control)
{
    static const struct grpc_channel_handler handler = { .failed = on_channel_failed };
    const struct grpc_channel_options options = {
        .address = control->addresses[control->current],
        .identity = control->identity,
        .roots = control->roots,
        .connect_timeout_ms = CONNECT_TIMEOUT,
        .max_message = MAX_REPLY,
    };

    if (control->channel == NULL)
        control->channel = grpc_channel_open(&options, &handler, control);
    return control->channel;
}

static void end(struct control_exchange *exchange, const struct error *err)
{
    const struct control_exchange ended = *exchange;

    free(exchange);
    ended.handler->ended(ended.arg, err);
}

static void on_message(void *arg, struct bytes message)
{
    struct control_exchange *exchange = arg;
    struct arena arena = { 0 };
    struct error err;
    const void *reply = pb_unpack_stored(&arena, exchange->method->reply_type, message, &err);

    if (reply == NULL) {
        grpc_call_cancel(exchange->call);
        end(exchange, &err);
    } else if (exchange->handler->reply != NULL) {
        exchange->handler->reply(exchange->arg, reply);
    }
    arena_fini(&arena);
}

static void explain(const struct control *control, const struct grpc_status *status,
                    struct error *err)
{
    grpc_status_to_error(status, err);
    if (status->from_peer && status->code != GRPC_UNIMPLEMENTED)
        return;

    const struct error cause = *err;
    error_set(err, ERR_UNAVAILABLE,
              "no answer from %s: %s; check that a gateway has this --control address, and whether "
              "it needs https:// or --ca-file",
              control->addresses[control->current], cause.text);
}

static void on_closed(void *arg, const struct grpc_status *status)
{
    struct control_exchange *exchange = arg;
    struct control *control = exchange->control;
    struct error err;

    if (status->code == GRPC_OK) {
        end(exchange, NULL);
        return;
    }
    explain(control, status, &err);
    if (err.kind == ERR_UNAVAILABLE) {
        grpc_channel_close(control->channel);
        control->channel = NULL;
        control->current = (control->current + 1) % control->count;
    }
    end(exchange, &err);
}

struct control_exchange *exchange_start(struct control *control,
                                        const struct control_method *method, int64_t timeout_ms,
                                        const struct exchange_handler *handler, void *arg)
{
    static const struct grpc_handler call_handler = { .message = on_message, .closed = on_closed };
    struct control_exchange *exchange = NEW(struct control_exchange);

    *exchange = (struct control_exchange){ control, NULL, method, handler, arg };
    exchange->call = grpc_channel_call(channel_of(control), method->path, control->metadata,
                                       timeout_ms, &call_handler, exchange);
    return exchange;
}

void exchange_send(struct control_exchange *exchange, const void *request)
{
    grpc_call_send_message(exchange->call, request);
}

void exchange_send_last(struct control_exchange *exchange, const void *request)
{
    exchange_send(exchange, request);
    grpc_call_close_send(exchange->call);
}

void exchange_cancel(struct control_exchange *exchange)
{
    if (exchange != NULL)
        grpc_call_cancel(exchange->call);
    free(exchange);
}

struct waiting {
    struct arena *arena;
    void *reply;
    struct error *err;
};

static void keep_reply(void *arg, const void *message)
{
    struct waiting *waiting = arg;

    waiting->reply = pb_copy(waiting->arena, message);
}

static void stop_waiting(void *arg, const struct error *err)
{
    struct waiting *waiting = arg;

    if (err != NULL) {
        *waiting->err = *err;
        waiting->reply = NULL;
    } else if (waiting->reply == NULL) {
        error_set(waiting->err, ERR_INTERNAL, "the gateway ended the call without a reply");
    }
    loop_stop();
}

void *control_call(struct control *control, const struct control_method *method,
                   const void *request, int64_t timeout_ms, struct arena *arena, struct error *err)
{
    static const struct exchange_handler handler = { keep_reply, stop_waiting };
    struct waiting waiting = { .arena = arena, .err = err };
    size_t tried = 0;

    do {
        exchange_send_last(exchange_start(control, method, timeout_ms, &handler, &waiting),
                           request);
        loop_run();
    } while (waiting.reply == NULL && err->kind == ERR_UNAVAILABLE && ++tried < control->count);
    return waiting.reply;
}
