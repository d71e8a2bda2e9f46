/* A local port at which clients enter tunnels. If it cannot listen, it keeps trying. */
#pragma once

#include "base/error.h"
#include "net/backoff.h"

struct entrance;
struct tunnels;

struct entrance_kind {
    const char *what; /* "a listener" */
    /* Takes a socket that is fit for tunnels_carry(). */
    void (*accepted)(struct entrance *entrance, int fd);
    /* A later try has ended or changed its problem. May be NULL. */
    void (*changed)(struct entrance *entrance);
};

/* Zeroed means closed. */
struct entrance {
    const struct entrance_kind *kind;
    struct tunnels *tunnels;
    char *address;
    struct listen_port *port;
    char *problem; /* Why it is not listening, or NULL. */
    struct timer *retry;
    struct backoff backoff;
};

/* Does nothing if it is open already. `address` has an IP address. */
void entrance_open(struct entrance *entrance, const struct entrance_kind *kind,
                   struct tunnels *tunnels, const char *address);
/* The same, except that it stays closed, and says so, if something else holds the address. */
MUST_USE bool entrance_open_if_free(struct entrance *entrance, const struct entrance_kind *kind,
                                    struct tunnels *tunnels, const char *address);
/* Flows that came in by it go on. */
void entrance_close(struct entrance *entrance);
