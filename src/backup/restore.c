/* A restore is one write in many rounds. It reads the snapshot, sorts what is to be put and removed
 * by layer, judges the named things, and then works through the layers. */
#include "backup/restore.h"

#include <inttypes.h>

#include "auth/audit.h"
#include "backup/survey.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/json.h"
#include "base/loop.h"
#include "checks/rename.h"
#include "store/review.h"

#define RESTORED_TABLE "restored"

/* Clients have seen indexes past the snapshot's. If the store that gave those out is lost, the new
 * one starts beyond all that it could have reached since: no store commits this often. */
#define MOST_COMMITS_PER_MS 10
#define RECORDS_IN_A_ROUND 64

enum {
    LOWEST_LAYER = -2,
    WITHOUT_RULE = 2,
    LAYER_COUNT = WITHOUT_RULE - LOWEST_LAYER + 1,
};

/* Tables without a rule may rest on each other in any way, so they change in one round. */
static const struct restore_pass {
    int layer;
    bool removes, puts;
} passes[] = {
    { 1, .removes = true },
    { 0, .removes = true },
    { -2, .puts = true },
    { -1, .puts = true },
    { WITHOUT_RULE, .removes = true, .puts = true },
    { 0, .puts = true },
    { 1, .puts = true },
    { -1, .removes = true },
    { -2, .removes = true },
};

/* Places among the snapshot's records and among the present ones. */
struct restore_layer {
    struct buffer to_put, to_remove;
};

/* What is begun again if the write is prepared again. */
struct restore_attempt {
    enum {
        READING,
        SORTING_SAVED,
        SORTING_PRESENT,
        JUDGING,
        CHANGING,
        RELEASING,
    } stage;
    size_t next, pass;
    struct held_records present;
    struct survey survey;
    struct restore_layer layers[LAYER_COUNT];
};

struct skipped_thing {
    const struct restore_rule *rule;
    const char *name;
};

struct restore {
    struct db *db;
    struct restore_options options;
    struct buffer skipped;
    void (*done)(void *arg, const struct error *err);
    void *arg;
    struct snapshot snapshot;
    struct restore_attempt attempt;
};

static void attempt_fini(struct restore_attempt *attempt)
{
    held_records_fini(&attempt->present);
    survey_fini(&attempt->survey);
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        buffer_fini(&attempt->layers[i].to_put);
        buffer_fini(&attempt->layers[i].to_remove);
    }
    *attempt = (struct restore_attempt){ 0 };
}

static void next_stage(struct restore_attempt *attempt)
{
    attempt->stage++;
    attempt->next = 0;
}

static struct restore_layer *layer_of(struct restore_attempt *attempt,
                                      const struct restore_rule *rule)
{
    return &attempt->layers[(rule ? rule->layer : WITHOUT_RULE) - LOWEST_LAYER];
}

static char *key_of(const struct saved_record *saved)
{
    return xstrndup((const char *)saved->key.data, saved->key.len);
}

/* Peers verify a name that has the datacenter in it, so under another none could connect. */
static bool check_datacenter(const struct restore *restore, struct error *err)
{
    const char *ours = restore->options.datacenter, *its = restore->snapshot.header->datacenter;

    return ours == NULL || streq(its, ours) ||
           failure(err, ERR_CONFLICT,
                   "the snapshot is of datacenter %.80s and this gateway is in %s; restore it "
                   "into one that has that --datacenter",
                   its, ours);
}

static bool read_some(struct restore *restore, struct error *err)
{
    enum snapshot_progress progress = snapshot_read_some(&restore->snapshot, err);

    if (progress != SNAPSHOT_DONE)
        return progress == SNAPSHOT_MORE;
    next_stage(&restore->attempt);
    restore->attempt.survey.db = restore->db;
    return check_datacenter(restore, err) &&
           db_hold_all(restore->db, &restore->attempt.present, err);
}

static bool sort_saved(struct restore *restore, uint32_t place, struct error *err)
{
    const struct saved_record *saved = &restore->snapshot.records[place];
    const struct restore_rule *rule = restore_rule_of(saved->key);

    buffer_append(&layer_of(&restore->attempt, rule)->to_put, &place, sizeof(place));
    if (rule == NULL || rule->name == NULL)
        return true;

    char *key = key_of(saved);
    bool ok = survey_note(&restore->attempt.survey, rule, key, saved->value, true, err);
    free(key);
    return ok;
}

