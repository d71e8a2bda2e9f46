#include "peerstream/credentials.h"

#include <openssl/crypto.h>

#include "base/clock.h"
#include "base/log.h"
#include "peerstream/settings.h"
#include "tls/roots.h"

#define PAIR_AGAIN "get a new one with `peering generate-token` on the accepting side"

ProtobufCBinaryData secret_hash(struct arena *arena, const char *secret)
{
    uint8_t *hash = arena_alloc(arena, SHA256_SIZE);

    sha256(bytes_of_string(secret), hash);
    return pb_binary(bytes_of(hash, SHA256_SIZE));
}

bool secret_matches(const char *secret, ProtobufCBinaryData hash)
{
    uint8_t offered[SHA256_SIZE];

    sha256(bytes_of_string(secret), offered);
    return !is_empty(secret) && hash.len == SHA256_SIZE &&
           CRYPTO_memcmp(offered, hash.data, SHA256_SIZE) == 0;
}

bool credential_holds(const Stored__Credential *credential, const char *secret)
{
    return credential != NULL && secret_matches(secret, credential->secret_hash);
}

bool credential_equals(const Stored__Credential *a, const Stored__Credential *b)
{
    return b != NULL && bytes_equal(pb_bytes(a->secret_hash), pb_bytes(b->secret_hash));
}

bool credentials_still_admit(const Stored__Peering *before, const Stored__Peering *now)
{
    const Stored__Settings *old = before->settings, *new = now->settings;

    if (before->life != now->life || (before->dialing == NULL) != (now->dialing == NULL) ||
        !strings_equal(old->client_cas, old->n_client_cas, new->client_cas, new->n_client_cas))
        return false;
    if (before->dialing != NULL)
        return streq(before->dialing->stream_secret, now->dialing->stream_secret);
    return before->accepting->active == NULL ||
           credential_equals(before->accepting->active, now->accepting->active);
}

static bool no_certificate(struct error *err)
{
    return failure(err, ERR_DENIED,
                   "this peering requires mutual TLS, and the dialer presented no certificate (a "
                   "Consul never does)");
}

static bool check_chain(const struct tls_chain *chain, char *const *pems, size_t count,
                        struct error *err)
{
    if (chain == NULL)
        return no_certificate(err);
    if (!tls_chain_verify_pems(chain, pems, count, err))
        return failure(err, ERR_DENIED,
                       "the dialer's certificate is not accepted for this peering: %s", err->text);
    return true;
}

static bool is_pinned(const Stored__Credential *credential)
{
    return credential != NULL && credential->n_pinned_roots > 0;
}

bool credentials_check_token(const struct peering *peering, const char *secret, struct error *err)
{
    const Stored__Accepting *accepting = peering ? peering->stored->accepting : NULL;

    /* One text for all of these, so that a stranger learns nothing about which IDs exist. */
    if (accepting == NULL || !secret_matches(secret, accepting->establishment_hash))
        return failure(
            err, ERR_DENIED,
            "the token is unknown, already used, or replaced by a newer one; " PAIR_AGAIN);
    if (clock_wall() > accepting->establishment_expires_at_ms)
        return failure(err, ERR_DENIED, "the token has expired; " PAIR_AGAIN);
    return true;
}

static bool choose_pin(const struct peerstream *ps, const Stored__Peering *stored,
                       const struct tls_chain *chain, char **pin, struct error *err)
{
    const Stored__Settings *settings = stored->settings;
    bool required = peering_requires_mtls(ps, settings) || is_pinned(stored->accepting->active) ||
                    is_pinned(stored->accepting->pending);

    *pin = NULL;
    if (settings->n_client_cas > 0)
        return check_chain(chain, settings->client_cas, settings->n_client_cas, err);
    if (chain == NULL)
        return !required || no_certificate(err);
    *pin = tls_chain_root(chain, err);
    if (*pin != NULL)
        return true;
    if (required)
        return failure(err, ERR_DENIED,
                       "the dialer's certificate cannot be pinned (%s); give its root to "
                       "`generate-token --client-ca`",
                       err->text);
    log_warn("peering %s: the dialer's certificate cannot be pinned, so the link will rest on its "
             "secret alone: %s",
             stored->name, err->text);
    return true;
}

bool credentials_grant(const struct peerstream *ps, struct arena *arena, Stored__Peering *stored,
                       const char *secret, const struct tls_chain *chain, struct error *err)
{
    Stored__Credential *pending = ARENA_NEW(arena, Stored__Credential);
    char *pin;

    if (!choose_pin(ps, stored, chain, &pin, err))
        return false;
    stored__credential__init(pending);
    pending->secret_hash = secret_hash(arena, secret);
    if (pin != NULL) {
        pending->pinned_roots = ARENA_NEW(arena, char *);
        pending->pinned_roots[pending->n_pinned_roots++] = arena_strdup(arena, pin);
    }
    free(pin);
    stored->accepting->pending = pending;
    stored->accepting->establishment_hash.len = 0;
    stored->accepting->establishment_expires_at_ms = 0;
    return true;
}

bool credentials_check_stream(const struct peering *peering, const char *secret,
                              const struct tls_chain *chain, bool *pending, struct error *err)
{
    const Stored__Settings *settings = peering->stored->settings;
    const Stored__Accepting *accepting = peering->stored->accepting;

    *pending = credential_holds(accepting->pending, secret);
    if (!settings->draft && !*pending && !credential_holds(accepting->active, secret))
        return failure(err, ERR_DENIED,
                       "the stream secret is wrong, replaced or revoked; pair again with a new "
                       "token");
    if (settings->draft || settings->n_client_cas > 0)
        return check_chain(chain, settings->client_cas, settings->n_client_cas, err);

    const Stored__Credential *credential = *pending ? accepting->pending : accepting->active;
    if (is_pinned(credential))
        return check_chain(chain, credential->pinned_roots, credential->n_pinned_roots, err);
    if (peering_requires_mtls(peering->ps, settings))
        return failure(err, ERR_DENIED,
                       "mutual TLS is required, and no certificate was pinned when this peering "
                       "was made; pair again with a new token, or set --client-ca");
    return true;
}

bool credentials_are_mutual(const struct peering *peering)
{
    const Stored__Peering *stored = peering->stored;

    return stored->settings->n_client_cas > 0 || is_pinned(stored->accepting->active);
}
