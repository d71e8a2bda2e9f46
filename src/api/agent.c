/* The Agent routes that change a node: this gateway's, or that of a node token. */
#include "checks/agent.h"

#include "api/agent_reads.h"
#include "api/routes.h"
#include "api/views.h"

static struct agent *agent_of(const struct request *request)
{
    return request_api(request)->agent;
}

static void register_service(struct request *request)
{
    struct error err;
    struct reader reader = { .arena = request_arena(request), .err = &err };
    struct service_definition definition;
    const json_t *body = request_json(request, &err);
    bool replace = false;

    if (body != NULL && request_flag(request, "replace-existing-checks", &replace, &err) &&
        service_definition_read(&reader, body, &definition))
        agent_register_service(agent_of(request), &definition, replace, request_on_done, request);
    else
        request_fail(request, &err);
}

static void deregister_service(struct request *request)
{
    agent_deregister_service(agent_of(request), request_argument(request, 0), request_on_done,
                             request);
}

static void register_check(struct request *request)
{
    struct error err;
    struct reader reader = { .arena = request_arena(request), .err = &err };
    const json_t *body = request_json(request, &err);
    Stored__Check *check;

    if (body != NULL && check_definition_read(&reader, body, &check))
        agent_register_check(agent_of(request), check, request_on_done, request);
    else
        request_fail(request, &err);
}

static void deregister_check(struct request *request)
{
    agent_deregister_check(agent_of(request), request_argument(request, 0), request_on_done,
                           request);
}

static void report(struct request *request, enum health health, const char *output)
{
    agent_update_check(agent_of(request), request_argument(request, 0), health,
                       output != NULL ? output : "", request_on_done, request);
}

static void pass_check(struct request *request)
{
    report(request, HEALTH_PASSING, request_param(request, "note"));
}

static void warn_check(struct request *request)
{
    report(request, HEALTH_WARNING, request_param(request, "note"));
}

static void fail_check(struct request *request)
{
    report(request, HEALTH_CRITICAL, request_param(request, "note"));
}

static void update_check(struct request *request)
{
    struct error err;
    const json_t *body = request_json(request, &err);
    char *status = "", *output = "";

    if (body == NULL || !json_get_string(body, "Status", &status, &err) ||
        !json_get_string(body, "Output", &output, &err))
        request_fail(request, &err);
    else if (!streq(status, health_name(health_parse(status))))
        request_refuse(request, ERR_INVALID,
                       "Status is \"%.80s\"; it must be passing, warning or critical", status);
    else
        report(request, health_parse(status), output);
}

static void set_maintenance(struct request *request, const char *service_id)
{
    struct error err;
    bool enable = false;

    if (request_param(request, "enable") == NULL)
        request_refuse(request, ERR_INVALID, "add ?enable=true or ?enable=false");
    else if (!request_flag(request, "enable", &enable, &err))
        request_fail(request, &err);
    else
        agent_set_maintenance(agent_of(request), service_id, enable,
                              request_param(request, "reason"), request_on_done, request);
}

static void maintain_service(struct request *request)
{
    set_maintenance(request, request_argument(request, 0));
}

static void maintain_node(struct request *request)
{
    set_maintenance(request, NULL);
}

const struct route agent_routes[] = {
    { .method = "PUT",
      .path = "/v1/agent/service/register",
      .handle = register_service,
      .for_limited_tokens = true },
    { .method = "PUT",
      .path = "/v1/agent/service/deregister/**",
      .handle = deregister_service,
      .for_limited_tokens = true },
    { .method = "PUT",
      .path = "/v1/agent/service/maintenance/**",
      .handle = maintain_service,
      .for_limited_tokens = true },
    { .method = "PUT",
      .path = "/v1/agent/check/register",
      .handle = register_check,
      .for_limited_tokens = true },
    { .method = "PUT",
      .path = "/v1/agent/check/deregister/**",
      .handle = deregister_check,
      .for_limited_tokens = true },
    { .method = "PUT",
      .path = "/v1/agent/check/pass/**",
      .handle = pass_check,
      .for_limited_tokens = true },
    { .method = "PUT",
      .path = "/v1/agent/check/warn/**",
      .handle = warn_check,
      .for_limited_tokens = true },
    { .method = "PUT",
      .path = "/v1/agent/check/fail/**",
      .handle = fail_check,
      .for_limited_tokens = true },
    { .method = "PUT",
      .path = "/v1/agent/check/update/**",
      .handle = update_check,
      .for_limited_tokens = true },
    { .method = "PUT",
      .path = "/v1/agent/maintenance",
      .handle = maintain_node,
      .for_limited_tokens = true },
    { .method = "GET", .path = "/v1/agent/self", .handle = agent_read_self },
    { .method = "GET", .path = "/v1/agent/version", .handle = agent_read_version },
    { .method = "GET",
      .path = "/v1/agent/health/service/id/**",
      .handle = agent_read_health_by_id },
    { .method = "GET",
      .path = "/v1/agent/health/service/name/**",
      .handle = agent_read_health_by_name },
    { .method = "GET", .path = "/v1/agent/members", .handle = agent_read_members },
    { .method = "GET", .path = "/v1/agent/service/**", .handle = agent_read_service },
    { .method = "GET",
      .path = "/v1/agent/services",
      .handle = agent_read_services,
      .filter_shape = service_shape },
    { .method = "GET",
      .path = "/v1/agent/checks",
      .handle = agent_read_checks,
      .filter_shape = check_shape },
    { 0 },
};
