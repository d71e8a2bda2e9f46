#include "memory_store.h"

#include "base/loop.h"
#include "base/map.h"

struct memory_disk {
    struct map rows; /* A struct action for each key, followed by its key and value. */
    uint64_t index;
    size_t commits;
    int64_t delay_ms;
    bool failing;
};

struct memory_store {
    struct store store;
    struct memory_disk *disk, *own_disk;
    const struct store_listener *listener;
    void *arg;
    const struct commit *commit;
    struct timer *timer;
};

struct memory_disk *memory_disk_new(void)
{
    struct memory_disk *disk = NEW(struct memory_disk);

    disk->index = STORE_FIRST_INDEX;
    return disk;
}

void memory_disk_free(struct memory_disk *disk)
{
    if (disk != NULL)
        map_fini(&disk->rows, free);
    free(disk);
}

void memory_disk_set_failing(struct memory_disk *disk, bool failing)
{
    disk->failing = failing;
}

void memory_disk_set_delay(struct memory_disk *disk, int64_t delay_ms)
{
    disk->delay_ms = delay_ms;
}

size_t memory_disk_commits(const struct memory_disk *disk)
{
    return disk->commits;
}

static struct action *row_of(const struct action *action)
{
    size_t key_size = strlen(action->key) + 1;
    struct action *row = xmalloc(sizeof(*row) + key_size + action->value.len);
    char *copy = (char *)(row + 1);

    *row = *action;
    row->kind = ACTION_CREATE;
    row->key = memcpy(copy, action->key, key_size);
    row->value.data = memcpy(copy + key_size, action->value.data, action->value.len);
    return row;
}

static void write_to_disk(struct memory_disk *disk, const struct commit *commit)
{
    for (size_t i = 0; i < commit->action_count; i++) {
        const struct action *action = &commit->actions[i];

        free(action->kind == ACTION_REMOVE ? map_remove(&disk->rows, action->key)
                                           : map_put(&disk->rows, action->key, row_of(action)));
    }
    disk->index = commit->index;
    disk->commits++;
}

static void end_commit(void *arg)
{
    static const struct error broken = { ERR_INTERNAL, "the disk is failing" };
    struct memory_store *self = arg;

    if (!self->disk->failing)
        write_to_disk(self->disk, self->commit);
    self->commit = NULL;
    self->listener->committed(self->arg, self->disk->failing ? &broken : NULL);
}

static bool memory_open(struct store *store, const struct store_listener *listener, void *arg,
                        struct error *err)
{
    struct memory_store *self = CONTAINER_OF(store, struct memory_store, store);
    struct action *actions = xcalloc(map_count(&self->disk->rows) + 1, sizeof(*actions));
    struct commit whole = { .index = self->disk->index, .whole = true, .actions = actions };
    const struct action *row;

    self->listener = listener;
    self->arg = arg;
    MAP_FOREACH(&self->disk->rows, row)
        actions[whole.action_count++] = *row;
    bool ok = listener->received(arg, &whole, err);
    free(actions);
    return ok;
}

static void memory_commit(struct store *store, const struct commit *commit)
{
    struct memory_store *self = CONTAINER_OF(store, struct memory_store, store);

    self->commit = commit;
    timer_start(self->timer, self->disk->delay_ms);
}

static void memory_close(struct store *store)
{
    struct memory_store *self = CONTAINER_OF(store, struct memory_store, store);

    timer_stop(self->timer);
    if (self->commit != NULL)
        end_commit(self);
}

static void memory_free(struct store *store)
{
    struct memory_store *self = CONTAINER_OF(store, struct memory_store, store);

    timer_free(self->timer);
    memory_disk_free(self->own_disk);
    free(self);
}

struct store *memory_store_new(struct memory_disk *disk)
{
    static const struct store_ops ops = {
        .open = memory_open, .commit = memory_commit, .close = memory_close, .free = memory_free
    };
    struct memory_store *self = NEW(struct memory_store);

    self->store.ops = &ops;
    self->own_disk = disk ? NULL : memory_disk_new();
    self->disk = disk ? disk : self->own_disk;
    self->timer = timer_new(end_commit, self);
    return &self->store;
}
