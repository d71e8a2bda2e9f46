#include "peerstream/export/sheet.h"

#include <utlist.h>

struct sheet *sheaf_find(const struct sheaf *sheaf, const struct feed *feed)
{
    struct sheet *sheet = map_get(&sheaf->sheets, feed->shelf->key);

    return sheet != NULL && ((sheet->granted | sheet->leaving) & feed_bit(feed)) ? sheet : NULL;
}

struct sheet *sheaf_follow(struct sheaf *sheaf, struct feed *feed)
{
    struct sheet *sheet = map_get(&sheaf->sheets, feed->shelf->key);

    if (sheet == NULL) {
        sheet = NEW(struct sheet);
        sheet->sheaf = sheaf;
        sheet->shelf = feed->shelf;
        sheet->last_slot = SHELF_SIZE - 1;
        map_put(&sheaf->sheets, feed->shelf->key, sheet);
        DL_APPEND(feed->shelf->sheets, sheet);
    }
    sheaf->feed_count++;
    feed->follower_count++;
    return sheet;
}

void sheet_forget(struct sheet *sheet, struct offer *offer, struct feed *feed)
{
    uint64_t others = ~feed_bit(feed);

    sheet->granted &= others;
    sheet->leaving &= others;
    sheet->due &= others;
    sheet->sent &= others;
    sheet->sheaf->feed_count--;
    sheet_recount(sheet);
    if ((sheet->granted | sheet->leaving) == 0) {
        DL_DELETE(sheet->shelf->sheets, sheet);
        free(map_remove(&sheet->sheaf->sheets, sheet->shelf->key));
    }
    feed->follower_count--;
    offer_release(offer, feed);
}

void sheet_owe(struct sheet *sheet, const struct feed *feed, struct arrears arrears)
{
    bool lone_is_taken = (sheet->due & ~feed_bit(feed)) >> sheet->lone_slot & 1;

    sheet->due |= feed_bit(feed);
    if (sheet->arrears == NULL && lone_is_taken && (arrears.version != 0 || arrears.index != 0)) {
        sheet->arrears = xcalloc(SHELF_SIZE, sizeof(*sheet->arrears));
        sheet->arrears[sheet->lone_slot] = sheet->lone;
    }
    if (sheet->arrears != NULL) {
        sheet->arrears[feed->slot] = arrears;
    } else if (!lone_is_taken) {
        sheet->lone = arrears;
        sheet->lone_slot = feed->slot;
    }
}

struct arrears sheet_arrears(const struct sheet *sheet, const struct feed *feed)
{
    if (sheet->arrears != NULL)
        return sheet->arrears[feed->slot];
    return sheet->lone_slot == feed->slot ? sheet->lone : (struct arrears){ 0 };
}

void sheet_recount(struct sheet *sheet)
{
    struct sheaf *sheaf = sheet->sheaf;
    uint8_t count = (uint8_t)__builtin_popcountll(sheet->due & ~sheet->sent);

    if (sheet->ready_count == 0 && count > 0)
        DL_APPEND2(sheaf->ready, sheet, prev_ready, next_ready);
    if (sheet->ready_count > 0 && count == 0)
        DL_DELETE2(sheaf->ready, sheet, prev_ready, next_ready);
    sheaf->ready_count = sheaf->ready_count - sheet->ready_count + count;
    sheet->ready_count = count;
    if (sheet->due == 0) {
        free(sheet->arrears);
        sheet->arrears = NULL;
    }
}

/* Round and round, so that a service that keeps changing holds up no other. */
struct feed *sheaf_take_turn(struct sheaf *sheaf, struct sheet **taken)
{
    struct sheet *sheet = *taken = sheaf->ready;
    uint64_t ready = sheet->due & ~sheet->sent;
    uint64_t later = ready & (UINT64_MAX << sheet->last_slot << 1);

    DL_DELETE2(sheaf->ready, sheet, prev_ready, next_ready);
    DL_APPEND2(sheaf->ready, sheet, prev_ready, next_ready);
    sheet->last_slot = (uint8_t)__builtin_ctzll(later ? later : ready);
    return sheet->shelf->feeds[sheet->last_slot];
}
