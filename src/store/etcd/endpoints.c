#include "store/etcd/endpoints.h"

#include "base/text.h"

#define USUAL_PORT "2379"

static bool parse_url(char *url, struct etcd_endpoint *endpoint, struct error *err)
{
    endpoint->tls = text_has_prefix(url, "https://");
    if (endpoint->tls || text_has_prefix(url, "http://"))
        url = strchr(url, '/') + 2;
    if (text_has_suffix(url, "/"))
        url[strlen(url) - 1] = '\0';
    /* The text is not repeated, since what comes before an '@' is a password. */
    if (url[0] == '\0' || strpbrk(url, "/@") != NULL)
        return failure(err, ERR_INVALID, "write it as http://HOST:PORT or https://HOST:PORT");

    bool has_port = strchr(url, ':') != NULL && !text_has_suffix(url, "]");
    char *text = xasprintf("%s%s", url, has_port ? "" : ":" USUAL_PORT);
    struct address address;
    bool ok = address_parse(text, &address, err);
    if (ok)
        endpoint->address = address_text(address.host, address.port);
    free(text);
    return ok;
}

struct etcd_endpoint *etcd_endpoints_parse(const char *urls, size_t *count, struct error *err)
{
    char *copy = xstrdup(urls), *rest = copy;
    struct etcd_endpoint *endpoints = NULL;

    for (*count = 0; rest != NULL; ++*count) {
        char *url = strsep(&rest, ",");

        endpoints = xreallocarray(endpoints, *count + 1, sizeof(*endpoints));
        if (!parse_url(url + strspn(url, " "), &endpoints[*count], err)) {
            error_prefix(err, "etcd endpoint %zu", *count + 1);
            free(endpoints);
            endpoints = NULL;
            break;
        }
    }
    free(copy);
    return endpoints;
}
