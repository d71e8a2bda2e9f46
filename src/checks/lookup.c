#include "checks/lookup.h"

#include <event2/dns.h>
#include <event2/util.h>

#include "base/loop.h"

#define MAX_ADDRESSES 8

struct lookup {
    struct lookup **slot; /* NULL once cancelled; evdns still calls back. */
    struct evdns_getaddrinfo_request *request;
    struct arena *arena;
    lookup_done_fn *done;
    void *arg;
};

static void report(const struct lookup *lookup, int code, const struct evutil_addrinfo *found)
{
    const char **ips = ARENA_ARRAY(lookup->arena, const char *, MAX_ADDRESSES + 1);
    char ip[NI_MAXHOST];
    struct error err;

    for (size_t count = 0; found != NULL && count < MAX_ADDRESSES; found = found->ai_next)
        if (getnameinfo(found->ai_addr, found->ai_addrlen, ip, sizeof(ip), NULL, 0,
                        NI_NUMERICHOST) == 0)
            ips[count++] = arena_strdup(lookup->arena, ip);
    *lookup->slot = NULL;
    if (ips[0] != NULL) {
        lookup->done(lookup->arg, ips, NULL);
        return;
    }
    error_set(&err, ERR_UNAVAILABLE, "cannot resolve the name: %s", evutil_gai_strerror(code));
    lookup->done(lookup->arg, NULL, &err);
}

static void on_resolved(int code, struct evutil_addrinfo *found, void *arg)
{
    struct lookup *lookup = arg;

    if (lookup->slot != NULL)
        report(lookup, code, found);
    if (found != NULL)
        evutil_freeaddrinfo(found);
    free(lookup);
}

void lookup_start(struct lookup **slot, const char *host, struct arena *arena, lookup_done_fn *done,
                  void *arg)
{
    static const struct evutil_addrinfo hints = { .ai_socktype = SOCK_STREAM };
    struct lookup *lookup = *slot = NEW(struct lookup);

    *lookup = (struct lookup){ .slot = slot, .arena = arena, .done = done, .arg = arg };
    struct evdns_getaddrinfo_request *request =
        evdns_getaddrinfo(loop_resolver(), host, NULL, &hints, on_resolved, lookup);
    /* With no request, the callback has run already. */
    if (request != NULL)
        lookup->request = request;
}

void lookup_cancel(struct lookup *lookup)
{
    if (lookup == NULL)
        return;
    lookup->slot = NULL;
    evdns_getaddrinfo_cancel(lookup->request);
}
