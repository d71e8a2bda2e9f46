#include "http/head.h"

#include <strings.h>

#include "base/text.h"

#define MOST_LINES 128

static bool ends_blank_line(const uint8_t *text, size_t at)
{
    return (at >= 1 && text[at - 1] == '\n') || (at >= 2 && memcmp(text + at - 2, "\n\r", 2) == 0);
}

bool head_scan(struct head *head, struct refusal *refusal)
{
    for (; !head->whole && head->scanned < head->text.len; head->scanned++) {
        if (head->text.data[head->scanned] != '\n')
            continue;
        head->whole = ends_blank_line(head->text.data, head->scanned);
        if (head->whole)
            head->text.data[head->scanned] = '\0';
        else
            head->lines++;
    }
    if (head->lines > MOST_LINES || (!head->whole && head->text.len >= LARGEST_HEAD))
        return refuse(refusal, STATUS_HEAD_TOO_LARGE,
                      "the URL and headers are over the limit of %zu KiB or %d lines",
                      LARGEST_HEAD / KIB, MOST_LINES);
    return true;
}

void head_fini(struct head *head)
{
    buffer_fini(&head->text);
    *head = (struct head){ 0 };
}

struct fields {
    const char *method, *target;
    const char *length;
    bool chunked;
    struct credentials credentials;
};

static void read_header(char *line, struct fields *fields)
{
    const char *name = strsep(&line, ":");

    if (line == NULL)
        return;
    line += strspn(line, " \t");
    for (char *end = strchr(line, '\0'); end > line && strchr(" \t\r", end[-1]) != NULL;)
        *--end = '\0';
    if (strcasecmp(name, "Content-Length") == 0 && fields->length == NULL)
        fields->length = line;
    else if (strcasecmp(name, "Transfer-Encoding") == 0)
        fields->chunked = true;
    else if (strcasecmp(name, "X-Consul-Token") == 0)
        fields->credentials.token = line;
    else if (strcasecmp(name, "Authorization") == 0)
        fields->credentials.authorization = line;
}

static struct fields read_fields(char *text)
{
    struct fields fields = { 0 };
    char *line = strsep(&text, "\n");

    fields.method = strsep(&line, " ");
    fields.target = line ? strsep(&line, " ") : "";
    while ((line = strsep(&text, "\n")) != NULL)
        read_header(line, &fields);
    return fields;
}

/* For a body that may be large. */
static bool find_limit(const struct http_server *server, const struct fields *fields, size_t *limit,
                       struct refusal *refusal)
{
    struct arena arena = { 0 };
    struct target target;
    bool ok = target_parse(&arena, fields->target, &target, &refusal->err);

    refusal->status = STATUS_BAD_REQUEST;
    if (ok) {
        const struct route *route = router_find(fields->method, target.path);

        *limit = route_max_body(route);
        if (route != NULL && route->is_public)
            route = NULL; /* Even there, a large body needs a token. */
        ok = guard_tokens(server, route, &target, fields->credentials, refusal);
    }
    arena_fini(&arena);
    return ok;
}

bool head_admit(const struct http_server *server, struct head *head, struct body_limits *limits,
                struct refusal *refusal)
{
    struct fields fields = read_fields((char *)head->text.data);
    uint64_t length = 0;

    if (fields.length != NULL && !text_to_uint(fields.length, UINT64_MAX, &length))
        return refuse(refusal, STATUS_BAD_REQUEST,
                      "Content-Length must be a number of bytes, within the limit of %zu MiB",
                      USUAL_MAX_BODY / MIB);
    limits->most = SMALL_BODY;
    if ((fields.chunked || length > SMALL_BODY) &&
        !find_limit(server, &fields, &limits->most, refusal))
        return false;
    if (length > limits->most)
        return refuse_large_body(refusal, limits->most);
    limits->expected = fields.chunked ? limits->most : length;
    return true;
}
