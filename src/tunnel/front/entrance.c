#include "tunnel/front/entrance.h"

#include <sys/resource.h>

#include "base/log.h"
#include "base/loop.h"
#include "net/listen.h"
#include "tunnel/tunnels.h"

#define FIRST_RETRY 100
#define LONGEST_RETRY (5 * SECOND)

static size_t listening_count;

static void on_accepted(void *arg, int fd, const struct sockaddr *client UNUSED)
{
    struct entrance *entrance = arg;

    entrance->kind->accepted(entrance, fd);
}

/* A peer decides how many instances there are, and must not leave flows without descriptors. */
static bool check_descriptors(struct error *err)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) != 0 || listening_count < limit.rlim_cur / 2 ||
           failure(err, ERR_LIMIT,
                   "listeners and tunnel ports hold half of the open-file limit; raise it");
}

static bool start_listening(struct entrance *entrance, struct error *err)
{
    static const struct listen_handler handler = { .accepted = on_accepted };

    if (check_descriptors(err))
        entrance->port = listen_open(entrance->address, &handler, entrance, err);
    if (entrance->port == NULL)
        return false;
    listening_count++;
    tunnel_tune_socket(listen_socket(entrance->port));
    tunnels_guard_socket(entrance->tunnels, listen_socket(entrance->port), entrance->kind->what);
    return true;
}

static void try_again(void *arg);

static void note_problem(struct entrance *entrance, const struct error *err)
{
    if (entrance->retry == NULL) {
        log_throttled(LOG_LEVEL_WARN, "%s is not open, and will be tried again: %s",
                      entrance->kind->what, err->text);
        entrance->retry = timer_new(try_again, entrance);
    }
    replace_string(&entrance->problem, err->text);
    timer_start(entrance->retry, backoff_next(&entrance->backoff, FIRST_RETRY, LONGEST_RETRY));
}

static void try_again(void *arg)
{
    struct entrance *entrance = arg;
    struct error err;
    bool is_listening = start_listening(entrance, &err);
    bool is_news = is_listening || !streq(entrance->problem, err.text);

    if (is_listening) {
        log_throttled(LOG_LEVEL_INFO, "%s on %s is open now", entrance->kind->what,
                      entrance->address);
        replace_string(&entrance->problem, NULL);
    } else {
        note_problem(entrance, &err);
    }
    if (is_news && entrance->kind->changed != NULL)
        entrance->kind->changed(entrance);
}

/* False, with the entrance set up but idle, if the first try fails. */
static bool set_up(struct entrance *entrance, const struct entrance_kind *kind,
                   struct tunnels *tunnels, const char *address, struct error *err)
{
    if (entrance->kind != NULL)
        return true;
    *entrance = (struct entrance){ .kind = kind, .tunnels = tunnels, .address = xstrdup(address) };
    return start_listening(entrance, err);
}

void entrance_open(struct entrance *entrance, const struct entrance_kind *kind,
                   struct tunnels *tunnels, const char *address)
{
    struct error err;

    if (!set_up(entrance, kind, tunnels, address, &err))
        note_problem(entrance, &err);
}

bool entrance_open_if_free(struct entrance *entrance, const struct entrance_kind *kind,
                           struct tunnels *tunnels, const char *address)
{
    struct error err;

    if (set_up(entrance, kind, tunnels, address, &err))
        return true;
    if (err.kind == ERR_CONFLICT)
        entrance_close(entrance);
    else
        note_problem(entrance, &err);
    return err.kind != ERR_CONFLICT;
}

void entrance_close(struct entrance *entrance)
{
    if (entrance->port != NULL) {
        tunnels_release_socket(entrance->tunnels, listen_socket(entrance->port));
        listen_close(entrance->port);
        listening_count--;
    }
    timer_free(entrance->retry);
    free(entrance->problem);
    free(entrance->address);
    *entrance = (struct entrance){ 0 };
}
