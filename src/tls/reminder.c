#include "tls/reminder.h"

#include "base/clock.h"
#include "base/duration.h"
#include "base/log.h"
#include "base/loop.h"

#define FEWEST_WARNINGS 5

struct tls_reminder {
    struct timer *timer;
    int64_t not_after, notice;
    char *subject, *advice;
};

static void remind(void *arg)
{
    struct tls_reminder *reminder = arg;
    int64_t left = reminder->not_after - clock_wall();

    if (left <= reminder->notice)
        log_at(left > 0 ? LOG_LEVEL_WARN : LOG_LEVEL_ERROR, "%s %s at %s; %s", reminder->subject,
               left > 0 ? "expires" : "expired", date_text(reminder->not_after).text,
               reminder->advice);
    timer_start(reminder->timer, MAX(MINUTE, MIN(reminder->notice / FEWEST_WARNINGS, DAY)));
}

struct tls_reminder *tls_reminder_new(int64_t not_before, int64_t not_after, const char *subject,
                                      const char *advice)
{
    struct tls_reminder *reminder = NEW(struct tls_reminder);

    *reminder = (struct tls_reminder){
        .timer = timer_new(remind, reminder),
        .not_after = not_after,
        .notice = (not_after - not_before) / 10,
        .subject = xstrdup(subject),
        .advice = xstrdup(advice),
    };
    timer_start(reminder->timer, 0);
    return reminder;
}

void tls_reminder_free(struct tls_reminder *reminder)
{
    if (reminder == NULL)
        return;
    timer_free(reminder->timer);
    free(reminder->subject);
    free(reminder->advice);
    free(reminder);
}
