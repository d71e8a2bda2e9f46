/* Keeps a member's records current. It reads the root, the checkpoint if that is ahead of us, and
 * the log from our index on, all at one revision and a page at a time; then it watches. Whatever
 * goes wrong, be it a lost watch, a compaction or a gap, it starts again from the root. */
#include "store/etcd/private.h"

#include <inttypes.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/slices.h"
#include "base/text.h"
#include "net/backoff.h"
#include "store.pb-c.h"
#include "store/etcd/download.h"

enum {
    PAGE_KEYS = 32
};

#define FIRST_RETRY_MS 50
#define LONGEST_RETRY_MS 500
#define RETRY_UNREADABLE_MS SECOND
#define FULL_BACKLOG (16 * MIB)
#define EVENT_OVERHEAD KIB

/* An event of the watch, or an item of a page. */
struct queued_event {
    struct arena arena;
    const Etcd__Event *event;
    struct queued_event *prev, *next;
};

struct etcd_reader {
    struct etcd_store *store;
    struct etcd *etcd;
    struct etcd_call *call;
    struct timer *restart;
    int64_t revision; /* At which it reads; the latest to arrive, once it watches. */
    /* The store's `index` and `newest` when the root was asked for, which etcd must still hold. */
    uint64_t known_index;
    struct part known_entry;
    struct map offices; /* As read so far. */
    char *next_page;    /* Its first name. NULL after the last page. */
    struct download download;
    struct backoff backoff;

    /* A large commit is delivered a step at a time, and what follows it waits in the backlog. */
    struct sliced_work *delivery;
    struct queued_event *backlog;
    size_t backlog_size;
    struct error watch_lost; /* It too waits, or a commit would be left half applied. */
};

static void enqueue(struct etcd_reader *reader, const Etcd__Event *event)
{
    struct queued_event *queued = NEW(struct queued_event);

    queued->event = pb_copy(&queued->arena, event);
    reader->backlog_size += queued->arena.used + EVENT_OVERHEAD;
    DL_APPEND(reader->backlog, queued);
}

/* The event lasts until the caller frees `arena`. */
static const Etcd__Event *dequeue(struct etcd_reader *reader, struct arena *arena)
{
    struct queued_event *queued = reader->backlog;
    const Etcd__Event *event = queued->event;

    *arena = queued->arena;
    reader->backlog_size -= arena->used + EVENT_OVERHEAD;
    DL_DELETE(reader->backlog, queued);
    free(queued);
    return event;
}

static void start_over(struct etcd_reader *reader, int64_t delay_ms)
{
    etcd_cancel(&reader->call);
    map_fini(&reader->offices, free);
    download_abandon(&reader->download);
    for (struct arena arena; reader->backlog != NULL; arena_fini(&arena))
        dequeue(reader, &arena);
    replace_string(&reader->next_page, NULL);
    reader->watch_lost.kind = 0;
    reader->store->current = false;
    timer_start(reader->restart, delay_ms);
}

static void interrupted(struct etcd_reader *reader, const struct error *err)
{
    log_throttled(reader->store->founded ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARN,
                  "reading the records from etcd again: %s", err->text);
    start_over(reader, backoff_next(&reader->backoff, FIRST_RETRY_MS, LONGEST_RETRY_MS));
}

static void unreadable(struct etcd_reader *reader, struct error *err)
{
    const struct etcd_store_options *options = &reader->store->options;

    start_over(reader, RETRY_UNREADABLE_MS);
    error_prefix(err, "etcd prefix %s", etcd_prefix(reader->etcd));
    options->unreadable(options->arg, err);
}

static bool is_behind(const struct etcd_reader *reader)
{
    return download_is_delivering(&reader->download) || reader->backlog != NULL;
}

