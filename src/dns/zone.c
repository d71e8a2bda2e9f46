#include "dns/zone.h"

#include "dns/answer.h"

#define BADVERS_HIGH_BITS 1 /* RCODE 16; the low four bits are in the header. */

static ldns_pkt_rcode answer(const struct dns_zone *zone, const ldns_rr *question,
                             struct dns_reply *reply)
{
    const ldns_rdf *owner = ldns_rr_owner(question);
    ldns_rr_class class = ldns_rr_get_class(question);
    ldns_rr_type type = ldns_rr_get_type(question);
    struct dns_name name;

    dns_name_parse(bytes_of(ldns_rdf_data(owner), ldns_rdf_size(owner)), zone->domain, &name);
    if (name.kind == DNS_NAME_FOREIGN ||
        (class != LDNS_RR_CLASS_IN && class != LDNS_RR_CLASS_ANY) || type == LDNS_RR_TYPE_AXFR ||
        type == LDNS_RR_TYPE_IXFR)
        return LDNS_RCODE_REFUSED;
    if (zone->catalog == NULL)
        return LDNS_RCODE_SERVFAIL;
    enum dns_outcome outcome = dns_answer(zone, &name, question, reply);
    ldns_pkt_set_aa(reply->packet, true);
    if (outcome != DNS_ANSWERED)
        ldns_pkt_push_rr(reply->packet, LDNS_SECTION_AUTHORITY, dns_soa_record(zone));
    return outcome == DNS_NO_NAME ? LDNS_RCODE_NXDOMAIN : LDNS_RCODE_NOERROR;
}

/* One question, and at most the record that EDNS adds. ldns is shown nothing else, since it leaks
 * the first of two OPT or TSIG records. NULL for anything else. */
static ldns_pkt *parse(struct bytes wire)
{
    ldns_pkt *query = NULL;

    if (LDNS_QDCOUNT(wire.data) != 1 || LDNS_ANCOUNT(wire.data) != 0 ||
        LDNS_NSCOUNT(wire.data) != 0 || LDNS_ARCOUNT(wire.data) > 1)
        return NULL;
    return ldns_wire2pkt(&query, wire.data, wire.len) == LDNS_STATUS_OK ? query : NULL;
}

/* What a reply echoes of a message that could not be parsed. */
static ldns_pkt *header_of(struct bytes wire)
{
    ldns_pkt *header = allocated(ldns_pkt_new());

    ldns_pkt_set_id(header, LDNS_ID_WIRE(wire.data));
    ldns_pkt_set_opcode(header, LDNS_OPCODE_WIRE(wire.data));
    ldns_pkt_set_rd(header, LDNS_RD_WIRE(wire.data));
    return header;
}

static ldns_pkt_rcode judge(const struct dns_zone *zone, const ldns_pkt *query,
                            struct dns_reply *reply)
{
    if (ldns_pkt_get_opcode(query) != LDNS_PACKET_QUERY)
        return LDNS_RCODE_NOTIMPL;
    if (ldns_pkt_qdcount(query) != 1)
        return LDNS_RCODE_FORMERR;
    if (ldns_pkt_edns_version(query) == 0)
        return answer(zone, ldns_rr_list_rr(ldns_pkt_question(query), 0), reply);
    ldns_pkt_set_edns_extended_rcode(reply->packet, BADVERS_HIGH_BITS);
    return LDNS_RCODE_NOERROR;
}

void dns_zone_respond(const struct dns_zone *zone, struct bytes query, bool over_tcp,
                      struct buffer *reply)
{
    struct dns_reply draft;

    /* Answering a reply could set two servers talking for ever. */
    if (query.len < LDNS_HEADER_SIZE || LDNS_QR_WIRE(query.data))
        return;
    ldns_pkt *parsed = parse(query);
    if (parsed == NULL)
        parsed = header_of(query);
    dns_reply_init(&draft, parsed, over_tcp);
    ldns_pkt_set_rcode(draft.packet, judge(zone, parsed, &draft));
    dns_reply_finish(&draft, reply);
    ldns_pkt_free(parsed);
}
