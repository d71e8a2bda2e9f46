#include "tunnel/greeting.h"

#include <arpa/inet.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/pb.h"
#include "cluster/cluster.h"
#include "h2/dial.h"
#include "peerstream/tunnelling.h"
#include "tls/roots.h"
#include "tunnel/wire.h"

#define MAX_MESSAGE (4 * KIB)
#define TIMEOUT (10 * SECOND)
#define MAX_STRANGERS 256
#define MAX_REDIALS 8 /* A load balancer may hand us to one follower after another. */

struct greeting {
    struct buffer heard;
    struct buffer ours; /* The Greeting, if we dial. */
    bool we_dial, try_again;
    unsigned redials;
};

void greeting_free(struct greeting *greeting)
{
    if (greeting == NULL)
        return;
    buffer_fini(&greeting->heard);
    buffer_fini(&greeting->ours);
    free(greeting);
}

static struct trunk *trunk_to_greet(struct tunnels *tunnels, const char *address)
{
    struct trunk *trunk = trunk_new(tunnels, address);

    trunk->greeting = NEW(struct greeting);
    return trunk;
}

static void put_message(struct buffer *out, const void *message)
{
    uint32_t len = htonl((uint32_t)protobuf_c_message_get_packed_size(message));

    buffer_append(out, &len, sizeof(len));
    pb_pack(out, message);
}

/* Dialling. */

static bool aim_at_leader(const struct cluster *cluster, struct peering_target *target,
                          struct error *err)
{
    struct authority *authority = cluster_authority(cluster);

    if (!cluster_is_ready(cluster) || is_empty(cluster_leader_address(cluster)))
        return failure(err, ERR_UNAVAILABLE, "this cluster has no leader at present");
    *target = (struct peering_target){
        .address = cluster_leader_address(cluster),
        .server_name = authority_server_name(authority),
        .roots = tls_roots_ref(authority_trusted(authority)),
        .identity = authority_member_identity(authority, cluster_self(cluster)->id),
        .peer_id = "",
        .secret = "",
    };
    return true;
}

bool greeting_dial(struct partner *partner, bool serves, unsigned redials, struct error *err)
{
    struct tunnels *tunnels = partner->tunnels;
    Tunnel__Greeting message = TUNNEL__GREETING__INIT;
    struct peering_terms terms = { 0 };
    struct peering_target target;

    if (partner->name == NULL ? !aim_at_leader(tunnels->cluster, &target, err)
                              : !peering_terms(tunnels->ps, partner->name, &terms, err) ||
                                    !peering_target(tunnels->ps, partner->name, &target, err))
        return false;
    message.peer_id = (char *)target.peer_id;
    message.stream_secret = (char *)target.secret;
    message.from_member = partner->name == NULL;
    message.serves = serves;

    struct trunk *trunk = trunk_to_greet(tunnels, target.address);
    trunk->serves = serves;
    trunk->admission = terms.admission;
    trunk->greeting->we_dial = true;
    trunk->greeting->redials = redials;
    put_message(&trunk->greeting->ours, &message);
    trunk_assign(trunk, partner);
    h2_dial(&trunk->h2, &(struct h2_dial_options){ target.identity, target.roots,
                                                   target.server_name, TLS_TUNNEL, TIMEOUT });
    tls_roots_unref(target.roots);
    return true;
}

void greeting_on_opened(struct h2_connection *h2)
{
    struct trunk *trunk = trunk_of(h2);

    if (!tls_session_is_tunnel(h2->transport.tls) || !h2->is_mutual) {
        h2_break(h2, "it takes no data connections; it is an older gateway, or a proxy ends TLS");
        return;
    }
    h2_send_preamble(h2, buffer_bytes(&trunk->greeting->ours));
    timer_start(trunk->timer, TIMEOUT);
}

static bool hear_verdict(struct trunk *trunk, const Tunnel__Refusal *refusal, struct error *err)
{
    trunk->greeting->try_again = refusal->try_again;
    return is_empty(refusal->cause) || failure(err, ERR_DENIED, "refused: %s", refusal->text);
}

void greeting_failed(struct trunk *trunk)
{
    const struct greeting *greeting = trunk->greeting;
    struct flow_failure why;

    if (trunk->is_retired)
        return; /* We gave it up, and whoever waits has been told. */
    if (greeting->try_again && greeting->redials < MAX_REDIALS &&
        greeting_dial(trunk->partner, trunk->serves, greeting->redials + 1, &why.err))
        return;
    (void)flow_failure(&why, FLOW_NO_LINK, "no data connection %s %s: %s",
                       greeting->we_dial ? "to" : "from", trunk->h2.peer_address, trunk->h2.cause);
    if (greeting->we_dial && !trunk->serves)
        partner_on_trunk(trunk->partner, &why);
    else
        log_throttled(greeting->we_dial ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, "%s", why.err.text);
}

