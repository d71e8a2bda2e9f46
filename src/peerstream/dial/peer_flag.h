/* serve --peer: establishes in the background until it works. Until then the attempt is shown as a
 * peering would be, though it has no record. */
#pragma once

#include "peerstream/peering.h"

/* ps->leading has changed. */
void peer_flags_follow_leadership(struct peerstream *ps);
void peer_flags_free(struct peerstream *ps);

/* The attempt to pair under this name, or NULL if none is going on. Only a leader makes any. */
struct peering *peer_flag_attempt(const struct peerstream *ps, const char *name);
/* Ends its pause early. */
void peer_flag_hurry(struct peering *attempt);

/* The peering of this name or, failing that, the attempt at one. */
MUST_USE struct peering *peering_shown(const struct peerstream *ps, const char *name,
                                       struct error *err);
/* These visit, in no particular order, the attempts that peering_shown() finds, or all it finds. */
void peering_each_attempt(const struct peerstream *ps,
                          void (*visit)(void *arg, const struct peering *peering), void *arg);
void peering_each_shown(const struct peerstream *ps,
                        void (*visit)(void *arg, const struct peering *peering), void *arg);
