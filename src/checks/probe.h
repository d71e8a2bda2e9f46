/* One run of a TCP, HTTP or gRPC check. Nothing in it blocks, and it ends by its timeout. */
#pragma once

#include "catalog/catalog.h"

struct probe;

/* `output` is one line of printable text, borrowed for the call. */
typedef void probe_done_fn(void *arg, enum health result, const char *output);

/* The definition is copied. The probe is valid until `done` is called, once and from the loop, or
 * until it is cancelled. If the check is another machine's, `far_host` is that machine, which is
 * then what a loopback address in the definition means. Otherwise it is NULL. */
NEVER_NULL struct probe *probe_start(const Stored__Probe *definition, const char *far_host,
                                     probe_done_fn *done, void *arg);
void probe_cancel(struct probe *probe);
