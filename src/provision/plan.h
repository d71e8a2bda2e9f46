/* The difference between a desired state and what exists, as record actions and as a list for
 * people. A plan is made within a write's `prepare`, whether or not the write then goes ahead. */
#pragma once

#include "config/config.h"
#include "provision/provisioner.h"

#define GRANTS_TABLE "granted"

/* Zeroed means empty. */
struct plan {
    struct arena arena;
    Peerstream__V1__Change **changes;
    size_t n_changes;
    Peerstream__V1__Resource **resources; /* All that is desired. */
    size_t n_resources;
    char **warnings;
    size_t n_warnings;

    char **peers; /* Every live one, sorted. */
    size_t n_peers;
    struct map awaited; /* By service name: a bool for each of `peers`, set if it must confirm. */

    /* While it is being made. */
    const struct provisioner *provisioner;
    const struct config *desired;
    struct batch *batch;
    const Stored__Exports *exports_before, *exports_after;
};

/* Reads the files, and refuses what has no place in a desired state. */
MUST_USE bool desired_read(struct config *desired, const Peerstream__V1__DesiredState *request,
                           struct error *err);

/* The write's scope must be everything. The plan is emptied first. */
MUST_USE bool plan_make(struct plan *plan, const struct provisioner *provisioner,
                        const struct config *desired, struct batch *batch, struct error *err);
void plan_fini(struct plan *plan);

/* The steps of plan_make(). The first sets exports_after, which the second reads. */
MUST_USE bool plan_exports(struct plan *plan, struct error *err);
MUST_USE bool plan_services(struct plan *plan, struct error *err);
MUST_USE bool plan_peerings(struct plan *plan, struct error *err);

/* For those steps. Strings are copied. */
NEVER_NULL Peerstream__V1__Resource *plan_resource(struct plan *plan,
                                                   Peerstream__V1__Resource__Kind kind,
                                                   const char *id, const char *summary);
NEVER_NULL Peerstream__V1__Change *plan_change(struct plan *plan,
                                               Peerstream__V1__Change__Action action,
                                               Peerstream__V1__Resource *resource);
/* Its place in `peers`, or NULL. */
char **plan_find_peer(const struct plan *plan, const char *name);
/* Puts the item's "FILE:LINE: " before the error, and returns false. */
bool plan_blame(const struct config_item *item, struct error *err);

/* Both add to `warnings`. `host` is where the desired service will be. */
void plan_warn_about_peers(struct plan *plan);
void plan_warn_about_address(struct plan *plan, const Wire__Service *service, const char *host);

/* An audience has a bool for each of the plan's peers. The caller frees it. */
NEVER_NULL bool *audience_new(const struct plan *plan);
/* The peers to which these exports send a local service. */
NEVER_NULL bool *audience_of(const struct plan *plan, const Stored__Exports *exports,
                             const char *service);
/* `consumer` is a name or a pattern. */
void audience_add(const struct plan *plan, bool *audience, const char *consumer);
/* Notes that they have to confirm `service`, and adds them to `affected`. */
void audience_await(struct plan *plan, const bool *audience, const char *service, bool *affected);
void audience_name(struct plan *plan, const bool *audience, Peerstream__V1__Change *change);
