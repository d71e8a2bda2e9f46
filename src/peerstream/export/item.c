#include "peerstream/export/item.h"

#include <utlist.h>

#include "peerstream/settings.h"

static void wake(struct ledger *ledger)
{
    ledger->link->ops->wake(ledger->link);
}

const char *item_name(const struct item *item)
{
    return item->feed ? item->feed->name : resource_id(item->type);
}

static void leave_state(struct ledger *ledger, struct item *item)
{
    if (item->state == ITEM_QUEUED && item->feed == NULL) {
        DL_DELETE(ledger->queued_singles, item);
    } else if (item->state == ITEM_SENT) {
        DL_DELETE(ledger->sent, item);
        ledger->sent_count--;
        ledger->sent_bytes -= item->size;
        ledger->offer->unanswered--;
    } else if (item->state == ITEM_REJECTED) {
        DL_DELETE(ledger->rejected, item);
    }
}

static void follow_state(const struct item *item)
{
    struct sheet *sheet = item->sheet;
    uint64_t bit = feed_bit(item->feed);

    sheet->sent = item->state == ITEM_SENT ? sheet->sent | bit : sheet->sent & ~bit;
    if (item->state == ITEM_QUEUED) /* Whatever the peer holds, the whole service replaces it. */
        sheet_owe(sheet, item->feed, (struct arrears){ .index = item->acked_index });
    else if (item->state != ITEM_CURRENT)
        sheet->due &= ~bit;
    sheet_recount(sheet);
}

void item_enter(struct ledger *ledger, struct item *item, enum item_state state)
{
    leave_state(ledger, item);
    item->state = state;
    item->changed = false;
    if (item->feed != NULL)
        follow_state(item);
    if (state == ITEM_QUEUED) {
        /* The list goes last, since it may have to wait. */
        if (item->type == RESOURCE_LIST)
            DL_APPEND(ledger->queued_singles, item);
        else if (item->feed == NULL)
            DL_PREPEND(ledger->queued_singles, item);
        wake(ledger);
    } else if (state == ITEM_SENT) {
        DL_APPEND(ledger->sent, item);
        ledger->sent_count++;
        ledger->sent_bytes += item->size;
        ledger->offer->unanswered++;
    } else if (state == ITEM_REJECTED) {
        DL_APPEND(ledger->rejected, item);
        ledger->next_retry = MIN(ledger->next_retry, item->time);
    }
}

void item_clear_rejection(struct item *item)
{
    replace_string(&item->rejection, NULL);
    item->failures = 0;
}

void item_touch(struct ledger *ledger, struct item *item)
{
    if (item == NULL)
        return;
    if (item->state == ITEM_SENT)
        item->changed = true;
    else if (item->state != ITEM_QUEUED)
        item_enter(ledger, item, ITEM_QUEUED);
}

struct item *sheet_item(const struct sheet *sheet, const struct feed *feed)
{
    struct item *item;

    LL_SEARCH_SCALAR2(sheet->items, item, feed, feed, next_on_sheet);
    return item;
}

static void attach(struct item *item, struct sheet *sheet, struct feed *feed)
{
    item->sheet = sheet;
    item->feed = feed;
    LL_PREPEND2(sheet->items, item, next_on_sheet);
}

struct item *service_item_obtain(struct sheet *sheet, struct feed *feed)
{
    struct item *item = sheet_item(sheet, feed);

    if (item == NULL) {
        item = NEW(struct item);
        item->type = RESOURCE_SERVICE;
        item->acked_index = sheet_arrears(sheet, feed).index;
        attach(item, sheet, feed);
    }
    return item;
}

void service_item_free(struct ledger *ledger, struct item *item)
{
    if (item == NULL)
        return;
    item_enter(ledger, item, ITEM_CURRENT);
    LL_DELETE2(item->sheet->items, item, next_on_sheet);
    free(item->rejection);
    free(item);
}

bool ledger_removes_by_delete(const struct ledger *ledger)
{
    return ledger->link->dialect == DIALECT_DRAFT || ledger->link->extended;
}

bool ledger_sends_removal(const struct ledger *ledger, const struct feed *feed)
{
    char *owner = sidecar_owner(feed->name);
    bool is_sidecar = owner != NULL;

    free(owner);
    return is_sidecar || ledger_removes_by_delete(ledger);
}

struct feed *ledger_find(const struct ledger *ledger, const char *name, struct sheet **sheet)
{
    struct feed *feed;

    DL_FOREACH(offer_namesakes(ledger->offer, name), feed) {
        if (streq(feed->name, name) && (*sheet = sheaf_find(&ledger->services, feed)) != NULL)
            break;
    }
    return feed;
}

void ledger_forget(struct ledger *ledger, struct sheet *sheet, struct feed *feed)
{
    service_item_free(ledger, sheet_item(sheet, feed));
    sheet_forget(sheet, ledger->offer, feed);
    ledger->names_version++;
}

