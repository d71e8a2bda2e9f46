/* Hears the catalog's changes, and marks them in the ledgers of the peers that they concern. */
#pragma once

#include "peerstream/delivery.h"
#include "peerstream/export/ledger.h"

struct exporter {
    struct offer offer;
    struct map ledgers;   /* By peer. */
    struct feed *touched; /* By the commit that is settling. */
    tunnel_explain_fn *explain_tunnel;
    void *explain_tunnel_arg;
};

/* Observes the catalog for good. Everything is borrowed. */
void exporter_init(struct exporter *exporter, const struct db *db, struct catalog *catalog,
                   const char *datacenter);
/* Once it has no ledgers. */
void exporter_fini(struct exporter *exporter);

void exporter_add(struct exporter *exporter, struct ledger *ledger);
void exporter_remove(struct exporter *exporter, struct ledger *ledger);

/* Offers a TrustBundle or ServerAddresses. Peers hear of it only if it differs from the last. */
void exporter_announce(struct exporter *exporter, enum resource_type type, const void *message);
