/* The state machine of one authenticated stream, the same for both roles and dialects. Messages and
 * the time go in; messages and a deadline come out. stream.c drives it. */
#pragma once

#include "grpc/status.h"
#include "peerstream/export/ledger.h"
#include "peerstream/import/importer.h"

enum session_phase {
    SESSION_OPEN,
    SESSION_TERMINATED, /* The peer has deleted the peering. */
    SESSION_FAILED,     /* The stream must close, with `code` and `reason`. */
};

struct session {
    struct peering *peering;
    struct link *link;
    struct ledger ledger;
    struct importer importer;

    enum session_phase phase;
    enum grpc_code code;
    char *reason;

    bool paused;  /* For our own disk: the driver must not read. */
    bool stalled; /* The peer is alive, but has acknowledged nothing for a whole timeout. */
    int64_t next_heartbeat;
    int64_t verdict_at; /* Once the timeout has passed: the end of a last look at the socket. */
    int64_t listening_since; /* The start, or the end of the last pause. */
};

/* Subscribes to what this side imports. */
void session_init(struct session *session, struct peering *peering, struct link *link, int64_t now);
void session_fini(struct session *session);

/* Both ends have announced the extension. Call it before any message is received. */
void session_extend(struct session *session);

void session_receive(struct session *session, struct bytes data, int64_t now);

/* Does what is due. `last_data` is when bytes last came from the peer. Returns when it next needs
 * to run, short of a wake or a drained backlog. */
int64_t session_run(struct session *session, int64_t now, int64_t last_data);
