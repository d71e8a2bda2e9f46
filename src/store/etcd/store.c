#include "store/etcd/private.h"

#include "base/log.h"
#include "base/loop.h"
#include "store/encoding.h"

/* A checkpoint is due when the log costs as much to read as the last one, but not before this. */
#define LEAST_LOG_COST (4 * MIB)

static struct etcd_store *etcd_of(struct store *base)
{
    return CONTAINER_OF(base, struct etcd_store, base);
}

static void end_commit(struct etcd_store *store, const struct error *err)
{
    upload_stop(&store->entry);
    etcd_cancel(&store->confirming);
    timer_stop(store->refuse);
    store->commit = NULL;
    store->listener->committed(store->listener_arg, err);
}

/* Whatever is in flight may still reach etcd. The next leader's key fences it off, so giving up the
 * lead is how a commit in doubt gets settled. */
static void stop_writing(struct etcd_store *store, const char *cause)
{
    struct error err;

    upload_stop(&store->checkpoint);
    held_records_fini(&store->unpacked);
    store->next_root = (struct root){ 0 };
    if (store->fence != 0)
        store->options.changed(store->options.arg);
    store->fence = 0;
    if (store->commit == NULL)
        return;
    error_set(&err, ERR_UNAVAILABLE, "the write may or may not have been made, so try it again: %s",
              cause);
    end_commit(store, &err);
}

static bool pack_entry(void *arg, struct buffer *out)
{
    struct etcd_store *store = arg;
    struct commit rest = *store->commit;

    if (store->actions_packed < rest.action_count) {
        action_pack(out, COMMIT_ACTIONS, &rest.actions[store->actions_packed++]);
        return true;
    }
    rest.action_count = 0;
    commit_pack(out, &rest);
    return false;
}

static bool pack_checkpoint(void *arg, struct buffer *out)
{
    struct etcd_store *store = arg;

    if (store->index == 0) {
        buffer_append(out, store->founding.data, store->founding.len);
        return false;
    }
    const struct record *record = held_records_next(&store->unpacked);
    if (record == NULL) {
        commit_pack(out, &(struct commit){ .index = store->unpacked.index });
        held_records_fini(&store->unpacked);
        return false;
    }
    action_pack(out, COMMIT_ACTIONS,
                &(struct action){ ACTION_CREATE, record->key, record->value, record->create_index,
                                  record->modify_index });
    return true;
}

static void write_checkpoint(struct etcd_store *store, uint64_t index)
{
    store->next_root = (struct root){
        .index = index,
        .fence = store->fence,
        .revision = store->root.revision, /* Until it is written: of the one that it replaces. */
    };
    upload_start(&store->checkpoint, index, store->fence);
}

static void conclude_checkpoint(void *arg, struct txn *txn)
{
    const struct etcd_store *store = arg;
    const struct root *next = &store->next_root;
    Stored__Root root = STORED__ROOT__INIT;
    struct buffer packed = { 0 };

    root.format = STORE_FORMAT;
    root.cluster_id = (char *)store->options.cluster_id;
    root.index = next->index;
    root.fence = next->fence;
    root.size = store->checkpoint.size;
    pb_pack(&packed, &root);

    /* Otherwise a delayed copy could bring back a checkpoint that has been deleted since. */
    txn_if_modified_at(txn, ROOT_KEY, next->revision);
    txn_put(txn, ROOT_KEY, buffer_bytes(&packed), 0);
    txn_delete(
        txn, CHECKPOINTS,
        part_name(CHECKPOINTS, (struct part){ .index = next->index, .fence = next->fence }).text);
    txn_delete(txn, LOG, part_name(LOG, (struct part){ .index = next->index }).text);
    buffer_fini(&packed);
}

static void on_compacted(void *arg UNUSED, const void *reply UNUSED, const struct error *err)
{
    if (err != NULL && err->kind != ERR_CONFLICT)
        log_throttled(
            LOG_LEVEL_WARN,
            "cannot compact etcd's history, so it will grow until etcd is full: %s; newer "
            "etcd lets only its root role compact, so start etcd with "
            "--auto-compaction-retention and this gateway with --etcd-no-compaction",
            err->text);
}

/* Only checkpoints delete much. History is kept back to the one before, for loads under way. */
static void on_checkpoint_done(void *arg, const struct error *err)
{
    struct etcd_store *store = arg;
    Etcd__Compact request = ETCD__COMPACT__INIT;

    if (err != NULL) {
        log_warn("cannot write a checkpoint: %s", err->text);
        stop_writing(store, err->text);
        return;
    }
    request.revision = store->next_root.revision;
    if (request.revision != 0 && !store->options.no_compaction)
        etcd_send(store->options.etcd, &store->compacting, ETCD_COMPACT, &request, on_compacted,
                  NULL);
}

static bool checkpoint_is_due(const struct etcd_store *store)
{
    bool last_is_seen = store->root.index >= store->next_root.index;

    return store->fence != 0 && last_is_seen && !upload_is_running(&store->checkpoint) &&
           store->log_cost >= MAX(store->root.size, LEAST_LOG_COST);
}

