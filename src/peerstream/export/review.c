#include "peerstream/export/review.h"

#include <utlist.h>

#include "catalog/views.h"
#include "peerstream/export/item.h"

#define NAMES_PER_STEP 16
/* The backlog, in bytes, past which a review of everything is the cheaper. It grows with the
 * exports, or a long review of everything would keep causing the next. */
#define SPARE_BACKLOG (64 * KIB)
#define BACKLOG_PER_EXPORT 128

/* Each point of an agenda is one of these, some text, and a NUL. */
enum {
    POINT_NAME = '=',
    POINT_SERVICES_FROM = '*',
    POINT_EVERYTHING = '!', /* All that the peer gets or is granted. */
};

struct review {
    struct review *prev, *next;
    struct blob *agenda;
    size_t done;
};

static void add_point(struct buffer *agenda, char kind, const char *text)
{
    buffer_append(agenda, &kind, 1);
    buffer_append(agenda, text, strlen(text) + 1);
}

void agenda_add_name(struct buffer *agenda, const char *name)
{
    add_point(agenda, POINT_NAME, name);
}

void agenda_add_grant(struct buffer *agenda, const struct grant *grant)
{
    if (streq(grant->service, EVERY_SERVICE))
        add_point(agenda, POINT_SERVICES_FROM, grant->from_peer);
    else
        agenda_add_name(agenda, grant->service);
}

static void enqueue(struct ledger *ledger, struct blob *agenda)
{
    if (agenda->len == 0)
        return;

    struct review *review = NEW(struct review);
    review->agenda = blob_ref(agenda);
    if (ledger->reviews == NULL)
        DL_APPEND2(ledger->reviewer->waiting, ledger, prev_waiting, next_waiting);
    DL_APPEND(ledger->reviews, review);
    sliced_work_wake(ledger->reviewer->work);
}

static void dequeue(struct ledger *ledger)
{
    struct review *review = ledger->reviews;

    DL_DELETE(ledger->reviews, review);
    blob_unref(review->agenda);
    free(review);
    if (ledger->reviews == NULL) {
        DL_DELETE2(ledger->reviewer->waiting, ledger, prev_waiting, next_waiting);
        ledger->review_backlog = 0;
    }
}

static void enqueue_buffer(struct ledger *ledger, struct buffer *points)
{
    struct blob *agenda = blob_of_buffer(points);

    enqueue(ledger, agenda);
    blob_unref(agenda);
}

/* It replaces what was queued, and goes in first so that the ledger keeps its place in line. */
static void enqueue_everything(struct ledger *ledger)
{
    struct buffer points = { 0 };

    add_point(&points, POINT_EVERYTHING, "");
    enqueue_buffer(ledger, &points);
    while (ledger->reviews != NULL && ledger->reviews->next != NULL)
        dequeue(ledger);
    ledger->review_backlog = 0;
}

void review_later(struct ledger *ledger, struct blob *agenda)
{
    if (!ledger->has_begun)
        return;
    if (ledger->review_backlog > SPARE_BACKLOG + ledger->export_count * BACKLOG_PER_EXPORT) {
        enqueue_everything(ledger);
        return;
    }
    enqueue(ledger, agenda);
    ledger->review_backlog += sizeof(struct review) + agenda->len;
}

void review_all(struct ledger *ledger)
{
    if (ledger->has_begun || !(ledger->wants_services || ledger->resume != RESUME_DONE ||
                               ledger_is_subscribed(ledger, RESOURCE_LIST)))
        return;
    ledger->has_begun = true;
    enqueue_everything(ledger);
}

void review_abandon(struct ledger *ledger)
{
    while (ledger->reviews != NULL)
        dequeue(ledger);
}

static struct blob *listing_of(const struct ledger *ledger, const char *from_peer)
{
    struct blob *listing = map_get(&ledger->reviewer->listings, from_peer);

    if (listing != NULL)
        return listing;

    const struct source **sources =
        view_sources(ledger->offer->catalog, is_empty(from_peer) ? NULL : from_peer);
    const struct service *service;
    struct buffer points = { 0 };
    for (size_t i = 0; sources[i] != NULL; i++) {
        MAP_FOREACH(&sources[i]->services, service)
            agenda_add_name(&points, service->name);
    }
    free(sources);
    map_put(&ledger->reviewer->listings, from_peer, listing = blob_of_buffer(&points));
    return listing;
}

static void add_grant(void *points, const struct grant *grant)
{
    agenda_add_grant(points, grant);
}

static void add_exports(struct buffer *points, const struct ledger *ledger)
{
    const struct sheet *sheet;
    const struct feed *feed;

    MAP_FOREACH(&ledger->services.sheets, sheet) {
        for (uint64_t rest = sheet->granted; (feed = shelf_next(sheet->shelf, &rest)) != NULL;)
            agenda_add_name(points, feed->name);
    }
}

static enum wire_form form_for(const struct ledger *ledger, const struct permit *permit)
{
    if (!ledger->link->extended)
        return FORM_PLAIN;
    return permit->tunnel && ledger->link->tunnels ? FORM_TUNNELLED : FORM_EXTENDED;
}

/* False while its feed is still loading. */
static bool review_name(struct ledger *ledger, const char *name)
{
    struct feed *feed = NULL;
    struct permit permit;

    ledger->reviewer->names_reviewed++;
    if (catalog_permit(ledger->offer->catalog, ledger->peer, name, &permit)) {
        feed = offer_feed(ledger->offer, permit.origin, permit.name, form_for(ledger, &permit));
        if (!feed_load_some(feed))
            return false;
    }
    ledger_assign(ledger, name, feed);
    return true;
}

