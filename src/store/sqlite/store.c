#include "store/sqlite/store.h"

#include <errno.h>
#include <event2/event.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/loop.h"
#include "store/sqlite/file.h"

struct sqlite_store {
    struct store store;
    char *path;
    const struct store_listener *listener;
    void *arg;

    pthread_t thread;
    sem_t started, ended;
    int doorbell; /* Wakes the loop when `ended` has been posted. */
    struct event *on_doorbell;

    /* These belong to the helper from `started` until `ended`, and otherwise to the loop. */
    struct sqlite_file *file;
    const struct commit *commit; /* NULL tells the helper to leave. */
    bool ok;
    struct error err;
};

static struct sqlite_store *sqlite_of(struct store *store)
{
    return CONTAINER_OF(store, struct sqlite_store, store);
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0 && errno == EINTR) {
    }
}

static void *helper_main(void *arg)
{
    struct sqlite_store *self = arg;

    for (await(&self->started); self->commit != NULL; await(&self->started)) {
        self->ok = sqlite_file_commit(self->file, self->commit, &self->err);
        sem_post(&self->ended);
        eventfd_write(self->doorbell, 1);
    }
    return NULL;
}

static void end_commit(struct sqlite_store *self)
{
    await(&self->ended);
    self->commit = NULL;
    if (!self->ok)
        log_throttled(LOG_LEVEL_ERROR, "%s", self->err.text);
    self->listener->committed(self->arg, self->ok ? NULL : &self->err);
}

static void on_doorbell(evutil_socket_t fd, short what UNUSED, void *arg)
{
    eventfd_t rings;

    if (eventfd_read(fd, &rings) == 0)
        end_commit(arg);
}

/* The helper takes no signal. That includes SIGXFSZ, so a file size limit is only a failed write.
 */
static int start_helper(struct sqlite_store *self)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(&self->thread, NULL, helper_main, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code;
}

static bool sqlite_open(struct store *store, const struct store_listener *listener, void *arg,
                        struct error *err)
{
    struct sqlite_store *self = sqlite_of(store);

    self->listener = listener;
    self->arg = arg;
    self->file = sqlite_file_open(self->path, listener, arg, err);
    if (self->file == NULL)
        return false;

    self->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int code = self->doorbell < 0 ? errno : start_helper(self);
    if (code != 0)
        return failure(err, ERR_INTERNAL, "cannot start the database's thread: %s", strerror(code));
    self->on_doorbell =
        allocated(event_new(loop_base(), self->doorbell, EV_READ | EV_PERSIST, on_doorbell, self));
    event_add(self->on_doorbell, NULL);
    return true;
}

static void sqlite_commit(struct store *store, const struct commit *commit)
{
    struct sqlite_store *self = sqlite_of(store);

    self->commit = commit;
    sem_post(&self->started);
}

static void sqlite_close(struct store *store)
{
    struct sqlite_store *self = sqlite_of(store);

    event_free(self->on_doorbell);
    if (self->commit != NULL)
        end_commit(self);
    sem_post(&self->started);
    pthread_join(self->thread, NULL);
}

static void sqlite_free(struct store *store)
{
    struct sqlite_store *self = sqlite_of(store);

    sqlite_file_close(self->file);
    if (self->doorbell >= 0)
        close(self->doorbell);
    sem_destroy(&self->started);
    sem_destroy(&self->ended);
    free(self->path);
    free(self);
}

struct store *sqlite_store_new(const char *path)
{
    static const struct store_ops ops = {
        .open = sqlite_open, .commit = sqlite_commit, .close = sqlite_close, .free = sqlite_free
    };
    struct sqlite_store *self = NEW(struct sqlite_store);

    self->store.ops = &ops;
    self->path = xstrdup(path);
    self->doorbell = -1;
    sem_init(&self->started, 0, 0);
    sem_init(&self->ended, 0, 0);
    return &self->store;
}
