/* The records that the catalog has for a name. */
#pragma once

#include "dns/name.h"
#include "dns/reply.h"
#include "dns/zone.h"

/* Of the last name, where one is an alias of another (RFC 6604). */
enum dns_outcome {
    DNS_ANSWERED,
    DNS_NO_DATA,
    DNS_NO_NAME,
};

enum dns_outcome dns_answer(const struct dns_zone *zone, const struct dns_name *name,
                            const ldns_rr *question, struct dns_reply *reply);

/* For the caller to free. */
ldns_rr *dns_soa_record(const struct dns_zone *zone);
