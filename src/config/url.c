#include "config/url.h"

#include <event2/http.h>
#include <strings.h>

#include "base/address.h"
#include "base/bytes.h"

static void append_escaped(struct buffer *out, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c != '\0'; c++)
        buffer_printf(out, *c > ' ' && *c < 0x7f ? "%c" : "%%%02X", *c);
}

/* Dot segments are left for the server. */
static const char *target_of(struct arena *arena, const struct evhttp_uri *uri, const char *base)
{
    const char *path = evhttp_uri_get_path(uri), *query = evhttp_uri_get_query(uri);
    size_t base_len = strcspn(base, "?");
    struct buffer out = { 0 };

    if (is_empty(path))
        buffer_append(&out, base, base_len);
    else if (path[0] != '/')
        buffer_append(&out, base, (size_t)((const char *)memrchr(base, '/', base_len) - base) + 1);
    append_escaped(&out, path != NULL ? path : "");
    if (query != NULL) {
        buffer_printf(&out, "?");
        append_escaped(&out, query);
    }
    const char *target = arena_strdup(arena, (const char *)out.data);
    buffer_fini(&out);
    return target;
}

static bool read_origin(struct arena *arena, const struct evhttp_uri *uri, struct url *url,
                        struct error *err)
{
    const char *host = evhttp_uri_get_host(uri), *userinfo = evhttp_uri_get_userinfo(uri);
    int given = evhttp_uri_get_port(uri), port = given >= 0 ? given : url->tls ? 443 : 80;
    struct address address;

    if (is_empty(host) && given >= 0)
        host = "localhost";
    const char *with_port = arena_printf(arena, "%s:%d", host != NULL ? host : "", port);
    if (!address_parse(with_port, &address, err))
        return false;
    url->host = arena_strdup(arena, address.host);
    url->port = address.port;
    url->authority = given >= 0 ? with_port : arena_strdup(arena, host);
    url->target = "/";
    url->credentials = NULL;
    if (userinfo != NULL) {
        char *decoded = allocated(evhttp_uridecode(userinfo, 0, NULL));

        url->credentials = arena_printf(arena, "%s%s", decoded, strchr(userinfo, ':') ? "" : ":");
        free(decoded);
    }
    return true;
}

static bool read_uri(struct arena *arena, const struct evhttp_uri *uri, const struct url *base,
                     struct url *url, struct error *err)
{
    const char *scheme = evhttp_uri_get_scheme(uri);

    if (scheme == NULL && base != NULL)
        *url = *base;
    else if (scheme != NULL &&
             (strcasecmp(scheme, "http") == 0 || strcasecmp(scheme, "https") == 0))
        url->tls = strcasecmp(scheme, "https") == 0;
    else
        return failure(err, ERR_INVALID, "the URL must begin with http:// or https://");
    if ((scheme != NULL || evhttp_uri_get_host(uri) != NULL) && !read_origin(arena, uri, url, err))
        return false;
    url->target = target_of(arena, uri, url->target);
    return true;
}

bool url_parse(struct arena *arena, const char *text, const struct url *base, struct url *url,
               struct error *err)
{
    struct evhttp_uri *uri = evhttp_uri_parse_with_flags(text, EVHTTP_URI_NONCONFORMANT);

    if (uri == NULL)
        return failure(err, ERR_INVALID,
                       "the URL is malformed; write it as in http://HOST:PORT/PATH");
    bool valid = read_uri(arena, uri, base, url, err);
    evhttp_uri_free(uri);
    return valid;
}

bool url_same_origin(const struct url *a, const struct url *b)
{
    return a->tls == b->tls && a->port == b->port && strcasecmp(a->host, b->host) == 0;
}
