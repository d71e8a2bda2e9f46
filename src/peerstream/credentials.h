/* Whom an acceptor lets in: secrets, of which it stores only hashes, and certificates. */
#pragma once

#include "peerstream/peering.h"

struct tls_chain;

ProtobufCBinaryData secret_hash(struct arena *arena, const char *secret);
/* In constant time. An empty secret never matches. */
bool secret_matches(const char *secret, ProtobufCBinaryData hash);
/* The same for a stream secret. Accepts a NULL credential. */
bool credential_holds(const Stored__Credential *credential, const char *secret);
/* Whether both are of one secret. `b` may be NULL. */
bool credential_equals(const Stored__Credential *a, const Stored__Credential *b);
/* Whether a connection that either role made under one record is still good under the next. */
bool credentials_still_admit(const Stored__Peering *before, const Stored__Peering *now);

/* Whether `secret` is the peering's unspent establishment secret. Accepts a NULL peering. */
MUST_USE bool credentials_check_token(const struct peering *peering, const char *secret,
                                      struct error *err);

/* ExchangeSecret: judges the certificate, which may be NULL. Then it spends the record's token for
 * `secret`, pending and pinned to the certificate's root. */
MUST_USE bool credentials_grant(const struct peerstream *ps, struct arena *arena,
                                Stored__Peering *stored, const char *secret,
                                const struct tls_chain *chain, struct error *err);

/* StreamResources. Sets `pending` if this is the secret's first use. The draft has no secret. */
MUST_USE bool credentials_check_stream(const struct peering *peering, const char *secret,
                                       const struct tls_chain *chain, bool *pending,
                                       struct error *err);

/* Whether the stream that was last let in had its certificate checked. */
bool credentials_are_mutual(const struct peering *peering);
