/* libevent's HTTP server, evhttp, as a source of sockets that carry one request at a time. All our
 * reliance on what evhttp 2.1 does not promise is in engine.c. */
#pragma once

#include "base/bytes.h"
#include "http/status.h"

struct http_engine;
struct http_socket;
struct listen_port;
struct tls_identity;

struct engine_events {
    /* Passes socket_own() the `owner` that the others get. */
    void (*opened)(void *arg, struct http_socket *socket);
    void (*input)(void *owner, size_t len); /* These have arrived, and are not parsed yet. */
    void (*request)(void *owner);           /* All of one has been parsed. */
    void (*output_taken)(void *owner);      /* Some of it. */
    void (*part_sent)(void *owner);
    void (*reply_sent)(void *owner);
    void (*closed)(void *owner); /* Then the socket is freed. */
};

/* `tls` may be NULL. */
NEVER_NULL struct http_engine *engine_new(struct listen_port *port, struct tls_identity *tls,
                                          const struct engine_events *events, void *arg);
void engine_free(struct http_engine *engine); /* Closes every socket. */

void socket_own(struct http_socket *socket, void *owner);
int socket_descriptor(const struct http_socket *socket);
const char *socket_client(const struct http_socket *socket); /* An IP address. */
void socket_close(struct http_socket *socket);

size_t socket_unparsed(const struct http_socket *socket);
/* Copies the first `len` of the last `tail` bytes that are not parsed yet. */
void socket_peek(const struct http_socket *socket, size_t tail, uint8_t *copy, size_t len);
/* Stops parsing, sends the refusal, and closes once the client has had time to read it. */
void socket_turn_away(struct http_socket *socket, const struct http_refusal *refusal);

/* The rest are for the present request. Each blob may be NULL, and gets a reference of its own. */
size_t socket_body_left(const struct http_socket *socket);
void socket_take_body(struct http_socket *socket, uint8_t *copy, size_t len);

bool socket_has_header(const struct http_socket *socket, const char *name);
void socket_add_header(struct http_socket *socket, const char *name, const char *value);
void socket_reply(struct http_socket *socket, int status, struct blob *body);
/* A reply of 200 whose length is not known. A part is not empty, unless it is the last. To HEAD
 * the first is the last. The socket may have closed by the time that the last call returns. */
void socket_reply_part(struct http_socket *socket, struct blob *part, bool is_last);