static bool sort_present(struct restore *restore, uint32_t place, struct error *err)
{
    const struct record *record = restore->attempt.present.records[place];
    const struct restore_rule *rule = restore_rule_of(bytes_of_string(record->key));
    bool stays = db_key_is_membership(record->key) || (rule != NULL && rule->merges) ||
                 snapshot_has(&restore->snapshot, record->key);

    if (!stays)
        buffer_append(&layer_of(&restore->attempt, rule)->to_remove, &place, sizeof(place));
    return rule == NULL || rule->name == NULL ||
           survey_note(&restore->attempt.survey, rule, record->key, record->value, false, err);
}

static bool sort_some(struct restore *restore, size_t count,
                      bool (*sort)(struct restore *restore, uint32_t place, struct error *err),
                      struct error *err)
{
    struct restore_attempt *attempt = &restore->attempt;

    for (size_t n = 0; n < RECORDS_IN_A_ROUND && attempt->next < count; n++) {
        if (!sort(restore, (uint32_t)attempt->next++, err))
            return false;
    }
    if (attempt->next == count)
        next_stage(attempt);
    return true;
}

static void confirmation_of(const struct survey *survey, char confirmation[UUID_SIZE])
{
    char *sum = xasprintf("%" PRIx64 " %" PRIx64, survey->of_revived.low, survey->of_revived.high);

    uuid_derive(confirmation, "revived", sum);
    free(sum);
}

static bool check_confirmed(const struct restore *restore, struct error *err)
{
    const struct survey *survey = &restore->attempt.survey;
    const char *given = restore->options.confirmation;
    char confirmation[UUID_SIZE];

    confirmation_of(survey, confirmation);
    if (survey->revived == 0 || (given != NULL && streq(given, confirmation)))
        return true;
    return failure(err, ERR_CONFLICT,
                   "the snapshot would revive peerings, tokens or enrolments (%zu), and that list "
                   "was not confirmed; `peerstream snapshot restore` shows it and asks",
                   survey->revived);
}

static bool judge_some(struct restore *restore, struct error *err)
{
    struct restore_attempt *attempt = &restore->attempt;
    const struct skipped_thing *skipped = (const struct skipped_thing *)restore->skipped.data;

    if (attempt->next < restore->skipped.len / sizeof(*skipped)) {
        skipped += attempt->next++;
        return survey_skip(&attempt->survey, skipped->rule, skipped->name, err);
    }
    if (survey_judge_next(&attempt->survey))
        return true;
    next_stage(attempt);
    if (restore->options.is_dry_run)
        next_stage(attempt);
    return restore->options.is_dry_run || check_confirmed(restore, err);
}

static void put_saved(const struct restore *restore, struct batch *batch, uint32_t place)
{
    const struct saved_record *saved = &restore->snapshot.records[place];
    const struct restore_rule *rule = restore_rule_of(saved->key);
    char *key = key_of(saved);

    if (survey_skips(&restore->attempt.survey, rule, key)) {
        free(key);
        return;
    }
    batch_put_packed(batch, key, saved->value);
    if (rule != NULL && rule->restored != NULL)
        rule->restored(batch, pb_unpack_again(batch_arena(batch), rule->type, saved->value));
}

static void remove_present(const struct restore *restore, struct batch *batch, uint32_t place)
{
    const char *key = restore->attempt.present.records[place]->key;

    if (!survey_skips(&restore->attempt.survey, restore_rule_of(bytes_of_string(key)), key))
        batch_remove(batch, xstrdup(key));
}

static void conclude_rules(struct batch *batch)
{
    for (const struct restore_rule *const *rule = restore_rules; *rule != NULL; rule++) {
        if ((*rule)->conclude != NULL)
            (*rule)->conclude(batch);
    }
}

static void mark_restored(const struct restore *restore, struct batch *batch)
{
    const Snapshot__Header *header = restore->snapshot.header;
    Snapshot__Restored restored = SNAPSHOT__RESTORED__INIT;

    restored.at_ms = clock_wall();
    restored.taken_at_ms = header->taken_at_ms;
    batch_put(batch, DB_KEY(RESTORED_TABLE), &restored);
    renaming_note_saver(batch, header->node);

    uint64_t age_ms = (uint64_t)MAX(restored.at_ms - header->taken_at_ms, 0);
    batch_raise_index(batch, header->index + 1 + age_ms * MOST_COMMITS_PER_MS);
    audit_note(batch, "snapshot", date_text(header->taken_at_ms).text, NULL,
               arena_printf(batch_arena(batch),
                            "restored %zu records, and revived %zu peerings, "
                            "tokens or enrolments",
                            restore->snapshot.count, restore->attempt.survey.revived));
    batch_vouch(batch);
}

