#include <signal.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/file_flags.h"
#include "cli/flags.h"
#include "cli/serve_flags.h"
#include "gateway/gateway.h"
#include "jobs/jobs.h"

struct serving {
    struct invocation *cli;
    struct invocation files; /* The settings that the files held at the start. */
    struct gateway_options options;
};

static void configure_log(const char *level_name, bool json)
{
    enum log_level level;

    if (serve_log_level(level_name, &level))
        log_configure(level, json);
}

static bool queue_files(void *arg, struct config *config, struct error *err)
{
    struct invocation *cli = ((struct serving *)arg)->cli;
    size_t count;
    char **paths = flag_list(cli, "config", &count);

    for (size_t i = 0; i < count; i++) {
        if (streq(paths[i], "-"))
            return misuse(cli, err, "--config needs a file or folder that can be read again");
        if (!config_queue(config, paths[i], err))
            return false;
    }
    return true;
}

static bool read_settings(const struct config *config, struct invocation *files, struct error *err)
{
    if (config->peerings.count > 0)
        return failure(err, ERR_INVALID,
                       "%s:%d: a peering block is for \"peerstream apply\"; remove it here",
                       config->peerings.items[0].file, config->peerings.items[0].line);
    return file_flags_read(files, config, serve_flag_check, err) && jobs_check_tasks(config, err);
}

/* Whether the command line or the environment gave it, so that the files have no say. */
static bool is_overridden(const struct serving *serving, const char *name)
{
    return map_get(&serving->cli->values, name) != map_get(&serving->files.values, name);
}

static bool take_settings(void *arg, const struct config *config, struct error *err)
{
    struct serving *serving = arg;
    struct invocation files = { .command = serving->cli->command };
    bool ok = read_settings(config, &files, err);

    if (ok && !is_overridden(serving, "log-level"))
        configure_log(flag_text(&files, "log-level"), flag_is_on(serving->cli, "log-json"));
    for (const struct flag *flag = serve_flags; ok && flag->name != NULL; flag++) {
        if (!streq(flag->name, "log-level") && !is_overridden(serving, flag->name) &&
            file_flags_differ(&files, &serving->files, flag->name))
            log_warn("the setting \"%s\" has changed, which takes a restart", flag->name);
    }
    if (ok)
        file_flags_log_skipped(&files, config);
    invocation_fini(&files);
    return ok;
}

static bool read_addresses(struct invocation *cli, struct gateway_options *options,
                           struct error *err)
{
    const char *advertise = flag_unless_empty(cli, "advertise");
    struct address address;

    options->listen = flag_text(cli, "listen");
    options->http = flag_text(cli, "http");
    options->control = flag_unless_empty(cli, "control");
    options->cluster.advertise = advertise != NULL ? advertise : options->listen;
    if (!address_parse(options->cluster.advertise, &address, err))
        return false;
    if (host_is_wildcard(address.host))
        return misuse(
            cli, err,
            "peers cannot dial %s; give this machine's address with --advertise HOST:PORT",
            options->cluster.advertise);
    options->node_address = flag_unless_empty(cli, "node-address");
    if (options->node_address == NULL)
        options->node_address = arena_strdup(&cli->arena, address.host);
    else if (!address_parse(address_text(options->node_address, 1).text, &address, err) ||
             host_is_wildcard(address.host))
        return misuse(cli, err,
                      "--node-address must be a host name or an IP address, with no port");
    return true;
}

/* NULL for an empty list. */
static const char *joined_flag(struct invocation *cli, const char *name)
{
    size_t count;
    char **items = flag_list(cli, name, &count);
    const char *joined = count > 0 ? items[0] : NULL;

    for (size_t i = 1; i < count; i++)
        joined = arena_printf(&cli->arena, "%s,%s", joined, items[i]);
    return joined;
}

/* A spent token's file may be deleted. A member ignores the empty token that stands in for it, and
 * any other gateway refuses it rather than run alone. */
