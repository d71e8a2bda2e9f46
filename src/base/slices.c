#include "base/slices.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/turns.h"

/* Before the next work in line has its go. */
#define STEPS_IN_A_ROW 32

struct sliced_work {
    const char *name;
    bool (*step)(void *arg);
    void *arg;
    bool awake;
    struct sliced_work *prev, *next;
};

static struct sliced_work *line;     /* All that are awake. */
static struct sliced_work *stepping; /* NULL again if its step frees it. */
static bool woken_in_step;
static struct timer *next_slice; /* Exists while any work does. */
static size_t work_count;
static uint64_t slice_count;

static void leave_line(struct sliced_work *work)
{
    if (work->awake)
        DL_DELETE(line, work);
    work->awake = false;
}

static void step_first(bool then_give_way)
{
    stepping = line;
    woken_in_step = false;
    turn_note_work(stepping->name);
    bool more = stepping->step(stepping->arg) || woken_in_step;

    if (stepping != NULL && (!more || then_give_way)) {
        leave_line(stepping);
        if (more) {
            stepping->awake = true;
            DL_APPEND(line, stepping);
        }
    }
    stepping = NULL;
}

static void run_slice(void *arg UNUSED)
{
    int64_t end = clock_now_us() + SLICE_MAX_US;
    bool spent = false;

    slice_count++;
    for (int steps = 1; line != NULL && !spent; steps++) {
        step_first(steps % STEPS_IN_A_ROW == 0);
        spent = steps == SLICE_MAX_STEPS || clock_now_us() >= end;
    }
    if (line == NULL)
        return;

    /* Work whose steps are slow would otherwise be first in every slice. */
    struct sliced_work *first = line;
    DL_DELETE(line, first);
    DL_APPEND(line, first);
    timer_start(next_slice, 0);
}

struct sliced_work *sliced_work_new(const char *name, bool (*step)(void *arg), void *arg)
{
    struct sliced_work *work = NEW(struct sliced_work);

    *work = (struct sliced_work){ .name = name, .step = step, .arg = arg };
    if (work_count++ == 0)
        next_slice = timer_new(run_slice, NULL);
    return work;
}

void sliced_work_wake(struct sliced_work *work)
{
    if (work == stepping)
        woken_in_step = true;
    if (work->awake)
        return;
    work->awake = true;
    DL_APPEND(line, work);
    if (!timer_is_pending(next_slice))
        timer_start(next_slice, 0);
}

bool sliced_work_is_awake(const struct sliced_work *work)
{
    return work->awake;
}

void sliced_work_free(struct sliced_work *work)
{
    if (work == NULL)
        return;
    if (work == stepping)
        stepping = NULL;
    leave_line(work);
    free(work);
    if (--work_count == 0) {
        timer_free(next_slice);
        next_slice = NULL;
    }
}

uint64_t slices_run(void)
{
    return slice_count;
}

size_t slices_work_count(void)
{
    return work_count;
}
