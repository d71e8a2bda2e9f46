#include "store/etcd/download.h"

#include "store/encoding.h"
#include "store/etcd/private.h"

bool etcd_damaged(struct error *err, const char *name, const char *how)
{
    return failure(err, ERR_INVALID,
                   "the records are damaged (%s %s) and were left as they are; restore a snapshot "
                   "into a new cluster",
                   name, how);
}

void download_abandon(struct download *download)
{
    buffer_fini(&download->payload);
    download->undelivered.len = 0;
    download->awaited = (struct part){ 0 };
}

static void note_delivered(struct download *download, const struct commit *commit)
{
    struct etcd_store *store = download->store;

    store->index = commit->index;
    store->newest = download->awaited;
    store->log_cost = commit->whole ? 0 : store->log_cost + download->payload.len + LOG_ENTRY_COST;
    buffer_fini(&download->payload);
    download->awaited = (struct part){ 0 };
}

bool download_step(struct download *download, struct error *err)
{
    struct etcd_store *store = download->store;
    struct bytes step = download->undelivered;
    struct arena arena = { 0 };
    struct commit commit;

    if (download->is_checkpoint)
        download->undelivered.len = 0;
    else
        step = step_take(&download->undelivered, COMMIT_ACTIONS);

    bool ok = commit_unpack(&arena, step, &commit, err);
    if (ok) {
        commit.whole = download->is_checkpoint;
        commit.continues = download_is_delivering(download);
        if (commit.continues)
            commit.index = commit.actions[0].modify_index;
        /* After a failure, the steps before it are read a second time. */
        if (!commit.continues || commit.index > download->step_index)
            ok = store->listener->received(store->listener_arg, &commit, err);
    }
    if (ok)
        download->step_index = MAX(download->step_index, commit.index);
    if (ok && !commit.continues)
        note_delivered(download, &commit);
    arena_fini(&arena);
    return ok;
}

static bool deliver(struct download *download, struct part last, struct error *err)
{
    /* Once there are records, only another leader can have written what we lack. */
    if (download->store->index != 0)
        etcd_store_set_fence(download->store, 0);
    download->awaited = last;
    download->undelivered = buffer_bytes(&download->payload);
    return download_step(download, err);
}

bool download_take_part(struct download *download, const char *name, struct part part,
                        struct bytes value, struct error *err)
{
    if (part.index != download->awaited.index || part.fence != download->awaited.fence) {
        /* Any parts that we hold are what a deposed leader left unfinished. */
        buffer_fini(&download->payload);
        download->awaited = (struct part){ .index = part.index, .fence = part.fence };
    }
    if (part.number < download->awaited.number)
        return true; /* It was written twice. */
    if (part.number > download->awaited.number)
        return etcd_damaged(err, name, "lacks the part before it");
    if (!unseal(&download->store->options.key, name, value, &download->payload))
        return etcd_damaged(err, name, "does not open with this cluster's key");
    download->awaited.number++;
    return !part.last || deliver(download, part, err);
}

bool download_take_log(struct download *download, const char *name, struct bytes value,
                       struct error *err)
{
    struct part part;

    if (!part_parse(LOG, name, &part) || part.index < download->store->index ||
        writer_recognises(download->store, part))
        return true;
    if (part.index > download->store->index)
        return etcd_damaged(err, name, "lacks the commit before it");
    return download_take_part(download, name, part, value, err);
}
