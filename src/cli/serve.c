#include <signal.h>
#include <strings.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/file_flags.h"
#include "cli/flags.h"
#include "gateway/gateway.h"
#include "provision/provision.h"

static const struct flag serve_flags[] = {
    { "datacenter", "NAME", .help = "This cluster's name (default: as at the last start, or dc1)" },
    { "node", "NAME", .help = "This gateway's name (default: the host name at first start)" },
    { "data-dir", "DIR", "Where its state is kept", .fallback = "./peerstream-data" },
    { "config", "FILE|DIR", "Settings, services, exports and tasks, in JSON or HCL",
      .kind = FLAG_REPEATED },
    { "listen", "HOST:PORT", "Where peers and members connect", .fallback = "127.0.0.1:8503" },
    { "advertise", "HOST:PORT",
      .help = "What peers and members dial (default: --listen, unless that is a wildcard)" },
    { "node-address", "HOST",
      .help = "What a service without an address gets (default: the advertised host)" },
    { "peer", "NAME=@FILE", "Pair by the token in FILE, in the background, unless paired already",
      .kind = FLAG_REPEATED },
    { "heartbeat-interval", "DURATION", "Between heartbeats to each peer", FLAG_DURATION,
      .fallback = "15s" },
    { "heartbeat-timeout", "DURATION", "Silence after which a link counts as lost", FLAG_DURATION,
      .fallback = "45s" },
    { "require-mtls", .help = "Refuse every peer that has no client certificate",
      .kind = FLAG_SWITCH },
    { "tls-cert", "FILE",
      .help = "Your own certificate for peerings, in place of the built-in authority" },
    { "tls-key", "FILE", .help = "The key of --tls-cert" },
    { "tls-ca", "FILE", .help = "The roots that --tls-cert leads to, which tokens carry" },
    { "leaf-lifetime", "DURATION", "Of the certificates that the built-in authority issues",
      FLAG_DURATION, .fallback = "72h" },
    { "http", "HOST:PORT", "The HTTP API; off loopback it needs tokens",
      .fallback = "127.0.0.1:8500" },
    { "control", "HOST:PORT", .help = "The gRPC port for plan, apply and workers (default: off)" },
    { "admin-token-file", "FILE",
      .help = "Holds the token that may do anything, on --http and --control" },
    { "read-token-file", "FILE", .help = "Holds the token that may only read" },
    { "http-cert", "FILE", .help = "Serve --http and --control over TLS, with this certificate" },
    { "http-key", "FILE", .help = "The key of --http-cert" },
    { "dns", "HOST:PORT", .help = "Serve DNS here, on UDP and TCP (default: off)" },
    { "dns-domain", "DOMAIN", "The domain that --dns answers for", .fallback = "consul" },
    { "failover-peers", "A,B", "The peers that NAME.failover.consul falls back on, in order",
      .kind = FLAG_LIST },
    { "etcd", "URL,URL", "Be the first member of a cluster that keeps its state in this etcd",
      .kind = FLAG_LIST },
    { "join", "TOKEN|@FILE", .help = "Join a cluster, by a token from \"cluster join-token\"" },
    { "etcd-prefix", "PREFIX", .help = "Of the cluster's keys (default: /peerstream/DATACENTER)" },
    { "etcd-ca", "FILE", .help = "The roots to verify etcd by (default: the system's)" },
    { "etcd-cert", "FILE", .help = "A client certificate for etcd" },
    { "etcd-key", "FILE", .help = "The key of --etcd-cert" },
    { "etcd-no-compaction", .help = "Leave compacting a shared etcd to its owner",
      .kind = FLAG_SWITCH },
    { "max-message", "BYTES", "The largest gRPC message from a peer", FLAG_NUMBER,
      .fallback = "32MiB" },
    { "max-import-count", "COUNT", "The most instances, or services, from one peer", FLAG_NUMBER,
      .fallback = "200000" },
    { "max-import-bytes", "BYTES", "The most that one peer's imports may take", FLAG_NUMBER,
      .fallback = "256MiB" },
    { "max-peerings", "COUNT", "The most peerings", FLAG_NUMBER, .fallback = "50000" },
    { "max-blocking-queries", "COUNT", "The most HTTP requests that wait at once", FLAG_NUMBER,
      .fallback = "10000" },
    { "no-peer-metrics", .help = "Leave the series for each peer out of /metrics",
      .kind = FLAG_SWITCH },
    { "log-level", "LEVEL", "debug, info, warn or error", .fallback = "info" },
    { "log-json", .help = "Log one JSON object a line", .kind = FLAG_SWITCH },
    { 0 },
};

struct serving {
    struct invocation *cli;
    struct invocation files; /* The settings that the files held at the start. */
    struct gateway_options options;
};

