/* The cluster's certificate authority: a record made at first start, which keeps this gateway's TLS
 * identity current. With --tls-cert the name and roots below are the operator's instead. Results
 * are borrowed until the next commit, and are valid once the cluster is ready. */
#pragma once

#include "base/error.h"

struct authority;

/* "UUID.consul" */
const char *authority_trust_domain(const struct authority *authority);
/* The name that peers verify: "server.DATACENTER.peering.TRUST_DOMAIN". */
const char *authority_server_name(const struct authority *authority);
/* One PEM each: what tokens and trust bundles carry. */
char *const *authority_roots(const struct authority *authority, size_t *count);
/* Valid from the start, and the same for the life of the process. */
struct tls_identity *authority_identity(const struct authority *authority);

/* A rotation has published a new root that does not sign yet. It starts to sign when the overlap
 * has passed, or earlier if the leader calls authority_roots_acknowledged() with this set. */
bool authority_awaits_peers(const struct authority *authority);
void authority_roots_acknowledged(struct authority *authority);
