#include "dns/reply.h"

#include <stdarg.h>
#include <stdio.h>

#include "dns/addresses.h"
#include "dns/name.h"

#define PLAIN_UDP_LIMIT 512
#define OUR_UDP_SIZE 1232
#define MAX_UDP_LIMIT 8192 /* What HAProxy, which has no other way, can ask for. */
#define POINTER_SIZE 2

static size_t limit_of(const ldns_pkt *query, bool over_tcp)
{
    size_t asked = ldns_pkt_edns_udp_size(query);

    return over_tcp ? UINT16_MAX : MIN(MAX(asked, PLAIN_UDP_LIMIT), MAX_UDP_LIMIT);
}

void dns_reply_init(struct dns_reply *reply, const ldns_pkt *query, bool over_tcp)
{
    ldns_pkt *packet = allocated(ldns_pkt_new());

    ldns_pkt_set_id(packet, ldns_pkt_id(query));
    ldns_pkt_set_opcode(packet, ldns_pkt_get_opcode(query));
    ldns_pkt_set_qr(packet, true);
    ldns_pkt_set_rd(packet, ldns_pkt_rd(query));
    ldns_pkt_set_cd(packet, ldns_pkt_cd(query));
    if (ldns_pkt_qdcount(query) == 1)
        ldns_pkt_push_rr(packet, LDNS_SECTION_QUESTION,
                         allocated(ldns_rr_clone(ldns_rr_list_rr(ldns_pkt_question(query), 0))));
    if (ldns_pkt_edns(query)) {
        ldns_pkt_set_edns_udp_size(packet, OUR_UDP_SIZE);
        ldns_pkt_set_edns_do(packet, ldns_pkt_edns_do(query));
    }
    *reply = (struct dns_reply){ .packet = packet, .limit = limit_of(query, over_tcp) };
}

bool dns_reply_is_new(struct dns_reply *reply, const char *key)
{
    return map_put(&reply->seen, key, reply) == NULL;
}

bool dns_reply_is_full(const struct dns_reply *reply)
{
    return reply->least_size > reply->limit;
}

/* With its owner compressed as far as can be. */
static size_t least_size(const ldns_rr *record)
{
    if (record == NULL)
        return 0;
    return ldns_rr_uncompressed_size(record) - ldns_rdf_size(ldns_rr_owner(record)) + POINTER_SIZE;
}

void dns_reply_add(struct dns_reply *reply, ldns_rr *record, ldns_rr *glue)
{
    size_t count = reply->answer_count;

    if (record == NULL)
        return;
    if ((count & (count - 1)) == 0)
        reply->answers = xreallocarray(reply->answers, MAX(2 * count, 1), sizeof(*reply->answers));
    reply->answers[reply->answer_count++] = (struct dns_entry){ record, glue };
    reply->least_size += least_size(record) + least_size(glue);
}

/* Lends the packet the first `count` answers for as long as it takes to encode it. */
static void encode(const struct dns_reply *reply, size_t count, ldns_buffer *wire)
{
    ldns_pkt *packet = reply->packet;

    for (size_t i = 0; i < count; i++) {
        ldns_pkt_push_rr(packet, LDNS_SECTION_ANSWER, reply->answers[i].record);
        if (reply->answers[i].glue != NULL)
            ldns_pkt_push_rr(packet, LDNS_SECTION_ADDITIONAL, reply->answers[i].glue);
    }
    ldns_pkt_set_tc(packet, count < reply->answer_count);
    ldns_buffer_clear(wire);
    ldns_pkt2buffer_wire(wire, packet);
    ldns_rr_list_set_rr_count(ldns_pkt_answer(packet), 0);
    ldns_rr_list_set_rr_count(ldns_pkt_additional(packet), 0);
    ldns_pkt_set_ancount(packet, 0);
    ldns_pkt_set_arcount(packet, 0);
}

void dns_reply_finish(struct dns_reply *reply, struct buffer *out)
{
    ldns_buffer *wire = allocated(ldns_buffer_new(PLAIN_UDP_LIMIT));
    size_t count = reply->answer_count;

    /* Records are of much the same size, so cutting in proportion takes few rounds. */
    encode(reply, count, wire);
    while (ldns_buffer_position(wire) > reply->limit && count > 0) {
        count = count * reply->limit / ldns_buffer_position(wire);
        encode(reply, count, wire);
    }
    buffer_append(out, ldns_buffer_begin(wire), ldns_buffer_position(wire));
    ldns_buffer_free(wire);
    for (size_t i = 0; i < reply->answer_count; i++) {
        ldns_rr_free(reply->answers[i].record);
        ldns_rr_free(reply->answers[i].glue);
    }
    free(reply->answers);
    map_fini(&reply->seen, NULL);
    ldns_pkt_free(reply->packet);
}

ldns_rdf *dns_name_new(const char *format, ...)
{
    char text[DNS_NAME_SIZE];
    va_list args;

    va_start(args, format);
    size_t len = (size_t)vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    if (len >= sizeof(text) || !dns_is_host_name(text))
        return NULL;
    return ldns_dname_new_frm_str(text);
}

ldns_rr *dns_record_new(const ldns_rdf *owner, ldns_rr_type type, ...)
{
    ldns_rr *record = allocated(ldns_rr_new());
    va_list fields;

    ldns_rr_set_owner(record, allocated(ldns_rdf_clone(owner)));
    ldns_rr_set_type(record, type);
    ldns_rr_set_ttl(record, 0);
    va_start(fields, type);
    for (ldns_rdf *field; (field = va_arg(fields, ldns_rdf *)) != NULL;)
        ldns_rr_push_rdf(record, field);
    va_end(fields);
    return record;
}

ldns_rr *dns_address_record(const ldns_rdf *owner, const char *ip)
{
    enum address_kind kind = address_kind_of(ip);
    ldns_rdf_type field = kind == ADDRESS_IPV4 ? LDNS_RDF_TYPE_A : LDNS_RDF_TYPE_AAAA;

    if (kind == ADDRESS_NAME)
        return NULL;
    return dns_record_new(owner, kind == ADDRESS_IPV4 ? LDNS_RR_TYPE_A : LDNS_RR_TYPE_AAAA,
                          allocated(ldns_rdf_new_frm_str(field, ip)), NULL);
}
