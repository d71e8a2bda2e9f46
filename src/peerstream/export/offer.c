#include "peerstream/export/offer.h"

#include <inttypes.h>
#include <stdio.h>
#include <utlist.h>

#include "catalog/spellings.h"

void offer_init(struct offer *offer, const struct db *db, const struct catalog *catalog,
                const char *datacenter)
{
    *offer = (struct offer){ .db = db, .catalog = catalog, .datacenter = datacenter };
}

struct feed *shelf_next(const struct shelf *shelf, uint64_t *bits)
{
    if (*bits == 0)
        return NULL;

    struct feed *feed = shelf->feeds[__builtin_ctzll(*bits)];
    *bits &= *bits - 1;
    return feed;
}

static void shelve(struct offer *offer, struct feed *feed)
{
    struct shelf *shelf = map_first(&offer->roomy);

    if (shelf == NULL) {
        shelf = NEW(struct shelf);
        snprintf(shelf->key, sizeof(shelf->key), "%" PRIx64, offer->shelves_made++);
        map_put(&offer->roomy, shelf->key, shelf);
    }
    feed->shelf = shelf;
    feed->slot = (unsigned)__builtin_ctzll(~shelf->used);
    shelf->feeds[feed->slot] = feed;
    shelf->used |= feed_bit(feed);
    if (shelf->used == UINT64_MAX)
        map_remove(&offer->roomy, shelf->key);
}

static void discard(struct offer *offer, struct feed *feed)
{
    struct folded key = fold(feed->name);
    struct feed *namesakes = map_get(&offer->feeds, key.text);
    struct shelf *shelf = feed->shelf;

    DL_DELETE(namesakes, feed);
    if (namesakes != NULL)
        map_put(&offer->feeds, key.text, namesakes);
    else
        map_remove(&offer->feeds, key.text);
    shelf->used &= ~feed_bit(feed);
    feed_free(feed);
    map_put(&offer->roomy, shelf->key, shelf);
    if (shelf->used == 0)
        free(map_remove(&offer->roomy, shelf->key));
}

void offer_fini(struct offer *offer)
{
    while (map_count(&offer->feeds) > 0)
        discard(offer, map_first(&offer->feeds));
    payload_drop(&offer->roots);
    payload_drop(&offer->addresses);
}

struct feed *offer_namesakes(const struct offer *offer, const char *name)
{
    return map_count(&offer->feeds) > 0 ? map_get(&offer->feeds, fold(name).text) : NULL;
}

struct feed *offer_feed(struct offer *offer, const char *origin, const char *name,
                        enum wire_form form)
{
    struct feed *namesakes = offer_namesakes(offer, name), *feed;

    DL_FOREACH(namesakes, feed) {
        if (feed->form == form && feed_is_from(feed, origin) && streq(feed->name, name))
            return feed;
    }
    feed = feed_new(offer->catalog, offer->datacenter, origin, name, form);
    DL_APPEND(namesakes, feed);
    map_put(&offer->feeds, fold(name).text, namesakes);
    shelve(offer, feed);
    return feed;
}

void offer_release(struct offer *offer, struct feed *feed)
{
    if (feed->follower_count > 0 || feed->touched)
        return;

    const struct service *service = catalog_service(offer->catalog, feed->origin, feed->name);
    if (service == NULL || !streq(service->name, feed->name))
        discard(offer, feed);
}
