/* From a query to its reply. It reads the catalog, and has no sockets. */
#pragma once

#include "base/bytes.h"

struct catalog;
struct dns_index;

struct dns_zone {
    const struct catalog *catalog; /* NULL until it is loaded; queries then get SERVFAIL. */
    struct dns_index *index;
    const char *domain; /* In lower case, with no final dot. */
    const char *datacenter;
    const char *node; /* This gateway's: the zone's name server. */
};

/* Appends the reply to `reply`, or nothing if the message is not a query. */
void dns_zone_respond(const struct dns_zone *zone, struct bytes query, bool over_tcp,
                      struct buffer *reply);
