/* /v1/agent/health/service: a service's health on one node, for balancers that read only the status
 * of a reply. */
#include <utlist.h>

#include "api/agent_reads.h"
#include "base/text.h"
#include "checks/agent.h"
#include "checks/stage.h"

/* From best to worst. The first three are those of enum health. */
static const struct health_verdict {
    const char *name;
    int status;
} verdicts[] = {
    { "passing", 200 }, { "warning", 429 }, { "critical", 503 }, { "maintenance", 503 }
};

static const struct health_verdict *const in_maintenance = &verdicts[HEALTH_CRITICAL + 1];

static void note_maintenance(void *arg, const Wire__Check *check,
                             const struct record *record UNUSED)
{
    if (streq(check->type, MAINTENANCE_TYPE))
        *(const struct health_verdict **)arg = in_maintenance;
}

static const struct health_verdict *verdict_of(const struct instance *instance)
{
    const struct health_verdict *verdict = &verdicts[instance_health(instance)];

    if (instance_health(instance) == HEALTH_CRITICAL)
        instance_each_check(instance, note_maintenance, &verdict);
    return verdict;
}

static json_t *view_health(const struct request *request, const struct instance *instance)
{
    json_t *checks = json_array();
    const struct check *check;
    size_t tags_spent = 0;

    DL_FOREACH(instance->node->checks, check)
        json_array_append_new(checks, agent_view_check(check, NULL, &tags_spent));
    DL_FOREACH(instance->checks, check)
        json_array_append_new(checks, agent_view_check(check, instance, &tags_spent));
    return json_pack("{ss so so}", "AggregatedStatus", verdict_of(instance)->name, "Service",
                     agent_view_service(request, instance), "Checks", checks);
}

static bool wants_text(const struct request *request)
{
    const char *format = request_param(request, "format");
    const char *accept = request_header(request, "Accept");

    if (format != NULL)
        return streq(format, "text");
    return accept != NULL && text_has_prefix(accept, "text/plain");
}

/* Takes `body`, or with NULL answers in one word. */
static void reply(struct request *request, const struct health_verdict *verdict, json_t *body)
{
    char *json = body != NULL ? allocated(json_dumps(body, JSON_COMPACT)) : NULL;

    request_add_header(request, "X-Consul-Reason", verdict->name);
    request_reply(request, verdict->status,
                  json != NULL ? "application/json" : "text/plain; charset=utf-8",
                  bytes_of_string(json != NULL ? json : verdict->name));
    free(json);
    json_decref(body);
}

void agent_read_health_by_id(struct request *request)
{
    struct error err;
    const struct instance *instance =
        agent_find_service(request_api(request)->agent, request_argument(request, 0), &err);

    if (instance == NULL)
        request_fail(request, &err);
    else
        reply(request, verdict_of(instance),
              wants_text(request) ? NULL : view_health(request, instance));
}

void agent_read_health_by_name(struct request *request)
{
    const char *name = request_argument(request, 0);
    const struct service *service = catalog_service(request_api(request)->catalog, NULL, name);
    const struct node *node = agent_request_node(request);
    const struct health_verdict *worst = NULL;
    const struct instance *instance;
    json_t *list = wants_text(request) ? NULL : json_array();

    DL_FOREACH(node != NULL ? node->instances : NULL, instance) {
        if (instance->service != service)
            continue;
        if (worst == NULL || verdict_of(instance) > worst)
            worst = verdict_of(instance);
        if (list != NULL)
            json_array_append_new(list, view_health(request, instance));
    }
    if (worst != NULL) {
        reply(request, worst, list);
        return;
    }
    json_decref(list);
    request_refuse(request, ERR_NOT_FOUND,
                   "node %s has no service named \"%.200s\"; see /v1/agent/services",
                   agent_node(request_api(request)->agent).name, name);
}
