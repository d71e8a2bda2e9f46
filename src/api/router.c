/* Finds a request's route, and refuses what no handler should have to. */
#include "api/filter/filter.h"
#include "api/internal.h"
#include "cluster/cluster.h"
#include "store/actor.h"

#define USUAL_MAX_BODY (4 * MIB)
/* Some clients send "{}" with a GET. A parked query must not hold much more. */
#define IGNORED_BODY KIB

static const struct route *const tables[] = {
    agent_routes,      ca_routes,   catalog_routes, cluster_routes, exports_routes,
    health_routes,     jobs_routes, metrics_routes, peering_routes, snapshot_routes,
    status_routes,     ui_routes,   tunnels_routes, tokens_routes,  enrolments_routes,
    kubernetes_routes, kv_routes,
};

struct route_match {
    const struct route *route;
    struct bytes arguments[2];
    size_t argument_count;
};

static bool match_path(const char *pattern, const char *path, struct route_match *match)
{
    while (*pattern != '\0') {
        if (*pattern != '*') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t len = pattern[1] == '*' ? strlen(path) : strcspn(path, "/");

        if (match->argument_count == ARRAY_LEN(match->arguments))
            return false;
        match->arguments[match->argument_count++] = bytes_of(path, len);
        pattern += strspn(pattern, "*");
        path += len;
    }
    return *path == '\0';
}

/* Finds the route for a method, and adds the methods that the path has to `allowed`, if given. A
 * peer may be called "token", so a wildcard still serves the methods that an exact path lacks. */
static struct route_match find(const char *method, const char *path, struct buffer *allowed)
{
    struct route_match best = { 0 };

    for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
        for (const struct route *route = tables[i]; route->path != NULL; route++) {
            struct route_match match = { .route = route };

            if (!match_path(route->path, path, &match))
                continue;
            if (allowed != NULL)
                buffer_printf(allowed, "%s%s", allowed->len > 0 ? ", " : "", route->method);
            if (streq(route->method, method) &&
                (best.route == NULL || match.argument_count < best.argument_count))
                best = match;
        }
    }
    return best;
}

bool router_admit_body(void *server, const struct request *request, size_t *limit,
                       struct http_refusal *refusal)
{
    const struct route *route =
        find(request_method(request), request_target(request)->path, NULL).route;
    /* Even on a public route, a large body needs a token. */
    struct actor *actor =
        guard_tokens(server, route != NULL && !route->is_public ? route : NULL, request, refusal);
    bool admitted = actor != NULL;

    *limit = route != NULL && route->max_body != 0 ? route->max_body : USUAL_MAX_BODY;
    actor_release(actor);
    return admitted;
}

static bool refuse_unrouted(struct request *request, struct http_refusal *refusal)
{
    const char *method = request_method(request), *path = request_target(request)->path;
    struct buffer allowed = { 0 };

    find(method, path, &allowed);
    if (allowed.len == 0)
        return http_refuse(refusal, STATUS_NOT_FOUND, "%.200s is no route of this gateway", path);

    const char *methods = arena_strdup(request_arena(request), (const char *)allowed.data);
    buffer_fini(&allowed);
    request_add_header(request, "Allow", methods);
    return http_refuse(refusal, STATUS_WRONG_METHOD, "%.200s takes %s, not %s", path, methods,
                       method);
}

static bool take_arguments(struct api_call *call, const struct route_match *match,
                           struct error *err)
{
    for (size_t i = 0; i < match->argument_count; i++) {
        struct bytes argument = match->arguments[i];

        if (argument.len == 0)
            return failure(err, ERR_INVALID, "%.200s lacks a name or ID; add it to the path",
                           request_target(call->request)->path);
        if (!target_decode(request_arena(call->request), argument, &call->arguments[i], err))
            return false;
    }
    return true;
}

/* To ignore one of these would be to read or write somewhere else than the client meant. */
static bool check_place(const struct api_call *call, struct error *err)
{
    static const char *const tenancies[] = { "ns", "partition" };
    struct request *request = call->request;
    const char *datacenter = request_place(request, "dc");

    for (size_t i = 0; i < ARRAY_LEN(tenancies); i++) {
        const char *value = request_place(request, tenancies[i]);

        if (value != NULL && !streq(value, "default"))
            return failure(err, ERR_INVALID,
                           "there are no namespaces or partitions here; leave out ?%s",
                           tenancies[i]);
    }
    if (streq(call->route->method, "GET") && !call->route->own_only)
        return true;
    if (request_place(request, "peer") != NULL ||
        (datacenter != NULL && !streq(datacenter, cluster_datacenter(call->api.cluster))))
        return failure(err, ERR_INVALID,
                       "%s %.200s reaches only this datacenter; leave out ?dc and ?peer",
                       call->route->method, request_target(request)->path);
    return true;
}

static bool take_filter(struct api_call *call, struct error *err)
{
    struct request *request = call->request;
    const char *text = request_param(request, "filter");

    if (request_nth_param(request, "filter", 1) != NULL)
        return failure(err, ERR_INVALID, "?filter is given twice; join the two with \"and\"");
    if (is_empty(text))
        return true;
    if (call->route->filter_shape == NULL)
        return failure(err, ERR_INVALID, "%.200s takes no ?filter", request_target(request)->path);
    call->filter = filter_parse(request_arena(request), text, call->route->filter_shape, err);
    return call->filter != NULL;
}

bool router_admit(struct api_call *call, struct http_refusal *refusal)
{
    struct request *request = call->request;
    struct route_match match = find(request_method(request), request_target(request)->path, NULL);

    call->route = match.route;
    if (!guard_browsers(call->server, request, refusal))
        return false;
    call->actor = guard_tokens(call->server, call->route, request, refusal);
    if (call->actor == NULL)
        return false;
    if (call->route == NULL)
        return refuse_unrouted(request, refusal);
    if (streq(call->route->method, "GET") && request_body(request).len > IGNORED_BODY)
        return http_refuse(refusal, STATUS_BAD_REQUEST, "a GET takes no body; send none");
    if (!call->route->before_ready && !cluster_is_ready(call->api.cluster))
        return http_refuse(refusal, STATUS_UNAVAILABLE,
                           "the gateway has not loaded its records yet; try again, or see its log");
    if (take_arguments(call, &match, &refusal->err) && check_place(call, &refusal->err) &&
        take_filter(call, &refusal->err) &&
        request_charge(request, request_arena(request)->used, &refusal->err))
        return true;
    refusal->status = http_status_of(refusal->err.kind);
    return false;
}
