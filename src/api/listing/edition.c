#include "api/listing/edition.h"

#include <inttypes.h>
#include <utlist.h>

#include "api/listing/gathering.h"
#include "api/listing/layout.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/loop.h"
#include "base/slices.h"

#define ROW_BUDGET (256 * MIB) /* With the replaced records that rows hold. */
#define SMALL_ROWS (16 * KIB)  /* These need no room in it. */
#define TEXT_BUDGET (64 * MIB)
#define TEXT_FOR_ONE (4 * MIB) /* What a lone long-poller's edition keeps, in case others come. */
#define QUICK_EXTENT 2000
#define LINGER SECOND /* For long-pollers that were between two queries when it was made. */

enum edition_state {
    EDITION_TAKING, /* Its version is still to come. */
    EDITION_ORDERING,
    EDITION_READY,
    EDITION_FAILED,
};

/* Editions are gathered one at a time, so that a change costs the same however many wait. Small
 * ones have a lane of their own, and so do not wait for large ones. */
struct gathering_lane {
    struct sliced_work *work;
    struct edition *line;
    struct gathering *gathering; /* Of the first in line. */
    bool has_room;
};

struct spent_rows {
    struct rows rows;
    struct spent_rows *next;
};

struct editions {
    const struct api *api;
    struct http_server *http;
    struct map newest; /* By selection_key(). */
    struct edition *all;
    struct gathering_lane quick, slow;
    struct spent_rows *spent;
    struct sliced_work *releasing;
    size_t row_bytes, text_bytes;
    struct edition_figures figures;
};

struct edition {
    struct editions *editions;
    struct arena arena;
    const char *key;
    struct selection selection;
    enum edition_state state;
    struct error err;
    struct gathering_lane *lane; /* While it is in line. */
    struct rows rows;
    size_t row_bytes;
    uint64_t index, db_index;
    int64_t unlinked_at_ms;

    struct edition_reader *readers;
    bool is_polled;
    struct timer *lingering;

    /* The start of its text, which goes on at `cursor`. */
    struct blob **parts;
    size_t part_count, text_bytes;
    bool is_within_part, is_whole;
    struct writer out;
    struct layout_cursor cursor;

    struct edition *prev, *next, *prev_in_line, *next_in_line;
};

/* In its request's arena. */
struct edition_reader {
    struct edition *edition;
    struct request *request;
    bool has_begun, writes_own_text;
    size_t parts_sent;
    struct layout_cursor cursor;
    struct edition_reader *prev, *next;
};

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
    const struct api *api = edition->editions->api;

    if (lane->gathering == NULL) {
        lane->has_room = make_room(edition->editions);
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
    edition->lane = gathering_extent(editions->api->catalog, &edition->selection) <= QUICK_EXTENT
                        ? &editions->quick
                        : &editions->slow;
    DL_APPEND2(edition->lane->line, edition, prev_in_line, next_in_line);
    sliced_work_wake(edition->lane->work);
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

static void add_headers(const struct edition *edition, struct request *request)
{
    const char *view = edition->selection.topic.peer;
    /* A link's loss raises no index, so where there is one source, that is asked anew. */
    const struct source *source = catalog_source(edition->editions->api->catalog, view);
    int64_t unlinked_at_ms = source ? source->settings.unlinked_at_ms : edition->unlinked_at_ms;
    int64_t age_ms = clock_wall() - unlinked_at_ms;

    request_set_index(request, edition->index);
    if (unlinked_at_ms == 0)
        return;
    request_add_header(request, "X-Peerstream-Stale-Since", date_text(unlinked_at_ms).text);
    request_add_header(request, "X-Peerstream-Stale-Seconds",
                       arena_printf(request_arena(request), "%" PRId64, MAX(age_ms, 0) / SECOND));
}

static bool write_text(struct edition *edition, struct layout_cursor *cursor, struct writer *out)
{
    size_t before = out->text.len;
    bool more = layout_write_some(&edition->selection, &edition->rows, cursor, out);

    edition->editions->figures.written_bytes += out->text.len - before;
    if (!filter_check(edition->selection.filter, &edition->err))
        edition->state = EDITION_FAILED;
    return more;
}

static bool shares_more_text(const struct edition *edition)
{
    bool is_shared = edition->readers->next != NULL;

    if (edition->is_within_part)
        return true;
    return edition->editions->text_bytes < TEXT_BUDGET &&
           (is_shared || (edition->is_polled && edition->text_bytes < TEXT_FOR_ONE));
}

static void write_shared_text(struct edition *edition)
{
    edition->is_whole = !write_text(edition, &edition->cursor, &edition->out);
    edition->is_within_part = !edition->is_whole && edition->out.text.len <= REPLY_PART_SIZE;
    if (edition->is_within_part)
        return;

    struct blob *part = blob_of_buffer(&edition->out.text);
    edition->parts =
        arena_grow(&edition->arena, edition->parts, edition->part_count, sizeof(void *));
    edition->parts[edition->part_count++] = part;
    edition->text_bytes += part->len;
    edition->editions->text_bytes += part->len;
}

/* Returns whether there is more. */
static bool read_on(struct edition_reader *reader, struct writer *out)
{
    struct edition *edition = reader->edition;

    if (reader->writes_own_text)
        return write_text(edition, &reader->cursor, out);
    if (reader->parts_sent < edition->part_count) {
        request_send_part(reader->request, edition->parts[reader->parts_sent++]);
        return !edition->is_whole || reader->parts_sent < edition->part_count;
    }
    if (shares_more_text(edition)) {
        write_shared_text(edition);
    } else {
        reader->writes_own_text = true;
        reader->cursor = edition->cursor;
        out->after_value = edition->out.after_value;
    }
    return true;
}

static enum reply_progress step_reader(void *arg, struct writer *out, struct error *err)
{
    struct edition_reader *reader = arg;
    const struct edition *edition = reader->edition;

    if (edition->state == EDITION_READY) {
        if (!reader->has_begun)
            add_headers(edition, reader->request);
        reader->has_begun = true;

        bool more = read_on(reader, out);
        if (edition->state == EDITION_READY)
            return more ? REPLY_MORE : REPLY_END;
    }
    *err = edition->err;
    return edition->state == EDITION_FAILED ? REPLY_FAILED : REPLY_WAIT;
}

static void end_reader(void *arg)
{
    struct edition_reader *reader = arg;
    struct edition *edition = reader->edition;

    layout_cursor_fini(&reader->cursor);
    DL_DELETE(edition->readers, reader);
    if (edition->readers != NULL)
        return;
    if (edition->is_whole && edition->is_polled &&
        map_get(&edition->editions->newest, edition->key) == edition) {
        drop_rows(edition);
        timer_start(edition->lingering, LINGER);
    } else {
        edition_free(edition);
    }
}

void editions_serve(struct editions *editions, struct request *request,
                    const struct asked_listing *asked)
{
    static const struct reply_steps steps = { .step = step_reader, .free = end_reader };
    struct edition_reader *reader = ARENA_NEW(request_arena(request), struct edition_reader);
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
    reader->edition = edition;
    reader->request = request;
    DL_APPEND(edition->readers, reader);
    request_reply_sliced(request, JSON_TYPE, &steps, reader);
}

static void on_instance_changed(void *arg, const char *peer, const char *service, const char *key)
{
    const struct editions *editions = arg;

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
