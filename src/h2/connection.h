/* An HTTP/2 connection, and its streams of bytes. What they carry is the business of a protocol,
 * which embeds both structs in its own.
 *
 * The functions here only change state, and wake the connection. It is then served from the loop:
 * output leaves, and a connection that is over ends. So they may be called from any callback, on
 * any connection, and nghttp2 is never entered twice. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "h2/fields.h"
#include "net/transport.h"

struct h2_connection;
struct h2_stream;

/* What follows the bytes that a stream has just given. */
enum h2_next {
    H2_MORE,
    H2_NOTHING_YET, /* Until h2_stream_wake(). */
    H2_END,
    H2_TRAILERS, /* The end, by h2_stream_send_trailers() from within `pull`. */
};

/* A stream must stay in memory until the callback that it is given to has returned. */
struct h2_protocol {
    void (*opened)(struct h2_connection *connection); /* The handshake is over. */
    /* What comes before h2_start(). Only for a protocol that does not start in `opened`. */
    void (*preamble)(struct h2_connection *connection, struct bytes data);
    /* Optional: after input and before output, from outside nghttp2. */
    void (*deliver)(struct h2_connection *connection);
    void (*broke)(struct h2_connection *connection); /* Its streams have closed; see `cause`. */
    void (*ended)(struct h2_connection *connection); /* Free it. */

    /* Optional: a frame begins. False means that it is one too many. */
    bool (*admits_frame)(struct h2_connection *connection);
    void (*pong)(struct h2_connection *connection); /* Only for those that ping. */
    /* Only a server's: a stream from h2_stream_init(), for a request that begins. */
    struct h2_stream *(*accept)(struct h2_connection *connection);

    /* `is_last`: these headers end the stream. False resets it. */
    bool (*header)(struct h2_stream *stream, struct bytes name, struct bytes value, bool is_last);
    void (*headers_done)(struct h2_stream *stream, bool is_last);
    /* The protocol answers for the window of both the stream and the connection. */
    void (*data)(struct h2_stream *stream, struct bytes data);
    void (*input_ended)(struct h2_stream *stream);
    /* Fills the next DATA frame, and returns its length. */
    size_t (*pull)(struct h2_stream *stream, uint8_t *out, size_t room, enum h2_next *next);
    /* It is complete, was reset by the other end or by nghttp2, or its connection has a `cause`. */
    void (*closed)(struct h2_stream *stream, uint32_t code);
};

/* A zero leaves HTTP/2's default. */
struct h2_settings {
    bool is_server;
    uint32_t max_streams; /* A server's limit; for a client, its guess until it hears that. */
    uint32_t stream_window, connection_window, max_header_bytes;
    /* The other end is known, and passes on its clients' aborts, however many they are. */
    bool expects_resets;
    bool has_large_frames; /* While the link is fast, at the price of larger buffers. */
};

/* How far a connection that we dial has come. */
enum h2_step {
    H2_STEP_RESOLVE,
    H2_STEP_CONNECT,
    H2_STEP_TLS,
    H2_STEP_OPEN,
};

/* A stretch of time over which the speed of a link is measured. */
struct h2_lap {
    int64_t start;
    uint64_t sent, received_before;
};

struct h2_connection {
    const struct h2_protocol *protocol;
    struct transport transport;
    nghttp2_session *session; /* From h2_start() until it breaks. */
    struct h2_dialing *dialing;
    struct tls_chain *peer_chain;
    char *peer_address;
    char *cause; /* Why it broke, or NULL. */
    struct timer *service;

    struct h2_stream *streams;
    /* Those that wait to send: the ones that have just woken, and the ones that had more. */
    struct h2_stream *fresh, *busy, *sending;
    uint64_t bytes_received;
    struct h2_lap lap;
    enum h2_step step;

    bool held;    /* Its owner still needs it, even if broken. */
    bool closing; /* It takes no new streams, and ends after the last. */
    bool awake;   /* It is being served, or will be in this turn. */
    bool stirred; /* It was woken while it was being served. */
    bool is_server, has_large_frames, is_fast, is_mutual, got_settings, busy_is_next;
    bool was_refused, was_flooded, told_broke;
};

/* Zeroed means that it is on no connection. */
struct h2_stream {
    struct h2_connection *connection;
    struct h2_stream *prev, *next;
    struct h2_stream **line, *line_prev, *line_next;
    int32_t id;            /* 0 once it has closed. */
    uint32_t early_credit; /* Given before its request has left. */
    bool is_open, has_output;
};

/* connection.c */

void h2_init(struct h2_connection *connection, const struct h2_protocol *protocol,
             const char *peer_address);
/* Takes the socket and the session, which is NULL for plaintext. */
void h2_attach(struct h2_connection *connection, int fd, SSL *tls);
/* Moves the socket out of a connection that has just opened, which then ends. */
void h2_take_over(struct h2_connection *connection, struct h2_connection *from);
/* Writes at once, before h2_start(). */
void h2_send_preamble(struct h2_connection *connection, struct bytes data);
/* Reads no more from the socket in this turn of the loop. */
void h2_yield(struct h2_connection *connection);
void h2_wake(struct h2_connection *connection);
/* The first cause counts. The socket is closed when the connection is next served. */
void h2_break(struct h2_connection *connection, const char *cause);
void h2_break_for_flood(struct h2_connection *connection);
/* Writes what the socket takes, closes every stream, and ends. Not from within a callback. */
void h2_end_now(struct h2_connection *connection, const char *cause);

/* session.c. Once the connection has a `cause`, these do nothing. */

void h2_start(struct h2_connection *connection, const struct h2_settings *settings);
/* For what was read along with the preamble. */
void h2_receive(struct h2_connection *connection, struct bytes data);
void h2_widen(struct h2_connection *connection, uint32_t max_streams, uint32_t window);
/* The other end may send `len` more on the connection, and hears so when half its window is due. */
void h2_consume(struct h2_connection *connection, size_t len);
/* Frames other than DATA that wait for the other end to read. */
size_t h2_queued_frames(const struct h2_connection *connection);
void h2_ping(struct h2_connection *connection);

/* stream.c. On a stream that has closed, these do nothing. */

void h2_stream_init(struct h2_stream *stream, struct h2_connection *connection);
/* Cancels it if it is still open. Accepts a zeroed one, and leaves it so. */
void h2_stream_fini(struct h2_stream *stream);
/* A client that has run out of stream IDs needs another connection. */
bool h2_can_request(const struct h2_connection *connection);
void h2_stream_request(struct h2_stream *stream, const struct fields *headers);
/* Without `has_body` it ends the stream, and then tells the client to stop sending. */
void h2_stream_respond(struct h2_stream *stream, const struct fields *headers, bool has_body);
void h2_stream_send_trailers(struct h2_stream *stream, const struct fields *trailers);
/* `pull` has something to give. Streams take turns, a frame at a time. */
void h2_stream_wake(struct h2_stream *stream);
/* Closes it without a callback. What it has queued still leaves. */
void h2_stream_let_go(struct h2_stream *stream);
/* The same, but drops what it has queued, and tells the other end. */
void h2_stream_reset(struct h2_stream *stream, uint32_t code);
bool h2_stream_has_sent_all(const struct h2_stream *stream);

/* A stream's window is either left to nghttp2, as for h2_consume(), */
void h2_stream_set_window(struct h2_stream *stream, uint32_t window);
void h2_stream_consume(struct h2_stream *stream, size_t len);
/* or raised by hand, at once. */
void h2_stream_credit(struct h2_stream *stream, uint32_t len);
