/* A reply being built, which is cut to fit when it is written out. */
#pragma once

#include "base/bytes.h"
#include "base/map.h"

/* After stdbool.h, or ldns defines a bool of its own. */
#include <ldns/ldns.h>

struct dns_entry {
    ldns_rr *record;
    ldns_rr *glue; /* NULL, or the address of the name that the record points to. */
};

struct dns_reply {
    ldns_pkt *packet; /* All but the answers and their glue. */
    size_t limit;     /* In bytes. */
    struct dns_entry *answers;
    size_t answer_count;
    size_t least_size; /* Of the answers and their glue, once written. */
    struct map seen;
};

/* Echoes the query's ID, question and EDNS, and takes the limit from it. */
void dns_reply_init(struct dns_reply *reply, const ldns_pkt *query, bool over_tcp);
/* Appends as many answers as fit, each with its glue, sets TC if any was left out, and frees. */
void dns_reply_finish(struct dns_reply *reply, struct buffer *out);

/* True the first time for a key, so that no record is sent twice. */
bool dns_reply_is_new(struct dns_reply *reply, const char *key);
/* More answers than this cannot fit, so there is no use in building them. */
bool dns_reply_is_full(const struct dns_reply *reply);
/* Takes both records. Does nothing if `record` is NULL. */
void dns_reply_add(struct dns_reply *reply, ldns_rr *record, ldns_rr *glue);

/* NULL unless it is a valid name of letters, digits, '-', '_' and dots. */
ldns_rdf *dns_name_new(const char *format, ...) PRINTF_LIKE(1, 2);

/* Records with a time to live of zero. `owner` is copied, and the fields, up to NULL, are taken. */
ldns_rr *dns_record_new(const ldns_rdf *owner, ldns_rr_type type, ...) __attribute__((sentinel));
/* A or AAAA; NULL if `ip` is no IP address. */
ldns_rr *dns_address_record(const ldns_rdf *owner, const char *ip);
