/* Who may call the API. */
#include <strings.h>

#include "base/address.h"
#include "http/internal.h"

static enum access_level level_needed(const struct route *route)
{
    if (route == NULL)
        return ACCESS_READ;
    if (route->is_public)
        return ACCESS_NONE;
    return route->needs_admin || !streq(route->method, "GET") ? ACCESS_ADMIN : ACCESS_READ;
}

bool guard_tokens(const struct http_server *server, const struct route *route,
                  const struct target *target, struct credentials credentials,
                  struct refusal *refusal)
{
    const char *token = credentials.token;

    if (is_empty(token))
        token = target_param(target, "token", 0); /* As older Consul clients send it. */
    refusal->status = STATUS_FORBIDDEN;
    return access_check(server->options.access, level_needed(route), token,
                        credentials.authorization, &refusal->err);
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

bool guard_browsers(const struct http_server *server, const char *host, const char *origin,
                    struct refusal *refusal)
{
    if (origin != NULL && !is_own_origin(origin, host))
        return refuse(refusal, STATUS_FORBIDDEN,
                      "a page from Origin \"%.80s\" may not call this API", origin);
    /* A page that has rebound its name still has no token, so with tokens any name will do. */
    if (host != NULL && !access_needs_token(server->options.access) && !cannot_be_rebound(host))
        return refuse(refusal, STATUS_FORBIDDEN,
                      "Host \"%.80s\" is neither an IP address nor localhost; use one of those, or "
                      "give the gateway tokens",
                      host);
    return true;
}
