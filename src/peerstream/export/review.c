#include "peerstream/export/review.h"

static void grant(void *arg, const char *service, const char *origin)
{
    struct ledger *ledger = arg;
    struct feed *feed = offer_feed(ledger->offer, origin, service);
    struct item *item = map_get(&ledger->services, service);

    if (item == NULL)
        item = item_new(ledger, RESOURCE_SERVICE, service);
    item->granted = true;
    if (item->feed != feed)
        item_follow(item, feed);
}

static void withdraw(struct item *item)
{
    if (item != NULL && item->feed != NULL)
        item_follow(item, NULL);
}

void review_all(struct ledger *ledger)
{
    struct item *item;

    if (!ledger->needs_review)
        return;
    ledger->needs_review = false;
    MAP_FOREACH(&ledger->services, item)
        item->granted = false;
    ledger->depends_on_catalog = rules_list(&ledger->offer->rules, ledger->peer, grant, ledger);
    MAP_FOREACH(&ledger->services, item) {
        if (!item->granted)
            withdraw(item);
    }
}

void review_service(struct ledger *ledger, const char *service)
{
    const char *origin;

    if (rules_choose(&ledger->offer->rules, ledger->peer, service, &origin))
        grant(ledger, service, origin);
    else
        withdraw(map_get(&ledger->services, service));
}

void review_leftovers(struct ledger *ledger, char *const *services, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (map_get(&ledger->services, services[i]) == NULL)
            item_touch(item_new(ledger, RESOURCE_SERVICE, services[i]));
    }
}

static void finish_resuming(struct ledger *ledger)
{
    ledger->resume = RESUME_DONE;
    ledger->link->ops->wake(ledger->link);
}

static struct digest digest_of_exports(const struct ledger *ledger)
{
    struct digest sum = { 0 };
    const struct item *item;

    MAP_FOREACH(&ledger->services, item) {
        if (item->feed != NULL) {
            feed_load(item->feed);
            sum = digest_add(sum, item->feed->digest);
        }
    }
    return sum;
}

void review_summary(struct ledger *ledger, const Wire__Summary *summary)
{
    struct digest held = digest_read(pb_bytes(summary->digest));
    struct item *item;

    if (ledger->resume != RESUME_AWAITS_SUMMARY)
        return;
    finish_resuming(ledger);
    if (digest_equal(held, (struct digest){ 0 }))
        return;

    review_all(ledger);
    if (!digest_equal(held, digest_of_exports(ledger))) {
        ledger->resume = RESUME_AWAITS_INVENTORY;
        link_send(ledger->link, MESSAGE_OF(INVENTORY_REQUEST, .inventory_request = EMPTY_BODY));
        return;
    }
    MAP_FOREACH(&ledger->services, item) {
        if (item->feed != NULL)
            item_assume(item, item->feed->version);
    }
}

void review_inventory(struct ledger *ledger, const Wire__Inventory *inventory)
{
    if (ledger->resume != RESUME_AWAITS_INVENTORY)
        return;
    for (size_t i = 0; i < inventory->n_holdings; i++) {
        const Wire__Holding *holding = inventory->holdings[i];
        struct item *item = map_get(&ledger->services, holding->service);

        if (item == NULL) {
            ledger->holds_strays = true;
        } else if (item->feed != NULL) {
            feed_load(item->feed);
            item_assume(item, feed_version_of(item->feed, digest_read(pb_bytes(holding->digest))));
        }
    }
    if (inventory->more)
        return;
    finish_resuming(ledger);
    /* One list removes them all, and costs us nothing for names that the peer chose. */
    if (ledger->holds_strays)
        item_touch(ledger->singles[RESOURCE_LIST]);
}
