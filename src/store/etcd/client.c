#include "store/etcd/client.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/text.h"
#include "grpc/channel.h"
#include "net/backoff.h"
#include "store/etcd/endpoints.h"
#include "tls/identity.h"
#include "tls/roots.h"

#define MAX_REPLY (64 * MIB)
#define FIRST_PAUSE_MS 50
#define LONGEST_PAUSE_MS 400 /* Well within a lease. */
/* Whoever is refused tries again sooner than this. */
#define ALARM_LASTS (2 * SECOND)
#define WARN_EVERY (10 * SECOND)

static const struct etcd_method_form {
    const char *path;
    const ProtobufCMessageDescriptor *reply_type;
    int64_t timeout_ms;
} methods[] = {
    [ETCD_GET] = { "/etcdserverpb.KV/Range", &etcd__range_reply__descriptor, 2 * SECOND },
    [ETCD_SCAN] = { "/etcdserverpb.KV/Range", &etcd__range_reply__descriptor, 15 * SECOND },
    [ETCD_TXN] = { "/etcdserverpb.KV/Txn", &etcd__txn_reply__descriptor, 3 * SECOND },
    [ETCD_COMPACT] = { "/etcdserverpb.KV/Compact", &etcd__empty_reply__descriptor, 15 * SECOND },
    [ETCD_GRANT] = { "/etcdserverpb.Lease/LeaseGrant", &etcd__lease_reply__descriptor, 2 * SECOND },
    /* Renewals are frequent, so it is their timeout that finds a silent endpoint. */
    [ETCD_RENEW] = { "/etcdserverpb.Lease/LeaseKeepAlive", &etcd__lease_reply__descriptor, SECOND },
    [ETCD_REVOKE] = { "/etcdserverpb.Lease/LeaseRevoke", &etcd__empty_reply__descriptor, SECOND },
    [ETCD_WATCH] = { "/etcdserverpb.Watch/Watch", &etcd__watch_reply__descriptor, 0 },
};

struct etcd_call {
    struct etcd *etcd;
    struct etcd_call **slot;
    enum etcd_method method;
    struct buffer request;
    etcd_reply_fn *done;
    void *arg;
    struct grpc_call *attempt; /* NULL while there is no connection. */
    struct etcd_call *prev, *next;
};

struct etcd {
    struct etcd_endpoint *endpoints;
    size_t endpoint_count, current;
    char *prefix, *ca_file, *cert_file, *key_file;
    struct tls_identity *identity;
    struct tls_roots *roots;

    struct grpc_channel *channel;
    struct timer *reconnect;
    size_t failures;        /* Since the last answer. */
    struct backoff backoff; /* Between rounds of the endpoints. */
    int64_t warned_at, full_at;
    struct etcd_call *calls;
};

static const struct error out_of_space = {
    ERR_UNAVAILABLE,
    "etcd is at its space quota, and takes no writes until its alarm is cleared: run `etcdctl "
    "compact REVISION` with the revision from `etcdctl endpoint status -w json`, then `etcdctl "
    "defrag --cluster` and `etcdctl alarm disarm`; if that frees too little, raise etcd's "
    "--quota-backend-bytes"
};

static void forget(struct etcd_call *call)
{
    *call->slot = NULL;
    DL_DELETE(call->etcd->calls, call);
    buffer_fini(&call->request);
    free(call);
}

static void end_call(struct etcd_call *call, const void *reply, const struct error *err)
{
    etcd_reply_fn *done = call->done;
    void *arg = call->arg;

    if (call->attempt != NULL)
        grpc_call_finish(call->attempt, &(struct grpc_status){ .code = GRPC_OK });
    forget(call);
    done(arg, reply, err);
}

static void leave_endpoint(struct etcd *etcd, const char *cause)
{
    struct etcd_call *call;

    if (etcd->warned_at == 0 || clock_now() - etcd->warned_at >= WARN_EVERY) {
        log_warn("waiting for etcd: %s: %s", etcd->endpoints[etcd->current].address.text, cause);
        etcd->warned_at = clock_now();
    }
    DL_FOREACH(etcd->calls, call) {
        if (call->attempt != NULL)
            grpc_call_cancel(call->attempt);
        call->attempt = NULL;
    }
    grpc_channel_close(etcd->channel);
    etcd->channel = NULL;
    etcd->current = (etcd->current + 1) % etcd->endpoint_count;
    etcd->failures++;
    timer_start(etcd->reconnect,
                etcd->failures % etcd->endpoint_count == 0
                    ? backoff_next(&etcd->backoff, FIRST_PAUSE_MS, LONGEST_PAUSE_MS)
                    : 0);
}

