/* Who may call the API. */
#include <strings.h>

#include "api/internal.h"
#include "auth/auth.h"
#include "base/address.h"

static enum access_level level_needed(const struct route *route)
{
    if (route == NULL)
        return ACCESS_READ;
    if (route->is_public)
        return ACCESS_NONE;
    if (route->for_limited_tokens)
        return ACCESS_WRITE;
    return route->needs_admin || !streq(route->method, "GET") ? ACCESS_ADMIN : ACCESS_READ;
}

struct actor *guard_tokens(const struct api_server *server, const struct route *route,
                           const struct request *request, struct http_refusal *refusal)
{
    struct presented presented = { .token = request_header(request, "X-Consul-Token"),
                                   .authorization = request_header(request, "Authorization"),
                                   .address = request_client(request) };

    if (is_empty(presented.token))
        presented.token = request_param(request, "token"); /* As older Consul clients send it. */

    struct actor *actor =
        auth_admit(server->api.auth, level_needed(route), &presented, &refusal->err);
    if (actor == NULL)
        refusal->status = http_status_of(refusal->err.kind);
    return actor;
}

/* Whether no page can have made its own name resolve to us. `authority` is HOST or HOST:PORT. */
static bool cannot_be_rebound(const char *authority)
{
    bool bracketed = authority[0] == '[';
    const char *start = authority + bracketed;
    char *host = xstrndup(start, strcspn(start, bracketed ? "]" : ":"));
    bool safe = host_is_ip(host) || strcasecmp(host, "localhost") == 0;

    free(host);
    return safe;
}

static bool is_own_origin(const char *origin, const char *host)
{
    const char *separator = strstr(origin, "://");

    return separator != NULL && host != NULL && strcasecmp(separator + strlen("://"), host) == 0;
}

bool guard_browsers(const struct api_server *server, const struct request *request,
                    struct http_refusal *refusal)
{
    const char *authority = request_target(request)->authority;
    const char *host = authority != NULL ? authority : request_header(request, "Host");
    const char *origin = request_header(request, "Origin");

    if (origin != NULL && !is_own_origin(origin, host))
        return http_refuse(refusal, STATUS_FORBIDDEN,
                           "a page from Origin \"%.80s\" may not call this API", origin);
    /* A page that has rebound its name still has no token, so with tokens any name will do. */
    if (host != NULL && !access_needs_token(server->options.access) && !cannot_be_rebound(host))
        return http_refuse(
            refusal, STATUS_FORBIDDEN,
            "Host \"%.80s\" is neither an IP address nor localhost; use one of those, or "
            "give the gateway tokens",
            host);
    return true;
}
