#include "peerstream/export/rules.h"

#include "base/text.h"
#include "peerstream/delivery.h"

#define CONSUL_SERVICE "consul"

struct listed_grant {
    const char *consumer, *service, *origin;
};

/* When several grants offer one name, the last of these wins. */
enum claim {
    CLAIM_NONE,
    CLAIM_EMPTY,
    CLAIM_RELAYED,
    CLAIM_LOCAL,
};

typedef void grant_visit_fn(void *arg, const struct listed_grant *grant);

/* A NULL service matches any. */
static int compare_with(const struct listed_grant *grant, const char *consumer, const char *service)
{
    int order = strcmp(grant->consumer, consumer);

    return order != 0 || service == NULL ? order : strcmp(grant->service, service);
}

static int compare_grants(const void *a, const void *b)
{
    const struct listed_grant *left = a, *right = b;
    int order = compare_with(left, right->consumer, right->service);

    return order != 0
               ? order
               : strcmp(left->origin ? left->origin : "", right->origin ? right->origin : "");
}

static void add_grants(struct rules *rules, const Stored__Export *export)
{
    char *origin = is_empty(export->from_peer) ? NULL : export->from_peer;

    if (origin != NULL)
        map_put(&rules->relayed_peers, origin, origin);
    for (size_t i = 0; i < export->n_consumers; i++) {
        rules->grants[rules->count++] =
            (struct listed_grant){ export->consumers[i], export->name, origin };
        rules->has_consumer_patterns |= pattern_is_wild(export->consumers[i]);
    }
}

void rules_init(struct rules *rules, const struct catalog *catalog)
{
    const Stored__Exports *exports = catalog_exports(catalog);
    size_t total = 0;

    for (size_t i = 0; i < exports->n_exports; i++)
        total += exports->exports[i]->n_consumers;
    *rules = (struct rules){ .catalog = catalog, .grants = xcalloc(total, sizeof(struct listed_grant)) };
    for (size_t i = 0; i < exports->n_exports; i++)
        add_grants(rules, exports->exports[i]);
    qsort(rules->grants, rules->count, sizeof(struct listed_grant), compare_grants);
}

void rules_fini(struct rules *rules)
{
    map_fini(&rules->relayed_peers, NULL);
    free(rules->grants);
}

static void visit_consumer(const struct rules *rules, const char *consumer, const char *service,
                           grant_visit_fn *visit, void *arg)
{
    size_t low = 0, high = rules->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (compare_with(&rules->grants[middle], consumer, service) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < rules->count && compare_with(&rules->grants[low], consumer, service) == 0; low++)
        visit(arg, &rules->grants[low]);
}

/* Looks up the peer's name and each pattern that could match it, so that the cost does not grow
 * with the number of consumers. */
static void visit_peer(const struct rules *rules, const char *peer, const char *service,
                       grant_visit_fn *visit, void *arg)
{
    char pattern[65]; /* A DNS label and a star. */

    visit_consumer(rules, peer, service, visit, arg);
    if (!rules->has_consumer_patterns)
        return;
    for (size_t len = 0; len <= strnlen(peer, sizeof(pattern) - 2); len++) {
        memcpy(pattern, peer, len);
        memcpy(pattern + len, "*", 2);
        visit_consumer(rules, pattern, service, visit, arg);
    }
}

struct choice {
    const struct rules *rules;
    const char *peer, *service, *origin;
    enum claim claim;
};

static enum claim claim_of(const struct listed_grant *grant, const struct choice *choice)
{
    if (grant->origin != NULL && streq(grant->origin, choice->peer))
        return CLAIM_NONE;

    const struct service *service =
        catalog_service(choice->rules->catalog, grant->origin, choice->service);
    if (streq(grant->service, EVERY_SERVICE) && !service_is_plain(service))
        return CLAIM_NONE;
    if (service == NULL)
        return CLAIM_EMPTY;
    return grant->origin ? CLAIM_RELAYED : CLAIM_LOCAL;
}

static void weigh(void *arg, const struct listed_grant *grant)
{
    struct choice *choice = arg;
    enum claim claim = claim_of(grant, choice);
    bool wins_tie = claim == CLAIM_RELAYED && choice->claim == CLAIM_RELAYED &&
                    strcmp(grant->origin, choice->origin) < 0;

    if (claim > choice->claim || wins_tie) {
        choice->claim = claim;
        choice->origin = grant->origin;
    }
}

bool rules_choose(const struct rules *rules, const char *peer, const char *service,
                  const char **origin)
{
    struct choice choice = { .rules = rules, .peer = peer, .service = service };

    visit_peer(rules, peer, service, weigh, &choice);
    visit_peer(rules, peer, EVERY_SERVICE, weigh, &choice);
    *origin = choice.origin;
    return choice.claim != CLAIM_NONE;
}

struct listing {
    const struct rules *rules;
    const char *peer;
    rules_visit_fn *visit;
    void *arg;
    bool depends_on_catalog;
};

static void list_service(const struct listing *listing, const char *service)
{
    const char *origin;

    if (rules_choose(listing->rules, listing->peer, service, &origin))
        listing->visit(listing->arg, service, origin);
}

static void list_grant(void *arg, const struct listed_grant *grant)
{
    struct listing *listing = arg;
    bool every = streq(grant->service, EVERY_SERVICE);
    const struct source *source = catalog_source(listing->rules->catalog, grant->origin);
    const struct service *service;

    listing->depends_on_catalog |= every || grant->origin != NULL;
    if (!every) {
        list_service(listing, grant->service);
    } else if (source != NULL) {
        MAP_FOREACH(&source->services, service)
            list_service(listing, service->name);
    }
}

bool rules_list(const struct rules *rules, const char *peer, rules_visit_fn *visit, void *arg)
{
    struct listing listing = { rules, peer, visit, arg, false };

    visit_peer(rules, peer, NULL, list_grant, &listing);
    return listing.depends_on_catalog;
}

bool export_covers(const Stored__Export *export, const char *service)
{
    if (!is_empty(export->from_peer))
        return false;
    return streq(export->name, EVERY_SERVICE) ? !streq(service, CONSUL_SERVICE)
                                              : streq(export->name, service);
}

void rules_compare(const struct rules *a, const struct rules *b,
                   void (*differs)(void *arg, const char *consumer), void *arg)
{
    for (size_t i = 0, j = 0; i < a->count || j < b->count;) {
        int order = i == a->count   ? 1
                    : j == b->count ? -1
                                    : compare_grants(&a->grants[i], &b->grants[j]);

        if (order != 0)
            differs(arg, order < 0 ? a->grants[i].consumer : b->grants[j].consumer);
        i += order <= 0;
        j += order >= 0;
    }
}
