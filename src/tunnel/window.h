/* How much each flow may be sent before its reader has taken it, under one budget for all.
 *
 * A window is a promise that cannot be taken back, and most are never called in. So the budget
 * counts the windows of flows that have had data lately, and makes smaller ones as it fills. */
#pragma once

#include "base/base.h"

#define WINDOW_LEAST (16 * KIB) /* What every stream starts with, by SETTINGS. */
#define WINDOW_USUAL (256 * KIB)
#define WINDOW_MOST (16 * MIB)
/* The kernel takes about half of this for a reader that reads nothing. */
#define PROOF_OF_A_READER (512 * KIB)

struct flow_budget {
    size_t limit;
    size_t promised; /* The windows in `counted`. */
    size_t held;     /* Bytes that really wait. */
    struct window *counted;
    struct timer *sweep;
};

/* One peer's part of `promised`. Zeroed means none. */
struct budget_share {
    size_t promised;
    size_t windows; /* That point at it, counted or not. */
};

struct window {
    struct flow_budget *budget;
    struct budget_share *share;
    struct window *prev, *next; /* While it is counted. */
    uint32_t size, held;
    uint32_t owed; /* Taken by the reader, and not yet credited to the sender. */
    uint32_t lap_bytes;
    int64_t lap_start_us;
    uint64_t passed;
    bool was_used; /* Since the last sweep. */
};

void flow_budget_init(struct flow_budget *budget, size_t limit);
void flow_budget_fini(struct flow_budget *budget);
/* NULL unless more is held than the limit, as when idle flows all stall at once. Then the fullest
 * window of the peer that has the most. */
struct window *flow_budget_overdrawn_by(const struct flow_budget *budget);
/* Stops counting the windows that have been idle since the last call. A timer calls it. */
void flow_budget_sweep(struct flow_budget *budget);

void window_init(struct window *window, struct flow_budget *budget, struct budget_share *share);
void window_fini(struct window *window); /* Accepts a zeroed one. */
/* `held` bytes now wait for the reader. */
void window_hold(struct window *window, size_t held);
/* These return the credit that the sender is to get now: at the start, and once the reader has
 * taken `len` more. */
uint32_t window_open(struct window *window);
uint32_t window_pass(struct window *window, size_t len, int64_t round_trip_us);
