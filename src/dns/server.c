#include "dns/server.h"

#include "base/arena.h"
#include "base/text.h"
#include "base/turns.h"
#include "cluster/cluster.h"
#include "dns/index.h"
#include "dns/transport.h"
#include "dns/zone.h"

/* Leaves room for the longest name that we put before it, and keeps a refusal within 512 bytes. */
#define MAX_DOMAIN 100

struct dns_server {
    struct dns_zone zone;
    const struct catalog *catalog;
    const struct cluster *cluster;
    struct dns_transport *transport;
    struct arena arena;
};

static void respond(void *arg, struct bytes query, bool over_tcp, struct buffer *reply)
{
    struct dns_server *server = arg;

    turn_note_work("answering DNS");
    server->zone.catalog = cluster_is_ready(server->cluster) ? server->catalog : NULL;
    server->zone.datacenter = cluster_datacenter(server->cluster);
    server->zone.node = cluster_self(server->cluster)->node;
    dns_zone_respond(&server->zone, query, over_tcp, reply);
}

static bool set_domain(struct dns_server *server, const char *given, struct error *err)
{
    char *domain = text_lower(arena_strdup(&server->arena, given));
    bool valid = strlen(domain) <= MAX_DOMAIN;

    if (text_has_suffix(domain, "."))
        domain[strlen(domain) - 1] = '\0';
    for (char *rest = arena_strdup(&server->arena, domain); rest != NULL && valid;)
        valid = text_is_dns_label(strsep(&rest, "."));
    server->zone.domain = domain;
    return valid || failure(err, ERR_INVALID,
                            "\"%.80s\" is not a DNS domain; use at most %d letters, digits, "
                            "hyphens and dots, as in \"consul\"",
                            given, MAX_DOMAIN);
}

struct dns_server *dns_server_new(const struct dns_options *options, struct catalog *catalog,
                                  const struct cluster *cluster, struct error *err)
{
    struct dns_server *server = NEW(struct dns_server);

    server->catalog = catalog;
    server->cluster = cluster;
    if (set_domain(server, options->domain, err))
        server->transport = dns_transport_new(options->address, respond, server, err);
    if (server->transport == NULL) {
        dns_server_free(server);
        return NULL;
    }
    server->zone.index = dns_index_new(catalog);
    return server;
}

void dns_server_free(struct dns_server *server)
{
    if (server == NULL)
        return;
    dns_transport_free(server->transport);
    dns_index_free(server->zone.index);
    arena_fini(&server->arena);
    free(server);
}
