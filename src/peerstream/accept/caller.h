/* A call from someone who has not yet proved who they are. It is judged by its first message. */
#pragma once

#include "grpc/call.h"
#include "peerstream/peering.h"

struct caller {
    struct peerstream *ps;
    struct grpc_call *call; /* NULL once it has closed, or been handed on. */
    void (*judge)(struct caller *caller, struct bytes message);
    bool judging;

    /* From the message. */
    struct arena arena;
    const char *peer_id, *secret;
    const Wire__Remote *remote;

    /* For ExchangeSecret. */
    const char *claim; /* NULL unless it sent a valid one. */
    const char *enrol_as;
    char *enrolled_id;
    char new_secret[UUID_SIZE];
    bool reserved;
    struct caller *prev, *next; /* While it waits to enrol. */
};

/* `judge` gets the first message with the call paused. From then on the caller is the judge's, who
 * ends with one of the two functions below, now or later. */
void caller_await(struct peerstream *ps, struct grpc_call *call,
                  void (*judge)(struct caller *caller, struct bytes message));

/* Ends the call, if it is still there, with `status`, and frees the caller. */
void caller_finish(struct caller *caller, const struct grpc_status *status);
/* The same for an error, which is noted for the operator. */
void caller_refuse(struct caller *caller, const struct error *err);
/* The same for an exchange, as the `done` of a write whose `arg` is the caller: answers with the
 * new secret, or refuses. */
void caller_answer_exchange(void *arg, const struct error *err);

/* The accepting peering that it names, in any state of life, or NULL. */
struct peering *caller_peering(const struct caller *caller);
