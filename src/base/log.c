#include "base/log.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/text.h"

#define THROTTLE_WINDOW (10 * SECOND)
#define THROTTLE_LINES 20
#define LONGEST_MESSAGE 1024

static const char *const level_names[] = { "debug", "info", "warn", "error" };
static enum log_level least_level = LOG_LEVEL_INFO;
static bool as_json;

bool log_level_parse(const char *name, enum log_level *level)
{
    for (size_t i = 0; i < ARRAY_LEN(level_names); i++) {
        if (strcasecmp(name, level_names[i]) == 0) {
            *level = (enum log_level)i;
            return true;
        }
    }
    return false;
}

void log_configure(enum log_level least, bool json)
{
    least_level = least;
    as_json = json;
}

static void write_line(enum log_level level, const char *raw)
{
    char message[LONGEST_MESSAGE];
    struct time_text now = date_text(clock_wall());

    text_printable(message, sizeof(message), raw);
    if (!as_json) {
        fprintf(stderr, "%s %-5s %s\n", now.text, level_names[level], message);
        return;
    }
    json_t *entry =
        json_pack("{ss ss ss}", "time", now.text, "level", level_names[level], "message", message);
    char *line = allocated(json_dumps(entry, JSON_COMPACT));
    fprintf(stderr, "%s\n", line);
    free(line);
    json_decref(entry);
}

void log_at(enum log_level level, const char *format, ...)
{
    char message[LONGEST_MESSAGE];
    va_list args;

    if (level < least_level)
        return;
    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    write_line(level, message);
}

void log_throttled_at(struct log_throttle *throttle, enum log_level level, const char *format, ...)
{
    char message[LONGEST_MESSAGE];
    va_list args;

    if (level < least_level)
        return;
    if (clock_now() >= throttle->window_end) {
        throttle->window_end = clock_now() + THROTTLE_WINDOW;
        throttle->written = 0;
    }
    if (throttle->written == THROTTLE_LINES) {
        throttle->dropped++;
        return;
    }
    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    if (throttle->dropped > 0)
        log_at(level, "%s (%u more like this were left out)", message, throttle->dropped);
    else
        write_line(level, message);
    throttle->written++;
    throttle->dropped = 0;
}