/* Only after a commit of our own: readers take any other for a sign that etcd has lost records. */
static void checkpoint_if_due(struct etcd_store *store)
{
    if (store->newest.fence == store->fence && checkpoint_is_due(store) &&
        store->listener->recall(store->listener_arg, &store->unpacked))
        write_checkpoint(store, store->index);
}

static void on_entry_done(void *arg, const struct error *err)
{
    struct etcd_store *store = arg;

    if (err != NULL) {
        log_warn("cannot commit: %s", err->text);
        stop_writing(store, err->text);
        return;
    }
    store->index = store->commit->index;
    store->newest = store->entry.part;
    store->log_cost += store->entry.size + LOG_ENTRY_COST;
    end_commit(store, NULL);
    checkpoint_if_due(store);
}

bool writer_recognises(struct etcd_store *store, struct part part)
{
    const struct part *sent = &store->entry.part;

    if (!upload_is_running(&store->entry) || part.index != sent->index || part.fence != sent->fence)
        return false;
    if (part.last)
        on_entry_done(store, NULL);
    return true;
}

static void on_confirmed(void *arg, const void *message, const struct error *err)
{
    const Etcd__TxnReply *reply = message;

    if (err == NULL && reply->succeeded)
        end_commit(arg, NULL);
    else
        stop_writing(arg, err ? err->text : "another member has taken the lead");
}

static void confirm_fence(struct etcd_store *store)
{
    struct txn txn;

    txn_init(&txn, store->options.etcd);
    txn_if_created_at(&txn, LEADER_KEY, store->fence);
    /* etcd answers a transaction with no operations from one member's memory, without a quorum. */
    txn_else_look_for(&txn, LEADER_KEY);
    txn_send(&txn, &store->confirming, on_confirmed, store);
}

static void refuse_commit(void *arg)
{
    stop_writing(arg, "this member no longer leads");
}

static void etcd_commit(struct store *base, const struct commit *commit)
{
    struct etcd_store *store = etcd_of(base);

    store->commit = commit;
    if (store->fence == 0) {
        timer_defer(store->refuse);
    } else if (commit->index == store->index) {
        confirm_fence(store);
    } else {
        checkpoint_if_due(store); /* A large commit was not yet applied when its entry was done. */
        store->actions_packed = 0;
        upload_start(&store->entry, store->index, store->fence);
    }
}

static bool etcd_open(struct store *base, const struct store_listener *listener, void *arg,
                      struct error *err UNUSED)
{
    struct etcd_store *store = etcd_of(base);

    store->listener = listener;
    store->listener_arg = arg;
    store->reader = etcd_reader_new(store);
    return true;
}

static void etcd_close(struct store *base)
{
    struct etcd_store *store = etcd_of(base);

    etcd_reader_free(store->reader);
    etcd_cancel(&store->compacting);
    stop_writing(store, "the gateway is shutting down");
}

static void etcd_store_free(struct store *base)
{
    struct etcd_store *store = etcd_of(base);

    map_fini(&store->offices, free);
    timer_free(store->refuse);
    free((void *)store->options.cluster_id);
    free(store);
}

struct etcd_store *etcd_store_new(const struct etcd_store_options *options)
{
    static const struct store_ops ops = {
        .shared = true,
        .open = etcd_open,
        .commit = etcd_commit,
        .close = etcd_close,
        .free = etcd_store_free,
    };
    struct etcd_store *store = NEW(struct etcd_store);

    store->base.ops = &ops;
    store->options = *options;
    store->options.cluster_id = xstrdup(options->cluster_id);
    store->refuse = timer_new(refuse_commit, store);
    store->entry = store->checkpoint =
        (struct upload){ .etcd = options->etcd, .key = &store->options.key, .arg = store };
    store->entry.folder = LOG;
    store->entry.pack_some = pack_entry;
    store->entry.done = on_entry_done;
    store->checkpoint.folder = CHECKPOINTS;
    store->checkpoint.pack_some = pack_checkpoint;
    store->checkpoint.conclude = conclude_checkpoint;
    store->checkpoint.done = on_checkpoint_done;
    return store;
}

struct store *etcd_store_base(struct etcd_store *store)
{
    return &store->base;
}

bool etcd_store_is_current(const struct etcd_store *store)
{
    return store->current;
}

bool etcd_store_is_founded(const struct etcd_store *store)
{
    return store->founded;
}

const struct office *etcd_store_office(const struct etcd_store *store, const char *name)
{
    return map_get(&store->offices, name);
}

void etcd_store_set_fence(struct etcd_store *store, int64_t fence)
{
    stop_writing(store, "this member lost the lead");
    store->fence = fence;
}

int64_t etcd_store_fence(const struct etcd_store *store)
{
    return store->fence;
}

void etcd_store_found(struct etcd_store *store, uint64_t index, struct bytes packed)
{
    store->founding = packed;
    write_checkpoint(store, index);
}
