/* Lines of /metrics, in Prometheus's text format. Each name gets "peerstream_" before it, and the
 * samples of a family must follow it. */
#pragma once

#include "api/api.h"

/* Names and values by turns. */
#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

void metric_family(struct buffer *out, const char *name, const char *type, const char *help);
/* `labels` may be NULL. */
void metric_sample(struct buffer *out, const char *name, const char *const *labels, double value);
/* A family and its one sample. */
void metric_gauge(struct buffer *out, const char *name, const char *help, double value);
