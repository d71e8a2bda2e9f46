#include <strings.h>

#include "base/text.h"
#include "http/client_internal.h"

/* Empty if the part is absent. False if it does not fit. */
static bool copy_part(CURLU *url, CURLUPart part, char *out, size_t size)
{
    char *text = NULL;

    curl_url_get(url, part, &text, CURLU_DEFAULT_PORT);
    bool fits = (size_t)snprintf(out, size, "%s", text != NULL ? text : "") < size;
    curl_free(text);
    return fits;
}

static bool is_fetchable(CURLU *url, struct error *err)
{
    struct http_origin origin;
    char scheme[sizeof("https")];

    if (!copy_part(url, CURLUPART_SCHEME, scheme, sizeof(scheme)) ||
        (!streq(scheme, "http") && !streq(scheme, "https")))
        return failure(err, ERR_INVALID, "the URL must begin with http:// or https://");
    if (!copy_part(url, CURLUPART_HOST, origin.host, sizeof(origin.host)))
        return failure(err, ERR_INVALID, "the URL's host name is too long");
    if (streq(http_url_origin(url).port, "0"))
        return failure(err, ERR_INVALID, "the URL's port must be from 1 to 65535");
    return true;
}

static const char *after_scheme(const char *text)
{
    return text + strspn(text, "HTPShtps");
}

/* Consul's users write http://:8080/ for this machine. For the caller to free. */
static char *with_host(const char *text)
{
    int len = (int)(after_scheme(text) - text);

    if (!text_has_prefix(text + len, "://:"))
        return xstrdup(text);
    return xasprintf("%.*s://localhost%s", len, text, text + len + strlen("://"));
}

CURLU *http_url_parse(const char *text, CURLU *base, struct error *err)
{
    CURLU *url = allocated(base != NULL ? curl_url_dup(base) : curl_url());
    char *whole = with_host(text);
    /* In what we were given, ".." may be the name of something. */
    unsigned flags = CURLU_ALLOW_SPACE | CURLU_URLENCODE | (base == NULL ? CURLU_PATH_AS_IS : 0);
    /* libcurl would take the first word of the path in http:///path for the host. */
    bool has_host = !text_has_prefix(after_scheme(text), ":///");
    CURLUcode code = has_host ? curl_url_set(url, CURLUPART_URL, whole, flags) : CURLUE_NO_HOST;

    free(whole);
    if (code == CURLUE_OK && is_fetchable(url, err))
        return url;
    if (code == CURLUE_BAD_SCHEME || code == CURLUE_UNSUPPORTED_SCHEME)
        error_set(err, ERR_INVALID, "the URL must begin with http:// or https://");
    else if (code != CURLUE_OK)
        error_set(err, ERR_INVALID, "the URL is malformed (%s); write it as http://HOST:PORT/PATH",
                  curl_url_strerror(code));
    curl_url_cleanup(url);
    return NULL;
}

struct http_origin http_url_origin(CURLU *url)
{
    struct http_origin origin;
    char scheme[sizeof("https")];

    copy_part(url, CURLUPART_SCHEME, scheme, sizeof(scheme));
    copy_part(url, CURLUPART_HOST, origin.host, sizeof(origin.host));
    copy_part(url, CURLUPART_PORT, origin.port, sizeof(origin.port));
    origin.tls = streq(scheme, "https");
    return origin;
}

bool http_url_same_origin(CURLU *a, CURLU *b)
{
    struct http_origin one = http_url_origin(a), other = http_url_origin(b);

    return one.tls == other.tls && streq(one.port, other.port) &&
           strcasecmp(one.host, other.host) == 0;
}

char *http_url_public(const char *text, struct error *err)
{
    static const CURLUPart private[] = { CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY,
                                         CURLUPART_FRAGMENT };
    CURLU *url = http_url_parse(text, NULL, err);
    char *rest = NULL;

    if (url == NULL)
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(private); i++)
        curl_url_set(url, private[i], NULL, 0);
    curl_url_get(url, CURLUPART_URL, &rest, 0);
    char *copy = xstrdup(allocated(rest));
    curl_free(rest);
    curl_url_cleanup(url);
    return copy;
}

char *http_url_escape(const char *text)
{
    char *escaped = allocated(curl_easy_escape(NULL, text, 0));
    char *copy = xstrdup(escaped);

    curl_free(escaped);
    return copy;
}
