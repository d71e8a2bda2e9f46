/* What a name stands for in the catalog, whichever type of record is asked for. */
#pragma once

#include "dns/index.h"
#include "dns/name.h"
#include "dns/reply.h"
#include "dns/zone.h"

/* It borrows from the zone, the name and the catalog. */
struct dns_subject {
    const struct dns_zone *zone;
    const struct dns_name *name;
    const char *peer;              /* NULL for our own. */
    const struct service *service; /* If it is one, with an instance that is fit to give out. */
    const struct node *node;       /* If it is one. */
};

/* False if there is no such name, nor any below it. */
MUST_USE bool subject_find(struct dns_subject *subject, const struct dns_zone *zone,
                           const struct dns_name *name);

/* Gives `take` its addresses of that kind, some maybe twice, until that returns false. */
void subject_each_address(const struct dns_subject *subject, enum address_kind kind,
                          bool (*take)(void *arg, const char *address), void *arg);
/* One of them at random, or NULL. */
const char *subject_any_address(const struct dns_subject *subject, enum address_kind kind);

/* The name that one of its addresses of ADDRESS_NAME means to our clients, for the caller to free,
 * and what that asks of us. NULL if it is no valid name, or none of ours means the same. */
ldns_rdf *subject_host_name(const struct dns_subject *subject, const char *address,
                            struct dns_name *parsed);
