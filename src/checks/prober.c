#include "checks/prober.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/turns.h"

#define MAX_PROBES 512
#define STARTS_PER_TURN 16
/* While others wait. Or else long timeouts would leave their dead instances passing. */
#define LONGEST_PROBE (20 * SECOND)
#define LONG_WAIT (10 * SECOND)
/* A probe opens its socket a turn or two after it starts, so it starts only with room to spare. */
#define SPARE_DESCRIPTORS (3 * STARTS_PER_TURN)

struct prober {
    struct probe_turn *queue, *probing; /* Oldest first. */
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

static bool make_room(struct prober *prober)
{
    struct probe_turn *oldest = prober->probing;
    int64_t time_left = oldest->since + LONGEST_PROBE - clock_now();

    if (time_left > 0) {
        timer_start(prober->start_probes, time_left);
        return false;
    }
    prober_cancel(oldest);
    oldest->done(oldest, HEALTH_CRITICAL, "No answer for a long time, while other checks waited");
    return true;
}

static void start_probes(void *arg)
{
    struct prober *prober = arg;

    turn_note_work("starting health checks");
    for (int started = 0; started < STARTS_PER_TURN; started++) {
        if (prober->queue == NULL || (prober->probe_count == MAX_PROBES && !make_room(prober)))
            return;
        if (!can_open_socket(SPARE_DESCRIPTORS)) {
            log_throttled(LOG_LEVEL_WARN,
                          "health checks must wait: too many files are open; raise the limit");
            timer_start(prober->start_probes, SECOND);
            return;
        }
        struct probe_turn *turn = prober->queue;
        if (clock_now() - turn->since > LONG_WAIT)
            log_throttled(LOG_LEVEL_WARN,
                          "health checks run %s late, since only %d can be open; shorten the "
                          "timeouts of those that get no answer",
                          duration_text(clock_now() - turn->since).text, MAX_PROBES);
        DL_DELETE(prober->queue, turn);
        DL_APPEND(prober->probing, turn);
        prober->probe_count++;
        turn->since = clock_now();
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
    turn->since = clock_now();
    DL_APPEND(prober->queue, turn);
    timer_start(prober->start_probes, 0);
}

static void release_probe(struct probe_turn *turn)
{
    DL_DELETE(turn->prober->probing, turn);
    turn->prev = NULL;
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
