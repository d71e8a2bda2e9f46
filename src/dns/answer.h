/* The records that the catalog has for a name. */
#pragma once

#include "dns/name.h"
#include "dns/reply.h"
#include "dns/zone.h"

/* Adds the answers, of which there may be none. False if there is no such name. */
bool dns_answer(const struct dns_zone *zone, const struct dns_name *name, const ldns_rr *question,
                struct dns_reply *reply);

/* For the caller to free. */
ldns_rr *dns_soa_record(const struct dns_zone *zone);
