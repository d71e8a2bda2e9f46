#include "gateway/gateway.h"

#include <event2/event.h>
#include <inttypes.h>
#include <signal.h>

#include "api/server.h"
#include "base/log.h"
#include "base/loop.h"
#include "gateway/configurer.h"
#include "gateway/parts.h"
#include "gateway/process.h"
#include "grpc/server.h"
#include "jobs/jobs.h"
#include "peerstream/report.h"
#include "provision/provision.h"
#include "tls/identity.h"

static const int handled_signals[] = { SIGTERM, SIGINT, SIGHUP };

struct gateway {
    const struct gateway_options *options;
    struct parts parts;
    struct access access;
    struct tls_identity *api_identity; /* NULL unless the API and the control port use TLS. */
    struct grpc_server *control_port;
    struct api_server *http;
    struct dns_server *dns;
    struct configurer *configurer;
    struct event *signals[ARRAY_LEN(handled_signals)];
    size_t peer_tokens_checked;
    int holding_up_stop; /* Of the draining and the handing over. */
    bool configured, ready, stopping, failed;
    struct error *err;
};

static void on_fatal(void *arg, const struct error *err)
{
    struct gateway *gateway = arg;

    if (!gateway->stopping && !gateway->failed) {
        *gateway->err = *err;
        gateway->failed = true;
        loop_stop();
    }
}

static void check_peer_tokens(struct gateway *gateway);

static void on_peer_token_read(void *arg, json_t *peering UNUSED, const struct error *err)
{
    struct gateway *gateway = arg;
    const struct peer_token *peer_token =
        &gateway->options->peer_tokens[gateway->peer_tokens_checked++];
    struct error missing;

    if (err != NULL && err->kind == ERR_NOT_FOUND) {
        error_set(&missing, ERR_NOT_FOUND, "--peer %s: not paired yet, and there is no token at %s",
                  peer_token->name, peer_token->file);
        on_fatal(gateway, &missing);
    } else if (!gateway->stopping) {
        check_peer_tokens(gateway);
    }
}

/* The last step of starting. A spent token's file may be deleted, but a mistyped path must not pass
 * in silence. */
static void check_peer_tokens(struct gateway *gateway)
{
    for (; gateway->peer_tokens_checked < gateway->options->peer_token_count;
         gateway->peer_tokens_checked++) {
        const struct peer_token *peer_token =
            &gateway->options->peer_tokens[gateway->peer_tokens_checked];

        if (peer_token->token == NULL) {
            peering_read(gateway->parts.api.peerstream, peer_token->name, on_peer_token_read,
                         gateway);
            return;
        }
    }
    gateway->ready = true;
    log_info("ready");
    process_notify("READY=1");
}

static void on_configured(void *arg, const struct error *err)
{
    struct gateway *gateway = arg;

    if (gateway->configured && err != NULL) {
        log_error("the configuration was not reloaded: %s", err->text);
    } else if (gateway->configured) {
        log_info("reloaded the configuration");
    } else if (err != NULL) {
        on_fatal(gateway, err);
    } else if (!gateway->stopping) {
        gateway->configured = true;
        check_peer_tokens(gateway);
    }
}

static bool load_tokens(struct gateway *gateway, struct error *err)
{
    return access_load(&gateway->access, gateway->options->admin_token_file,
                       gateway->options->read_token_file, err);
}

static bool load_api_identity(struct gateway *gateway, struct error *err)
{
    return gateway->api_identity == NULL ||
           tls_identity_load(gateway->api_identity, gateway->options->http_cert,
                             gateway->options->http_key, NULL, err);
}

/* Each part stands alone, so that a typing error in one file holds back no renewed certificate. */
static void reload(struct gateway *gateway)
{
    struct error err;

    if (!load_tokens(gateway, &err))
        log_error("the API's tokens were not reloaded: %s", err.text);
    if (!load_api_identity(gateway, &err))
        log_error("the API's certificate was not reloaded: %s", err.text);
    if (!cluster_reload(gateway->parts.api.cluster, &err))
        log_error("the certificates were not reloaded: %s", err.text);
    configurer_reload(gateway->configurer);
}

static void on_let_go(void *arg)
{
    struct gateway *gateway = arg;

    if (--gateway->holding_up_stop == 0)
        loop_stop();
}

static void on_signal(evutil_socket_t number, short what UNUSED, void *arg)
{
    struct gateway *gateway = arg;

    if (gateway->stopping)
        return;
    if (number == SIGHUP) {
        reload(gateway);
        return;
    }
    gateway->stopping = true;
    log_info("stopping");
    process_notify("STOPPING=1");
    gateway->holding_up_stop = 2;
    tunnels_drain(gateway->parts.api.tunnels, on_let_go, gateway);
    cluster_hand_over(gateway->parts.api.cluster, on_let_go, gateway);
}

static void watch_signals(struct gateway *gateway)
{
    signal(SIGXFSZ, SIG_IGN); /* A write past the limit on file size then fails like any other. */
    for (size_t i = 0; i < ARRAY_LEN(handled_signals); i++) {
        gateway->signals[i] =
            allocated(evsignal_new(loop_base(), handled_signals[i], on_signal, gateway));
        evsignal_add(gateway->signals[i], NULL);
    }
}

/* What can be judged before the data folder is touched. */
static bool load_credentials(struct gateway *gateway, struct error *err)
{
    const struct gateway_options *options = gateway->options;

    if (options->http_cert != NULL)
        gateway->api_identity = tls_identity_new();
    return load_tokens(gateway, err) && load_api_identity(gateway, err) &&
           access_may_listen(&gateway->access, "--http", options->http, err) &&
           (options->control == NULL ||
            access_may_listen(&gateway->access, "--control", options->control, err));
}

