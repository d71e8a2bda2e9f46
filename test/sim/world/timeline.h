/* base/clock.h and base/loop.h on a clock that moves only when told to, and seeded randomness. */
#pragma once

#include "base/clock.h"
#include "base/loop.h"

void time_reset(uint64_t seed);
/* Fires, in order, every timer that is due within `ms`. */
void time_pass(int64_t ms);
/* The same until `*done`. False if `limit` passed first. */
bool time_pass_until(const bool *done, int64_t limit);
/* Moves the clock without firing anything, as when a process is frozen. */
void time_stand_still(int64_t ms);
/* Sets the date, as an administrator might. */
void time_shift_wall(int64_t ms);