/* False if it must be taken up again. */
static bool review_point(struct ledger *ledger, const char *point)
{
    struct buffer points = { 0 };

    if (point[0] == POINT_NAME)
        return review_name(ledger, point + 1);
    if (point[0] == POINT_SERVICES_FROM) {
        enqueue(ledger, listing_of(ledger, point + 1));
    } else {
        add_exports(&points, ledger);
        catalog_each_grant_to(ledger->offer->catalog, ledger->peer, add_grant, &points);
        enqueue_buffer(ledger, &points);
    }
    return true;
}

static void finish_resuming(struct ledger *ledger)
{
    ledger->resume = RESUME_DONE;
    ledger->link->ops->wake(ledger->link);
}

static struct digest digest_of_exports(const struct ledger *ledger)
{
    struct digest sum = { 0 };
    const struct sheet *sheet;
    const struct feed *feed;

    MAP_FOREACH(&ledger->services.sheets, sheet) {
        for (uint64_t rest = sheet->granted; (feed = shelf_next(sheet->shelf, &rest)) != NULL;)
            sum = digest_add(sum, feed->digest);
    }
    return sum;
}

static void weigh_summary(struct ledger *ledger)
{
    const struct feed *feed;
    struct sheet *sheet;

    if (ledger->resume != RESUME_HAS_SUMMARY || !ledger_is_reviewed(ledger))
        return;
    if (!digest_equal(ledger->summary, digest_of_exports(ledger))) {
        ledger->resume = RESUME_AWAITS_INVENTORY;
        link_send(ledger->link, MESSAGE_OF(INVENTORY_REQUEST, .inventory_request = EMPTY_BODY));
        return;
    }
    MAP_FOREACH(&ledger->services.sheets, sheet) {
        for (uint64_t rest = sheet->granted; (feed = shelf_next(sheet->shelf, &rest)) != NULL;) {
            /* No digest tells an empty service from none, and only a newer gateway cares. */
            if (feed->size > 0 || !ledger->link->tunnels)
                sheet->due &= ~feed_bit(feed);
        }
        sheet_recount(sheet);
    }
    finish_resuming(ledger);
}

static bool step(void *arg)
{
    struct reviewer *reviewer = arg;
    struct ledger *ledger = reviewer->waiting;

    for (int count = 0; ledger != NULL && count < NAMES_PER_STEP; count++) {
        struct review *review = ledger->reviews;
        const char *point = (const char *)review->agenda->data + review->done;

        if (!review_point(ledger, point)) { /* The others need not wait for a large service. */
            DL_DELETE2(reviewer->waiting, ledger, prev_waiting, next_waiting);
            DL_APPEND2(reviewer->waiting, ledger, prev_waiting, next_waiting);
            break;
        }
        review->done += strlen(point) + 1;
        if (review->done == review->agenda->len)
            dequeue(ledger);
        if (ledger->reviews == NULL) {
            weigh_summary(ledger);
            ledger->link->ops->wake(ledger->link);
            break;
        }
    }
    return reviewer->waiting != NULL;
}

void reviewer_init(struct reviewer *reviewer)
{
    *reviewer = (struct reviewer){ .work = sliced_work_new("reviewing exports", step, reviewer) };
}

static void drop_listing(void *listing)
{
    blob_unref(listing);
}

void reviewer_forget_listings(struct reviewer *reviewer)
{
    map_fini(&reviewer->listings, drop_listing);
}

void reviewer_fini(struct reviewer *reviewer)
{
    reviewer_forget_listings(reviewer);
    sliced_work_free(reviewer->work);
}

void review_leftovers(struct ledger *ledger, char *const *services, size_t count)
{
    for (size_t i = 0; i < count && ledger->link->dialect == DIALECT_DRAFT; i++)
        ledger_add_leftover(ledger, offer_feed(ledger->offer, NULL, services[i], FORM_PLAIN));
}

void review_summary(struct ledger *ledger, const Wire__Summary *summary)
{
    if (ledger->resume != RESUME_AWAITS_SUMMARY)
        return;
    review_all(ledger);
    ledger->summary = digest_read(pb_bytes(summary->digest));
    ledger->resume = RESUME_HAS_SUMMARY;
    if (digest_equal(ledger->summary, (struct digest){ 0 }))
        finish_resuming(ledger);
    weigh_summary(ledger);
}

static void note_holding(struct ledger *ledger, const Wire__Holding *holding)
{
    struct sheet *sheet = NULL;
    const struct feed *feed = ledger_find(ledger, holding->service, &sheet);

    ledger->holds_strays |= feed == NULL;
    if (feed == NULL || !(sheet->granted & feed_bit(feed)))
        return;

    uint64_t version = feed_version_of(feed, digest_read(pb_bytes(holding->digest)));
    if (version == feed->version)
        sheet->due &= ~feed_bit(feed);
    else
        sheet_owe(sheet, feed, (struct arrears){ .version = version });
    sheet_recount(sheet);
}

void review_inventory(struct ledger *ledger, const Wire__Inventory *inventory)
{
    if (ledger->resume != RESUME_AWAITS_INVENTORY)
        return;
    for (size_t i = 0; i < inventory->n_holdings; i++)
        note_holding(ledger, inventory->holdings[i]);
    if (inventory->more)
        return;
    finish_resuming(ledger);
    /* One list removes them all, and costs us nothing for names that the peer chose. */
    if (ledger->holds_strays)
        item_touch(ledger, ledger->singles[RESOURCE_LIST]);
}
