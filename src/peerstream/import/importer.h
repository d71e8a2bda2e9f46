/* Takes one stream's Responses down the write path, and answers each once its outcome is known: an
 * ACK only when it is durable and readable. */
#pragma once

#include "peerstream/import/stage.h"

struct importer {
    struct peering *peering;
    struct link *link;
    struct import *pending; /* Submitted and not yet answered. */
    size_t pending_bytes;
    struct growth in_flight;

    struct buffer parts; /* Of a ServiceChange whose last part is still to come. */
    bool parts_overflowed;
    bool inventory_sent;

    struct map empty; /* Some of the services that it sent without instances. */
    bool forgot_empty;
};

void importer_init(struct importer *importer, struct peering *peering, struct link *link);
/* Writes that have not been prepared are dropped; the peer will send them again. */
void importer_fini(struct importer *importer);

void importer_take(struct importer *importer, const Wire__Response *response);
/* So much waits for the disk that the stream should stop reading. It wakes the link when it ends.
 */
bool importer_is_full(const struct importer *importer);

/* For `services explain`: why we NACKed what was last sent under this name, or NULL. */
const char *importer_rejection(const struct peering *peering, const char *service);

enum absence_cause {
    ABSENCE_UNKNOWN,
    ABSENCE_EMPTY,
    ABSENCE_UNEXPORTED,
};

/* Why we hold no instance of it. */
enum absence_cause importer_verdict(const struct importer *importer, const char *service);

/* Resuming, under the extension. */
void importer_send_summary(struct importer *importer);
void importer_send_inventory(struct importer *importer);
