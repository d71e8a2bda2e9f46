/* Plan and apply, as the rest of the gateway sees them. */
#pragma once

#include "provision/rpc.h"

struct catalog;
struct db;
struct peerstream;
struct provisioner;

/* Call it after peerstream_new(), and before the db is opened and the cluster started. Every
 * gateway has one, with or without a control listener, since any may come to lead. */
NEVER_NULL struct provisioner *provisioner_new(struct db *db, struct catalog *catalog,
                                               struct cluster *cluster,
                                               struct peerstream *peerstream);
/* After db_close(), and after the control listener is freed and the cluster has stopped. */
void provisioner_free(struct provisioner *provisioner);

void provisioner_serve(struct provisioner *provisioner, const struct rpc_port *port);
