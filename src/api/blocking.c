#include "api/blocking.h"

#include <utlist.h>

#include "api/internal.h"
#include "api/peering_changes.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/loop.h"
#include "base/slices.h"
#include "base/turns.h"
#include "peerstream/report.h"

#define DEFAULT_WAIT (5 * MINUTE)
#define LONGEST_WAIT (10 * MINUTE)

struct parking {
    size_t count, limit;
    struct peering_changes *peering_changes;
    struct map by_peering; /* The head of a list for each name. */
    struct parked *woken;
    struct sliced_work *answering;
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
    const struct api *api = request_api(parked->request);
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
    turn_note_work(call_of(parked->request)->route->path);
    request_set_index(parked->request, present_index(parked));
    parked->answer(parked->request, parked->arg);
}

static void wake(void *arg)
{
    struct parked *parked = arg;

    if (parked->prev_woken != NULL)
        return;
    DL_APPEND2(parked->parking->woken, parked, prev_woken, next_woken);
    sliced_work_wake(parked->parking->answering);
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
            peering_index(request_api(parked->request)->peerstream) > parked->peering_index)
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
            catalog_watch(request_api(request)->catalog, parked->interest.topics[i], wake, parked);
    if (parked->interest.peering != NULL)
        set_watching_peering(parked, true);
    parked->peering_index = peering_index(request_api(request)->peerstream);
    parked->timeout = timer_new(wake, parked);
    timer_start(parked->timeout, parked->wait_ms);
    request_watch_client(request, wake, parked);
    call_of(request)->parked = parked;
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
    request_unwatch_client(parked->request);
    call_of(parked->request)->parked = NULL;
    parked->parking->count--;
}

void parked_end(struct parked *parked, const struct error *err)
{
    unpark(parked);
    request_on_done(parked->request, err);
}

static bool answer_woken(void *arg)
{
    struct parking *parking = arg;
    struct parked *parked = parking->woken;

    if (parked != NULL) {
        unpark(parked);
        answer_now(parked);
    }
    return parking->woken != NULL;
}

static void answer_or_park(void *arg, const struct error *err)
{
    struct parked *parked = arg;
    struct request *request = parked->request;
    struct http_refusal refusal;

    if (err != NULL || !request_has_client(request)) {
        request_on_done(request, err);
    } else if (present_index(parked) > parked->seen_index) {
        answer_now(parked);
    } else if (parked->parking->count < parked->parking->limit) {
        park(parked);
    } else {
        (void)http_refuse(&refusal, STATUS_TOO_MANY,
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
    struct parked *parked = ARENA_NEW(request_arena(request), struct parked);
    bool consistent = false;
    struct error err;

    parked->parking = call_of(request)->server->parking;
    parked->request = request;
    parked->interest = interest;
    parked->answer = answer;
    parked->arg = arg;
    if (!read_params(parked, &consistent, &err))
        request_fail(request, &err);
    else if (consistent)
        db_barrier(request_api(request)->db, answer_or_park, parked);
    else
        answer_or_park(parked, NULL);
}

struct parking *parking_new(const struct api *api, size_t limit)
{
    struct parking *parking = NEW(struct parking);

    parking->limit = limit;
    parking->answering = sliced_work_new("answering blocking queries", answer_woken, parking);
    parking->peering_changes = peering_changes_new(api, on_peering_changed, parking);
    return parking;
}

void parking_free(struct parking *parking)
{
    peering_changes_free(parking->peering_changes);
    sliced_work_free(parking->answering);
    free(parking);
}

size_t parking_count(const struct parking *parking)
{
    return parking->count;
}
