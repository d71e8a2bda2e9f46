/* The cluster's certificate authority: a record made at first start, which keeps this gateway's TLS
 * identity current. With --tls-cert the name and roots below are the operator's instead. Results
 * are borrowed until the next commit, and are valid once the cluster is ready. */
#pragma once

#include "base/error.h"
#include "base/id.h"

struct authority;
struct db;
struct tls_chain;

/* Copied. */
struct authority_options {
    const char *datacenter;
    const char *cert_file, *key_file, *ca_file; /* The operator's own PKI: all three, or none. */
    int64_t leaf_lifetime_ms;                   /* 0 means 72 hours. */
};

/* Adds the table "authority", so it comes before db_open(). `changed` is called with the records
 * settled, maybe from within db_open(), when it becomes ready and when its roots change. */
MUST_USE struct authority *authority_new(struct db *db, const struct authority_options *options,
                                         void (*changed)(void *arg), void *arg, struct error *err);
void authority_free(struct authority *authority); /* After db_close(). Accepts NULL. */

/* Only a leader with all records loaded makes the record, and moves a rotation on. */
void authority_set_leader(struct authority *authority, bool leads);
bool authority_is_ready(const struct authority *authority);
/* Rereads the operator's files, if there are any. On failure nothing changes. */
MUST_USE bool authority_reload(struct authority *authority, struct error *err);

/* "UUID.consul" */
const char *authority_trust_domain(const struct authority *authority);
/* The name that peers verify: "server.DATACENTER.peering.TRUST_DOMAIN". */
const char *authority_server_name(const struct authority *authority);
/* One PEM each: what tokens and trust bundles carry. The first is the one that signs. */
char *const *authority_roots(const struct authority *authority, size_t *count);
/* The same, parsed: with the name above, what another member's port is verified by. */
struct tls_roots *authority_trusted(const struct authority *authority);
/* Valid from the start, and the same for the life of the process. */
struct tls_identity *authority_identity(const struct authority *authority);
/* A secret that only this cluster can work out: the same for one `purpose` on every member and
 * after a restart, until another root signs. */
void authority_derive_secret(const struct authority *authority, const char *purpose,
                             char secret[UUID_SIZE]);

/* Members prove their role by a leaf named spiffe://TRUST_DOMAIN/member/ID. It is always signed by
 * the record's root, never the operator's, and no peering leaf has such a name. */

/* Presents a leaf for member `id` once the authority is ready, and renews it, also after a
 * rotation. The pointer is the same for the life of the process. */
struct tls_identity *authority_member_identity(struct authority *authority, const char *id);
/* A chain and key for tls_identity_set(), for a member that does not have the record yet. They last
 * as long as any leaf. The caller frees both. */
MUST_USE bool authority_sign_member(const struct authority *authority, const char *id,
                                    char **chain_pem, char **key_pem, struct error *err);
/* The ID that a chain proves, for the caller to free, or NULL with ERR_DENIED. Accepts NULL. */
MUST_USE char *authority_verify_member(const struct authority *authority,
                                       const struct tls_chain *chain, struct error *err);

/* Publishes a new root beside the present one; if a rotation is under way, it can only shorten
 * the overlap. `done` is called as for db_submit(). */
void authority_rotate(struct authority *authority, int64_t overlap_ms,
                      void (*done)(void *arg, const struct error *err), void *arg);

/* A rotation has published a new root that does not sign yet. It starts to sign when the overlap
 * has passed, or earlier if the leader calls authority_roots_acknowledged() with this set. */
bool authority_awaits_peers(const struct authority *authority);
/* The date at which the overlap ends, or 0. */
int64_t authority_rotation_deadline(const struct authority *authority);
void authority_roots_acknowledged(struct authority *authority);