/* An empty value turns off what a file or the environment turned on. */
static const char *optional(const struct invocation *cli, const char *name)
{
    return is_empty(flag_text(cli, name)) ? NULL : flag_text(cli, name);
}

static bool parse_log_level(const char *name, enum log_level *level)
{
    /* Consul's files have these too. */
    if (strcasecmp(name, "trace") == 0)
        name = "debug";
    else if (strcasecmp(name, "err") == 0)
        name = "error";
    return log_level_parse(name, level);
}

static void configure_log(const char *level_name, bool json)
{
    enum log_level level;

    if (parse_log_level(level_name, &level))
        log_configure(level, json);
}

static bool check_peer_names(const struct invocation *cli, const char *flag, struct error *err)
{
    size_t count;
    char **names = flag_list(cli, flag, &count);

    for (size_t i = 0; i < count; i++) {
        if (!text_is_dns_label(names[i]))
            return failure(err, ERR_INVALID,
                           "\"%.40s\" is not a peer's name: lower-case letters, digits and hyphens",
                           names[i]);
    }
    return true;
}

static bool check_flag(const struct invocation *cli, const struct flag *flag, struct error *err)
{
    const char *text = optional(cli, flag->name);
    struct address address;
    enum log_level level;

    /* An empty value would pass for none, and so silently pick the default. */
    bool has_default = flag->fallback != NULL || streq(flag->name, "datacenter");
    if (text == NULL)
        return !has_default || flag_text(cli, flag->name) == NULL ||
               failure(err, ERR_INVALID, "must not be empty");
    if (streq(flag->name, "datacenter") && !text_is_datacenter(text))
        return failure(err, ERR_INVALID,
                       "must be up to 63 lower-case letters, digits, '-' and '_'");
    if (streq(flag->name, "log-level") && !parse_log_level(text, &level))
        return failure(err, ERR_INVALID, "must be debug, info, warn or error");
    if (streq(flag->name, "leaf-lifetime") && flag_duration(cli, flag->name) < SECOND)
        return failure(err, ERR_INVALID, "must be at least 1s");
    if (streq(flag->name, "failover-peers"))
        return check_peer_names(cli, flag->name, err);
    if (text_has_suffix(flag->name, "-token-file"))
        return check_not_a_token(text, err);
    if (flag->kind == FLAG_NUMBER || flag->kind == FLAG_DURATION)
        return flag_number(cli, flag->name) > 0 || failure(err, ERR_INVALID, "must be above zero");
    return flag->value == NULL || !streq(flag->value, "HOST:PORT") ||
           address_parse(text, &address, err);
}

static bool load_config(struct invocation *cli, struct config *config, struct invocation *files,
                        struct error *err)
{
    size_t count;
    char **paths = flag_list(cli, "config", &count);

    for (size_t i = 0; i < count; i++) {
        if (streq(paths[i], "-"))
            return misuse(cli, err, "--config needs a file or folder that can be read again");
        if (!config_load(config, paths[i], err))
            return false;
    }
    if (config->peerings.count > 0)
        return failure(err, ERR_INVALID,
                       "%s:%d: a peering block is for \"peerstream apply\"; remove it here",
                       config->peerings.items[0].file, config->peerings.items[0].line);
    return file_flags_read(files, config, check_flag, err) && provision_check_tasks(config, err);
}

/* Whether the command line or the environment gave it, so that the files have no say. */
static bool is_overridden(const struct serving *serving, const char *name)
{
    return map_get(&serving->cli->values, name) != map_get(&serving->files.values, name);
}

