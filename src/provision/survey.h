/* One look at the streams for one submission: which of its peers have confirmed it. */
#pragma once

#include "provision/provisioner.h"

#define PEER_AWAITED STORED__PROGRESS__PEER__PEER_AWAITED
#define PEER_OFFLINE STORED__PROGRESS__PEER__PEER_OFFLINE
#define PEER_REJECTED STORED__PROGRESS__PEER__PEER_REJECTED
#define PEER_CONFIRMED STORED__PROGRESS__PEER__PEER_CONFIRMED

/* Zeroed means none. */
struct delivery_survey {
    const struct peerstream *peerstream;
    const struct record *record, *progress; /* Held. */
    const Stored__Progress *before;
    Stored__Progress after;
    bool is_confirmed;       /* By every peer, so far. */
    size_t awaited, service; /* Where it is. */
    struct arena arena;
};

void delivery_survey_start(struct delivery_survey *survey, const struct peerstream *peerstream,
                           const struct record *submission, const struct record *progress);
/* Asks about one service. Returns whether more steps are needed. */
bool delivery_survey_step(struct delivery_survey *survey);
void delivery_survey_fini(struct delivery_survey *survey);

static inline uint8_t peer_state(const Stored__Progress *progress, size_t peer)
{
    return peer < progress->peers.len ? progress->peers.data[peer] : PEER_AWAITED;
}
