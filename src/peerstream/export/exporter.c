#include "peerstream/export/exporter.h"

#include <utlist.h>

#include "peerstream/export/item.h"

static void touch(struct exporter *exporter, struct feed *feed)
{
    if (!feed->touched)
        LL_PREPEND2(exporter->touched, feed, next_touched);
    feed->touched = true;
}

static void on_instance_changed(void *arg, const char *peer, const char *service, const char *key)
{
    struct exporter *exporter = arg;
    struct feed *feed;

    DL_FOREACH(offer_namesakes(&exporter->offer, service), feed) {
        if (feed_is_from(feed, peer)) {
            feed_refresh(feed, key);
            touch(exporter, feed);
        }
    }
}

static struct buffer *agenda_in(struct map *agendas, const char *key)
{
    struct buffer *agenda = map_get(agendas, key);

    if (agenda == NULL)
        map_put(agendas, key, agenda = NEW(struct buffer));
    return agenda;
}

static void on_grant_changed(void *arg, const struct grant *grant)
{
    struct exporter *exporter = arg;

    if (exporter->ledgers.count > 0)
        agenda_add_grant(agenda_in(&exporter->by_consumer, grant->consumer), grant);
}

struct arrival {
    struct exporter *exporter;
    const char *service;
};

static void note_arrival(void *arg, const char *consumer)
{
    const struct arrival *arrival = arg;

    agenda_add_name(agenda_in(&arrival->exporter->by_consumer, consumer), arrival->service);
}

/* One that has gone concerns only those who had it, and on_settled() finds them. */
static void on_service_changed(void *arg, const char *peer, const char *service)
{
    struct exporter *exporter = arg;
    const struct catalog *catalog = exporter->offer.catalog;

    reviewer_forget_listings(&exporter->reviewer);
    if (exporter->ledgers.count == 0 || catalog_service(catalog, peer, service) == NULL)
        return;
    catalog_each_grantee(catalog, peer, service, note_arrival,
                         &(struct arrival){ exporter, service });
    agenda_add_name(agenda_in(&exporter->by_origin, peer ? peer : ""), service);
}

struct handout {
    const struct exporter *exporter;
    struct blob *agenda;
};

static void hand_to(void *arg, const char *consumer)
{
    const struct handout *handout = arg;
    struct by_peer ledgers = by_peer_matching(&handout->exporter->ledgers, consumer);

    for (size_t i = 0; i < ledgers.count; i++)
        review_later(ledgers.slots[i].value, handout->agenda);
}

static void hand_out_agendas(struct exporter *exporter)
{
    struct buffer *points;

    MAP_FOREACH(&exporter->by_consumer, points) {
        struct handout handout = { exporter, blob_of_buffer(points) };

        hand_to(&handout, MAP_KEY(points));
        blob_unref(handout.agenda);
    }
    MAP_FOREACH(&exporter->by_origin, points) {
        struct handout handout = { exporter, blob_of_buffer(points) };
        const char *origin = is_empty(MAP_KEY(points)) ? NULL : MAP_KEY(points);

        catalog_each_grantee(exporter->offer.catalog, origin, EVERY_SERVICE, hand_to, &handout);
        blob_unref(handout.agenda);
    }
    map_fini(&exporter->by_consumer, free);
    map_fini(&exporter->by_origin, free);
}

static void tell_followers(struct shelf *shelf)
{
    struct buffer points = { 0 };
    const struct feed *feed;
    struct sheet *sheet;

    for (uint64_t rest = shelf->vanished; (feed = shelf_next(shelf, &rest)) != NULL;)
        agenda_add_name(&points, feed->name);

    struct blob *agenda = shelf->vanished ? blob_of_buffer(&points) : NULL;
    DL_FOREACH(shelf->sheets, sheet) {
        sheet_touch(sheet, shelf->changed);
        if (sheet->granted & shelf->vanished)
            review_later(ledger_of(sheet), agenda);
    }
    blob_unref(agenda);
    shelf->changed = shelf->vanished = 0;
}

static void on_settled(void *arg)
{
    struct exporter *exporter = arg;
    struct feed *feed, *next;

    hand_out_agendas(exporter);
    LL_FOREACH2(exporter->touched, feed, next_touched) {
        if (feed_publish(feed))
            feed->shelf->changed |= feed_bit(feed);
        if (catalog_service(feed->catalog, feed->origin, feed->name) == NULL)
            feed->shelf->vanished |= feed_bit(feed);
    }
    LL_FOREACH_SAFE2(exporter->touched, feed, next, next_touched) {
        if (feed->shelf->changed | feed->shelf->vanished)
            tell_followers(feed->shelf);
        feed->touched = false;
        offer_release(&exporter->offer, feed);
    }
    exporter->touched = NULL;
}

void exporter_init(struct exporter *exporter, const struct db *db, struct catalog *catalog,
                   const char *datacenter)
{
    static const struct catalog_observer observer = {
        .instance_changed = on_instance_changed,
        .service_changed = on_service_changed,
        .grant_changed = on_grant_changed,
        .settled = on_settled,
    };

    *exporter = (struct exporter){ 0 };
    offer_init(&exporter->offer, db, catalog, datacenter);
    reviewer_init(&exporter->reviewer);
    catalog_observe(catalog, &observer, exporter);
}

void exporter_fini(struct exporter *exporter)
{
    reviewer_fini(&exporter->reviewer);
    offer_fini(&exporter->offer);
}

void exporter_add(struct exporter *exporter, struct ledger *ledger)
{
    ledger->reviewer = &exporter->reviewer;
    by_peer_add(&exporter->ledgers, ledger->peer, ledger);
}

void exporter_remove(struct exporter *exporter, struct ledger *ledger)
{
    review_abandon(ledger);
    by_peer_remove(&exporter->ledgers, ledger->peer);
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

    payload_drop(slot);
    *slot = payload;
    for (size_t i = 0; i < exporter->ledgers.count && !same; i++) {
        struct ledger *ledger = exporter->ledgers.slots[i].value;

        item_touch(ledger, ledger->singles[type]);
    }
}