static void change_some(struct restore *restore, struct batch *batch)
{
    struct restore_attempt *attempt = &restore->attempt;
    const struct restore_pass *pass = &passes[attempt->pass];
    const struct restore_layer *layer = &attempt->layers[pass->layer - LOWEST_LAYER];
    size_t removals = pass->removes ? layer->to_remove.len / sizeof(uint32_t) : 0;
    size_t count = removals + (pass->puts ? layer->to_put.len / sizeof(uint32_t) : 0);
    size_t end =
        pass->layer == WITHOUT_RULE ? count : MIN(attempt->next + RECORDS_IN_A_ROUND, count);

    for (size_t i = attempt->next; i < end; i++) {
        if (i < removals)
            remove_present(restore, batch, ((const uint32_t *)layer->to_remove.data)[i]);
        else
            put_saved(restore, batch, ((const uint32_t *)layer->to_put.data)[i - removals]);
    }
    attempt->next = end < count ? end : 0;
    attempt->pass += end == count;
    if (attempt->pass == ARRAY_LEN(passes)) {
        conclude_rules(batch);
        mark_restored(restore, batch);
        next_stage(attempt);
    }
}

/* Returns whether more are left. */
static bool release_some(struct restore_attempt *attempt)
{
    for (size_t n = 0; n < RECORDS_IN_A_ROUND; n++) {
        if (held_records_next(&attempt->present) == NULL)
            return false;
    }
    return true;
}

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    struct restore *restore = arg;
    struct restore_attempt *attempt = &restore->attempt;

    if (batch_round(batch) == 0)
        attempt_fini(attempt);
    if (attempt->stage != RELEASING || release_some(attempt))
        batch_continue(batch);
    switch (attempt->stage) {
    case READING:
        return read_some(restore, err);
    case SORTING_SAVED:
        return sort_some(restore, restore->snapshot.count, sort_saved, err);
    case SORTING_PRESENT:
        return sort_some(restore, attempt->present.count, sort_present, err);
    case JUDGING:
        return judge_some(restore, err);
    case CHANGING:
        change_some(restore, batch);
        return true;
    default:
        return true;
    }
}

static void on_done(void *arg, const struct error *err)
{
    const struct restore *restore = arg;

    restore->done(restore->arg, err);
}

struct restore *restore_new(struct db *db, const struct restore_options *options)
{
    struct restore *restore = NEW(struct restore);

    restore->db = db;
    restore->options = *options;
    restore->snapshot.data = options->snapshot;
    return restore;
}

void restore_skip(struct restore *restore, const char *noun, const char *name)
{
    for (const struct restore_rule *const *rule = restore_rules; *rule != NULL; rule++) {
        if ((*rule)->noun != NULL && streq((*rule)->noun, noun))
            buffer_append(&restore->skipped, &(struct skipped_thing){ *rule, name },
                          sizeof(struct skipped_thing));
    }
}

void restore_submit(struct restore *restore, void (*done)(void *arg, const struct error *err),
                    void *arg)
{
    static const struct write_ops ops = { prepare, on_done };

    restore->done = done;
    restore->arg = arg;
    db_submit(restore->db, (struct scope){ 0 }, &ops, restore);
}

void restore_free(struct restore *restore)
{
    attempt_fini(&restore->attempt);
    snapshot_fini(&restore->snapshot);
    buffer_fini(&restore->skipped);
    free(restore);
}

json_t *restore_report(const struct restore *restore)
{
    const Snapshot__Header *header = restore->snapshot.header;
    char confirmation[UUID_SIZE];

    confirmation_of(&restore->attempt.survey, confirmation);

    json_t *report =
        allocated(json_pack("{so ss ss ss sI sI ss}", "TakenAt", json_of_date(header->taken_at_ms),
                            "Datacenter", header->datacenter, "Node", header->node, "Version",
                            header->version, "Index", (json_int_t)header->index, "Records",
                            (json_int_t)header->record_count, "Confirmation", confirmation));
    json_object_update(report, restore->attempt.survey.lists);
    return report;
}

struct bytes restore_mark(const struct db *db)
{
    const struct record *record = db_get(db, RESTORED_TABLE);

    return record != NULL ? record->value : bytes_of_string("");
}

static void on_restored(void *timer, const struct record *old UNUSED,
                        const struct record *now UNUSED)
{
    timer_defer(timer);
}

void restore_watch(struct db *db, struct timer *restored)
{
    static const struct table table = {
        .name = RESTORED_TABLE,
        .type = &snapshot__restored__descriptor,
        .changed = on_restored,
    };

    db_add_table(db, &table, restored);
}
