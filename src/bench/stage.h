/* What a run makes on the hub: instances, peerings and one export. It keeps count, so that it can
 * remove them however far it got. */
#pragma once

#include "bench/fleet.h"
#include "bench/run.h"

/* Zeroed but for the two pointers, nothing is made yet. */
struct stage {
    struct run *run;
    struct fleet *fleet;
    size_t instances, peerings;
    bool exported;
    bool found_exports; /* The hub had an exports entry before. */
    bool imported;      /* The hub holds an import, so its growth is no longer the peers' cost. */
};

MUST_USE bool stage_catalog(struct stage *stage, struct error *err);
/* Gives each peer of the fleet its token, and exports the hub's services to it. */
MUST_USE bool stage_peerings(struct stage *stage, struct error *err);
MUST_USE bool stage_remove(struct stage *stage, struct error *err);

struct name stage_peer_name(const struct stage *stage, size_t peer);
