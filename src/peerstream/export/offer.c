#include "peerstream/export/offer.h"

void offer_init(struct offer *offer, const struct db *db, const struct catalog *catalog,
                const char *datacenter)
{
    *offer = (struct offer){ .db = db, .catalog = catalog, .datacenter = datacenter };
    rules_init(&offer->rules, catalog);
}

static void free_feed(void *feed)
{
    feed_free(feed);
}

void offer_fini(struct offer *offer)
{
    rules_fini(&offer->rules);
    map_fini(&offer->feeds, free_feed);
    payload_drop(&offer->roots);
    payload_drop(&offer->addresses);
}

static char *feed_key(const char *origin, const char *service)
{
    return xasprintf("%s/%s", origin ? origin : "", service);
}

struct feed *offer_find(const struct offer *offer, const char *origin, const char *service)
{
    char *key = feed_key(origin, service);
    struct feed *feed = map_get(&offer->feeds, key);

    free(key);
    return feed;
}

struct feed *offer_feed(struct offer *offer, const char *origin, const char *service)
{
    char *key = feed_key(origin, service);
    struct feed *feed = map_get(&offer->feeds, key);

    if (feed == NULL) {
        feed = feed_new(offer->catalog, offer->datacenter, origin, service);
        map_put(&offer->feeds, key, feed);
    }
    free(key);
    return feed;
}

void offer_release(struct offer *offer, struct feed *feed)
{
    if (feed->followers != NULL || feed->touched ||
        catalog_service(offer->catalog, feed->origin, feed->name) != NULL)
        return;

    char *key = feed_key(feed->origin, feed->name);
    feed_free(map_remove(&offer->feeds, key));
    free(key);
}