/* A flow comes from this host, and must not pass for the operator where that is all it takes. */
static void shut_out_flows(struct gateway *gateway, int fd, const char *what)
{
    if (!access_needs_token(&gateway->access))
        tunnels_guard_socket(gateway->parts.api.tunnels, fd, what);
}

static bool open_http(struct gateway *gateway, struct error *err)
{
    const struct api_options options = {
        .address = gateway->options->http,
        .access = &gateway->access,
        .tls = gateway->api_identity,
        .max_blocking = gateway->options->max_blocking,
        .peer_metrics = gateway->options->peer_metrics,
    };

    gateway->http = api_server_new(&options, &gateway->parts.api, err);
    if (gateway->http == NULL)
        return false;
    shut_out_flows(gateway, api_server_socket(gateway->http), "the API");
    return true;
}

static bool open_dns(struct gateway *gateway, struct error *err)
{
    if (gateway->options->dns.address == NULL)
        return true;
    gateway->dns = dns_server_new(&gateway->options->dns, gateway->parts.api.catalog,
                                  gateway->parts.api.cluster, err);
    return gateway->dns != NULL || failure_in(err, "--dns");
}

static bool open_control(struct gateway *gateway, struct error *err)
{
    if (gateway->options->control == NULL)
        return true;
    gateway->control_port = grpc_server_new(gateway->options->control, gateway->api_identity, err);
    if (gateway->control_port == NULL)
        return failure_in(err, "--control");
    grpc_server_ask_no_certificates(gateway->control_port);
    shut_out_flows(gateway, grpc_server_socket(gateway->control_port), "the control port");

    const struct rpc_port port = { .server = gateway->control_port,
                                   .cluster = gateway->parts.api.cluster,
                                   .auth = gateway->parts.api.auth,
                                   .listeners = tunnel_front_listeners(gateway->parts.api.front) };
    provisioner_serve(gateway->parts.api.provisioner, &port);
    jobs_serve(gateway->parts.api.jobs, &port);
    return true;
}

static bool pair_by_tokens(struct gateway *gateway, struct error *err)
{
    for (size_t i = 0; i < gateway->options->peer_token_count; i++) {
        const struct peer_token *peer_token = &gateway->options->peer_tokens[i];

        if (peer_token->token != NULL &&
            !peerstream_keep_paired(gateway->parts.api.peerstream, peer_token->name,
                                    peer_token->token, err))
            return failure_in(err, "--peer %s", peer_token->name);
    }
    return true;
}

static void log_start(const struct gateway *gateway, uint64_t file_limit)
{
    const struct gateway_options *options = gateway->options;

    log_info("peerstream %s: node %s of datacenter %s, data in %s, up to %" PRIu64 " open files",
             PEERSTREAM_VERSION, cluster_self(gateway->parts.api.cluster)->node,
             cluster_datacenter(gateway->parts.api.cluster), options->cluster.data_dir, file_limit);
    log_info("listening for peers on %s, advertised as %s", options->listen,
             options->cluster.advertise);
    log_info("serving the API on %s://%s", options->http_cert ? "https" : "http", options->http);
    if (options->dns.address != NULL)
        log_info("serving DNS on %s", options->dns.address);
    if (options->control != NULL)
        log_info("serving the provisioner on %s", options->control);
}

static bool start(struct gateway *gateway, struct config *config, struct error *err)
{
    uint64_t file_limit = process_raise_file_limit();

    watch_signals(gateway);
    if (!load_credentials(gateway, err) ||
        !parts_create(&gateway->parts, gateway->options, &gateway->access, err))
        return false;
    gateway->configurer =
        configurer_new(gateway->options, &gateway->parts.api, on_configured, gateway);
    if (!open_http(gateway, err) || !open_dns(gateway, err) || !open_control(gateway, err) ||
        !pair_by_tokens(gateway, err) ||
        !cluster_start(gateway->parts.api.cluster, gateway->parts.peering_port, on_fatal, gateway,
                       err))
        return false;
    log_start(gateway, file_limit);
    configurer_apply(gateway->configurer, config);
    return true;
}

static void take_apart(struct gateway *gateway)
{
    gateway->stopping = true;
    grpc_server_free(gateway->control_port);
    parts_stop(&gateway->parts);
    api_server_free(gateway->http);
    dns_server_free(gateway->dns);
    parts_free(&gateway->parts);
    configurer_free(gateway->configurer);
    if (gateway->api_identity != NULL)
        tls_identity_free(gateway->api_identity);
}

/* Freeing an event restores its signal's default, which would make a second SIGTERM fatal. */
static void forget_signals(struct gateway *gateway)
{
    sigset_t blocked;

    sigemptyset(&blocked);
    for (size_t i = 0; i < ARRAY_LEN(handled_signals); i++)
        sigaddset(&blocked, handled_signals[i]);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    for (size_t i = 0; i < ARRAY_LEN(handled_signals); i++)
        event_free(gateway->signals[i]);
}

bool gateway_run(const struct gateway_options *options, struct config *config, struct error *err)
{
    struct gateway gateway = { .options = options,
                               .parts.api.configured = &gateway.ready,
                               .err = err };

    if (!start(&gateway, config, err))
        gateway.failed = true;
    if (!gateway.failed)
        loop_run();
    take_apart(&gateway);
    forget_signals(&gateway);
    return !gateway.failed;
}
