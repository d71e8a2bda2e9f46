/* Carries what a link has taught us into the peering's record and the catalog: that it has
 * streamed, the address that worked, since when it is down, and what a draft peer may hold. */
#pragma once

#include "peerstream/peering.h"

/* Call it whenever the link or the record has changed. It writes only what differs, and looks again
 * by itself when time alone will change something. */
void saver_review(struct peering *peering);
