/* --use-tunnels: a lasting local port for each port of each instance that is reached by tunnel. The
 * leader assigns them as records, and every member listens on them and gives them out. */
#pragma once

#include "tunnel/front/front.h"

struct tunnel_ports;

/* Adds its table to the db, which is not open yet. */
NEVER_NULL struct tunnel_ports *tunnel_ports_new(const struct tunnel_front_options *options,
                                                 struct db *db, struct catalog *catalog,
                                                 struct cluster *cluster, struct tunnels *tunnels,
                                                 const struct listeners *listeners);
void tunnel_ports_free(struct tunnel_ports *ports);

/* On the leader: fails if no port is left for an instance from this peer. `service` may be NULL. */
MUST_USE bool tunnel_ports_check(const struct tunnel_ports *ports, const char *peer,
                                 const char *service, struct error *err);
struct tunnel_port_counts tunnel_ports_count(const struct tunnel_ports *ports);
