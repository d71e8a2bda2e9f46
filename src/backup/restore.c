#include "backup/restore.h"

#include "base/clock.h"
#include "base/id.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/text.h"
#include "peering_records.pb-c.h"
#include "peerstream/peerstream.h"

#define RESTORED_TABLE "restored"
#define PEERING_PREFIX "peering/"
#define IMPORT_PREFIX "import/"

/* Clients have seen indexes past the snapshot's. If the store that gave those out is lost, the new
 * one starts beyond all that it could have reached since: no store commits this often. */
enum {
    MOST_COMMITS_PER_MS = 10
};

/* The peerings of one name. Either may be NULL. */
struct pair {
    const char *name;
    const Stored__Peering *saved, *present;
};

struct survey {
    const struct restore *restore;
    struct arena arena;
    struct map pairs;        /* By name. */
    struct map skipped_keys; /* Of the skipped peerings' records, on either side. */
    struct map buried;       /* The IDs of present tombstones. */
    struct batch *batch;
};

static bool note_peering(struct survey *survey, const char *key, struct bytes value, bool is_saved,
                         struct error *err)
{
    if (!text_has_prefix(key, PEERING_PREFIX))
        return true;

    Stored__Peering *peering =
        pb_unpack_stored(&survey->arena, &stored__peering__descriptor, value, err);
    if (peering == NULL)
        return failure_in(err, "the snapshot is damaged");
    if (peering->life == STORED__PEERING__LIFE__LIFE_DELETED) {
        if (!is_saved)
            map_put(&survey->buried, peering->id, peering);
        return true;
    }
    struct pair *pair = map_get(&survey->pairs, peering->name);
    if (pair == NULL) {
        pair = ARENA_NEW(&survey->arena, struct pair);
        pair->name = peering->name;
        map_put(&survey->pairs, pair->name, pair);
    }
    *(is_saved ? &pair->saved : &pair->present) = peering;
    if (map_get(&survey->restore->skipped, pair->name) != NULL)
        map_put(&survey->skipped_keys, key, pair);
    return true;
}

static void note_present(void *survey, const struct record *record)
{
    struct error unused; /* A record that cannot be read has nothing to compare. */

    (void)note_peering(survey, record->key, record->value, false, &unused);
}

static bool survey_init(struct survey *survey, const struct restore *restore, const struct db *db,
                        struct error *err)
{
    const struct bytes *value;
    const void *name;

    *survey = (struct survey){ .restore = restore };
    db_walk(db, note_present, survey);
    MAP_FOREACH(&restore->snapshot.records, value) {
        if (!note_peering(survey, MAP_KEY(value), *value, true, err))
            return false;
    }
    MAP_FOREACH(&restore->skipped, name) {
        if (map_get(&survey->pairs, MAP_KEY(name)) == NULL)
            return failure(err, ERR_INVALID,
                           "there is no peering \"%.80s\" to skip, here or in the snapshot",
                           MAP_KEY(name));
    }
    return true;
}

static void survey_fini(struct survey *survey)
{
    map_fini(&survey->pairs, NULL);
    map_fini(&survey->skipped_keys, NULL);
    map_fini(&survey->buried, NULL);
    arena_fini(&survey->arena);
}

static bool same_secret(const Stored__Credential *a, const Stored__Credential *b)
{
    return b != NULL && bytes_equal(pb_bytes(a->secret_hash), pb_bytes(b->secret_hash));
}

static bool still_admits(const Stored__Accepting *present, const Stored__Credential *credential)
{
    return credential == NULL || same_secret(credential, present->active) ||
           same_secret(credential, present->pending);
}

/* Whether every secret that the snapshot would make valid is valid now. */
static bool has_no_other_secrets(const Stored__Peering *saved, const Stored__Peering *present)
{
    if (saved->dialing != NULL)
        return present->dialing != NULL &&
               streq(saved->dialing->stream_secret, present->dialing->stream_secret);
    if (saved->accepting == NULL || present->accepting == NULL)
        return false;

    struct bytes token = pb_bytes(saved->accepting->establishment_hash);
    return (token.len == 0 ||
            bytes_equal(token, pb_bytes(present->accepting->establishment_hash))) &&
           still_admits(present->accepting, saved->accepting->active) &&
           still_admits(present->accepting, saved->accepting->pending);
}

struct verdict {
    const char *effect, *reason;
};

static bool is_live(const Stored__Peering *peering)
{
    return peering != NULL && peering->life == STORED__PEERING__LIFE__LIFE_LIVE;
}

static struct verdict judge(const struct survey *survey, const struct pair *pair)
{
    if (map_get(&survey->restore->skipped, pair->name) != NULL)
        return (struct verdict){ "skipped", "it stays as it is now" };
    if (pair->saved == NULL)
        return (struct verdict){ "removed", "it is not in the snapshot" };
    if (!is_live(pair->saved))
        return (struct verdict){ is_live(pair->present) ? "removed" : "kept",
                                 "the peer had ended it when the snapshot was taken" };
    if (map_get(&survey->buried, pair->saved->id) != NULL)
        return (struct verdict){ "revived", "it has been deleted since" };
    if (pair->present == NULL)
        return (struct verdict){ "revived", "it is not here now, and may have been revoked" };
    if (!is_live(pair->present))
        return (struct verdict){ "revived", "the peer has ended it since" };
    if (!streq(pair->saved->id, pair->present->id) ||
        !has_no_other_secrets(pair->saved, pair->present))
        return (struct verdict){ "revived", "its secret has been revoked or replaced since" };
    return (struct verdict){ "kept", "" };
}

