/* /v1/cluster: the members, and what an operator does to them. */
#include "api/routes.h"
#include "cluster/admin.h"

static void list_members(struct request *request)
{
    request_reply_json(request, cluster_list_members(request_api(request)->cluster));
}

static bool read_ttl(struct request *request, int64_t *ttl_ms, struct error *err)
{
    static const char *const keys[] = { "TTL", NULL };

    if (request_body(request).len == 0)
        return true;
    const json_t *body = request_json(request, err);
    if (body == NULL || !json_only_keys(body, keys, err) ||
        !json_get_duration(body, "TTL", ttl_ms, err))
        return false;
    return *ttl_ms > 0 || failure(err, ERR_INVALID, "TTL must be above zero, such as \"1h\"");
}

static void make_join_token(struct request *request)
{
    int64_t ttl_ms = JOIN_TOKEN_USUAL_TTL;
    struct error err;

    if (read_ttl(request, &ttl_ms, &err))
        cluster_invite(request_api(request)->cluster, ttl_ms, request_on_answer, request);
    else
        request_fail(request, &err);
}

static void remove_member(struct request *request)
{
    cluster_remove(request_api(request)->cluster, request_argument(request, 0), request_on_answer,
                   request);
}

static void step_down(struct request *request)
{
    cluster_step_down(request_api(request)->cluster, request_on_answer, request);
}

const struct route cluster_routes[] = {
    { .method = "GET", .path = "/v1/cluster/members", .handle = list_members },
    { .method = "DELETE", .path = "/v1/cluster/members/**", .handle = remove_member },
    { .method = "POST", .path = "/v1/cluster/join-token", .handle = make_join_token },
    { .method = "POST", .path = "/v1/cluster/step-down", .handle = step_down },
    { 0 },
};
