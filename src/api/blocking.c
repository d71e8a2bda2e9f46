#include "api/blocking.h"

#include <inttypes.h>
#include <utlist.h>

#include "api/peering_changes.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/loop.h"
#include "http/connection.h"
#include "peerstream/report.h"

#define DEFAULT_WAIT (5 * MINUTE)
#define LONGEST_WAIT (10 * MINUTE)
#define SLICE_MS 5 /* Of one turn of the loop, for answering queries that have woken. */
#define MOST_SHARED_BYTES (32 * MIB)

struct parking {
    size_t count, limit;
    struct peering_changes *peering_changes;
    struct map by_peering; /* The head of a list for each name. */
    struct parked *woken;
    struct timer *answer_woken;

    /* Bodies by index and URL, kept while there are woken queries to answer. */
    struct map shared;
    size_t shared_bytes;
    const struct parked *answering;
};

/* In its request's arena. */
struct parked {
    struct parking *parking;
    struct request *request;
    struct interest interest;
    void (*answer)(struct request *request, void *arg);
    void *arg;
    uint64_t seen_index;
    uint64_t peering_index; /* When it was parked. */
    int64_t wait_ms;

    struct watch *watches[2];
    struct timer *timeout;
    struct parked *prev, *next;             /* Among those that watch one peering. */
    struct parked *prev_woken, *next_woken; /* prev_woken is set while it is queued. */
};

static uint64_t present_index(const struct parked *parked)
{
    const struct api *api = &parked->request->api;
    const struct interest *interest = &parked->interest;
    uint64_t index = 0;

    if (interest->streams)
        index = peering_changes_index(parked->parking->peering_changes);
    else if (interest->peering != NULL)
        index = peering_index(api->peerstream);
    for (size_t i = 0; i < interest->topic_count; i++) {
        uint64_t topic_index = catalog_index(api->catalog, interest->topics[i]);

        index = MAX(index, topic_index);
    }
    return MAX(index, 1);
}

static void answer_now(struct parked *parked)
{
    struct request *request = parked->request;

    request_add_header(request, "X-Consul-Index",
                       arena_printf(&request->arena, "%" PRIu64, present_index(parked)));
    parked->answer(request, parked->arg);
}

static void wake(void *arg)
{
    struct parked *parked = arg;
    struct parking *parking = parked->parking;

    if (parked->prev_woken != NULL)
        return;
    if (parking->woken == NULL)
        timer_defer(parking->answer_woken);
    DL_APPEND2(parking->woken, parked, prev_woken, next_woken);
}

static void set_watching_peering(struct parked *parked, bool watching)
{
    struct map *lists = &parked->parking->by_peering;
    struct parked *list = map_get(lists, parked->interest.peering);

    if (watching)
        DL_APPEND(list, parked);
    else
        DL_DELETE(list, parked);
    if (list != NULL)
        map_put(lists, parked->interest.peering, list);
    else
        map_remove(lists, parked->interest.peering);
}

static void wake_list(struct parked *list)
{
    struct parked *parked;

    DL_FOREACH(list, parked) {
        if (parked->interest.streams ||
            peering_index(parked->request->api.peerstream) > parked->peering_index)
            wake(parked);
    }
}

static void on_peering_changed(void *arg, const char *name)
{
    const struct parking *parking = arg;

    wake_list(map_get(&parking->by_peering, name));
    wake_list(map_get(&parking->by_peering, EVERY_PEERING));
}

static void park(struct parked *parked)
{
    struct request *request = parked->request;

    for (size_t i = 0; i < parked->interest.topic_count; i++)
        parked->watches[i] =
            catalog_watch(request->api.catalog, parked->interest.topics[i], wake, parked);
    if (parked->interest.peering != NULL)
        set_watching_peering(parked, true);
    parked->peering_index = peering_index(request->api.peerstream);
    parked->timeout = timer_new(wake, parked);
    timer_start(parked->timeout, parked->wait_ms);
    connection_watch(request->connection, wake, parked);
    request->parked = parked;
    parked->parking->count++;
}

static void unpark(struct parked *parked)
{
    for (size_t i = 0; i < parked->interest.topic_count; i++)
        watch_free(parked->watches[i]);
    if (parked->interest.peering != NULL)
        set_watching_peering(parked, false);
    if (parked->prev_woken != NULL)
        DL_DELETE2(parked->parking->woken, parked, prev_woken, next_woken);
    timer_free(parked->timeout);
    if (parked->request->connection != NULL)
        connection_unwatch(parked->request->connection);
    parked->request->parked = NULL;
    parked->parking->count--;
}

void parked_abandon(struct parked *parked)
{
    unpark(parked);
    request_reply_empty(parked->request);
}

