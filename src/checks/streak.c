#include "checks/streak.h"

static uint32_t one_more(uint32_t count)
{
    return count < UINT32_MAX ? count + 1 : count;
}

bool streak_count(struct streak *streak, const Stored__Probe *probe, enum health result,
                  enum health *status)
{
    if (result != HEALTH_CRITICAL) {
        *streak = (struct streak){ .successes = one_more(streak->successes) };
        if (streak->successes < probe->success_before_passing)
            return false;
        *status = result;
        return true;
    }
    *streak = (struct streak){ .failures = one_more(streak->failures) };
    /* A failure never lifts a check that is critical to a warning. */
    if (streak->failures >= probe->failures_before_critical || *status == HEALTH_CRITICAL)
        *status = HEALTH_CRITICAL;
    else if (probe->failures_before_warning > 0 &&
             streak->failures >= probe->failures_before_warning)
        *status = HEALTH_WARNING;
    else
        return false;
    return true;
}
