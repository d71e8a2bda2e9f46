/* Durations and dates as text, in milliseconds. */
#pragma once

#include "base/error.h"

/* Returned by value, so that `duration_text(ms).text` can be an argument. */
struct time_text {
    char text[40];
};

/* As Go writes them: "1m30s", "150.0s", "100ms". A bare number is nanoseconds. Rounds up, and
 * refuses a negative duration or one over 100 years. */
MUST_USE bool duration_parse(const char *text, int64_t *ms, struct error *err);
struct time_text duration_text(int64_t ms);

/* RFC 3339 in UTC: "2026-01-02T03:04:05.678Z". */
struct time_text date_text(int64_t wall_ms);
MUST_USE bool date_parse(const char *text, int64_t *wall_ms);
