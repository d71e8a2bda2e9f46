#include "provision/submissions.h"

#include "base/clock.h"
#include "base/loop.h"
#include "peerstream/delivery.h"

#define SUBMISSION_TABLE "submission"
#define PROGRESS_TABLE "progress"

#define PEER_AWAITED STORED__PROGRESS__PEER__PEER_AWAITED
#define PEER_OFFLINE STORED__PROGRESS__PEER__PEER_OFFLINE
#define PEER_REJECTED STORED__PROGRESS__PEER__PEER_REJECTED
#define PEER_CONFIRMED STORED__PROGRESS__PEER__PEER_CONFIRMED

#define MAX_HISTORY (8 * MIB)

enum {
    MAX_SUBMISSIONS = 100,
    FEWEST_SUBMISSIONS = 10, /* Kept however large they are. */
    MAX_REJECTIONS = 100,    /* Those whose reason is kept, for one submission. */
    QUICKEST_POLL_MS = 10,
    SLOWEST_POLL_MS = 1000,
};

struct submissions {
    struct provisioner *provisioner;
    struct map records, progress; /* Records, by token. */
    struct timer *poll;
    bool is_polling;
    int64_t last_news; /* The longer ago, the slower the polls. */
};

static void index_record(struct map *records, const struct record *old, const struct record *now)
{
    const char *slash = strchr((now != NULL ? now : old)->key, '/');

    if (slash != NULL && now != NULL)
        map_put(records, slash + 1, (void *)now);
    else if (slash != NULL)
        map_remove(records, slash + 1);
}

static void schedule_poll(struct submissions *submissions)
{
    int64_t delay = (clock_now() - submissions->last_news) / 10;

    if (!submissions->is_polling && map_count(&submissions->progress) > 0)
        timer_start(submissions->poll, MIN(MAX(delay, QUICKEST_POLL_MS), SLOWEST_POLL_MS));
}

static void on_submission(void *arg, const struct record *old, const struct record *now)
{
    struct submissions *submissions = arg;

    index_record(&submissions->records, old, now);
}

static void on_news(void *arg)
{
    struct submissions *submissions = arg;

    submissions->last_news = clock_now();
    schedule_poll(submissions);
}

static void on_progress(void *arg, const struct record *old, const struct record *now)
{
    struct submissions *submissions = arg;

    index_record(&submissions->progress, old, now);
    on_news(submissions);
}

static uint8_t peer_state(const Stored__Progress *progress, size_t peer)
{
    return peer < progress->peers.len ? progress->peers.data[peer] : PEER_AWAITED;
}

/* One look at the streams, for one submission. */
struct delivery_survey {
    const struct peerstream *peerstream;
    struct arena *arena;
    const struct record *record;
    const Stored__Progress *before;
    Stored__Progress after;
};

static void add_rejection(struct delivery_survey *survey, const char *peer, const char *service,
                          const char *reason)
{
    if (survey->after.n_rejections == MAX_REJECTIONS)
        return;

    Peerstream__V1__Rejection *rejection = ARENA_NEW(survey->arena, Peerstream__V1__Rejection);
    peerstream__v1__rejection__init(rejection);
    rejection->peer = (char *)peer;
    rejection->service = (char *)service;
    rejection->reason = arena_strdup(survey->arena, reason);
    LIST_ADD(survey->arena, &survey->after, rejections, rejection);
}

/* A refusal stands until the peer accepts, even if its link goes meanwhile. */
static void keep_rejection(struct delivery_survey *survey, const char *peer)
{
    for (size_t i = 0; i < survey->before->n_rejections; i++) {
        const Peerstream__V1__Rejection *rejection = survey->before->rejections[i];

        if (streq(rejection->peer, peer))
            add_rejection(survey, peer, rejection->service, rejection->reason);
    }
}

static uint8_t ask_stream(struct delivery_survey *survey, const char *service, size_t position)
{
    const Stored__Submission *submission = survey->record->message;
    const char *peer = submission->peers[position];
    struct error reason;
    enum delivery_state state =
        peering_delivery(survey->peerstream, peer, service, survey->record->modify_index, &reason);

    if (state == DELIVERY_DONE || state == DELIVERY_NO_PEER)
        return PEER_CONFIRMED;
    if (state == DELIVERY_REJECTED)
        add_rejection(survey, peer, service, reason.text);
    else if (peer_state(survey->before, position) == PEER_REJECTED)
        keep_rejection(survey, peer);
    else
        return state == DELIVERY_OFFLINE ? PEER_OFFLINE : PEER_AWAITED;
    return PEER_REJECTED;
}

