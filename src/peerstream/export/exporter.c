#include "peerstream/export/exporter.h"

#include <utlist.h>

#include "base/text.h"
#include "peerstream/export/review.h"

/* When more services than this come or go at once, each peer is reviewed whole, in its own turn. */
#define MOST_SINGLE_REVIEWS 4

static void review_later(struct ledger *ledger)
{
    ledger->needs_review = true;
    ledger->link->ops->wake(ledger->link);
}

static void on_instance_changed(void *arg, const char *peer, const char *service, const char *key)
{
    struct exporter *exporter = arg;
    struct offer *offer = &exporter->offer;
    bool exportable = peer == NULL || map_get(&offer->rules.relayed_peers, peer) != NULL;
    struct feed *feed =
        exportable ? offer_feed(offer, peer, service) : offer_find(offer, peer, service);

    if (feed == NULL)
        return;
    feed_refresh(feed, key);
    if (!feed->touched) {
        feed->touched = true;
        LL_PREPEND2(exporter->touched, feed, next_touched);
    }
}

struct affected {
    const struct map *ledgers;
    bool all;
};

static void note_consumer(void *arg, const char *consumer)
{
    struct affected *affected = arg;
    struct ledger *ledger = affected->all ? NULL : map_get(affected->ledgers, consumer);

    affected->all |= pattern_is_wild(consumer);
    if (ledger != NULL)
        review_later(ledger);
}

static void on_exports_changed(void *arg)
{
    struct exporter *exporter = arg;
    struct rules before =
        exporter->offer.rules; /* Its record lasts until the commit has settled. */
    struct affected affected = { .ledgers = &exporter->ledgers };
    struct ledger *ledger;

    rules_init(&exporter->offer.rules, exporter->offer.catalog);
    rules_compare(&before, &exporter->offer.rules, note_consumer, &affected);
    rules_fini(&before);
    if (!affected.all)
        return;
    MAP_FOREACH(&exporter->ledgers, ledger)
        review_later(ledger);
}

static bool note_standing(struct feed *feed)
{
    const struct service *service = catalog_service(feed->catalog, feed->origin, feed->name);
    enum feed_standing before = feed->standing;

    feed->standing = service == NULL             ? STANDING_ABSENT
                     : service_is_plain(service) ? STANDING_PLAIN
                                                 : STANDING_OTHER;
    return feed->standing != before;
}

static void review_peers(const struct exporter *exporter, const char *service, bool whole)
{
    struct ledger *ledger;

    MAP_FOREACH(&exporter->ledgers, ledger) {
        if (!ledger->depends_on_catalog || ledger->needs_review)
            continue;
        if (whole)
            review_later(ledger);
        else
            review_service(ledger, service);
    }
}

static void on_settled(void *arg)
{
    struct exporter *exporter = arg;
    size_t reviews = 0;

    while (exporter->touched != NULL) {
        struct feed *feed = exporter->touched;
        struct item *item;

        exporter->touched = feed->next_touched;
        if (feed_publish(feed)) {
            DL_FOREACH2(feed->followers, item, next_follower)
                item_touch(item);
        }
        if (note_standing(feed) && reviews++ <= MOST_SINGLE_REVIEWS)
            review_peers(exporter, feed->name, reviews > MOST_SINGLE_REVIEWS);
        feed->touched = false;
        offer_release(&exporter->offer, feed);
    }
}

void exporter_init(struct exporter *exporter, const struct db *db, struct catalog *catalog,
                   const char *datacenter)
{
    static const struct catalog_observer observer = {
        .instance_changed = on_instance_changed,
        .exports_changed = on_exports_changed,
        .settled = on_settled,
    };

    *exporter = (struct exporter){ 0 };
    offer_init(&exporter->offer, db, catalog, datacenter);
    catalog_observe(catalog, &observer, exporter);
}

void exporter_fini(struct exporter *exporter)
{
    offer_fini(&exporter->offer);
}

void exporter_add(struct exporter *exporter, struct ledger *ledger)
{
    map_put(&exporter->ledgers, ledger->peer, ledger);
}

void exporter_remove(struct exporter *exporter, struct ledger *ledger)
{
    map_remove(&exporter->ledgers, ledger->peer);
}

static struct bytes contents(const struct payload *payload)
{
    return payload ? bytes_of(payload->parts[0]->data, payload->size) : bytes_of(NULL, 0);
}

void exporter_announce(struct exporter *exporter, enum resource_type type, const void *message)
{
    struct offer *offer = &exporter->offer;
    struct payload **slot = type == RESOURCE_ROOTS ? &offer->roots : &offer->addresses;
    struct payload *payload = payload_of_message(type, message);
    bool same = bytes_equal(contents(*slot), contents(payload));
    struct ledger *ledger;

    payload_drop(slot);
    *slot = payload;
    if (same)
        return;
    MAP_FOREACH(&exporter->ledgers, ledger)
        item_touch(ledger->singles[type]);
}
