/* serve --peer: establishes in the background until it works. */
#pragma once

#include "peerstream/core.h"

/* ps->leading has changed. */
void enrolments_follow_leadership(struct peerstream *ps);
void enrolments_free(struct peerstream *ps);
