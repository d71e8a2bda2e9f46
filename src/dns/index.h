/* What lets an answer cost what it holds, however large its service: the healthy instances of each
 * large service, sorted into piles by tag and by kind of address. It follows the catalog. */
#pragma once

#include "dns/addresses.h"

struct dns_index;

/* Before the db is opened. Free it after db_close(). */
NEVER_NULL struct dns_index *dns_index_new(struct catalog *catalog);
void dns_index_free(struct dns_index *index); /* Accepts NULL. */

/* Whether a healthy instance from `peer`, which is NULL for our own, has a tag such as "v1.LABEL".
 */
bool dns_index_has_last_label(const struct dns_index *index, const char *peer, const char *label);
/* How many instances have been looked at for answers. */
uint64_t dns_index_draws(const struct dns_index *index);

/* More than the largest reply holds. */
#define DECK_MAX_CARDS ((size_t)4096)

/* The healthy instances of a service that have a tag and a kind of address, to be drawn at random.
 * It lasts no longer than one answer. */
struct deck {
    struct dns_index *index;
    const struct service *service;
    const char *tag;
    enum address_kind kind;
    const void **cards; /* Instances, or for a large service their places in piles. */
    size_t count;
    uint64_t *dealt; /* For a large service: the likenesses of some that were drawn. */
};

/* `tag` is in lower case, or empty for any. */
void deck_init(struct deck *deck, struct dns_index *index, const struct service *service,
               const char *tag, enum address_kind kind);
/* NULL at the end. It may pass over one that would give the same record as an earlier one. */
const struct instance *deck_draw(struct deck *deck);
void deck_fini(struct deck *deck);
