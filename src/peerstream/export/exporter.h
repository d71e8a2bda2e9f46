/* Hears the catalog's changes, and marks them in the ledgers of the peers that they concern. */
#pragma once

#include "catalog/patterns.h"
#include "peerstream/delivery.h"
#include "peerstream/export/review.h"

struct exporter {
    struct offer offer;
    struct reviewer reviewer;
    struct by_peer ledgers;
    tunnel_explain_fn *explain_tunnel;
    void *explain_tunnel_arg;

    /* Of the commit that is settling. The maps hold agendas in the making. */
    struct feed *touched;
    struct map by_consumer;
    struct map by_origin; /* The services that have come there. "" is our own. */
};

/* Observes the catalog for good. Everything is borrowed. */
void exporter_init(struct exporter *exporter, const struct db *db, struct catalog *catalog,
                   const char *datacenter);
/* Once it has no ledgers. */
void exporter_fini(struct exporter *exporter);

/* A peer has at most one. */
void exporter_add(struct exporter *exporter, struct ledger *ledger);
void exporter_remove(struct exporter *exporter, struct ledger *ledger);

/* Offers a TrustBundle or ServerAddresses. Peers hear of it only if it differs from the last. */
void exporter_announce(struct exporter *exporter, enum resource_type type, const void *message);
