/* A connected socket, with or without TLS, that costs one system call for each read or write and
 * holds no buffer while idle. */
#pragma once

#include <event2/event_struct.h>
#include <openssl/types.h>

#include "base/bytes.h"
#include "base/error.h"

struct transport;

/* Called from the loop. Each may close and free the transport. */
struct transport_handler {
    void (*opened)(struct transport *transport, const struct error *err); /* NULL on success. */
    void (*readable)(struct transport *transport);
    void (*writable)(struct transport *transport); /* It is no longer blocked. */
};

/* Zeroed means closed. */
struct transport {
    const struct transport_handler *handler;
    int fd;
    SSL *tls;
    struct event read_event, write_event;
    struct buffer unsent; /* What the socket would not take. */
    size_t read_budget, written;
    int socket_error;
    bool is_open, at_end, is_bulk;
    struct transport **queue, *prev, *next; /* While its handshake or a read waits for its turn. */
};

/* Options for a socket that carries HTTP/2. Accepted sockets inherit them from their listener. */
void transport_tune(int fd);
/* How much the kernel takes beyond what it has sent. */
#define TRANSPORT_LOW_WATER (32 * KIB)
void transport_set_low_water(struct transport *transport, size_t bytes);
/* In bulk, TLS reads several records at a time and keeps its buffers. Say it again now and then. */
void transport_set_bulk(struct transport *transport, bool is_bulk);

/* Takes the socket and the session, which is NULL for plaintext. */
void transport_start(struct transport *transport, int fd, SSL *tls,
                     const struct transport_handler *handler);
/* Moves an open one, leaving `from` closed. `readable` is called soon, for what is unread. */
void transport_move(struct transport *to, struct transport *from,
                    const struct transport_handler *handler);
void transport_close(struct transport *transport);

/* Sets `data` to the next bytes, borrowed until any transport is next read; or to none, if there is
 * no more for this turn of the loop. False if the connection has ended. */
MUST_USE bool transport_read(struct transport *transport, struct bytes *data, struct error *err);

/* Writes gather in a buffer that all transports share, so the flush must come before any other is
 * written to. They never fail: reading reports the end, after the other side's last words. */
void transport_write(struct transport *transport, struct bytes data);
void transport_flush(struct transport *transport);
/* The socket is full, or this transport has had its share of the turn. Stop writing. */
bool transport_is_blocked(const struct transport *transport);
void transport_end_turn(struct transport *transport);

/* Handshakes take a bounded part of each turn of the loop. How many have not yet had their first?
 */
size_t transport_waiting_handshakes(void);
