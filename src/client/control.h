/* A client of the gateway's Provisioner service. Given several members, it moves on to the next
 * whenever one is unavailable. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "provision/messages.h"

struct control;

/* The strings must outlive the client. */
struct control_options {
    char *const *addresses; /* At least one: HOST:PORT, or https://HOST:PORT. */
    size_t address_count;
    const char *token, *ca_file; /* Either may be NULL. */
};

MUST_USE struct control *control_new(const struct control_options *options, struct error *err);
void control_close(struct control *control); /* Once its exchanges have ended. Accepts NULL. */

struct control_method {
    const char *path;
    const ProtobufCMessageDescriptor *reply_type;
};

/* One call: some requests, then some replies. */
struct control_exchange;

struct exchange_handler {
    void (*reply)(void *arg, const void *message);     /* Borrowed for the callback. May be NULL. */
    void (*ended)(void *arg, const struct error *err); /* Once, from the loop. NULL for success. */
};

/* A timeout of 0 means none. Send the requests at once, the last with exchange_send_last(). */
NEVER_NULL struct control_exchange *
exchange_start(struct control *control, const struct control_method *method, int64_t timeout_ms,
               const struct exchange_handler *handler, void *arg);
void exchange_send(struct control_exchange *exchange, const void *request);
void exchange_send_last(struct control_exchange *exchange, const void *request);
/* No callback comes. Accepts NULL. */
void exchange_cancel(struct control_exchange *exchange);

/* Runs the loop until the one reply is there, trying each member once. It is in `arena`. */
MUST_USE void *control_call(struct control *control, const struct control_method *method,
                            const void *request, int64_t timeout_ms, struct arena *arena,
                            struct error *err);
size_t control_member_count(const struct control *control);