/* Accepting. */

void greeting_accept(void *arg, struct h2_connection *from)
{
    struct tunnels *tunnels = arg;

    if (tunnels->stopped) {
        h2_break(from, "the gateway is shutting down");
        return;
    }
    /* A real caller greets with the end of its handshake, so it is never the oldest for long. */
    if (tunnels->stranger_count >= MAX_STRANGERS)
        h2_end_now(&tunnels->strangers->h2, "too many connections wait to authenticate");

    struct trunk *trunk = trunk_to_greet(tunnels, from->peer_address);
    h2_take_over(&trunk->h2, from);
    timer_start(trunk->timer, TIMEOUT);
}

static struct partner *admit_member(struct trunk *trunk, struct error *err)
{
    const struct cluster *cluster = trunk->tunnels->cluster;

    if (!cluster_is_leader(cluster)) {
        error_set(err, ERR_UNAVAILABLE, "this member does not lead");
        return NULL;
    }
    trunk->serves = true;
    trunk->member_id =
        authority_verify_member(cluster_authority(cluster), trunk->h2.peer_chain, err);
    return trunk->member_id && members_include(cluster, trunk->member_id, err)
               ? trunk->tunnels->members
               : NULL;
}

static struct partner *admit_peer(struct trunk *trunk, const Tunnel__Greeting *greeting,
                                  struct error *err)
{
    struct peerstream *ps = trunk->tunnels->ps;
    struct peering_terms terms;
    const char *name = peering_admit_connection(ps, greeting->peer_id, greeting->stream_secret,
                                                trunk->h2.peer_chain, trunk->h2.peer_address, err);

    if (name == NULL || !peering_terms(ps, name, &terms, err))
        return NULL;
    trunk->serves = !greeting->serves;
    trunk->admission = terms.admission;
    return partner_named(trunk->tunnels, name);
}

static bool judge(struct trunk *trunk, const Tunnel__Greeting *greeting, struct error *err)
{
    struct flow_failure why = { .cause = FLOW_NO_LINK };
    struct partner *partner = greeting->from_member ? admit_member(trunk, &why.err)
                                                    : admit_peer(trunk, greeting, &why.err);
    Tunnel__Refusal verdict = TUNNEL__REFUSAL__INIT;
    struct buffer packed = { 0 };

    if (partner != NULL)
        trunk_assign(trunk, partner);
    else
        verdict = wire_refusal(&why, why.err.kind == ERR_UNAVAILABLE);
    put_message(&packed, &verdict);
    h2_send_preamble(&trunk->h2, buffer_bytes(&packed));
    buffer_fini(&packed);
    *err = why.err;
    return partner != NULL;
}

/* Both. */

static bool hear_message(struct trunk *trunk, struct bytes data, struct error *err)
{
    bool we_dial = trunk->greeting->we_dial;
    struct arena arena = { 0 };
    const void *message = pb_unpack(
        &arena, we_dial ? &tunnel__refusal__descriptor : &tunnel__greeting__descriptor, data, err);
    bool is_welcome = message != NULL &&
                      (we_dial ? hear_verdict(trunk, message, err) : judge(trunk, message, err));

    arena_fini(&arena);
    return is_welcome;
}

void greeting_on_data(struct h2_connection *h2, struct bytes data)
{
    struct trunk *trunk = trunk_of(h2);
    struct bytes rest, message;
    struct error err;
    uint32_t len;

    buffer_append(&trunk->greeting->heard, data.data, data.len);
    rest = buffer_bytes(&trunk->greeting->heard);
    if (!take_be32(&rest, &len) || (len <= MAX_MESSAGE && !take_bytes(&rest, len, &message)))
        return;
    if (len > MAX_MESSAGE) {
        h2_break(h2, "its greeting is too long");
    } else if (!hear_message(trunk, message, &err)) {
        h2_break(h2, err.text);
    } else {
        tls_chain_free(h2->peer_chain);
        h2->peer_chain = NULL;
        trunk_start(trunk);
        h2_receive(h2, bytes_of(data.data + data.len - rest.len, rest.len));
    }
}