static bool take_root(struct etcd_reader *reader, const Etcd__Item *item, struct error *err)
{
    struct etcd_store *store = reader->store;
    struct arena arena = { 0 };
    const Stored__Root *root =
        pb_unpack(&arena, &stored__root__descriptor, pb_bytes(item->value), err);
    bool ok = false;

    if (root == NULL || root->format == 0) {
        etcd_damaged(err, ROOT_KEY, "is not ours");
    } else if (root->format > STORE_FORMAT) {
        error_set(err, ERR_INVALID,
                  "the records are in format %" PRIu32 ", newer than this version's format %d, and "
                  "were left as they are; run a newer peerstream",
                  root->format, STORE_FORMAT);
    } else if (!streq(root->cluster_id, store->options.cluster_id)) {
        error_set(
            err, ERR_CONFLICT,
            "it holds another cluster; join that with --join, or choose another --etcd-prefix");
    } else {
        if (item->mod_revision != store->root.revision)
            store->log_cost = 0;
        store->root = (struct root){ root->index, root->size, root->fence, item->mod_revision };
        ok = true;
    }
    arena_fini(&arena);
    return ok;
}

static void take_office(struct map *offices, const char *name, const Etcd__Item *item)
{
    struct office *office = xcalloc(1, sizeof(*office) + item->value.len + 1);

    office->created_at = item->create_revision;
    office->lease = item->lease;
    if (item->value.len > 0)
        memcpy(office->holder, item->value.data, item->value.len);
    free(map_put(offices, name, office));
}

static void offices_changed(struct etcd_store *store)
{
    const struct office *leader = etcd_store_office(store, LEADER_KEY);

    if (leader == NULL || leader->created_at != store->fence)
        etcd_store_set_fence(store, 0);
    store->options.changed(store->options.arg);
}

/* False means that the watch does not suffice, and we must read again. */
static bool take_event(struct etcd_reader *reader, const char *name, const Etcd__Event *event,
                       struct error *err)
{
    struct etcd_store *store = reader->store;

    if (text_has_prefix(name, OFFICE)) {
        if (event->deleted)
            free(map_remove(&store->offices, name));
        else
            take_office(&store->offices, name, event->item);
        offices_changed(store);
        return true;
    }
    if (!streq(name, ROOT_KEY))
        return event->deleted ||
               download_take_log(&reader->download, name, pb_bytes(event->item->value), err);
    return store->founded && !event->deleted && take_root(reader, event->item, err);
}

static bool take_item(struct etcd_reader *reader, const char *name, const Etcd__Item *item,
                      struct error *err)
{
    struct part part;

    if (part_parse(CHECKPOINTS, name, &part))
        return download_take_part(&reader->download, name, part, pb_bytes(item->value), err);
    if (text_has_prefix(name, OFFICE))
        take_office(&reader->offices, name, item);
    return download_take_log(&reader->download, name, pb_bytes(item->value), err);
}

/* False means that it has started over. */
static bool take(struct etcd_reader *reader, const Etcd__Event *event)
{
    struct arena arena = { 0 };
    const char *name = etcd_name(reader->etcd, &arena, event->item->key);
    bool watches = reader->store->current;
    struct error err;
    bool ok = watches ? take_event(reader, name, event, &err)
                      : take_item(reader, name, event->item, &err);

    if (!ok && watches)
        start_over(reader, 0);
    else if (!ok)
        unreadable(reader, &err);
    else if (download_is_delivering(&reader->download))
        sliced_work_wake(reader->delivery);
    arena_fini(&arena);
    return ok;
}

static bool take_in_turn(struct etcd_reader *reader, const Etcd__Event *event)
{
    if (!is_behind(reader))
        return take(reader, event);
    enqueue(reader, event);
    return true;
}

static void on_events(void *arg, const void *message, const struct error *lost)
{
    static const struct error cancelled = { ERR_UNAVAILABLE, "etcd cancelled the watch" };
    const Etcd__WatchReply *reply = message;
    struct etcd_reader *reader = arg;

    if (lost != NULL || reply->cancelled) {
        etcd_cancel(&reader->call);
        reader->watch_lost = lost ? *lost : cancelled;
        if (!is_behind(reader))
            interrupted(reader, &reader->watch_lost);
        return;
    }
    for (size_t i = 0; i < reply->n_events; i++) {
        const Etcd__Event *event = reply->events[i];

        if (event->item == NULL)
            continue;
        /* A last resort, since etcd serves a watch of the past only every 100 ms. The next watch
         * can begin only between two revisions. */
        if (reader->backlog_size >= FULL_BACKLOG && event->item->mod_revision > reader->revision) {
            etcd_cancel(&reader->call);
            return;
        }
        reader->revision = event->item->mod_revision;
        if (!take_in_turn(reader, event))
            return;
    }
}