/* What was said of the resource before no longer counts, but an answer is still awaited. */
static void start_afresh(struct ledger *ledger, struct sheet *sheet, struct feed *feed)
{
    struct item *item = sheet_item(sheet, feed);

    if (item != NULL && item->state == ITEM_SENT) {
        item_clear_rejection(item);
        sheet->sent |= feed_bit(feed);
    } else {
        service_item_free(ledger, item);
    }
    sheet_owe(sheet, feed, (struct arrears){ 0 });
    sheet_recount(sheet);
    wake(ledger);
}

static void count_export(struct ledger *ledger, bool granted)
{
    ledger->export_count = granted ? ledger->export_count + 1 : ledger->export_count - 1;
    ledger->peak_export_count = MAX(ledger->peak_export_count, ledger->export_count);
    if (!ledger_removes_by_delete(ledger))
        item_touch(ledger, ledger->singles[RESOURCE_LIST]);
}

static void withdraw(struct ledger *ledger, struct sheet *sheet, struct feed *feed)
{
    count_export(ledger, false);
    sheet->granted &= ~feed_bit(feed);
    sheet->leaving |= feed_bit(feed);
    if (ledger_sends_removal(ledger, feed) || (sheet->sent & feed_bit(feed)))
        start_afresh(ledger, sheet, feed);
    else
        ledger_forget(ledger, sheet, feed);
}

/* The peer knows a resource by its name, so a feed takes over from the one that had it. */
static void grant(struct ledger *ledger, struct feed *feed)
{
    struct sheet *old_sheet = NULL;
    struct feed *old = ledger_find(ledger, feed->name, &old_sheet);
    bool was_granted = old != NULL && (old_sheet->granted & feed_bit(old));

    if (old == feed && was_granted)
        return;

    struct sheet *sheet = old == feed ? old_sheet : sheaf_follow(&ledger->services, feed);
    sheet->granted |= feed_bit(feed);
    sheet->leaving &= ~feed_bit(feed);
    if (old == NULL) {
        ledger->names_version++;
    } else if (old != feed) {
        struct item *item = sheet_item(old_sheet, old);

        if (item != NULL) {
            LL_DELETE2(old_sheet->items, item, next_on_sheet);
            attach(item, sheet, feed);
        }
        sheet_forget(old_sheet, ledger->offer, old);
    }
    if (!was_granted)
        count_export(ledger, true);
    start_afresh(ledger, sheet, feed);
}

void ledger_assign(struct ledger *ledger, const char *name, struct feed *feed)
{
    struct feed *other, *next;

    if (feed != NULL)
        grant(ledger, feed);
    DL_FOREACH_SAFE(offer_namesakes(ledger->offer, name), other, next) {
        struct sheet *sheet = other == feed ? NULL : sheaf_find(&ledger->services, other);

        if (sheet != NULL && (sheet->granted & feed_bit(other)))
            withdraw(ledger, sheet, other);
    }
}

void ledger_confirm_removal(struct ledger *ledger, struct sheet *sheet, struct feed *feed)
{
    struct feed *other;

    /* A Consul ignores letter case, so it has just emptied any other spelling too. */
    DL_FOREACH(offer_namesakes(ledger->offer, feed->name), other) {
        struct sheet *its = sheaf_find(&ledger->services, other);

        if (its != NULL && (its->granted & feed_bit(other)) && !ledger_removes_by_delete(ledger))
            start_afresh(ledger, its, other);
    }
    ledger_forget(ledger, sheet, feed);
}

void ledger_add_leftover(struct ledger *ledger, struct feed *feed)
{
    if (sheaf_find(&ledger->services, feed) != NULL)
        return;

    struct sheet *sheet = sheaf_follow(&ledger->services, feed);
    sheet->leaving |= feed_bit(feed);
    ledger->names_version++;
    start_afresh(ledger, sheet, feed);
}

void sheet_touch(struct sheet *sheet, uint64_t changed)
{
    struct ledger *ledger = ledger_of(sheet);
    uint64_t newly_due = changed & sheet->granted & ~sheet->due, rest = newly_due;
    uint64_t index_before = db_index(ledger->offer->db) - 1;
    const struct feed *feed;
    struct item *item;

    if (newly_due == 0)
        return;
    while ((feed = shelf_next(sheet->shelf, &rest)) != NULL)
        sheet_owe(sheet, feed, (struct arrears){ feed->version - 1, index_before });
    LL_FOREACH2(sheet->items, item, next_on_sheet) {
        if (item->state != ITEM_SENT && (newly_due & feed_bit(item->feed)))
            item_enter(ledger, item, ITEM_QUEUED);
    }
    sheet_recount(sheet);
    wake(ledger);
}
