/* The process's dealings with the system that runs it. */
#pragma once

#include "base/base.h"

/* Raises the limit on open files as far as it may, and returns it. */
uint64_t process_raise_file_limit(void);

/* Tells systemd, if it listens: "READY=1", say. See sd_notify(3). */
void process_notify(const char *state);
