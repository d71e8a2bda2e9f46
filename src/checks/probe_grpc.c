/* Passes if gRPC's standard health service says SERVING. */
#include "checks/probe_kind.h"
#include "grpc/unary.h"
#include "health.pb-c.h"
#include "tls/identity.h"

#define MAX_REPLY KIB

struct grpc {
    struct tls_identity *anonymous; /* NULL without TLS. */
    struct grpc_channel *channel;
    struct grpc_unary *call;
};

static void stop(struct probe *probe)
{
    const struct grpc *grpc = probe->state;

    grpc_unary_cancel(grpc->call);
    grpc_channel_close(grpc->channel);
    tls_identity_free(grpc->anonymous);
}

static void on_reply(void *arg, const struct grpc_status *status, const void *message)
{
    struct probe *probe = arg;
    struct grpc *grpc = probe->state;
    const Health__Reply *reply = message;

    grpc->call = NULL;
    if (reply == NULL && !status->from_peer && status->message != NULL)
        probe_fail_connection(probe, status->message);
    else if (reply == NULL)
        probe_finish(probe, HEALTH_CRITICAL, "%s: %s", grpc_code_name(status->code),
                     status->message != NULL ? status->message : "");
    else if (reply->status == HEALTH__REPLY__STATUS__STATUS_SERVING)
        probe_finish(probe, HEALTH_PASSING, "SERVING");
    else if (reply->status == HEALTH__REPLY__STATUS__STATUS_NOT_SERVING)
        probe_finish(probe, HEALTH_CRITICAL, "NOT_SERVING");
    else
        probe_finish(probe, HEALTH_CRITICAL, "the server does not know the service's status");
}

static void call(struct probe *probe, const char *address, char *service)
{
    const Stored__Probe *definition = probe->definition;
    struct grpc *grpc = probe->state;
    Health__Request message = HEALTH__REQUEST__INIT;
    struct grpc_channel_options options = {
        .address = address,
        .server_name = is_empty(definition->tls_server_name) ? NULL : definition->tls_server_name,
        .connect_timeout_ms = 2 * probe_timeout(probe), /* The probe's own comes first. */
        .max_message = MAX_REPLY,
    };
    const struct grpc_unary_request request = {
        .path = "/grpc.health.v1.Health/Check",
        .message = &message,
        .reply_type = &health__reply__descriptor,
    };

    if (definition->use_tls) {
        options.identity = grpc->anonymous = tls_identity_new();
        options.roots = probe_roots(probe);
    }
    message.service = service;
    grpc->channel = grpc_channel_open(&options, NULL, NULL);
    grpc->call = grpc_unary_start(grpc->channel, &request, on_reply, probe);
}

void probe_start_grpc(struct probe *probe)
{
    char *service = arena_strdup(&probe->arena, probe->definition->target);
    const char *target = strsep(&service, "/");

    probe->state = ARENA_NEW(&probe->arena, struct grpc);
    probe->stop = stop;
    probe->label = arena_printf(&probe->arena, "gRPC %s", probe->definition->target);
    call(probe, target, service != NULL ? service : "");
}
