#include "base/duration.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"

#define NS_PER_MS 1e6
#define LONGEST_MS (100 * 365 * DAY)

static const struct unit {
    const char *name;
    double ns;
} units[] = {
    { "ns", 1 },  { "us", 1e3 }, { "µs", 1e3 },   { "ms", 1e6 },
    { "s", 1e9 }, { "m", 6e10 }, { "h", 3.6e12 },
};

static bool take_number(const char **text, double *number)
{
    size_t len = strspn(*text, "0123456789.");
    char *end;

    *number = strtod(*text, &end);
    if (len == 0 || end != *text + len)
        return false;
    *text = end;
    return true;
}

static bool take_term(const char **text, double *ns)
{
    double number;

    if (!take_number(text, &number))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(units); i++) {
        if (text_has_prefix(*text, units[i].name)) {
            *text += strlen(units[i].name);
            *ns += number * units[i].ns;
            return true;
        }
    }
    return false;
}

bool duration_parse(const char *text, int64_t *ms, struct error *err)
{
    const char *rest = text;
    double ns;

    if (!take_number(&rest, &ns) || *rest != '\0') {
        rest = text;
        ns = 0;
        do {
            if (!take_term(&rest, &ns))
                return failure(err, ERR_INVALID,
                               "\"%.40s\" is not a duration; write it like 500ms, 1m30s or 24h",
                               text);
        } while (*rest != '\0');
    }
    if (ns / NS_PER_MS > (double)LONGEST_MS)
        return failure(err, ERR_INVALID, "the duration \"%.40s\" is over 100 years", text);
    *ms = (int64_t)ceil(round(ns) / NS_PER_MS);
    return true;
}

struct time_text duration_text(int64_t ms)
{
    struct time_text out;
    double seconds = (double)(ms % MINUTE) / SECOND;
    int minutes = (int)(ms % HOUR / MINUTE);

    if (ms != 0 && ms < SECOND)
        snprintf(out.text, sizeof(out.text), "%" PRId64 "ms", ms);
    else if (ms < MINUTE)
        snprintf(out.text, sizeof(out.text), "%gs", seconds);
    else if (ms < HOUR)
        snprintf(out.text, sizeof(out.text), "%dm%gs", minutes, seconds);
    else
        snprintf(out.text, sizeof(out.text), "%" PRId64 "h%dm%gs", ms / HOUR, minutes, seconds);
    return out;
}

struct time_text date_text(int64_t wall_ms)
{
    struct time_text out;
    time_t seconds = wall_ms / SECOND;
    struct tm fields = { 0 };

    gmtime_r(&seconds, &fields);
    size_t len = strftime(out.text, sizeof(out.text), "%Y-%m-%dT%H:%M:%S", &fields);
    snprintf(out.text + len, sizeof(out.text) - len, ".%03dZ", (int)(wall_ms % SECOND));
    return out;
}

bool date_parse(const char *text, int64_t *wall_ms)
{
    struct tm fields = { 0 };
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &fields);
    double fraction = 0;

    if (rest == NULL || (*rest == '.' && !take_number(&rest, &fraction)) || !streq(rest, "Z"))
        return false;
    *wall_ms = timegm(&fields) * SECOND + llround(fraction * SECOND);
    return true;
}