/* Each peer counts as confirmed until a service shows otherwise. Returns whether all still do. */
static bool take_survey(struct delivery_survey *survey)
{
    const Stored__Submission *submission = survey->record->message;
    uint8_t *states = arena_alloc(survey->arena, submission->n_peers);
    bool is_confirmed = true;

    memset(states, PEER_CONFIRMED, submission->n_peers);
    for (size_t i = 0; i < submission->n_awaited; i++) {
        const Stored__Submission__Awaited *awaited = submission->awaited[i];

        for (size_t j = 0; j < awaited->n_peers; j++) {
            size_t peer = awaited->peers[j];

            /* An awaited peer is asked on, since it may have rejected another service. */
            if (peer >= submission->n_peers || peer_state(survey->before, peer) == PEER_CONFIRMED ||
                states[peer] == PEER_OFFLINE || states[peer] == PEER_REJECTED)
                continue;

            uint8_t state = ask_stream(survey, awaited->service, peer);
            if (state != PEER_CONFIRMED) {
                states[peer] = state;
                is_confirmed = false;
            }
        }
    }
    survey->after.peers = pb_binary(bytes_of(states, submission->n_peers));
    return is_confirmed;
}

static bool prepare_poll(void *arg, struct batch *batch, struct error *err)
{
    const struct submissions *submissions = arg;
    const struct record *progress;

    if (!cluster_is_leader(submissions->provisioner->cluster))
        return failure(err, ERR_UNAVAILABLE, "this gateway no longer leads");
    MAP_FOREACH(&submissions->progress, progress) {
        struct delivery_survey survey = {
            .peerstream = submissions->provisioner->peerstream,
            .arena = batch_arena(batch),
            .record = map_get(&submissions->records, MAP_KEY(progress)),
            .before = progress->message,
            .after = STORED__PROGRESS__INIT,
        };

        if (survey.record == NULL || take_survey(&survey))
            batch_remove(batch, xstrdup(progress->key));
        else
            batch_put(batch, xstrdup(progress->key), &survey.after);
    }
    return true;
}

static void on_polled(void *arg, const struct error *err UNUSED)
{
    struct submissions *submissions = arg;

    submissions->is_polling = false;
    schedule_poll(submissions);
}

static void poll_streams(void *arg)
{
    static const struct write_ops ops = { prepare_poll, on_polled };
    struct submissions *submissions = arg;

    if (!cluster_is_leader(submissions->provisioner->cluster))
        return;
    submissions->is_polling = true;
    db_submit(submissions->provisioner->db, (struct scope){ .area = PROGRESS_TABLE }, &ops,
              submissions);
}

static uint64_t sequence_of(const struct record *record)
{
    return ((const Stored__Submission *)record->message)->sequence;
}

static bool is_crowded_out(const struct submissions *submissions, const struct record *record)
{
    const struct record *other;
    size_t newer = 0, size = 0;

    MAP_FOREACH(&submissions->records, other) {
        if (sequence_of(other) >= sequence_of(record)) {
            newer++;
            size += other->value.len;
        }
    }
    return newer >= FEWEST_SUBMISSIONS && size > MAX_HISTORY;
}

/* Makes room, preferring to forget what has succeeded. Returns the next sequence number. */
static uint64_t make_room(const struct submissions *submissions, struct batch *batch)
{
    const struct record *record;
    const char *oldest = NULL;
    bool oldest_is_open = true;
    uint64_t lowest = UINT64_MAX, highest = 0;

    MAP_FOREACH(&submissions->records, record) {
        bool is_open = map_get(&submissions->progress, MAP_KEY(record)) != NULL;

        highest = MAX(highest, sequence_of(record));
        if (!is_open && is_crowded_out(submissions, record))
            batch_remove(batch, xstrdup(record->key));
        if (is_open == oldest_is_open ? sequence_of(record) < lowest : !is_open) {
            oldest = MAP_KEY(record);
            oldest_is_open = is_open;
            lowest = sequence_of(record);
        }
    }
    if (map_count(&submissions->records) >= MAX_SUBMISSIONS) {
        batch_remove(batch, DB_KEY(SUBMISSION_TABLE, oldest));
        batch_remove(batch, DB_KEY(PROGRESS_TABLE, oldest));
    }
    return highest + 1;
}

