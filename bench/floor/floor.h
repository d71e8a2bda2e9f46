/* The floor: the least that holding N peers over TLS can cost. OpenSSL on epoll, with no HTTP/2,
 * no protobuf and no state. The hub sends a record, and each peer answers with one. */
#pragma once

#include <openssl/ssl.h>

#include "base/base.h"

/* The first byte of a record, and of an order to the hub. */
enum kind {
    WELCOME = 'W',
    UPDATE = 'U',
    HEARTBEAT = 'H',
};

/* As large as on a peering's stream, with the framing of gRPC and HTTP/2. */
#define HEARTBEAT_SIZE 16
#define ACK_SIZE 100
#define MAX_RECORD (16 * KIB)

struct settings {
    const char *pki; /* A folder with root.pem, chain.pem and leaf.key. */
    bool mutual;
    size_t peers, update_size, rounds;
    int64_t heartbeat_interval_ms, duration_ms;
};

/* Any failure ends the process: a floor that lost something has measured nothing. */
void require(bool ok, const char *what);

SSL_CTX *link_context(const struct settings *settings, bool server);
/* Watches the socket, with the link as the event's pointer. */
SSL *link_new(SSL_CTX *context, int poller, int fd);
/* Moves the handshake on, and says whether it has ended. */
bool link_handshake(SSL *link);
void link_send(SSL *link, enum kind kind, size_t size);
/* The kind of the next record, or 0 if none has arrived whole. */
int link_receive(SSL *link);

/* Serves until `orders`, a pipe, is closed. UPDATE sends one to every peer, and HEARTBEAT starts
 * the heartbeats. It writes one byte to `ready` when it has set itself up. */
void hub_run(const struct settings *settings, int listener, int orders, int ready);
