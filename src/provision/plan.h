/* The difference between a desired state and what exists, as record actions and as a list for
 * people. A plan is made in the rounds of a write's `prepare`, whether or not the write then goes
 * ahead. */
#pragma once

#include "provision/desired.h"
#include "provision/provisioner.h"

/* Our own services' consumers, by the service's name in lower case. */
struct consumer_index {
    struct map services;
};

/* Zeroed means empty. It must not move. */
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
    const char *owner; /* Empty for none. */
    struct batch *batch;
    size_t stage; /* Its place in the list below. */
    size_t next;  /* The stage's own count, from zero. */
    const Stored__Exports *exports_after;
    struct consumer_index before, after;
    struct map subjects;            /* Of plan_exports.c. */
    struct export_subject *subject; /* The one that it has come to. */
    struct map ids, staged_checks;  /* Of plan_services.c. */
    struct map_walk walk, inner_walk;
};

/* For a write whose scope is everything. The plan is emptied first. The rest is borrowed. */
void plan_start(struct plan *plan, const struct provisioner *provisioner,
                const struct config *desired, const char *owner, struct batch *batch);
/* Call it until it fails, or the plan is made. */
MUST_USE bool plan_step(struct plan *plan, struct error *err);
bool plan_is_made(const struct plan *plan);
void plan_fini(struct plan *plan);

/* The stages, in order. Each call does one small unit, and the last calls plan_end_stage(). */
typedef bool plan_stage_fn(struct plan *plan, struct error *err);
plan_stage_fn plan_exports, plan_export_changes;
plan_stage_fn plan_service_ids, plan_service_removals, plan_services;
plan_stage_fn plan_listeners;
MUST_USE bool plan_peerings(struct plan *plan, struct error *err); /* All at once. */
void plan_end_stage(struct plan *plan);

/* For the stages. Strings are copied. */
NEVER_NULL Peerstream__V1__Resource *plan_resource(struct plan *plan,
                                                   Peerstream__V1__Resource__Kind kind,
                                                   const char *id, const char *summary);
NEVER_NULL Peerstream__V1__Change *plan_change(struct plan *plan,
                                               Peerstream__V1__Change__Action action,
                                               Peerstream__V1__Resource *resource);
/* Of what is allowed, but is more likely a mistake. `text` is in the plan's arena, or NULL. */
void plan_warn(struct plan *plan, const char *text);
bool plan_takes_warnings(const struct plan *plan);
/* Its place in `peers`, or NULL. */
char **plan_find_peer(const struct plan *plan, const char *name);
/* Of what this plan creates. */
Stored__Origin plan_origin(const struct plan *plan);

/* It borrows from the exports. */
void consumer_index_fill(struct plan *plan, struct consumer_index *index,
                         const Stored__Exports *exports);

/* An audience has a bool for each of the plan's peers. The caller frees it. */
NEVER_NULL bool *audience_new(const struct plan *plan);
/* The peers to which those exports send a local service. */
NEVER_NULL bool *audience_of(const struct plan *plan, const struct consumer_index *index,
                             const char *service);
/* `consumer` is a name or a pattern. */
void audience_add(const struct plan *plan, bool *audience, const char *consumer);
/* Notes that they have to confirm `service`, and adds them to `affected` unless that is NULL. */
void audience_await(struct plan *plan, const bool *audience, const char *service, bool *affected);
void audience_name(struct plan *plan, const bool *audience, Peerstream__V1__Change *change);