static void release_blob(void *blob)
{
    blob_unref(blob);
}

static void forget_shared(struct parking *parking)
{
    map_fini(&parking->shared, release_blob);
    parking->shared_bytes = 0;
}

static void answer_woken(void *arg)
{
    struct parking *parking = arg;
    int64_t end = clock_now() + SLICE_MS;

    while (parking->woken != NULL && clock_now() < end) {
        struct parked *parked = parking->woken;

        unpark(parked);
        parking->answering = parked;
        answer_now(parked);
        parking->answering = NULL;
    }
    if (parking->woken != NULL)
        timer_start(parking->answer_woken, 0);
    else
        forget_shared(parking);
}

/* Equal for two queries that must get the same body. The caller frees it. */
static char *sharing_key(const struct parked *parked)
{
    const struct target *target = &parked->request->target;
    struct buffer key = { 0 };

    buffer_printf(&key, "%" PRIu64 " %zu:%s", present_index(parked), strlen(target->path),
                  target->path);
    for (size_t i = 0; i < target->param_count; i++) {
        const char *name = target->params[i].name, *value = target->params[i].value;

        if (!streq(name, "index") && !streq(name, "wait"))
            buffer_printf(&key, "%zu:%s%zu:%s", strlen(name), name, strlen(value), value);
    }
    return buffer_release(&key);
}

struct blob *blocking_shared_body(struct request *request, struct blob *(*render)(void *arg),
                                  void *arg)
{
    struct parking *parking = request->server->parking;

    if (parking->answering == NULL)
        return render(arg);
    char *key = sharing_key(parking->answering);
    struct blob *body = map_get(&parking->shared, key);

    if (body == NULL) {
        if (parking->shared_bytes > MOST_SHARED_BYTES)
            forget_shared(parking);
        body = render(arg);
        map_put(&parking->shared, key, body);
        parking->shared_bytes += body->len + strlen(key);
    }
    free(key);
    return blob_ref(body);
}

static void answer_or_park(void *arg, const struct error *err)
{
    struct parked *parked = arg;
    struct request *request = parked->request;
    struct refusal refusal;

    if (err != NULL || request->connection == NULL) {
        request_on_done(request, err);
    } else if (present_index(parked) > parked->seen_index) {
        answer_now(parked);
    } else if (parked->parking->count < parked->parking->limit) {
        park(parked);
    } else {
        (void)refuse(&refusal, STATUS_TOO_MANY,
                     "the limit of %zu blocking queries is reached; try again, or raise "
                     "--max-blocking-queries and the open-file limit",
                     parked->parking->limit);
        request_reply_refusal(request, &refusal);
    }
}

static bool read_params(struct parked *parked, bool *consistent, struct error *err)
{
    const struct request *request = parked->request;
    const char *wait = request_param(request, "wait");
    bool stale = false;

    if (!request_number(request, "index", &parked->seen_index, err) ||
        !request_flag(request, "stale", &stale, err) ||
        !request_flag(request, "consistent", consistent, err))
        return false;
    if (stale && *consistent)
        return failure(err, ERR_INVALID, "?stale and ?consistent contradict each other; give one");
    if (!is_empty(wait) && !duration_parse(wait, &parked->wait_ms, err))
        return failure_in(err, "?wait");
    parked->wait_ms = parked->wait_ms == 0 ? DEFAULT_WAIT : MIN(parked->wait_ms, LONGEST_WAIT);
    return true;
}

void blocking_read(struct request *request, struct interest interest,
                   void (*answer)(struct request *request, void *arg), void *arg)
{
    struct parked *parked = ARENA_NEW(&request->arena, struct parked);
    bool consistent = false;
    struct error err;

    parked->parking = request->server->parking;
    parked->request = request;
    parked->interest = interest;
    parked->answer = answer;
    parked->arg = arg;
    if (!read_params(parked, &consistent, &err))
        request_fail(request, &err);
    else if (consistent)
        db_barrier(request->api.db, answer_or_park, parked);
    else
        answer_or_park(parked, NULL);
}

struct parking *parking_new(struct http_server *server)
{
    struct parking *parking = NEW(struct parking);
    size_t connections = connections_limit(server->connections);

    /* Some connections are kept for the writes that these queries wait for. */
    parking->limit = MIN(server->options.max_blocking, connections - MIN(connections / 8, 256));
    parking->answer_woken = timer_new(answer_woken, parking);
    parking->peering_changes = peering_changes_new(&server->api, on_peering_changed, parking);
    return parking;
}

void parking_free(struct parking *parking)
{
    forget_shared(parking);
    peering_changes_free(parking->peering_changes);
    timer_free(parking->answer_woken);
    free(parking);
}

size_t parking_count(const struct parking *parking)
{
    return parking->count;
}
