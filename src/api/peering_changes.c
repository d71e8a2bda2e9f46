#include "api/peering_changes.h"

#include "base/map.h"
#include "peerstream/report.h"
#include "store/db.h"

/* The index is always one that the db has had, so that it does not fall at a restart. A change
 * costs a commit only if a client may hold the db's present index. */
struct peering_changes {
    struct db *db;
    const struct peerstream *peerstream;
    void (*changed)(void *arg, const char *name);
    void *arg;

    uint64_t index;
    uint64_t highest_shown;
    struct map awaiting_commit; /* Names. While there are any, one write is under way. */
};

static bool prepare_raise(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct peering_changes *changes = arg;

    batch_raise_index(batch, db_index(changes->db) + 1);
    return true;
}

static void raise_done(void *arg, const struct error *err)
{
    struct peering_changes *changes = arg;
    const void *awaiting;

    if (err == NULL) {
        changes->index = db_index(changes->db);
        changes->highest_shown = 0;
    }
    MAP_FOREACH(&changes->awaiting_commit, awaiting)
        changes->changed(changes->arg, MAP_KEY(awaiting));
    map_fini(&changes->awaiting_commit, NULL);
}

static void on_change(void *arg, const char *name)
{
    static const struct write_ops raise = { .prepare = prepare_raise, .done = raise_done };
    struct peering_changes *changes = arg;
    bool raising = map_count(&changes->awaiting_commit) > 0;

    if (db_index(changes->db) > changes->highest_shown) {
        changes->index = db_index(changes->db);
        changes->changed(changes->arg, name);
        return;
    }
    map_put(&changes->awaiting_commit, name, changes);
    if (!raising)
        db_submit(changes->db, (struct scope){ .area = "index" }, &raise, changes);
}

struct peering_changes *peering_changes_new(const struct api *api,
                                            void (*changed)(void *arg, const char *name), void *arg)
{
    struct peering_changes *changes = NEW(struct peering_changes);

    *changes = (struct peering_changes){
        .db = api->db,
        .peerstream = api->peerstream,
        .changed = changed,
        .arg = arg,
        .highest_shown = UINT64_MAX, /* What the last process gave out is not known. */
    };
    peering_watch(api->peerstream, on_change, changes);
    return changes;
}

void peering_changes_free(struct peering_changes *changes)
{
    free(changes);
}

uint64_t peering_changes_index(struct peering_changes *changes)
{
    uint64_t of_records = peering_index(changes->peerstream);
    uint64_t index = MAX(changes->index, of_records);

    changes->highest_shown = MAX(changes->highest_shown, index);
    return index;
}
