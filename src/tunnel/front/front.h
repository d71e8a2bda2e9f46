/* Where clients enter tunnels: listeners, and the ports of --use-tunnels. */
#pragma once

#include <netinet/in.h>

#include "tunnel/front/listeners.h"

struct catalog;
struct peerstream;
struct tunnel_front;

struct tunnel_front_options {
    char address[INET6_ADDRSTRLEN];
    uint16_t first_port, last_port;
};

/* From --tunnel-address and --tunnel-ports. An error names its flag. */
MUST_USE bool tunnel_front_options_parse(const char *address, const char *ports,
                                         struct tunnel_front_options *options, struct error *err);

/* After tunnels_new(), and before the cluster starts. The options are copied. */
NEVER_NULL struct tunnel_front *tunnel_front_new(const struct tunnel_front_options *options,
                                                 struct db *db, struct catalog *catalog,
                                                 struct cluster *cluster, struct peerstream *ps,
                                                 struct tunnels *tunnels);
/* After db_close(), and before tunnels_free(). Accepts NULL. */
void tunnel_front_free(struct tunnel_front *front);

struct listeners *tunnel_front_listeners(const struct tunnel_front *front);

struct tunnel_port_counts {
    size_t assigned;
    size_t waiting; /* Instances whose ports are not as they should be, as when none is left. */
};

struct tunnel_port_counts tunnel_front_port_counts(const struct tunnel_front *front);
