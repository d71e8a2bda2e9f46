#include <utlist.h>

#include "api/listing/edition_state.h"
#include "api/listing/gathering.h"
#include "api/listing/unsettled.h"
#include "base/loop.h"
#include "base/slices.h"

#define ROW_BUDGET (256 * MIB) /* With the replaced records that rows hold. */
#define SMALL_ROWS (16 * KIB)  /* These need no room in it. */
#define QUICK_EXTENT 2000
#define LINGER SECOND /* For long-pollers that were between two queries when it was made. */

static void leave_lane(struct edition *edition)
{
    struct gathering_lane *lane = edition->lane;

    if (lane == NULL)
        return;
    if (lane->line == edition) {
        gathering_free(lane->gathering);
        lane->gathering = NULL;
    }
    DL_DELETE2(lane->line, edition, prev_in_line, next_in_line);
    edition->lane = NULL;
}

static void join_lane(struct edition *edition, struct gathering_lane *lane)
{
    leave_lane(edition);
    edition->lane = lane;
    DL_APPEND2(lane->line, edition, prev_in_line, next_in_line);
    if (lane->work != NULL)
        sliced_work_wake(lane->work);
}

static bool release_spent(void *arg)
{
    struct editions *editions = arg;
    struct spent_rows *spent = editions->spent;

    if (spent != NULL && !rows_release_some(&spent->rows)) {
        editions->spent = spent->next;
        free(spent);
    }
    return editions->spent != NULL;
}

static void drop_rows(struct edition *edition)
{
    struct editions *editions = edition->editions;

    editions->row_bytes -= edition->row_bytes;
    edition->row_bytes = 0;
    if (!rows_release_some(&edition->rows))
        return;

    struct spent_rows *spent = NEW(struct spent_rows);
    spent->rows = edition->rows;
    edition->rows = (struct rows){ 0 };
    LL_PREPEND(editions->spent, spent);
    sliced_work_wake(editions->releasing);
}

static void edition_free(void *arg)
{
    struct edition *edition = arg;
    struct editions *editions = edition->editions;

    if (map_get(&editions->newest, edition->key) == edition)
        map_remove(&editions->newest, edition->key);
    DL_DELETE(editions->all, edition);
    leave_lane(edition);
    drop_rows(edition);
    for (size_t i = 0; i < edition->part_count; i++)
        blob_unref(edition->parts[i]);
    editions->text_bytes -= edition->text_bytes;
    editions->figures.count--;
    layout_cursor_fini(&edition->cursor);
    buffer_fini(&edition->out.text);
    timer_free(edition->lingering);
    arena_fini(&edition->arena);
    free(edition);
}

static bool make_room(struct editions *editions)
{
    while (editions->row_bytes + db_retired_bytes(editions->api->db) >= ROW_BUDGET) {
        if (!http_server_drop_stalled(editions->http))
            return false;
    }
    return true;
}

static void end_gathering(struct edition *edition, enum edition_state state)
{
    struct edition_reader *reader;

    edition->state = state;
    edition->unlinked_at_ms = gathering_unlinked_at(edition->lane->gathering);
    edition->row_bytes = rows_size(&edition->rows);
    edition->editions->row_bytes += edition->row_bytes;
    leave_lane(edition);
    DL_FOREACH(edition->readers, reader)
        request_resume(reader->request);
}

static bool may_go_on(struct edition *edition)
{
    if (!edition->lane->has_room && rows_size(&edition->rows) > SMALL_ROWS)
        return failure(&edition->err, ERR_UNAVAILABLE,
                       "other clients hold the limit of %zu MiB in listings; try again shortly",
                       ROW_BUDGET / MIB);
    return filter_check(edition->selection.filter, &edition->err);
}

static bool gather_some(void *arg)
{
    struct gathering_lane *lane = arg;
    struct edition *edition = lane->line;

    if (edition == NULL)
        return false;
    struct editions *editions = edition->editions;
    const struct api *api = editions->api;

    if (edition->state == EDITION_TAKING &&
        unsettled_touches(editions->unsettled, edition->selection.topic.peer)) {
        if (lane == &editions->slow && lane->gathering != NULL)
            return false; /* To begin anew at each large commit, it might never end. */
        join_lane(edition, &editions->aside);
        drop_rows(edition);
    } else if (lane->gathering == NULL) {
        lane->has_room = make_room(editions);
        lane->gathering = gathering_new(api->catalog, &edition->selection, &edition->rows);
    } else if (!may_go_on(edition)) {
        end_gathering(edition, EDITION_FAILED);
    } else if (edition->state == EDITION_ORDERING) {
        if (!gathering_order_some(lane->gathering))
            end_gathering(edition, EDITION_READY);
    } else if (!gathering_take_some(lane->gathering)) {
        edition->state = EDITION_ORDERING;
        edition->index = catalog_index(api->catalog, edition->selection.topic);
        edition->db_index = db_index(api->db);
    }
    return lane->line != NULL;
}

