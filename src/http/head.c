/* libevent reads a whole body before it shows us a request. So that a stranger or a mistake cannot
 * make us hold one, the few lines that decide are read here first. libevent still parses them. */
#include <strings.h>

#include "base/text.h"
#include "http/internal.h"

struct head {
    const char *method, *target;
    const char *length;
    bool chunked;
    struct credentials credentials;
};

static void read_header(char *line, struct head *head)
{
    const char *name = strsep(&line, ":");

    if (line == NULL)
        return;
    line += strspn(line, " \t");
    for (char *end = strchr(line, '\0'); end > line && strchr(" \t\r", end[-1]) != NULL;)
        *--end = '\0';
    if (strcasecmp(name, "Content-Length") == 0 && head->length == NULL)
        head->length = line;
    else if (strcasecmp(name, "Transfer-Encoding") == 0)
        head->chunked = true;
    else if (strcasecmp(name, "X-Consul-Token") == 0)
        head->credentials.token = line;
    else if (strcasecmp(name, "Authorization") == 0)
        head->credentials.authorization = line;
}

static struct head read_head(char *text)
{
    struct head head = { 0 };
    char *line = strsep(&text, "\n");

    head.method = strsep(&line, " ");
    head.target = line ? strsep(&line, " ") : "";
    while ((line = strsep(&text, "\n")) != NULL)
        read_header(line, &head);
    return head;
}

bool refuse_large_body(struct refusal *refusal, size_t limit)
{
    return refuse(refusal, STATUS_BODY_TOO_LARGE,
                  "the request's body is over the limit of %zu MiB; send less at a time",
                  limit / MIB);
}

/* For a body that may be large. */
static bool find_limit(const struct http_server *server, const struct head *head, size_t *limit,
                       struct refusal *refusal)
{
    struct arena arena = { 0 };
    struct target target;
    bool ok = target_parse(&arena, head->target, &target, &refusal->err);

    refusal->status = STATUS_BAD_REQUEST;
    if (ok) {
        const struct route *route = router_find(head->method, target.path);

        *limit = route_max_body(route);
        if (route != NULL && route->is_public)
            route = NULL; /* Even there, a large body needs a token. */
        ok = guard_tokens(server, route, &target, head->credentials, refusal);
    }
    arena_fini(&arena);
    return ok;
}

bool head_admit(const struct http_server *server, char *text, struct body_limits *limits,
                struct refusal *refusal)
{
    struct head head = read_head(text);
    uint64_t length = 0;

    if (head.length != NULL && !text_to_uint(head.length, UINT64_MAX, &length))
        return refuse(refusal, STATUS_BAD_REQUEST,
                      "Content-Length must be a number of bytes, within the limit of %zu MiB",
                      USUAL_MAX_BODY / MIB);
    limits->most = SMALL_BODY;
    if ((head.chunked || length > SMALL_BODY) && !find_limit(server, &head, &limits->most, refusal))
        return false;
    if (length > limits->most)
        return refuse_large_body(refusal, limits->most);
    limits->expected = head.chunked ? limits->most : length;
    return true;
}
