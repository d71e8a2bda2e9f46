/* Definitions and results as record actions, for use within a write's `prepare`. */
#pragma once

#include "catalog/write.h"

#define MAINTENANCE_TYPE "maintenance"

/* Many applications put the time in what they say. While a check passes, its output reaches the
 * catalog's watchers no more often than this. */
#define PASSING_OUTPUT_INTERVAL (5 * MINUTE)

/* As catalog_register(), by the rules for checks that a gateway runs: a status in a definition is
 * only where a new check starts, so one that exists keeps its own, and its clocks unless
 * `restarts_clocks`; and `replace_checks` does not end maintenance. */
MUST_USE bool stage_registration(const struct catalog *catalog, struct batch *batch,
                                 const struct registration *registration, bool restarts_clocks,
                                 struct error *err);

/* What the gateway itself found. */
void stage_result(struct batch *batch, const struct check *check, enum health health,
                  const char *output);
/* What the application of a TTL check says. */
void stage_report(struct batch *batch, const struct check *check, enum health health,
                  const char *note);

static inline bool is_ttl(const Stored__Probe *probe)
{
    return probe != NULL && probe->kind == STORED__PROBE__KIND__KIND_TTL;
}

/* A report that repeats the stored one within this time is not written. */
static inline int64_t report_slack(const Stored__Probe *probe)
{
    return probe->interval_ms / 10;
}