static void send_watch(struct etcd_reader *reader)
{
    Etcd__Watch__Create create = ETCD__WATCH__CREATE__INIT;
    Etcd__Watch request = ETCD__WATCH__INIT;
    struct arena arena = { 0 };

    create.key = etcd_key(reader->etcd, &arena, LIVE);
    create.end = etcd_key(reader->etcd, &arena, LIVE_END);
    create.start_revision = reader->revision + 1;
    create.fragment = true;
    request.create = &create;
    etcd_send(reader->etcd, &reader->call, ETCD_WATCH, &request, on_events, reader);
    arena_fini(&arena);
}

static void watch(struct etcd_reader *reader)
{
    struct etcd_store *store = reader->store;

    send_watch(reader);
    reader->backoff = (struct backoff){ 0 };
    map_fini(&store->offices, free);
    store->offices = reader->offices;
    reader->offices = (struct map){ 0 };
    store->current = true;
    store->founded = store->index != 0;
    offices_changed(store);
}

static void on_page(void *arg, const void *message, const struct error *refusal);

/* The first name of the checkpoint that counts, or with 1, the first after it. */
static struct part_name checkpoint_name(const struct root *root, int64_t after)
{
    return part_name(CHECKPOINTS, (struct part){ root->index, root->fence + after, 0, false });
}

static void read_page(struct etcd_reader *reader, const char *from)
{
    const struct part_name checkpoint_end = checkpoint_name(&reader->store->root, 1);
    Etcd__Range request = ETCD__RANGE__INIT;
    struct arena arena = { 0 };

    request.key = etcd_key(reader->etcd, &arena, from);
    request.end = etcd_key(reader->etcd, &arena,
                           reader->download.is_checkpoint ? checkpoint_end.text : LIVE_END);
    request.limit = PAGE_KEYS;
    request.revision = reader->revision;
    etcd_send(reader->etcd, &reader->call, ETCD_SCAN, &request, on_page, reader);
    arena_fini(&arena);
}

static void read_what_we_lack(struct etcd_reader *reader)
{
    const struct etcd_store *store = reader->store;

    reader->download.is_checkpoint = store->index < store->root.index;
    if (reader->download.is_checkpoint)
        read_page(reader, checkpoint_name(&store->root, 0).text);
    else
        read_page(reader, part_name(LOG, (struct part){ .index = store->index }).text);
}

static void end_page(struct etcd_reader *reader)
{
    struct error err;

    if (reader->next_page != NULL) {
        read_page(reader, reader->next_page);
    } else if (!reader->download.is_checkpoint) {
        watch(reader);
    } else if (reader->store->index >= reader->store->root.index) {
        read_what_we_lack(reader);
    } else {
        etcd_damaged(&err, "the checkpoint", "lacks its last part");
        unreadable(reader, &err);
    }
}

static void on_page(void *arg, const void *message, const struct error *refusal)
{
    const Etcd__RangeReply *page = message;
    struct etcd_reader *reader = arg;
    Etcd__Event event = ETCD__EVENT__INIT;
    struct arena arena = { 0 };

    if (refusal != NULL) {
        interrupted(reader, refusal);
        return;
    }
    for (size_t i = 0; i < page->n_items; i++) {
        event.item = page->items[i];
        if (!take_in_turn(reader, &event))
            return;
    }
    replace_string(&reader->next_page, NULL);
    if (page->more && event.item != NULL)
        reader->next_page = xasprintf("%s\x01", etcd_name(reader->etcd, &arena, event.item->key));
    arena_fini(&arena);
    if (!is_behind(reader))
        end_page(reader);
}

