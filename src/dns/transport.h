/* DNS messages in and out, over UDP and TCP on one address. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct dns_transport;

/* Appends the reply to `reply`, or nothing if the message deserves none. */
typedef void dns_respond_fn(void *arg, struct bytes query, bool over_tcp, struct buffer *reply);

MUST_USE struct dns_transport *dns_transport_new(const char *address, dns_respond_fn *respond,
                                                 void *arg, struct error *err);
void dns_transport_free(struct dns_transport *transport); /* Accepts NULL. */
