/* Becoming a dialer: the exchange, and the record that it earns. */
#pragma once

#include "cluster/cluster.h"
#include "peerstream/peering.h"
#include "peerstream/token.h"

/* peering_establish(). The exchange spends the token, so storing its result is tried this many
 * times. */
void establish(struct peerstream *ps, const json_t *request, unsigned store_attempts,
               cluster_answer_fn *done, void *arg);

/* Makes a record the dialer's that a token describes, as yet without a stream secret. It borrows
 * from the token. */
void peering_adopt_token(struct arena *arena, Stored__Peering *stored, const struct token *token);

/* Whether this token made the peering's present credentials. Accepts NULL. */
bool peering_was_made_by(const struct peering *peering, const struct token *token);
