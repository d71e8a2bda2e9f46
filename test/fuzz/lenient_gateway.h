/* Stands in for the peerings and the cluster, which are then not linked: any caller is the peer
 * "far" or a member, this gateway leads, and it never dials. */
#pragma once

#include "cluster/cluster.h"
#include "peerstream/tunnelling.h"

#define PEER "far"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

bool peering_terms(const struct peerstream *ps, const char *peer, struct peering_terms *terms,
                   struct error *err)
{
    *terms = (struct peering_terms){ .is_linked = true };
    return streq(peer, PEER) || failure(err, ERR_NOT_FOUND, "no such peering");
}

const char *peering_admit_connection(struct peerstream *ps, const char *peer_id, const char *secret,
                                     const struct tls_chain *chain, const char *source,
                                     struct error *err)
{
    return PEER;
}

bool peering_request_connection(struct peerstream *ps, const char *peer, struct error *err)
{
    return true;
}

bool peering_has_tunnels(const struct peerstream *ps, const char *peer, struct error *err)
{
    return true;
}

bool peering_may_reach(const struct peerstream *ps, const char *peer,
                       const struct sockaddr *address)
{
    return false;
}

bool peering_target(const struct peerstream *ps, const char *peer, struct peering_target *target,
                    struct error *err)
{
    abort();
}

void peering_watch(struct peerstream *ps, void (*changed)(void *arg, const char *name), void *arg)
{
}

void peerstream_offer_tunnels(struct peerstream *ps, const struct tunnel_hooks *hooks, void *arg)
{
}

void cluster_watch(struct cluster *cluster, void (*changed)(void *arg), void *arg)
{
}

bool cluster_is_leader(const struct cluster *cluster)
{
    return true;
}

struct authority *cluster_authority(const struct cluster *cluster)
{
    return NULL;
}

bool cluster_is_ready(const struct cluster *cluster)
{
    return false;
}

const char *cluster_leader_address(const struct cluster *cluster)
{
    return "";
}

const struct member *cluster_members(const struct cluster *cluster, size_t *count)
{
    *count = 1;
    return cluster_self(cluster);
}

const struct member *cluster_self(const struct cluster *cluster)
{
    static const struct member self = { .id = "member" };

    return &self;
}

char *authority_verify_member(const struct authority *authority, const struct tls_chain *chain,
                              struct error *err)
{
    return xstrdup("member");
}

const char *authority_server_name(const struct authority *authority)
{
    abort();
}

struct tls_roots *authority_trusted(const struct authority *authority)
{
    abort();
}

struct tls_identity *authority_member_identity(struct authority *authority, const char *id)
{
    abort();
}
/* NOLINTEND(misc-unused-parameters) */
#pragma GCC diagnostic pop
