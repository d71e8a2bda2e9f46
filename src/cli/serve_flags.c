#include "cli/serve_flags.h"

#include <strings.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/text.h"

const struct flag serve_flags[] = {
    { "datacenter", "NAME", .help = "This cluster's name (default: as at the last start, or dc1)" },
    { "node", "NAME",
      .help = "This gateway's name (default: as at the last start, or the host name)" },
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
    { "merge-imports", .help = "Answer reads that name no peer as NAME.failover.consul does",
      .kind = FLAG_SWITCH },
    { "tunnel-address", "HOST", "Where the ports of peerings with --use-tunnels listen",
      .fallback = "127.0.0.1" },
    { "tunnel-ports", "FIRST-LAST", "The range that those ports come from",
      .fallback = "20000-29999" },
    { "tunnel-drain", "DURATION", "How long open flows may go on after SIGTERM", FLAG_DURATION,
      .fallback = "10s" },
    { "kubernetes", "KUBECONFIG",
      .help = "Register a Kubernetes cluster's annotated Services; in a pod, say in-cluster" },
    { "kubernetes-namespaces", "A,B", "The namespaces to watch for those, or * for all",
      .kind = FLAG_LIST },
    { "kubernetes-import-namespace", "NAMESPACE", .help = "Make a Service here for each import" },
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
    { "max-flows", "COUNT", "The most open flows from one peer", FLAG_NUMBER, .fallback = "10000" },
    { "max-flow-memory", "BYTES", "The most that all flows may hold", FLAG_NUMBER,
      .fallback = "256MiB" },
    { "max-blocking-queries", "COUNT", "The most HTTP requests that wait at once", FLAG_NUMBER,
      .fallback = "10000" },
    { "no-peer-metrics", .help = "Leave the series for each peer out of /metrics",
      .kind = FLAG_SWITCH },
    { "log-level", "LEVEL", "debug, info, warn or error", .fallback = "info" },
    { "log-json", .help = "Log one JSON object a line", .kind = FLAG_SWITCH },
    { 0 },
};

const char *flag_unless_empty(const struct invocation *cli, const char *name)
{
    return is_empty(flag_text(cli, name)) ? NULL : flag_text(cli, name);
}

bool serve_log_level(const char *name, enum log_level *level)
{
    /* Consul's files have these too. */
    if (strcasecmp(name, "trace") == 0)
        name = "debug";
    else if (strcasecmp(name, "err") == 0)
        name = "error";
    return log_level_parse(name, level);
}

static bool is_datacenter_in_any_case(const char *text)
{
    char *lower = text_lower(xstrdup(text));
    bool valid = text_is_datacenter(lower);

    free(lower);
    return valid;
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

bool serve_flag_check(const struct invocation *cli, const struct flag *flag, struct error *err)
{
    const char *text = flag_unless_empty(cli, flag->name);
    struct address address;
    enum log_level level;

    /* An empty value would pass for none, and so silently pick the default. */
    bool has_default = flag->fallback != NULL || streq(flag->name, "datacenter");
    if (text == NULL)
        return !has_default || flag_text(cli, flag->name) == NULL ||
               failure(err, ERR_INVALID, "must not be empty");
    if (streq(flag->name, "datacenter") && !is_datacenter_in_any_case(text))
        return failure(err, ERR_INVALID, "must be up to 63 letters, digits, '-' and '_'");
    if (streq(flag->name, "log-level") && !serve_log_level(text, &level))
        return failure(err, ERR_INVALID, "must be debug, info, warn or error");
    if (streq(flag->name, "leaf-lifetime") && flag_duration(cli, flag->name) < SECOND)
        return failure(err, ERR_INVALID, "must be at least 1s");
    if (streq(flag->name, "failover-peers"))
        return check_peer_names(cli, flag->name, err);
    if (text_has_suffix(flag->name, "-token-file"))
        return check_not_a_token(text, err);
    if (streq(flag->name, "max-flow-memory") && flag_number(cli, flag->name) < MIB)
        return failure(err, ERR_INVALID, "must be at least 1MiB");
    if (streq(flag->name, "tunnel-drain"))
        return true;
    if (flag->kind == FLAG_NUMBER || flag->kind == FLAG_DURATION)
        return flag_number(cli, flag->name) > 0 || failure(err, ERR_INVALID, "must be above zero");
    return flag->value == NULL || !streq(flag->value, "HOST:PORT") ||
           address_parse(text, &address, err);
}

static bool given_together(struct invocation *cli, const char *a, const char *b, struct error *err)
{
    bool has_a = flag_unless_empty(cli, a) != NULL, has_b = flag_unless_empty(cli, b) != NULL;

    return has_a == has_b || misuse(cli, err, "--%s needs --%s too", has_a ? a : b, has_a ? b : a);
}

bool serve_flags_check(struct invocation *cli, struct error *err)
{
    for (const struct flag *flag = serve_flags; flag->name != NULL; flag++) {
        if (!serve_flag_check(cli, flag, err))
            return misuse(cli, err, "--%s: %s", flag->name, err->text);
    }
    return given_together(cli, "tls-cert", "tls-key", err) &&
           given_together(cli, "tls-cert", "tls-ca", err) &&
           given_together(cli, "http-cert", "http-key", err) &&
           given_together(cli, "etcd-cert", "etcd-key", err);
}
