/* What a queried name asks for. It knows the grammar and nothing of the catalog. */
#pragma once

#include "base/bytes.h"

#define DNS_NAME_SIZE 256

enum dns_name_kind {
    DNS_NAME_FOREIGN, /* Outside our domain. */
    DNS_NAME_UNKNOWN, /* Inside it, but of no form that we serve. */
    DNS_NAME_APEX,
    DNS_NAME_INTERIOR, /* Has no records but has names below it, such as service.consul. */
    DNS_NAME_SERVICE,
    DNS_NAME_FAILOVER,
    DNS_NAME_NODE,
    DNS_NAME_ADDRESS,
};

/* All in lower case. */
struct dns_name {
    enum dns_name_kind kind;
    char subject[DNS_NAME_SIZE]; /* A service, a node, or an IP address. */
    char tag[DNS_NAME_SIZE];     /* Empty for any. */
    char site[DNS_NAME_SIZE];    /* A datacenter or a peer; empty for our own. */
    bool site_is_peer;           /* It was written as PEER.peer. */
};

/* `wire` is an uncompressed name; `domain` is in lower case, with no final dot. */
void dns_name_parse(struct bytes wire, const char *domain, struct dns_name *name);

/* Letters, digits, '-', '_' and dots, which is all that we write into a name. */
bool dns_is_host_name(const char *text);

/* The label of HEXIP.addr names. False if `ip` is no IP address. */
MUST_USE bool dns_address_label(const char *ip, char label[33]);