/* Lists the awaited peers in the submission. Returns where each of the plan's peers is in it. */
static uint32_t *list_peers(struct arena *arena, const struct plan *plan,
                            Stored__Submission *submission)
{
    uint32_t *positions = ARENA_ARRAY(arena, uint32_t, plan->n_peers);
    const bool *awaited;

    for (size_t i = 0; i < plan->n_peers; i++) {
        MAP_FOREACH(&plan->awaited, awaited) {
            if (awaited[i]) {
                positions[i] = (uint32_t)submission->n_peers;
                LIST_ADD(arena, submission, peers, plan->peers[i]);
                break;
            }
        }
    }
    return positions;
}

void submissions_add(const struct submissions *submissions, const char *token,
                     const struct plan *plan)
{
    struct arena *arena = batch_arena(plan->batch);
    Stored__Submission submission = STORED__SUBMISSION__INIT;
    const Stored__Progress nothing_yet = STORED__PROGRESS__INIT;
    const uint32_t *positions = list_peers(arena, plan, &submission);
    const bool *is_awaited;

    MAP_FOREACH(&plan->awaited, is_awaited) {
        Stored__Submission__Awaited *awaited = ARENA_NEW(arena, Stored__Submission__Awaited);

        stored__submission__awaited__init(awaited);
        awaited->service = (char *)MAP_KEY(is_awaited);
        awaited->peers = ARENA_ARRAY(arena, uint32_t, submission.n_peers);
        for (size_t i = 0; i < plan->n_peers; i++) {
            if (is_awaited[i])
                awaited->peers[awaited->n_peers++] = positions[i];
        }
        LIST_ADD(arena, &submission, awaited, awaited);
    }
    submission.sequence = make_room(submissions, plan->batch);
    submission.resources = plan->resources;
    submission.n_resources = plan->n_resources;
    batch_put(plan->batch, DB_KEY(SUBMISSION_TABLE, token), &submission);
    if (submission.n_peers > 0)
        batch_put(plan->batch, DB_KEY(PROGRESS_TABLE, token), &nothing_yet);
}

static void report_progress(const Stored__Submission *submission, const Stored__Progress *progress,
                            struct arena *arena, Peerstream__V1__StatusResponse *status)
{
    status->state = progress->n_rejections > 0 ? SUBMISSION_FAILED : SUBMISSION_RUNNING;
    status->rejections = progress->rejections;
    status->n_rejections = progress->n_rejections;
    for (size_t i = 0; i < submission->n_peers; i++) {
        if (peer_state(progress, i) == PEER_AWAITED)
            LIST_ADD(arena, status, awaited, submission->peers[i]);
        else if (peer_state(progress, i) == PEER_OFFLINE)
            LIST_ADD(arena, status, offline, submission->peers[i]);
    }
}

bool submissions_status(const struct submissions *submissions, const char *token,
                        struct arena *arena, Peerstream__V1__StatusResponse *status,
                        struct error *err)
{
    const struct record *record = map_get(&submissions->records, token);
    const struct record *progress = map_get(&submissions->progress, token);

    if (record == NULL)
        return failure(err, ERR_NOT_FOUND,
                       "no submission has this token; at most the last %d are kept",
                       MAX_SUBMISSIONS);

    const Stored__Submission *submission = record->message;
    status->peer_count = (uint32_t)submission->n_peers;
    if (progress != NULL) {
        report_progress(submission, progress->message, arena, status);
    } else {
        status->state = SUBMISSION_SUCCESS;
        status->resources = submission->resources;
        status->n_resources = submission->n_resources;
    }
    return true;
}

void submissions_list_unconfirmed(const struct submissions *submissions, struct arena *arena,
                                  Peerstream__V1__ProvisionResponse *response)
{
    const struct record *progress;

    MAP_FOREACH(&submissions->progress, progress)
        LIST_ADD(arena, response, unconfirmed_tokens, (char *)MAP_KEY(progress));
}

struct submissions *submissions_new(struct provisioner *provisioner)
{
    static const struct table tables[] = {
        { .name = SUBMISSION_TABLE,
          .type = &stored__submission__descriptor,
          .changed = on_submission },
        { .name = PROGRESS_TABLE, .type = &stored__progress__descriptor, .changed = on_progress },
    };
    struct submissions *submissions = NEW(struct submissions);

    submissions->provisioner = provisioner;
    submissions->poll = timer_new(poll_streams, submissions);
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        db_add_table(provisioner->db, &tables[i], submissions);
    cluster_watch(provisioner->cluster, on_news, submissions);
    return submissions;
}

void submissions_free(struct submissions *submissions)
{
    timer_free(submissions->poll);
    map_fini(&submissions->progress, NULL);
    map_fini(&submissions->records, NULL);
    free(submissions);
}