static json_t *list_peerings(const struct survey *survey)
{
    void **pairs = map_sorted(&survey->pairs);
    json_t *list = json_array();

    for (size_t i = 0; pairs[i] != NULL; i++) {
        const struct pair *pair = pairs[i];
        struct verdict verdict = judge(survey, pair);

        json_array_append_new(list, json_pack("{ss ss ss}", "Name", pair->name, "Effect",
                                              verdict.effect, "Reason", verdict.reason));
    }
    free(pairs);
    return list;
}

/* Returns how many there are. */
static size_t sum_up_revived(const struct survey *survey, char confirmation[UUID_SIZE])
{
    void **pairs = map_sorted(&survey->pairs);
    struct buffer names = { 0 };
    size_t count = 0;

    for (size_t i = 0; pairs[i] != NULL; i++) {
        const struct pair *pair = pairs[i];

        if (streq(judge(survey, pair).effect, "revived")) {
            buffer_printf(&names, "%s %s\n", pair->name, pair->saved->id);
            count++;
        }
    }
    uuid_derive(confirmation, "revived", count > 0 ? (const char *)names.data : "");
    buffer_fini(&names);
    free(pairs);
    return count;
}

json_t *restore_preview(const struct restore *restore, const struct db *db, struct error *err)
{
    const Snapshot__Header *header = restore->snapshot.header;
    char confirmation[UUID_SIZE];
    struct survey survey;
    json_t *preview = NULL;

    if (survey_init(&survey, restore, db, err)) {
        sum_up_revived(&survey, confirmation);
        preview = json_pack("{so ss ss ss sI sI ss so}", "TakenAt",
                            json_of_date(header->taken_at_ms), "Datacenter", header->datacenter,
                            "Node", header->node, "Version", header->version, "Index",
                            (json_int_t)header->index, "Records", (json_int_t)header->record_count,
                            "Confirmation", confirmation, "Peerings", list_peerings(&survey));
    }
    survey_fini(&survey);
    return preview;
}

static bool check_confirmed(const struct survey *survey, struct error *err)
{
    const char *given = survey->restore->confirmation;
    char confirmation[UUID_SIZE];
    size_t revived = sum_up_revived(survey, confirmation);

    if (revived == 0 || (given != NULL && streq(given, confirmation)))
        return true;
    return failure(err, ERR_CONFLICT,
                   "the snapshot would revive peerings (%zu), and that list was not confirmed; "
                   "`peerstream snapshot restore` shows it and asks",
                   revived);
}

static bool is_left_alone(const struct survey *survey, const char *key)
{
    if (db_key_is_membership(key) || map_get(&survey->skipped_keys, key) != NULL)
        return true;
    if (map_count(&survey->restore->skipped) == 0 || !text_has_prefix(key, IMPORT_PREFIX))
        return false;

    const char *rest = key + strlen(IMPORT_PREFIX);
    char *peer = xstrndup(rest, strcspn(rest, "/"));
    bool is_skipped = map_get(&survey->restore->skipped, peer) != NULL;
    free(peer);
    return is_skipped;
}

static void remove_if_unsaved(void *arg, const struct record *record)
{
    const struct survey *survey = arg;

    if (map_get(&survey->restore->snapshot.records, record->key) == NULL &&
        !is_left_alone(survey, record->key))
        batch_remove(survey->batch, xstrdup(record->key));
}

static void mark_restored(struct batch *batch, const Snapshot__Header *header)
{
    Snapshot__Restored restored = SNAPSHOT__RESTORED__INIT;

    restored.at_ms = clock_wall();
    restored.taken_at_ms = header->taken_at_ms;
    batch_put(batch, DB_KEY(RESTORED_TABLE), &restored);

    uint64_t age_ms = (uint64_t)MAX(restored.at_ms - header->taken_at_ms, 0);
    batch_raise_index(batch, header->index + 1 + age_ms * MOST_COMMITS_PER_MS);
    peerstream_stage_resync(batch);
}

bool restore_stage(const struct restore *restore, const struct db *db, struct batch *batch,
                   struct error *err)
{
    const struct bytes *value;
    struct survey survey;
    bool ok = survey_init(&survey, restore, db, err) && check_confirmed(&survey, err);

    if (ok) {
        survey.batch = batch;
        db_walk(db, remove_if_unsaved, &survey);
        MAP_FOREACH(&restore->snapshot.records, value) {
            if (!is_left_alone(&survey, MAP_KEY(value)))
                batch_put_packed(batch, xstrdup(MAP_KEY(value)), *value);
        }
        mark_restored(batch, restore->snapshot.header);
    }
    survey_fini(&survey);
    return ok;
}

void restore_fini(struct restore *restore)
{
    snapshot_fini(&restore->snapshot);
    map_fini(&restore->skipped, NULL);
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
    static const struct table table = { RESTORED_TABLE, &snapshot__restored__descriptor,
                                        on_restored, NULL };

    db_add_table(db, &table, restored);
}
