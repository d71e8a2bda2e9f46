/* A client's connection to one address. It connects once and never redials. */
#pragma once

#include "grpc/call.h"

struct grpc_channel;
struct tls_identity;
struct tls_roots;

enum grpc_channel_step {
    GRPC_STEP_RESOLVE,
    GRPC_STEP_CONNECT,
    GRPC_STEP_TLS,
    GRPC_STEP_OPEN,
};

/* Copied or counted, except for the identity, which must outlive the channel. */
struct grpc_channel_options {
    const char *address;           /* HOST:PORT; a name is resolved without blocking. */
    struct tls_identity *identity; /* NULL means plaintext; an empty one, no certificate. */
    struct tls_roots *roots;       /* The server must lead to one of these, */
    const char *server_name;       /* and hold this name or IP address; NULL means HOST. */
    int64_t connect_timeout_ms;    /* Until the handshake is over; 0 means 10 s. */
    size_t max_message;            /* 0 means 4 MiB. */
};

/* Both come from the loop, never from within grpc_channel_open(). Either may be NULL, and either
 * may close the channel. */
struct grpc_channel_handler {
    void (*ready)(void *arg);
    /* It could not be opened, or it broke later, after its calls were closed. The error gives the
     * cause without the address. The user still closes the channel. */
    void (*failed)(void *arg, enum grpc_channel_step step, const struct error *err);
};

NEVER_NULL struct grpc_channel *grpc_channel_open(const struct grpc_channel_options *options,
                                                  const struct grpc_channel_handler *handler,
                                                  void *arg);

/* After `ready`: the server asked for our certificate, and we presented one. */
bool grpc_channel_is_mutual(const struct grpc_channel *channel);
/* After `failed`: the host was reached, and said that nothing listens on the port. */
bool grpc_channel_was_refused(const struct grpc_channel *channel);

/* Lets go of the channel, and no more of its own callbacks come. Its calls go on, and the
 * connection closes once the last has ended and had its grace. Accepts NULL. */
void grpc_channel_close(struct grpc_channel *channel);

/* May be called before `ready`; nothing leaves until the server is verified. On a channel that has
 * failed the call closes with UNAVAILABLE. `metadata` may be NULL; a timeout of 0 means none. */
NEVER_NULL struct grpc_call *grpc_channel_call(struct grpc_channel *channel, const char *path,
                                               const struct grpc_metadata *metadata,
                                               int64_t timeout_ms,
                                               const struct grpc_handler *handler, void *arg);

/* For the end of the process: writes out what closed channels still hold, and frees them. */
void grpc_channels_flush(void);
