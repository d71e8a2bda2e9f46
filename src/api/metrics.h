/* Lines of /metrics, in Prometheus's text format. Each name gets "peerstream_" before it, and the
 * samples of a family must follow it. */
#pragma once

#include "api/api.h"

/* Names and values by turns. */
#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

void metric_family(struct buffer *out, const char *name, const char *type, const char *help);
/* `labels` may be NULL. */
void metric_sample(struct buffer *out, const char *name, const char *const *labels, double value);
/* Each is a family and its one sample. */
void metric_gauge(struct buffer *out, const char *name, const char *help, double value);
void metric_counter(struct buffer *out, const char *name, const char *help, double value);

double metric_seconds(int64_t ms);

/* The parts' own, each beside its routes. They are called once the cluster is ready. */
void kubernetes_write_metrics(const struct api *api, struct buffer *out);
