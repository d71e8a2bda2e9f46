#include "checks/prober.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/turns.h"

#define MAX_PROBES 512
#define STARTS_PER_TURN 16
/* A probe opens its socket a turn or two after it starts, so it starts only with room to spare. */
#define SPARE_DESCRIPTORS (3 * STARTS_PER_TURN)

struct prober {
    struct probe_turn *queue;
    size_t probe_count;
    struct timer *start_probes;
};

/* Our own want of descriptors says nothing of a service, and must not turn it critical. A new one
 * gets the lowest free number, which tells how near the limit is. */
static bool can_open_socket(unsigned spare)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct rlimit limit;

    if (fd < 0)
        return errno != EMFILE && errno != ENFILE;
    close(fd);
    return getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)fd + spare < limit.rlim_cur;
}

static void start_probes(void *arg)
{
    struct prober *prober = arg;
    struct probe_turn *turn;

    turn_note_work("starting health checks");
    for (int started = 0; started < STARTS_PER_TURN; started++) {
        if (prober->probe_count == MAX_PROBES || (turn = prober->queue) == NULL)
            return;
        if (!can_open_socket(SPARE_DESCRIPTORS)) {
            log_throttled(LOG_LEVEL_WARN,
                          "health checks must wait: too many files are open; raise the limit");
            timer_start(prober->start_probes, SECOND);
            return;
        }
        prober_cancel(turn);
        prober->probe_count++;
        turn->probe = turn->start(turn);
    }
    timer_start(prober->start_probes, 0);
}

struct prober *prober_new(void)
{
    struct prober *prober = NEW(struct prober);

    prober->start_probes = timer_new(start_probes, prober);
    return prober;
}

void prober_free(struct prober *prober)
{
    timer_free(prober->start_probes);
    free(prober);
}

void prober_enqueue(struct prober *prober, struct probe_turn *turn)
{
    turn->prober = prober;
    DL_APPEND(prober->queue, turn);
    timer_start(prober->start_probes, 0);
}

static void release_probe(struct probe_turn *turn)
{
    turn->probe = NULL;
    turn->prober->probe_count--;
    timer_start(turn->prober->start_probes, 0);
}

void prober_cancel(struct probe_turn *turn)
{
    if (turn->probe != NULL) {
        probe_cancel(turn->probe);
        release_probe(turn);
    } else if (turn->prev != NULL) {
        DL_DELETE(turn->prober->queue, turn);
        turn->prev = NULL;
    }
}

void prober_on_done(void *arg, enum health result, const char *output)
{
    struct probe_turn *turn = arg;

    release_probe(turn);
    if (result == HEALTH_CRITICAL && !can_open_socket(0))
        prober_enqueue(turn->prober, turn);
    else
        turn->done(turn, result, output);
}
