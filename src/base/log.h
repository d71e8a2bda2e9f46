/* One line on stderr for each message, as text or JSON. Whatever the arguments hold, it stays one
 * line of printable text. Never pass a secret. */
#pragma once

#include "base/base.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR,
};

MUST_USE bool log_level_parse(const char *name, enum log_level *level);
void log_configure(enum log_level least, bool json);
void log_at(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_debug(...) log_at(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_at(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)

struct log_throttle {
    int64_t window_end;
    unsigned written, dropped;
};

void log_throttled_at(struct log_throttle *throttle, enum log_level level, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* For what others can make happen at will: each call site writes 20 lines in 10 s at most, and its
 * next line says how many it left out. For the loop's thread only. */
#define log_throttled(level, ...)                                                                  \
    do {                                                                                           \
        static struct log_throttle throttle_;                                                      \
        log_throttled_at(&throttle_, level, __VA_ARGS__);                                          \
    } while (0)
