/* What tunnels need of peerings. Peers go by name, and whatever is returned is borrowed until the
 * loop goes on. peering_watch() tells of every change to any of it. */
#pragma once

#include <sys/socket.h>

#include "peerstream/peerstream.h"

struct tls_chain;
struct tls_identity;
struct tls_roots;

struct peering_terms {
    bool dials;     /* This side does. */
    bool is_linked; /* The stream is up now, so never on a follower. */
    bool use_tunnels;
    bool is_reached_directly; /* It has --reachable-networks, and cannot tunnel. */
    /* Changes, and never back, when a connection that was admitted would no longer be: on revoking,
     * pairing anew, or a change of the certificates required. A reconnect or a renewal leaves it.
     */
    uint64_t admission;
};

/* On any member. Fails, with what to do, unless the peering exists and has not ended. */
MUST_USE bool peering_terms(const struct peerstream *ps, const char *peer,
                            struct peering_terms *terms, struct error *err);
/* On any member: whether `address` is inside the peering's --reachable-networks. */
bool peering_may_reach(const struct peerstream *ps, const char *peer,
                       const struct sockaddr *address);

/* On the leader: fails, with the cause, unless both ends agreed on tunnels when they were last
 * linked, which takes mutual TLS. It does not ask whether the stream is up now. ERR_UNAVAILABLE if
 * there has been none, and ERR_DENIED if they did not agree. */
MUST_USE bool peering_has_tunnels(const struct peerstream *ps, const char *peer, struct error *err);

/* As the acceptor: asks the dialer for a data connection, ahead of all that the stream has queued.
 * Fails as peering_has_tunnels() does, and while there is no stream. */
MUST_USE bool peering_request_connection(struct peerstream *ps, const char *peer,
                                         struct error *err);

/* As the acceptor: judges a data connection as a stream is judged, and demands mutual TLS. Returns
 * the peer's name. A refusal is logged and shown with the peering; off the leader it is
 * ERR_UNAVAILABLE, and otherwise ERR_DENIED. `chain` may be NULL. */
MUST_USE const char *peering_admit_connection(struct peerstream *ps, const char *peer_id,
                                              const char *secret, const struct tls_chain *chain,
                                              const char *source, struct error *err);

struct peering_target {
    const char *address; /* Of the stream, or where it last was. */
    const char *server_name;
    struct tls_roots *roots; /* The caller's, to unref. */
    struct tls_identity *identity;
    const char *peer_id, *secret; /* For peering_admit_connection() at the other end. */
};

/* As the dialer: where to make a data connection. Fails as peering_has_tunnels() does. */
MUST_USE bool peering_target(const struct peerstream *ps, const char *peer,
                             struct peering_target *target, struct error *err);

struct tunnel_hooks {
    /* As the dialer: the acceptor has asked for a data connection. A peer may ask at any rate. */
    void (*connection_requested)(void *arg, const char *peer);
};

/* Before the loop runs. Without this call no tunnels are offered. `hooks` is borrowed. */
void peerstream_offer_tunnels(struct peerstream *ps, const struct tunnel_hooks *hooks, void *arg);

/* For `peering diagnose`, on the leader, about a peering that is linked. `diagnose` fills `finding`
 * and returns whether tunnels work; it leaves the text empty if none is in use. */
void peerstream_diagnose_tunnels(struct peerstream *ps,
                                 bool (*diagnose)(void *arg, const char *peer,
                                                  struct error *finding),
                                 void *arg);
