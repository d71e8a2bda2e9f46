/* Keeps a dialing peering linked: rounds through its addresses, with pauses between them. For a
 * tombstone it dials only until the peer has been told. */
#pragma once

#include "peerstream/peering.h"

/* These set and clear peering->dialer. Free it before closing the stream. Accepts NULL. */
void dialer_start(struct peering *peering);
void dialer_free(struct dialer *dialer);

/* Ends a pause early. */
void dialer_hurry(struct dialer *dialer);
/* Gives up a tombstone's round, and pauses. */
void dialer_postpone(struct dialer *dialer, int64_t delay);
