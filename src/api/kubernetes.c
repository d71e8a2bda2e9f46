/* /v1/kubernetes: how the cluster is followed, and the same in figures. */
#include "kubernetes/kubernetes.h"

#include "api/metrics.h"
#include "api/routes.h"
#include "base/clock.h"

static void get_status(struct request *request)
{
    kubernetes_ask_status(request_api(request)->kubernetes, request_on_answer, request);
}

void kubernetes_write_metrics(const struct api *api, struct buffer *out)
{
    struct kubernetes_figures figures;

    if (!kubernetes_figures(api->kubernetes, &figures))
        return;

    int64_t since = figures.failing_since_wall_ms;
    metric_gauge(out, "kubernetes_synced", "Whether this leader has nothing left to carry over.",
                 figures.is_synced);
    metric_gauge(out, "kubernetes_failing_seconds", "How long following the cluster has failed.",
                 since != 0 ? (double)MAX(clock_wall() - since, 1) / SECOND : 0);
    metric_gauge(out, "kubernetes_services", "Services that ask to be registered.",
                 (double)figures.services);
    metric_gauge(out, "kubernetes_imports", "Services that the imports ask for.",
                 (double)figures.imports);
    metric_gauge(out, "kubernetes_problems", "Problems of single Services and imports.",
                 (double)figures.problems);
    metric_family(out, "kubernetes_requests_total", "counter", "Requests to the API server.");
    for (enum kube_verb verb = 0; verb < KUBE_VERBS; verb++)
        metric_sample(out, "kubernetes_requests_total", LABELS("verb", kube_verb_name(verb)),
                      (double)figures.calls[verb]);
}

const struct route kubernetes_routes[] = {
    { .method = "GET", .path = "/v1/kubernetes", .handle = get_status },
    { 0 },
};
