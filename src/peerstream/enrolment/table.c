#include "peerstream/enrolment/table.h"

#include "base/clock.h"
#include "base/duration.h"
#include "peerstream/describe.h"
#include "peerstream/enrolments.h"

/* A snapshot can bring any record. One that we could not have written is left alone. */
static const Stored__Enrolment *sound_enrolment(const struct record *record)
{
    const Stored__Enrolment *stored = record ? record->message : NULL;

    if (stored == NULL || stored->settings == NULL || stored->settings->draft ||
        stored->n_peers == 0 || !streq(record->key + strlen(ENROLMENT_TABLE "/"), stored->name))
        return NULL;
    return stored;
}

static void on_changed(void *arg, const struct record *old, const struct record *now)
{
    struct enrolments *enrolments = arg;
    const Stored__Enrolment *before = sound_enrolment(old), *stored = sound_enrolment(now);

    if (before != NULL) {
        map_remove(&enrolments->by_name, before->name);
        map_remove(&enrolments->by_id, before->id);
    }
    if (stored != NULL) {
        map_put(&enrolments->by_name, stored->name, (void *)stored);
        map_put(&enrolments->by_id, stored->id, (void *)stored);
    }
}

struct enrolments *enrolments_new(struct db *db)
{
    static const struct table table = {
        .name = ENROLMENT_TABLE,
        .type = &stored__enrolment__descriptor,
        .changed = on_changed,
        .describe = describe_enrolment,
    };
    struct enrolments *enrolments = NEW(struct enrolments);

    db_add_table(db, &table, enrolments);
    return enrolments;
}

void enrolments_free(struct enrolments *enrolments)
{
    map_fini(&enrolments->by_name, NULL);
    map_fini(&enrolments->by_id, NULL);
    free(enrolments);
}

const Stored__Enrolment *enrolment_with_id(const struct enrolments *enrolments, const char *id)
{
    return map_get(&enrolments->by_id, id);
}

bool enrolment_check_open(const Stored__Enrolment *enrolment, struct error *err)
{
    if (enrolment->uses_spent >= enrolment->uses)
        return failure(err, ERR_DENIED, "all its uses (%u) are spent; " ENROL_AGAIN,
                       enrolment->uses);
    if (clock_wall() > enrolment->expires_at_ms)
        return failure(err, ERR_DENIED, "it expired at %s; " ENROL_AGAIN,
                       date_text(enrolment->expires_at_ms).text);
    return true;
}

void enrolment_put(struct batch *batch, const Stored__Enrolment *enrolment)
{
    batch_put(batch, DB_KEY(ENROLMENT_TABLE, enrolment->name), enrolment);
}

static const char *name_of(const void *message)
{
    return ((const Stored__Enrolment *)message)->name;
}

static struct restore_verdict judge(const struct restore_case *found)
{
    const Stored__Enrolment *saved = found->saved, *present = found->present;
    struct error unused;

    if (!enrolment_check_open(saved, &unused))
        return (struct restore_verdict){ RESTORE_KEEPS, "it has expired or is used up" };
    if (present == NULL)
        return (struct restore_verdict){ RESTORE_REVIVES,
                                         "it is not here now, and may have been revoked" };
    if (!streq(saved->id, present->id))
        return (struct restore_verdict){ RESTORE_REVIVES,
                                         "it has been revoked and made anew since" };
    if (saved->uses_spent < present->uses_spent)
        return (struct restore_verdict){ RESTORE_REVIVES,
                                         "it gets back uses that were spent since" };
    return (struct restore_verdict){ RESTORE_KEEPS, "" };
}

const struct restore_rule enrolment_restore_rule = {
    .table = ENROLMENT_TABLE,
    .heading = "Enrolments",
    .noun = "enrolment",
    .type = &stored__enrolment__descriptor,
    .name = name_of,
    .judge = judge,
};
