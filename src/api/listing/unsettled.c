#include "api/listing/unsettled.h"

#include "base/loop.h"
#include "base/map.h"
#include "base/text.h"
#include "catalog/views.h"

struct unsettled {
    const struct db *db;
    void (*settled)(void *arg);
    void *arg;

    struct map peers;    /* "" for our own. */
    struct timer *check; /* Runs while there are any. */
    int64_t deadline;
};

static void check(void *arg)
{
    struct unsettled *unsettled = arg;
    bool goes_on = db_is_between_rounds(unsettled->db);
    bool is_overdue = clock_now() >= unsettled->deadline;

    if (goes_on)
        timer_start(unsettled->check, is_overdue ? SECOND / 10 : 1);
    else
        map_fini(&unsettled->peers, NULL);
    if (!goes_on || is_overdue)
        unsettled->settled(unsettled->arg);
}

struct unsettled *unsettled_new(const struct db *db, void (*settled)(void *arg), void *arg)
{
    struct unsettled *unsettled = NEW(struct unsettled);

    *unsettled = (struct unsettled){ .db = db, .settled = settled, .arg = arg };
    unsettled->check = timer_new(check, unsettled);
    return unsettled;
}

void unsettled_free(struct unsettled *unsettled)
{
    map_fini(&unsettled->peers, NULL);
    timer_free(unsettled->check);
    free(unsettled);
}

void unsettled_note_change(struct unsettled *unsettled, const char *peer)
{
    if (!db_is_between_rounds(unsettled->db))
        return;
    if (map_count(&unsettled->peers) == 0) {
        unsettled->deadline = clock_now() + LONGEST_UNSETTLED;
        timer_defer(unsettled->check);
    }
    map_put(&unsettled->peers, peer != NULL ? peer : "", unsettled);
}

bool unsettled_touches(const struct unsettled *unsettled, const char *view)
{
    const void *peer;

    if (map_count(&unsettled->peers) == 0 || clock_now() >= unsettled->deadline)
        return false;
    if (view_is_merged(view))
        return true;
    if (view == NULL || !pattern_is_wild(view))
        return map_get(&unsettled->peers, view != NULL ? view : "") != NULL;
    MAP_FOREACH(&unsettled->peers, peer) {
        if (!is_empty(MAP_KEY(peer)) && pattern_matches(view, MAP_KEY(peer)))
            return true;
    }
    return false;
}
