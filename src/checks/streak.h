/* Thresholds: how many like results in a row change a check's status. */
#pragma once

#include "catalog/catalog.h"

struct streak {
    uint32_t successes, failures; /* One of them is zero. */
};

/* Counts a probe's result, where a warning is a success. If that settles the matter, returns true
 * and sets `status`, which holds the present one. */
bool streak_count(struct streak *streak, const Stored__Probe *probe, enum health result,
                  enum health *status);
