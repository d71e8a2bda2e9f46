/* What the catalog says of a flow: whether a peer has the right, and which instance is next. */
#pragma once

#include "base/address.h"
#include "catalog/grants.h"
#include "tunnel.pb-c.h"
#include "tunnel/core.h"

struct choice_terms {
    const char *origin; /* The peer whose service it is, or NULL for ours. */
    const Tunnel__Request *request;
    bool for_peer;
    const struct map *tried; /* Addresses. May be NULL. */
};

struct choice {
    bool by_tunnel;              /* The origin takes it from here, and chooses again. */
    struct address_text address; /* Otherwise, where to connect. */
    bool has_others;
};

MUST_USE bool choice_make(struct tunnels *tunnels, const struct choice_terms *terms,
                          struct choice *choice, struct flow_failure *why);

/* Whether we may connect there for an instance of this origin's. Fails with ERR_DENIED. */
MUST_USE bool choice_allows(const struct tunnels *tunnels, const char *origin,
                            const struct sockaddr *target, struct error *err);
/* As choice_make(), for a flow that is only asked about: it passes over forbidden addresses too. */
MUST_USE bool choice_foresee(struct tunnels *tunnels, struct choice_terms terms,
                             struct choice *choice, struct error *err);

/* Fills the permit even on failure, with a NULL name if the peer sees no such service. */
MUST_USE bool choice_permit(const struct tunnels *tunnels, const char *peer, const char *service,
                            struct permit *permit, struct flow_failure *why);
/* For a flow that is open, which outlives its instance's registration but not its export. */
bool choice_is_still_permitted(const struct tunnels *tunnels, const char *peer, const char *service,
                               const char *origin);
