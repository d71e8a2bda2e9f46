/* The catalog over DNS, on UDP and TCP. It answers for one domain and never recurses. */
#pragma once

#include "base/error.h"

struct catalog;
struct cluster;
struct dns_server;

struct dns_options {
    const char *address; /* HOST:PORT */
    const char *domain;  /* Such as "consul". */
};

/* Call it before the db is opened. It binds at once, and answers SERVFAIL until the cluster is
 * ready. The options are copied. */
MUST_USE struct dns_server *dns_server_new(const struct dns_options *options,
                                           struct catalog *catalog, const struct cluster *cluster,
                                           struct error *err);
/* After db_close(). Accepts NULL. */
void dns_server_free(struct dns_server *server);