static bool reread(void *arg, struct config *config, struct error *err)
{
    struct serving *serving = arg;
    struct invocation files = { .command = serving->cli->command };
    bool ok = load_config(serving->cli, config, &files, err);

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

static bool given_together(struct invocation *cli, const char *a, const char *b, struct error *err)
{
    bool has_a = optional(cli, a) != NULL, has_b = optional(cli, b) != NULL;

    return has_a == has_b || misuse(cli, err, "--%s needs --%s too", has_a ? a : b, has_a ? b : a);
}

static bool check_flags(struct invocation *cli, struct error *err)
{
    for (const struct flag *flag = serve_flags; flag->name != NULL; flag++) {
        if (!check_flag(cli, flag, err))
            return misuse(cli, err, "--%s: %s", flag->name, err->text);
    }
    return given_together(cli, "tls-cert", "tls-key", err) &&
           given_together(cli, "tls-cert", "tls-ca", err) &&
           given_together(cli, "http-cert", "http-key", err) &&
           given_together(cli, "etcd-cert", "etcd-key", err);
}

static bool read_addresses(struct invocation *cli, struct gateway_options *options,
                           struct error *err)
{
    const char *advertise = optional(cli, "advertise");
    struct address address;

    options->listen = flag_text(cli, "listen");
    options->http = flag_text(cli, "http");
    options->control = optional(cli, "control");
    options->cluster.advertise = advertise != NULL ? advertise : options->listen;
    if (!address_parse(options->cluster.advertise, &address, err))
        return false;
    if (host_is_wildcard(address.host))
        return misuse(
            cli, err,
            "peers cannot dial %s; give this machine's address with --advertise HOST:PORT",
            options->cluster.advertise);
    options->node_address = optional(cli, "node-address");
    if (options->node_address == NULL)
        options->node_address = arena_strdup(&cli->arena, address.host);
    else if (!address_parse(address_text(options->node_address, 1).text, &address, err) ||
             host_is_wildcard(address.host))
        return misuse(cli, err,
                      "--node-address must be a host name or an IP address, with no port");
    return true;
}

static const char *etcd_endpoints(struct invocation *cli)
{
    size_t count;
    char **urls = flag_list(cli, "etcd", &count);
    const char *joined = count > 0 ? urls[0] : NULL;

    for (size_t i = 1; i < count; i++)
        joined = arena_printf(&cli->arena, "%s,%s", joined, urls[i]);
    return joined;
}

/* A spent token's file may be deleted. A member ignores the empty token that stands in for it, and
 * any other gateway refuses it rather than run alone. */
static bool read_join_token(struct invocation *cli, const char **token, struct error *err)
{
    const char *join = optional(cli, "join");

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
    options->data_dir = flag_text(cli, "data-dir");
    options->datacenter = optional(cli, "datacenter");
    options->node = optional(cli, "node");
    options->authority = (struct authority_options){
        .cert_file = optional(cli, "tls-cert"),
        .key_file = optional(cli, "tls-key"),
        .ca_file = optional(cli, "tls-ca"),
        .leaf_lifetime_ms = flag_duration(cli, "leaf-lifetime"),
    };
    options->etcd = (struct etcd_options){
        .endpoints = etcd_endpoints(cli),
        .prefix = optional(cli, "etcd-prefix"),
        .ca_file = optional(cli, "etcd-ca"),
        .cert_file = optional(cli, "etcd-cert"),
        .key_file = optional(cli, "etcd-key"),
        .no_compaction = flag_is_on(cli, "etcd-no-compaction"),
    };
    return read_join_token(cli, &options->join_token, err);
}

static bool read_enrolment(struct invocation *cli, const char *text, struct enrolment *enrolment,
                           struct error *err)
{
    char *source = arena_strdup(&cli->arena, text);

    enrolment->name = strsep(&source, "=");
    if (is_empty(source) || !text_is_dns_label(enrolment->name))
        return misuse(
            cli, err,
            "--peer takes NAME=@FILE, with a name of lower-case letters, digits and hyphens");
    enrolment->file = source + 1;
    enrolment->token = cli_read_secret(cli, source, err);
    return enrolment->token != NULL || err->kind == ERR_NOT_FOUND ||
           failure_in(err, "--peer %s", enrolment->name);
}

static bool read_enrolments(struct invocation *cli, struct gateway_options *options,
                            struct error *err)
{
    char **peers = flag_list(cli, "peer", &options->enrolment_count);
    struct enrolment *enrolments =
        ARENA_ARRAY(&cli->arena, struct enrolment, options->enrolment_count);

    options->enrolments = enrolments;
    for (size_t i = 0; i < options->enrolment_count; i++) {
        if (!read_enrolment(cli, peers[i], &enrolments[i], err))
            return false;
        for (size_t j = 0; j < i; j++) {
            if (streq(enrolments[j].name, enrolments[i].name))
                return misuse(cli, err, "--peer %s is given twice; keep one", enrolments[i].name);
        }
    }
    return true;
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
    options->dns.address = optional(cli, "dns");
    options->dns.domain = flag_text(cli, "dns-domain");
    options->dns.failover_peers =
        flag_list(cli, "failover-peers", &options->dns.failover_peer_count);
    options->admin_token_file = optional(cli, "admin-token-file");
    options->read_token_file = optional(cli, "read-token-file");
    options->http_cert = optional(cli, "http-cert");
    options->http_key = optional(cli, "http-key");
    options->max_blocking = flag_number(cli, "max-blocking-queries");
    options->peer_metrics = !flag_is_on(cli, "no-peer-metrics");
    return read_addresses(cli, options, err) && read_cluster(cli, &options->cluster, err) &&
           read_enrolments(cli, options, err);
}

static bool serve(struct serving *serving, struct config *config, struct error *err)
{
    struct invocation *cli = serving->cli;

    if (!load_config(cli, config, &serving->files, err))
        return false;
    file_flags_fill(cli, &serving->files);
    if (!check_flags(cli, err))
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
        .options = { .reread = reread, .arg = &serving },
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
