#include "peerstream/export/review.h"

static void grant(void *arg, const char *service, const char *origin)
{
    struct outbox *outbox = arg;
    struct feed *feed = offer_feed(outbox->offer, origin, service);
    struct item *item = map_get(&outbox->services, service);

    if (item == NULL)
        item = item_new(outbox, RESOURCE_SERVICE, service);
    item->granted = true;
    if (item->feed != feed)
        item_follow(item, feed);
}

static void withdraw(struct item *item)
{
    if (item != NULL && item->feed != NULL)
        item_follow(item, NULL);
}

void review_all(struct outbox *outbox)
{
    struct item *item;

    if (!outbox->needs_review)
        return;
    outbox->needs_review = false;
    MAP_FOREACH(&outbox->services, item)
        item->granted = false;
    outbox->depends_on_catalog = rules_list(&outbox->offer->rules, outbox->peer, grant, outbox);
    MAP_FOREACH(&outbox->services, item) {
        if (!item->granted)
            withdraw(item);
    }
}

void review_service(struct outbox *outbox, const char *service)
{
    const char *origin;

    if (rules_choose(&outbox->offer->rules, outbox->peer, service, &origin))
        grant(outbox, service, origin);
    else
        withdraw(map_get(&outbox->services, service));
}

void review_leftovers(struct outbox *outbox, char *const *services, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (map_get(&outbox->services, services[i]) == NULL)
            item_touch(item_new(outbox, RESOURCE_SERVICE, services[i]));
    }
}

static void finish_resuming(struct outbox *outbox)
{
    outbox->resume = RESUME_DONE;
    outbox->link->ops->wake(outbox->link);
}

static struct digest digest_of_exports(const struct outbox *outbox)
{
    struct digest sum = { 0 };
    const struct item *item;

    MAP_FOREACH(&outbox->services, item) {
        if (item->feed != NULL) {
            feed_load(item->feed);
            sum = digest_add(sum, item->feed->digest);
        }
    }
    return sum;
}

void review_summary(struct outbox *outbox, const Wire__Summary *summary)
{
    struct digest held = digest_read(pb_bytes(summary->digest));
    struct item *item;

    if (outbox->resume != RESUME_AWAITS_SUMMARY)
        return;
    finish_resuming(outbox);
    if (digest_equal(held, (struct digest){ 0 }))
        return;

    review_all(outbox);
    if (!digest_equal(held, digest_of_exports(outbox))) {
        outbox->resume = RESUME_AWAITS_INVENTORY;
        link_send(outbox->link, MESSAGE_OF(INVENTORY_REQUEST, .inventory_request = EMPTY_BODY));
        return;
    }
    MAP_FOREACH(&outbox->services, item) {
        if (item->feed != NULL)
            item_assume(item, item->feed->version);
    }
}

void review_inventory(struct outbox *outbox, const Wire__Inventory *inventory)
{
    if (outbox->resume != RESUME_AWAITS_INVENTORY)
        return;
    for (size_t i = 0; i < inventory->n_holdings; i++) {
        const Wire__Holding *holding = inventory->holdings[i];
        struct item *item = map_get(&outbox->services, holding->service);

        if (item == NULL) {
            outbox->holds_strays = true;
        } else if (item->feed != NULL) {
            feed_load(item->feed);
            item_assume(item, feed_version_of(item->feed, digest_read(pb_bytes(holding->digest))));
        }
    }
    if (inventory->more)
        return;
    finish_resuming(outbox);
    /* One list removes them all, and costs us nothing for names that the peer chose. */
    if (outbox->holds_strays)
        item_touch(outbox->singles[RESOURCE_LIST]);
}