static bool read_join_token(struct invocation *cli, const char **token, struct error *err)
{
    const char *join = flag_unless_empty(cli, "join");

    *token = join != NULL ? cli_read_secret(cli, join, err) : NULL;
    if (join == NULL || *token != NULL)
        return true;
    if (err->kind != ERR_NOT_FOUND)
        return failure_in(err, "--join");
    log_info("--join: %s; only a gateway that has joined already can do without", err->text);
    *token = "";
    return true;
}

static bool read_cluster(struct invocation *cli, struct cluster_options *options, struct error *err)
{
    const char *datacenter = flag_unless_empty(cli, "datacenter");

    options->data_dir = flag_text(cli, "data-dir");
    if (datacenter != NULL)
        options->datacenter = text_lower(arena_strdup(&cli->arena, datacenter));
    options->node = flag_unless_empty(cli, "node");
    options->authority = (struct authority_options){
        .cert_file = flag_unless_empty(cli, "tls-cert"),
        .key_file = flag_unless_empty(cli, "tls-key"),
        .ca_file = flag_unless_empty(cli, "tls-ca"),
        .leaf_lifetime_ms = flag_duration(cli, "leaf-lifetime"),
    };
    options->etcd = (struct etcd_options){
        .endpoints = joined_flag(cli, "etcd"),
        .prefix = flag_unless_empty(cli, "etcd-prefix"),
        .ca_file = flag_unless_empty(cli, "etcd-ca"),
        .cert_file = flag_unless_empty(cli, "etcd-cert"),
        .key_file = flag_unless_empty(cli, "etcd-key"),
        .no_compaction = flag_is_on(cli, "etcd-no-compaction"),
    };
    return read_join_token(cli, &options->join_token, err);
}

static bool read_peer_token(struct invocation *cli, const char *text, struct peer_token *peer_token,
                            struct error *err)
{
    char *source = arena_strdup(&cli->arena, text);

    peer_token->name = strsep(&source, "=");
    if (is_empty(source) || !text_is_dns_label(peer_token->name))
        return misuse(
            cli, err,
            "--peer takes NAME=@FILE, with a name of lower-case letters, digits and hyphens");
    peer_token->file = source + 1;
    peer_token->token = cli_read_secret(cli, source, err);
    return peer_token->token != NULL || err->kind == ERR_NOT_FOUND ||
           failure_in(err, "--peer %s", peer_token->name);
}

static bool read_peer_tokens(struct invocation *cli, struct gateway_options *options,
                             struct error *err)
{
    char **peers = flag_list(cli, "peer", &options->peer_token_count);
    struct peer_token *peer_tokens =
        ARENA_ARRAY(&cli->arena, struct peer_token, options->peer_token_count);

    options->peer_tokens = peer_tokens;
    for (size_t i = 0; i < options->peer_token_count; i++) {
        if (!read_peer_token(cli, peers[i], &peer_tokens[i], err))
            return false;
        for (size_t j = 0; j < i; j++) {
            if (streq(peer_tokens[j].name, peer_tokens[i].name))
                return misuse(cli, err, "--peer %s is given twice; keep one", peer_tokens[i].name);
        }
    }
    return true;
}

static bool read_tunnels(struct invocation *cli, struct gateway_options *options, struct error *err)
{
    options->tunnels = (struct tunnel_options){
        .max_flows = flag_number(cli, "max-flows"),
        .max_flow_memory = flag_number(cli, "max-flow-memory"),
        .drain_ms = flag_duration(cli, "tunnel-drain"),
        .heartbeat_interval_ms = flag_duration(cli, "heartbeat-interval"),
        .heartbeat_timeout_ms = flag_duration(cli, "heartbeat-timeout"),
    };
    return tunnel_front_options_parse(flag_text(cli, "tunnel-address"),
                                      flag_text(cli, "tunnel-ports"), &options->front, err) ||
           misuse(cli, err, "%s", err->text);
}