/* False means that it has started over. */
static bool catch_up_a_step(struct etcd_reader *reader)
{
    struct arena arena = { 0 };
    struct error err;
    bool ok;

    if (!download_is_delivering(&reader->download))
        ok = take(reader, dequeue(reader, &arena));
    else if (!(ok = download_step(&reader->download, &err)))
        unreadable(reader, &err);
    arena_fini(&arena);
    return ok;
}

static bool deliver_in_slices(void *arg)
{
    struct etcd_reader *reader = arg;

    if (!is_behind(reader) || !catch_up_a_step(reader))
        return false;
    if (is_behind(reader))
        return true;
    if (!reader->store->current)
        end_page(reader);
    else if (reader->watch_lost.kind != 0)
        interrupted(reader, &reader->watch_lost);
    else if (reader->call == NULL)
        send_watch(reader);
    return false;
}

/* A commit of ours would leave a gap in the log, and theirs would not fit our records. */
static bool gone_back(struct etcd_reader *reader, struct error *err)
{
    etcd_store_set_fence(reader->store, 0);
    return failure(err, ERR_INVALID,
                   "etcd has lost records that this member has read; once it holds what it should, "
                   "restart every member");
}

static void on_known_entry(void *arg, const void *message, const struct error *refusal)
{
    const Etcd__RangeReply *reply = message;
    struct error err;

    if (refusal != NULL) {
        interrupted(arg, refusal);
    } else if (reply->n_items > 0) {
        read_what_we_lack(arg);
    } else {
        gone_back(arg, &err);
        unreadable(arg, &err);
    }
}

/* A revision of zero means the latest. */
static void read_key(struct etcd_reader *reader, const char *name, int64_t revision,
                     etcd_reply_fn *done)
{
    Etcd__Range request = ETCD__RANGE__INIT;
    struct arena arena = { 0 };

    request.key = etcd_key(reader->etcd, &arena, name);
    request.revision = revision;
    etcd_send(reader->etcd, &reader->call, ETCD_GET, &request, done, reader);
    arena_fini(&arena);
}

/* The revision alone does not give away a restored etcd, since any later write raises it again. */
static bool begin_reading(struct etcd_reader *reader, const Etcd__RangeReply *reply,
                          struct error *err)
{
    const struct root *root = &reader->store->root;
    int64_t revision = reply->header ? reply->header->revision : 0;

    if (reader->store->founded && (reply->n_items == 0 || revision < reader->revision))
        return gone_back(reader, err);
    if (reply->n_items > 0 && !take_root(reader, reply->items[0], err))
        return false;
    /* A checkpoint is written by the leader whose commit it follows. */
    if (root->index == reader->known_index && root->fence != reader->known_entry.fence)
        return gone_back(reader, err);
    reader->revision = revision;
    if (root->index < reader->known_index)
        read_key(reader, part_name(LOG, reader->known_entry).text, revision, on_known_entry);
    else
        read_what_we_lack(reader);
    return true;
}

static void on_root(void *arg, const void *message, const struct error *refusal)
{
    struct error err;

    if (refusal != NULL) {
        err = *refusal;
        unreadable(arg, &err);
    } else if (!begin_reading(arg, message, &err)) {
        unreadable(arg, &err);
    }
}

static void read_root(void *arg)
{
    struct etcd_reader *reader = arg;

    reader->known_index = reader->store->index;
    reader->known_entry = reader->store->newest;
    read_key(reader, ROOT_KEY, 0, on_root);
}

struct etcd_reader *etcd_reader_new(struct etcd_store *store)
{
    struct etcd_reader *reader = NEW(struct etcd_reader);

    reader->store = reader->download.store = store;
    reader->etcd = store->options.etcd;
    reader->restart = timer_new(read_root, reader);
    reader->delivery = sliced_work_new("a large commit", deliver_in_slices, reader);
    read_root(reader);
    return reader;
}

void etcd_reader_free(struct etcd_reader *reader)
{
    start_over(reader, 0);
    timer_free(reader->restart);
    sliced_work_free(reader->delivery);
    free(reader);
}