static struct edition *edition_new(struct editions *editions, const char *key,
                                   const struct request *request, const struct asked_listing *asked)
{
    struct edition *edition = NEW(struct edition);

    edition->editions = editions;
    edition->key = arena_strdup(&edition->arena, key);
    edition->lingering = timer_new(edition_free, edition);
    selection_init(&edition->selection, &edition->arena, request, asked);
    edition->own_lane =
        gathering_extent(editions->api->catalog, &edition->selection) <= QUICK_EXTENT
            ? &editions->quick
            : &editions->slow;
    join_lane(edition, edition->own_lane);
    DL_APPEND(editions->all, edition);
    map_put(&editions->newest, key, edition);
    editions->figures.count++;
    editions->figures.made++;
    return edition;
}

/* Some changes, such as a TTL check's note, raise only the db's index. A long-poller has agreed not
 * to hear of those. */
static bool is_present(const struct edition *edition, bool polls)
{
    const struct api *api = edition->editions->api;

    if (edition->state == EDITION_TAKING || edition->state == EDITION_FAILED)
        return edition->state == EDITION_TAKING;
    return (polls || edition->db_index == db_index(api->db)) &&
           edition->index == catalog_index(api->catalog, edition->selection.topic);
}

struct edition *edition_obtain(struct editions *editions, const struct request *request,
                               const struct asked_listing *asked)
{
    bool polls = request_param(request, "index") != NULL;
    char *key = selection_key(request);
    struct edition *edition = map_get(&editions->newest, key);

    if (edition == NULL || !is_present(edition, polls)) {
        if (edition != NULL && edition->readers == NULL)
            edition_free(edition);
        edition = edition_new(editions, key, request, asked);
    }
    free(key);
    edition->is_polled |= polls;
    timer_stop(edition->lingering);
    return edition;
}

void edition_abandon(struct edition *edition)
{
    if (edition->is_whole && edition->is_polled &&
        map_get(&edition->editions->newest, edition->key) == edition) {
        drop_rows(edition);
        timer_start(edition->lingering, LINGER);
    } else {
        edition_free(edition);
    }
}

static void on_settled(void *arg)
{
    struct editions *editions = arg;

    while (editions->aside.line != NULL)
        join_lane(editions->aside.line, editions->aside.line->own_lane);
    if (editions->slow.line != NULL)
        sliced_work_wake(editions->slow.work);
}

static void on_instance_changed(void *arg, const char *peer, const char *service, const char *key)
{
    const struct editions *editions = arg;

    unsettled_note_change(editions->unsettled, peer);
    if (editions->quick.gathering != NULL)
        gathering_note_change(editions->quick.gathering, peer, service, key);
    if (editions->slow.gathering != NULL)
        gathering_note_change(editions->slow.gathering, peer, service, key);
}

static void on_node_changed(void *arg, const char *peer, const char *node)
{
    on_instance_changed(arg, peer, NULL, node);
}

struct editions *editions_new(const struct api *api, struct http_server *http)
{
    static const struct catalog_observer observer = { .instance_changed = on_instance_changed,
                                                      .node_changed = on_node_changed };
    struct editions *editions = NEW(struct editions);

    editions->api = api;
    editions->http = http;
    editions->quick.work = sliced_work_new("gathering listings", gather_some, &editions->quick);
    editions->slow.work = sliced_work_new("gathering a long listing", gather_some, &editions->slow);
    editions->releasing = sliced_work_new("releasing a listing", release_spent, editions);
    editions->unsettled = unsettled_new(api->db, on_settled, editions);
    catalog_observe(api->catalog, &observer, editions);
    return editions;
}

void editions_free(struct editions *editions)
{
    struct edition *lingering, *next;

    DL_FOREACH_SAFE(editions->all, lingering, next)
        edition_free(lingering);
    while (release_spent(editions))
        continue;
    unsettled_free(editions->unsettled);
    sliced_work_free(editions->quick.work);
    sliced_work_free(editions->slow.work);
    sliced_work_free(editions->releasing);
    free(editions);
}

struct edition_figures editions_figures(const struct editions *editions)
{
    struct edition_figures figures = editions->figures;

    figures.bytes = editions->row_bytes + editions->text_bytes;
    return figures;
}
