/* The host within what a check probes: a URL, HOST:PORT, or HOST:PORT/SERVICE. */
#pragma once

#include "base/arena.h"

/* Without brackets. Like the rest, it is in the arena. */
NEVER_NULL char *target_host(struct arena *arena, const char *target);
/* The target with another host, which gets brackets if it needs them. */
NEVER_NULL char *target_with_host(struct arena *arena, const char *target, const char *host);