static void on_message(void *arg, struct bytes message)
{
    struct etcd_call *call = arg;
    struct etcd *etcd = call->etcd;
    struct arena arena = { 0 };
    struct error err;
    const void *reply = pb_unpack(&arena, methods[call->method].reply_type, message, &err);

    if (reply != NULL && etcd->warned_at != 0) {
        log_info("etcd answers at %s", etcd->endpoints[etcd->current].address.text);
        etcd->warned_at = 0;
    }
    if (reply == NULL) {
        leave_endpoint(etcd, err.text);
    } else if (call->method == ETCD_WATCH) {
        call->done(call->arg, reply, NULL);
    } else {
        etcd->failures = 0;
        etcd->backoff = (struct backoff){ 0 };
        end_call(call, reply, NULL);
    }
    arena_fini(&arena);
}

/* Any endpoint would say the same. */
static bool is_refusal(const struct grpc_status *status)
{
    switch (status->code) {
    case GRPC_INVALID_ARGUMENT:
    case GRPC_NOT_FOUND:
    case GRPC_OUT_OF_RANGE:
    case GRPC_RESOURCE_EXHAUSTED:
    case GRPC_PERMISSION_DENIED:
    case GRPC_UNAUTHENTICATED:
        return status->from_peer;
    default:
        return false;
    }
}

static void on_closed(void *arg, const struct grpc_status *status)
{
    struct etcd_call *call = arg;
    struct error err;

    call->attempt = NULL;
    if (!is_refusal(status)) {
        leave_endpoint(call->etcd, is_empty(status->message) ? "no answer" : status->message);
        return;
    }
    error_set(&err, ERR_UNAVAILABLE, "etcd refused: %s", status->message);
    /* Other shortages have the same code, so etcd's own clients go by these words too. */
    if (strstr(status->message, "database space exceeded") != NULL) {
        call->etcd->full_at = clock_now();
        err = out_of_space;
    } else if (call->method == ETCD_COMPACT && status->code == GRPC_OUT_OF_RANGE) {
        err.kind = ERR_CONFLICT;
    }
    end_call(call, NULL, &err);
}

const struct error *etcd_space_alarm(const struct etcd *etcd)
{
    return etcd->full_at != 0 && clock_now() < etcd->full_at + ALARM_LASTS ? &out_of_space : NULL;
}

static void on_channel_failed(void *arg, enum grpc_channel_step step UNUSED,
                              const struct error *err)
{
    leave_endpoint(arg, err->text);
}

static void open_channel(struct etcd *etcd)
{
    static const struct grpc_channel_handler handler = { .failed = on_channel_failed };
    const struct etcd_endpoint *endpoint = &etcd->endpoints[etcd->current];

    if (endpoint->tls && etcd->roots == NULL)
        etcd->roots = tls_roots_system();

    const struct grpc_channel_options options = {
        .address = endpoint->address.text,
        .identity = endpoint->tls ? etcd->identity : NULL,
        .roots = etcd->roots,
        .connect_timeout_ms = 2 * SECOND,
        .max_message = MAX_REPLY,
    };
    etcd->channel = grpc_channel_open(&options, &handler, etcd);
}

static void attempt(struct etcd_call *call)
{
    static const struct grpc_handler handler = { .message = on_message, .closed = on_closed };
    /* A member that is cut off from its quorum then says so, rather than keeping us waiting. */
    static const struct grpc_metadata metadata[] = { { "hasleader", "true" }, { NULL, NULL } };
    const struct etcd_method_form *method = &methods[call->method];

    if (call->etcd->channel == NULL)
        open_channel(call->etcd);
    call->attempt = grpc_channel_call(call->etcd->channel, method->path, metadata,
                                      method->timeout_ms, &handler, call);
    grpc_call_send(call->attempt, buffer_bytes(&call->request), NULL);
    if (call->method != ETCD_WATCH)
        grpc_call_close_send(call->attempt);
}

