/* Finds a request's route, and refuses what no handler should have to. */
#include <event2/buffer.h>
#include <event2/http.h>

#include "api/filter/filter.h"
#include "cluster/cluster.h"
#include "http/connection.h"

/* Some clients send "{}" with a GET. A parked query must not hold much more. */
#define IGNORED_BODY KIB

static const struct route *const tables[] = {
    agent_routes,   ca_routes,       catalog_routes,    cluster_routes,
    exports_routes, health_routes,   jobs_routes,       metrics_routes,
    peering_routes, snapshot_routes, status_routes,     ui_routes,
    tunnels_routes, tokens_routes,   enrolments_routes, kubernetes_routes,
};

struct match {
    const struct route *route;
    struct bytes arguments[2];
    size_t argument_count;
};

static bool match_path(const char *pattern, const char *path, struct match *match)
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
static struct match find(const char *method, const char *path, struct buffer *allowed)
{
    struct match best = { 0 };

    for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
        for (const struct route *route = tables[i]; route->path != NULL; route++) {
            struct match match = { .route = route };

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

const struct route *router_find(const char *method, const char *path)
{
    return find(method, path, NULL).route;
}

size_t route_max_body(const struct route *route)
{
    return route != NULL && route->max_body != 0 ? route->max_body : USUAL_MAX_BODY;
}

bool refuse_large_body(struct refusal *refusal, size_t limit)
{
    return refuse(refusal, STATUS_BODY_TOO_LARGE,
                  "the request's body is over the limit of %zu MiB; send less at a time",
                  limit / MIB);
}

static bool refuse_unrouted(struct request *request, struct refusal *refusal)
{
    const char *path = request->target.path;
    struct buffer allowed = { 0 };

    find(request->method, path, &allowed);
    if (allowed.len == 0)
        return refuse(refusal, STATUS_NOT_FOUND, "%.200s is no route of this gateway", path);

    const char *methods = arena_strdup(&request->arena, (const char *)allowed.data);
    buffer_fini(&allowed);
    request_add_header(request, "Allow", methods);
    return refuse(refusal, STATUS_WRONG_METHOD, "%.200s takes %s, not %s", path, methods,
                  request->method);
}

static bool take_arguments(struct request *request, const struct match *match, struct error *err)
{
    for (size_t i = 0; i < match->argument_count; i++) {
        struct bytes argument = match->arguments[i];

        if (argument.len == 0)
            return failure(err, ERR_INVALID, "%.200s lacks a name or ID; add it to the path",
                           request->target.path);
        if (!target_decode(&request->arena, argument, &request->arguments[i], err))
            return false;
    }
    return true;
}

/* To ignore one of these would be to read or write somewhere else than the client meant. */
static bool check_place(const struct request *request, const struct route *route, struct error *err)
{
    static const char *const tenancies[] = { "ns", "partition" };
    const char *datacenter = request_param(request, "dc");

    for (size_t i = 0; i < ARRAY_LEN(tenancies); i++) {
        const char *value = request_param(request, tenancies[i]);

        if (!is_empty(value) && !streq(value, "default"))
            return failure(err, ERR_INVALID,
                           "there are no namespaces or partitions here; leave out ?%s",
                           tenancies[i]);
    }
    if (streq(request->method, "GET") && !route->own_only)
        return true;
    if (!is_empty(request_param(request, "peer")) ||
        (!is_empty(datacenter) && !streq(datacenter, cluster_datacenter(request->api.cluster))))
        return failure(err, ERR_INVALID,
                       "%s %.200s reaches only this datacenter; leave out ?dc and ?peer",
                       request->method, request->target.path);
    return true;
}

static bool take_filter(struct request *request, const struct route *route, struct error *err)
{
    const char *text = request_param(request, "filter");

    if (request_nth_param(request, "filter", 1) != NULL)
        return failure(err, ERR_INVALID, "?filter is given twice; join the two with \"and\"");
    if (is_empty(text))
        return true;
    if (route->filter_shape == NULL)
        return failure(err, ERR_INVALID, "%.200s takes no ?filter", request->target.path);
    request->filter = filter_parse(&request->arena, text, route->filter_shape, err);
    return request->filter != NULL;
}

static bool admit(struct request *request, struct match *match, struct refusal *refusal)
{
    const struct credentials credentials = {
        .token = request_header(request, "X-Consul-Token"),
        .authorization = request_header(request, "Authorization"),
    };

    refusal->status = STATUS_BAD_REQUEST;
    if (!target_parse(&request->arena, evhttp_request_get_uri(request->ev), &request->target,
                      &refusal->err))
        return false;
    *match = find(request->method, request->target.path, NULL);
    if (!guard_browsers(request->server, request_header(request, "Host"),
                        request_header(request, "Origin"), refusal) ||
        !guard_tokens(request->server, match->route, &request->target, credentials, refusal))
        return false;
    if (match->route == NULL)
        return refuse_unrouted(request, refusal);
    if (evbuffer_get_length(request->body) > route_max_body(match->route))
        return refuse_large_body(refusal, route_max_body(match->route));
    if (streq(request->method, "GET") && evbuffer_get_length(request->body) > IGNORED_BODY)
        return refuse(refusal, STATUS_BAD_REQUEST, "a GET takes no body; send none");
    if (!match->route->before_ready && !cluster_is_ready(request->api.cluster))
        return refuse(refusal, STATUS_UNAVAILABLE,
                      "the gateway has not loaded its records yet; try again, or see its log");

    refusal->status = STATUS_BAD_REQUEST;
    return take_arguments(request, match, &refusal->err) &&
           check_place(request, match->route, &refusal->err) &&
           take_filter(request, match->route, &refusal->err) &&
           connection_charge(request->connection, request->arena.used, refusal);
}

void router_dispatch(struct request *request)
{
    struct refusal refusal;
    struct match match;

    if (admit(request, &match, &refusal))
        match.route->handle(request);
    else
        request_reply_refusal(request, &refusal);
}
