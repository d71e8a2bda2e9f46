#include "tunnel/front/listener.h"

#include "base/address.h"
#include "base/json.h"
#include "base/text.h"
#include "catalog/catalog.h"

char *listener_address(const char *text, struct arena *arena, struct error *err)
{
    struct address address;
    char ip[INET6_ADDRSTRLEN];

    if (!address_parse(text, &address, err))
        return NULL;
    if (!host_spell_ip(address.host, ip)) {
        error_set(err, ERR_INVALID,
                  "\"%.80s\" is not an IP address; write one of this host's, such as 127.0.0.1:%u",
                  address.host, address.port);
        return NULL;
    }
    return arena_strdup(arena, address_text(ip, address.port).text);
}

static bool check_peers(const Stored__Listener *listener, struct error *err)
{
    if (listener->n_peers == 0)
        return failure(err, ERR_INVALID, "a listener needs the peer that exports its service");
    if (listener->n_peers > MAX_LISTENER_PEERS)
        return failure(err, ERR_LIMIT, "a listener has at most %d peers", MAX_LISTENER_PEERS);
    for (size_t i = 0; i < listener->n_peers; i++) {
        const char *peer = listener->peers[i];

        if (!text_is_dns_label(peer))
            return failure(err, ERR_INVALID,
                           "peer \"%.80s\" must be one peering's name: a lower-case DNS label",
                           peer);
        for (size_t j = 0; j < i; j++) {
            if (streq(peer, listener->peers[j]))
                return failure(err, ERR_INVALID, "peer %s is named twice", peer);
        }
    }
    return true;
}

bool listener_check(Stored__Listener *listener, struct arena *arena, struct error *err)
{
    if (is_empty(listener->listen))
        return failure(err, ERR_INVALID,
                       "a listener needs an address to listen on, such as 127.0.0.1:5432");
    if (is_empty(listener->service) || streq(listener->service, "*"))
        return failure(err, ERR_INVALID, "a listener needs the name of one service");
    if (MAX(strlen(listener->service), strlen(listener->port)) > LONGEST_NAME)
        return failure(err, ERR_LIMIT, "a name is over the limit of %d bytes", LONGEST_NAME);

    char *listen = listener_address(listener->listen, arena, err);
    if (listen == NULL)
        return false;
    listener->listen = listen;
    return check_peers(listener, err);
}

static struct address parsed_address(const Stored__Listener *listener)
{
    struct address address;
    struct error unused;

    return address_parse(listener->listen, &address, &unused) ? address : (struct address){ 0 };
}

uint16_t listener_port_number(const Stored__Listener *listener)
{
    const char *colon = strrchr(listener->listen, ':');
    uint64_t port;

    return colon != NULL && text_to_uint(colon + 1, UINT16_MAX, &port) ? (uint16_t)port : 0;
}

bool listener_names_peer(const Stored__Listener *listener, const char *peer)
{
    for (size_t i = 0; i < listener->n_peers; i++) {
        if (streq(listener->peers[i], peer))
            return true;
    }
    return false;
}

static bool covers(const char *host, const char *other)
{
    return streq(host, other) || streq(host, "::") ||
           (streq(host, "0.0.0.0") && strchr(other, ':') == NULL);
}

bool listeners_collide(const Stored__Listener *a, const Stored__Listener *b)
{
    if (listener_port_number(a) != listener_port_number(b))
        return false;

    struct address one = parsed_address(a), other = parsed_address(b);
    return covers(one.host, other.host) || covers(other.host, one.host);
}

const char *listener_warning(const Stored__Listener *listener, struct arena *arena)
{
    if (host_is_loopback(parsed_address(listener).host))
        return NULL;
    return arena_printf(arena,
                        "%s is not on loopback, so it is open to that network: whoever can connect "
                        "to it reaches %s, with no token",
                        listener->listen, listener->service);
}

char *listener_summary(const Stored__Listener *listener, struct arena *arena)
{
    struct buffer text = { 0 };

    buffer_printf(&text, "%s", listener->service);
    if (!is_empty(listener->port))
        buffer_printf(&text, " (port %s)", listener->port);
    for (size_t i = 0; i < listener->n_peers; i++)
        buffer_printf(&text, "%s%s", i == 0 ? " at " : ", ", listener->peers[i]);

    char *summary = arena_printf(arena, "%.*s", (int)text.len, (const char *)text.data);
    buffer_fini(&text);
    return summary;
}

static const char *origin_name(Stored__Origin origin)
{
    if (origin == STORED__ORIGIN__ORIGIN_CATALOG)
        return "api";
    return origin == STORED__ORIGIN__ORIGIN_CONFIG ? "config" : "apply";
}

json_t *listener_json(const Stored__Listener *listener)
{
    return json_pack("{ss ss ss so ss ss}", "Node", listener->node, "Listen", listener->listen,
                     "Service", listener->service, "Peers",
                     json_of_strings(listener->peers, listener->n_peers), "Port", listener->port,
                     "Origin", origin_name(listener->origin));
}
