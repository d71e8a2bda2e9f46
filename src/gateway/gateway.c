#include "gateway/gateway.h"

#include <event2/event.h>
#include <inttypes.h>
#include <signal.h>

#include "api/server.h"
#include "auth/auth.h"
#include "base/log.h"
#include "base/loop.h"
#include "catalog/views.h"
#include "checks/agent.h"
#include "gateway/configurer.h"
#include "gateway/process.h"
#include "grpc/channel.h"
#include "grpc/server.h"
#include "jobs/jobs.h"
#include "peerstream/report.h"
#include "provision/provision.h"
#include "tls/identity.h"

static const int handled_signals[] = { SIGTERM, SIGINT, SIGHUP };

struct gateway {
    const struct gateway_options *options;
    struct api parts;
    struct access access;
    struct tls_identity *api_identity; /* NULL unless the API and the control port use TLS. */
    struct grpc_server *peering_port, *control_port;
    struct api_server *http;
    struct dns_server *dns;
    struct configurer *configurer;
    struct event *signals[ARRAY_LEN(handled_signals)];
    size_t peer_tokens_checked;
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
            peering_read(gateway->parts.peerstream, peer_token->name, on_peer_token_read, gateway);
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
    const struct gateway_options *options = gateway->options;
    struct config config = { 0 };
    struct error err;

    if (!load_tokens(gateway, &err))
        log_error("the API's tokens were not reloaded: %s", err.text);
    if (!load_api_identity(gateway, &err))
        log_error("the API's certificate was not reloaded: %s", err.text);
    if (!cluster_reload(gateway->parts.cluster, &err))
        log_error("the certificates were not reloaded: %s", err.text);
    if (options->reread(options->arg, &config, &err))
        configurer_apply(gateway->configurer, &config);
    else
        log_error("the configuration was not reloaded: %s", err.text);
    config_fini(&config);
}

static void on_handed_over(void *arg UNUSED)
{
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
    cluster_hand_over(gateway->parts.cluster, on_handed_over, gateway);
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

static bool create_parts(struct gateway *gateway, struct error *err)
{
    const struct gateway_options *options = gateway->options;
    struct api *parts = &gateway->parts;

    parts->db = db_new();
    parts->catalog = catalog_new(parts->db);
    catalog_set_failover(parts->catalog, options->dns.failover_peers,
                         options->dns.failover_peer_count, options->merge_imports);
    parts->auth = auth_new(parts->db, parts->catalog, &gateway->access);
    parts->cluster = cluster_new(&options->cluster, parts->db, parts->catalog, err);
    if (parts->cluster == NULL)
        return false;
    auth_reserve_nodes(parts->auth, cluster_has_node, parts->cluster);
    parts->kubernetes =
        kubernetes_new(&options->kubernetes, parts->db, parts->catalog, parts->cluster, err);
    if (parts->kubernetes == NULL)
        return false;
    gateway->peering_port = grpc_server_new(
        options->listen, authority_identity(cluster_authority(parts->cluster)), err);
    if (gateway->peering_port == NULL)
        return failure_in(err, "--listen");
    parts->peerstream = peerstream_new(&options->peerstream, parts->db, parts->catalog,
                                       parts->cluster, gateway->peering_port);
    parts->agent = agent_new(options->node_address, parts->db, parts->catalog, parts->cluster);
    parts->provisioner =
        provisioner_new(parts->db, parts->catalog, parts->cluster, parts->peerstream);
    parts->jobs = jobs_new(parts->db, parts->catalog, parts->cluster);
    gateway->configurer = configurer_new(parts, on_configured, gateway);
    return true;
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

    gateway->http = api_server_new(&options, &gateway->parts, err);
    return gateway->http != NULL || failure_in(err, "--http");
}

static bool open_dns(struct gateway *gateway, struct error *err)
{
    if (gateway->options->dns.address == NULL)
        return true;
    gateway->dns =
        dns_server_new(&gateway->options->dns, gateway->parts.catalog, gateway->parts.cluster, err);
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

    const struct rpc_port port = { .server = gateway->control_port,
                                   .cluster = gateway->parts.cluster,
                                   .access = &gateway->access };
    provisioner_serve(gateway->parts.provisioner, &port);
    jobs_serve(gateway->parts.jobs, &port);
    return true;
}

static bool enrol(struct gateway *gateway, struct error *err)
{
    for (size_t i = 0; i < gateway->options->peer_token_count; i++) {
        const struct peer_token *peer_token = &gateway->options->peer_tokens[i];

        if (peer_token->token != NULL &&
            !peerstream_enrol(gateway->parts.peerstream, peer_token->name, peer_token->token, err))
            return failure_in(err, "--peer %s", peer_token->name);
    }
    return true;
}

static void log_start(const struct gateway *gateway, uint64_t file_limit)
{
    const struct gateway_options *options = gateway->options;

    log_info("peerstream %s: node %s of datacenter %s, data in %s, up to %" PRIu64 " open files",
             PEERSTREAM_VERSION, cluster_self(gateway->parts.cluster)->node,
             cluster_datacenter(gateway->parts.cluster), options->cluster.data_dir, file_limit);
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
    if (!load_credentials(gateway, err) || !create_parts(gateway, err) ||
        !open_http(gateway, err) || !open_dns(gateway, err) || !open_control(gateway, err) ||
        !enrol(gateway, err) ||
        !cluster_start(gateway->parts.cluster, gateway->peering_port, on_fatal, gateway, err))
        return false;
    log_start(gateway, file_limit);
    configurer_apply(gateway->configurer, config);
    return true;
}

/* Ends all that waits, while every part is still there to hear of it. */
static void stop(struct gateway *gateway)
{
    gateway->stopping = true;
    if (gateway->parts.peerstream != NULL)
        peerstream_stop(gateway->parts.peerstream);
    grpc_server_free(gateway->control_port);
    if (gateway->parts.cluster != NULL)
        cluster_stop(gateway->parts.cluster);
    if (gateway->parts.db != NULL)
        db_close(gateway->parts.db);
}

static void free_parts(struct gateway *gateway)
{
    struct api *parts = &gateway->parts;

    api_server_free(gateway->http);
    dns_server_free(gateway->dns);
    grpc_server_free(gateway->peering_port);
    if (parts->peerstream != NULL) {
        agent_free(parts->agent);
        jobs_free(parts->jobs);
        provisioner_free(parts->provisioner);
        peerstream_free(parts->peerstream);
    }
    configurer_free(gateway->configurer);
    kubernetes_free(parts->kubernetes);
    cluster_free(parts->cluster);
    grpc_channels_flush();
    if (parts->db != NULL) {
        auth_free(parts->auth);
        catalog_free(parts->catalog);
        db_free(parts->db);
    }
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
    struct gateway gateway = { .options = options, .parts.configured = &gateway.ready, .err = err };

    if (!start(&gateway, config, err))
        gateway.failed = true;
    if (!gateway.failed)
        loop_run();
    stop(&gateway);
    free_parts(&gateway);
    forget_signals(&gateway);
    return !gateway.failed;
}
