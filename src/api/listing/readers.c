/* Each reader of an edition is sent the parts that others have had written, has more written for
 * all, and where no more may be kept, goes on by itself. */
#include <inttypes.h>
#include <utlist.h>

#include "api/listing/edition_state.h"
#include "base/clock.h"
#include "base/duration.h"

/* Sending a part costs each reader more than its bytes do, and a shared one is held only once. */
#define SHARED_PART_SIZE MIB
#define TEXT_BUDGET (64 * MIB)
#define TEXT_FOR_ONE (4 * MIB) /* What a lone long-poller's edition keeps, in case others come. */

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

static bool is_shared(const struct edition *edition)
{
    return edition->readers->next != NULL;
}

static bool shares_more_text(const struct edition *edition)
{
    if (edition->is_within_part)
        return true;
    return edition->editions->text_bytes < TEXT_BUDGET &&
           (is_shared(edition) || (edition->is_polled && edition->text_bytes < TEXT_FOR_ONE));
}

static void write_shared_text(struct edition *edition)
{
    size_t part_size = is_shared(edition) ? SHARED_PART_SIZE : REPLY_PART_SIZE;

    edition->is_whole = !write_text(edition, &edition->cursor, &edition->out);
    edition->is_within_part = !edition->is_whole && edition->out.text.len <= part_size;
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
    if (edition->readers == NULL)
        edition_abandon(edition);
}

void editions_serve(struct editions *editions, struct request *request,
                    const struct asked_listing *asked)
{
    static const struct reply_steps steps = { .step = step_reader, .free = end_reader };
    struct edition_reader *reader = ARENA_NEW(request_arena(request), struct edition_reader);

    reader->edition = edition_obtain(editions, request, asked);
    reader->request = request;
    DL_APPEND(reader->edition->readers, reader);
    request_reply_sliced(request, JSON_TYPE, &steps, reader);
}
