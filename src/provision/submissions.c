#include "provision/submissions.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/loop.h"
#include "provision/survey.h"

#define SUBMISSION_TABLE "submission"
#define PROGRESS_TABLE "progress"

#define MAX_HISTORY (8 * MIB)
/* Of a service and a peer. Past this, services share their lists, which older gateways miss. */
#define MAX_PLAIN_PAIRS 100000

enum {
    MAX_SUBMISSIONS = 100,
    FEWEST_SUBMISSIONS = 10, /* Kept however large they are. */
    QUICKEST_POLL_MS = 10,
    SLOWEST_POLL_MS = 1000,
};

struct submissions {
    struct provisioner *provisioner;
    struct map records, progress; /* Records, by token. */
    struct timer *poll;
    bool is_polling;
    struct map_walk unsurveyed;
    struct delivery_survey survey;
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

/* False if there is none left. */
static bool survey_next(struct submissions *submissions, struct batch *batch)
{
    const struct record *progress = map_walk_next(&submissions->unsurveyed);
    const struct record *record =
        progress != NULL ? map_get(&submissions->records, submissions->unsurveyed.cursor.key)
                         : NULL;

    if (record != NULL)
        delivery_survey_start(&submissions->survey, submissions->provisioner->peerstream, record,
                              progress);
    else if (progress != NULL)
        batch_remove(batch, xstrdup(progress->key));
    return progress != NULL;
}

static bool prepare_poll(void *arg, struct batch *batch, struct error *err)
{
    struct submissions *submissions = arg;
    struct delivery_survey *survey = &submissions->survey;

    if (!cluster_is_leader(submissions->provisioner->cluster))
        return failure(err, ERR_UNAVAILABLE, "this gateway no longer leads");
    if (batch_round(batch) == 0) {
        delivery_survey_fini(survey);
        map_walk_start(&submissions->unsurveyed, &submissions->progress);
    }
    if (survey->record != NULL && !delivery_survey_step(survey)) {
        if (survey->is_confirmed)
            batch_remove(batch, xstrdup(survey->progress->key));
        else
            batch_put(batch, xstrdup(survey->progress->key), &survey->after);
        delivery_survey_fini(survey);
    }
    if (survey->record != NULL || survey_next(submissions, batch))
        batch_continue(batch);
    return true;
}

static void on_polled(void *arg, const struct error *err UNUSED)
{
    struct submissions *submissions = arg;

    submissions->is_polling = false;
    delivery_survey_fini(&submissions->survey);
    map_walk_stop(&submissions->unsurveyed);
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

static void add_awaited(struct submission_draft *draft, struct plan *plan, const char *service,
                        const bool *audience)
{
    struct arena *arena = &plan->arena;
    struct digest digest = digest_of(bytes_of(audience, plan->n_peers));
    const char *key = arena_printf(arena, "%" PRIx64 "/%" PRIx64, digest.high, digest.low);
    Stored__Submission__Awaited *awaited = map_get(&draft->alike, key);

    if (awaited != NULL && draft->pairs > MAX_PLAIN_PAIRS) {
        LIST_ADD(arena, awaited, more_services, (char *)service);
        return;
    }
    awaited = ARENA_NEW(arena, Stored__Submission__Awaited);
    stored__submission__awaited__init(awaited);
    awaited->service = (char *)service;
    for (size_t i = 0; i < plan->n_peers; i++) {
        if (!audience[i])
            continue;
        if (draft->positions[i] == 0) {
            LIST_ADD(arena, draft->submission, peers, plan->peers[i]);
            draft->positions[i] = (uint32_t)draft->submission->n_peers;
        }
        awaited->peers = arena_grow(arena, awaited->peers, awaited->n_peers, sizeof(uint32_t));
        awaited->peers[awaited->n_peers++] = draft->positions[i] - 1;
    }
    draft->pairs += awaited->n_peers;
    map_put(&draft->alike, key, awaited);
    LIST_ADD(arena, draft->submission, awaited, awaited);
}

bool submission_draft_step(struct submission_draft *draft, struct plan *plan)
{
    if (draft->submission == NULL) {
        draft->submission = ARENA_NEW(&plan->arena, Stored__Submission);
        stored__submission__init(draft->submission);
        draft->positions = ARENA_ARRAY(&plan->arena, uint32_t, plan->n_peers);
        draft->services.next = plan->awaited.entries;
    }
    const bool *audience = map_next(&draft->services);
    if (audience != NULL)
        add_awaited(draft, plan, draft->services.key, audience);
    return audience != NULL;
}

void submission_draft_fini(struct submission_draft *draft)
{
    map_fini(&draft->alike, NULL);
    *draft = (struct submission_draft){ 0 };
}

void submissions_add(const struct submissions *submissions, const char *token,
                     const struct submission_draft *draft, const struct plan *plan)
{
    Stored__Submission *submission = draft->submission;
    const Stored__Progress nothing_yet = STORED__PROGRESS__INIT;

    submission->sequence = make_room(submissions, plan->batch);
    submission->resources = plan->resources;
    submission->n_resources = plan->n_resources;
    submission->owner = (char *)plan->owner;
    batch_put(plan->batch, DB_KEY(SUBMISSION_TABLE, token), submission);
    if (submission->n_peers > 0)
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

void submissions_list_unconfirmed(const struct submissions *submissions, const char *owner,
                                  struct arena *arena, Peerstream__V1__ProvisionResponse *response)
{
    const struct record *progress;

    MAP_FOREACH(&submissions->progress, progress) {
        const struct record *record = map_get(&submissions->records, MAP_KEY(progress));

        if (record != NULL && streq(((const Stored__Submission *)record->message)->owner, owner))
            LIST_ADD(arena, response, unconfirmed_tokens, (char *)MAP_KEY(progress));
    }
}

/* Any owner's apply adds its own, and makes room by removing the oldest. */
static bool is_open_to_all(const struct actor *actor UNUSED, const char *key UNUSED,
                           const void *old, const void *now)
{
    return old == NULL || now == NULL;
}

struct submissions *submissions_new(struct provisioner *provisioner)
{
    static const struct table tables[] = {
        { .name = SUBMISSION_TABLE,
          .type = &stored__submission__descriptor,
          .changed = on_submission,
          .is_open_to = is_open_to_all },
        { .name = PROGRESS_TABLE,
          .type = &stored__progress__descriptor,
          .changed = on_progress,
          .is_open_to = is_open_to_all },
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