static bool read_options(struct invocation *cli, struct gateway_options *options, struct error *err)
{
    options->peerstream = (struct peerstream_options){
        .heartbeat_interval_ms = flag_duration(cli, "heartbeat-interval"),
        .heartbeat_timeout_ms = flag_duration(cli, "heartbeat-timeout"),
        .require_mtls = flag_is_on(cli, "require-mtls"),
        .max_message = flag_number(cli, "max-message"),
        .max_import_count = flag_number(cli, "max-import-count"),
        .max_import_bytes = flag_number(cli, "max-import-bytes"),
        .max_peerings = flag_number(cli, "max-peerings"),
    };
    options->kubernetes = (struct kubernetes_options){
        .config = flag_unless_empty(cli, "kubernetes"),
        .namespaces = joined_flag(cli, "kubernetes-namespaces"),
        .import_namespace = flag_unless_empty(cli, "kubernetes-import-namespace"),
    };
    options->dns.address = flag_unless_empty(cli, "dns");
    options->dns.domain = flag_text(cli, "dns-domain");
    options->failover_peers = flag_list(cli, "failover-peers", &options->failover_peer_count);
    options->admin_token_file = flag_unless_empty(cli, "admin-token-file");
    options->read_token_file = flag_unless_empty(cli, "read-token-file");
    options->http_cert = flag_unless_empty(cli, "http-cert");
    options->http_key = flag_unless_empty(cli, "http-key");
    options->max_blocking = flag_number(cli, "max-blocking-queries");
    options->merge_imports = flag_is_on(cli, "merge-imports");
    options->peer_metrics = !flag_is_on(cli, "no-peer-metrics");
    return read_addresses(cli, options, err) && read_cluster(cli, &options->cluster, err) &&
           read_tunnels(cli, options, err) && read_peer_tokens(cli, options, err);
}

static bool serve(struct serving *serving, struct config *config, struct error *err)
{
    struct invocation *cli = serving->cli;
    bool ok = queue_files(serving, config, err);

    while (ok && config_is_reading(config))
        ok = config_step(config, err);
    if (!ok || !read_settings(config, &serving->files, err))
        return false;
    file_flags_fill(cli, &serving->files);
    if (!serve_flags_check(cli, err))
        return false;
    configure_log(flag_text(cli, "log-level"), flag_is_on(cli, "log-json"));
    file_flags_log_skipped(&serving->files, config);
    if (flag_duration(cli, "heartbeat-timeout") <= flag_duration(cli, "heartbeat-interval"))
        log_warn("--heartbeat-timeout is no longer than --heartbeat-interval, so idle links to "
                 "gateways with these settings will keep dropping");
    if (!read_options(cli, &serving->options, err))
        return false;
    if (gateway_run(&serving->options, config, err))
        return true;
    log_error("%s", err->text);
    *err = (struct error){ 0 };
    return false;
}

static bool run_serve(struct invocation *cli, struct error *err)
{
    struct serving serving = {
        .cli = cli,
        .files = { .command = cli->command },
        .options = { .queue_files = queue_files, .take_settings = take_settings, .arg = &serving },
    };
    struct config config = { 0 };

    signal(SIGHUP, SIG_IGN); /* Until the gateway handles it: an early reload must not be fatal. */
    bool ok = serve(&serving, &config, err);
    config_fini(&config);
    invocation_fini(&serving.files);
    return ok;
}

const struct command serve_commands[] = {
    {
        .name = "serve",
        .summary = "Run a gateway",
        .details = "Each flag can also be a variable, such as PEERSTREAM_DATA_DIR, or a key in a "
                   "--config file, such as data_dir. A flag wins over a variable, and that over a "
                   "file.\nSIGHUP rereads the configuration, certificates and API tokens. SIGTERM "
                   "stops the gateway and keeps its peerings.",
        .example = "peerstream serve --datacenter east\n"
                   "peerstream serve --datacenter east --listen 0.0.0.0:8503 \\\n"
                   "    --advertise east.example.com:8503 --config /etc/peerstream",
        .flags = { serve_flags },
        .from_environment = true,
        .run = run_serve,
    },
    { 0 },
};