static void reconnect(void *arg)
{
    static const struct error lost = { ERR_UNAVAILABLE, "the connection to etcd was lost" };
    const struct etcd *etcd = arg;
    struct etcd_call *call, *watch = NULL;

    DL_FOREACH(etcd->calls, call) {
        if (call->attempt == NULL && call->method == ETCD_WATCH)
            watch = call;
        else if (call->attempt == NULL)
            attempt(call);
    }
    if (watch != NULL)
        end_call(watch, NULL, &lost);
}

void etcd_send(struct etcd *etcd, struct etcd_call **slot, enum etcd_method method,
               const void *request, etcd_reply_fn *done, void *arg)
{
    struct etcd_call *call = NEW(struct etcd_call);

    *call = (struct etcd_call){
        .etcd = etcd, .slot = slot, .method = method, .done = done, .arg = arg
    };
    pb_pack(&call->request, request);
    etcd_cancel(slot);
    *slot = call;
    DL_APPEND(etcd->calls, call);
    if (!timer_is_pending(etcd->reconnect))
        attempt(call);
}

void etcd_cancel(struct etcd_call **slot)
{
    if (*slot == NULL)
        return;
    if ((*slot)->attempt != NULL)
        grpc_call_cancel((*slot)->attempt);
    forget(*slot);
}

/* Every key is PREFIX/.NAME, so one prefix may lie within another and their keys still not mix. */
static bool set_prefix(struct etcd *etcd, const char *prefix, struct error *err)
{
    size_t len = strlen(prefix);

    while (len > 0 && prefix[len - 1] == '/')
        len--;
    etcd->prefix = xstrndup(prefix, len);
    if (strstr(prefix, "/.") != NULL || !text_is_valid(bytes_of_string(prefix)))
        return failure(err, ERR_INVALID,
                       "the etcd prefix %s must be text, with no part that begins with a dot",
                       prefix);
    return true;
}

struct etcd *etcd_new(const struct etcd_options *options, struct error *err)
{
    struct etcd *etcd = NEW(struct etcd);

    replace_string(&etcd->ca_file, options->ca_file);
    replace_string(&etcd->cert_file, options->cert_file);
    replace_string(&etcd->key_file, options->key_file);
    etcd->identity = tls_identity_new();
    etcd->reconnect = timer_new(reconnect, etcd);
    etcd->endpoints = etcd_endpoints_parse(options->endpoints, &etcd->endpoint_count, err);
    if (etcd->endpoints != NULL && set_prefix(etcd, options->prefix, err) && etcd_reload(etcd, err))
        return etcd;
    etcd_free(etcd);
    return NULL;
}

bool etcd_reload(struct etcd *etcd, struct error *err)
{
    if ((etcd->cert_file == NULL) != (etcd->key_file == NULL))
        return failure(err, ERR_INVALID, "give --etcd-cert and --etcd-key together");
    if (etcd->cert_file != NULL &&
        !tls_identity_load(etcd->identity, etcd->cert_file, etcd->key_file, NULL, err))
        return failure_in(err, "--etcd-cert");
    if (etcd->ca_file == NULL)
        return true;

    struct tls_roots *roots = tls_roots_load(etcd->ca_file, err);
    if (roots == NULL)
        return failure_in(err, "--etcd-ca");
    tls_roots_unref(etcd->roots);
    etcd->roots = roots;
    return true;
}

void etcd_free(struct etcd *etcd)
{
    if (etcd == NULL)
        return;
    grpc_channel_close(etcd->channel);
    timer_free(etcd->reconnect);
    tls_roots_unref(etcd->roots);
    tls_identity_free(etcd->identity);
    free(etcd->endpoints);
    free(etcd->prefix);
    free(etcd->ca_file);
    free(etcd->cert_file);
    free(etcd->key_file);
    free(etcd);
}

const char *etcd_prefix(const struct etcd *etcd)
{
    return etcd->prefix;
}

ProtobufCBinaryData etcd_key(const struct etcd *etcd, struct arena *arena, const char *name)
{
    return pb_binary(bytes_of_string(arena_printf(arena, "%s/.%s", etcd->prefix, name)));
}

char *etcd_name(const struct etcd *etcd, struct arena *arena, ProtobufCBinaryData key)
{
    size_t skip = strlen(etcd->prefix) + strlen("/.");

    if (key.len <= skip)
        return arena_strdup(arena, "");
    return arena_printf(arena, "%.*s", (int)(key.len - skip), (const char *)key.data + skip);
}
