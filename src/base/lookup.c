#include "base/lookup.h"

#include <event2/dns.h>
#include <event2/util.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/address.h"
#include "base/loop.h"

struct lookup {
    struct evdns_getaddrinfo_request *request;
    struct addrinfo *found;
    int code;
    struct timer *report;
    lookup_done_fn *done; /* NULL once its user has freed it. */
    void *arg;
};

void lookup_free(struct lookup *lookup)
{
    if (lookup == NULL)
        return;
    if (lookup->request != NULL) {
        lookup->done = NULL;
        evdns_getaddrinfo_cancel(lookup->request); /* Its callback still comes, and frees. */
        return;
    }
    if (lookup->found != NULL)
        evutil_freeaddrinfo(lookup->found);
    timer_free(lookup->report);
    free(lookup);
}

static void report(void *arg)
{
    const struct lookup *lookup = arg;
    struct error err;

    if (lookup->found != NULL) {
        lookup->done(lookup->arg, lookup->found, NULL);
        return;
    }
    error_set(&err, ERR_UNAVAILABLE, "cannot resolve the name: %s",
              evutil_gai_strerror(lookup->code));
    lookup->done(lookup->arg, NULL, &err);
}

/* evdns calls this at once for a name in /etc/hosts, hence the timer. */
static void on_resolved(int code, struct addrinfo *found, void *arg)
{
    struct lookup *lookup = arg;

    lookup->request = NULL;
    lookup->found = found;
    lookup->code = code;
    if (lookup->done != NULL)
        timer_defer(lookup->report);
    else
        lookup_free(lookup);
}

static bool has_changed(const char *file, struct stat *seen)
{
    struct stat before = *seen;

    if (stat(file, seen) != 0)
        *seen = (struct stat){ 0 };
    return seen->st_ino != before.st_ino || seen->st_size != before.st_size ||
           seen->st_mtim.tv_sec != before.st_mtim.tv_sec ||
           seen->st_mtim.tv_nsec != before.st_mtim.tv_nsec;
}

/* evdns reads its files once, but a machine that boots offline learns its name servers later. */
static struct evdns_base *current_resolver(void)
{
    static const char settings_file[] = "/etc/resolv.conf";
    static struct stat settings, hosts;
    struct evdns_base *resolver = loop_resolver();
    bool has_new_settings = has_changed(settings_file, &settings);

    if (has_changed("/etc/hosts", &hosts) || has_new_settings) {
        evdns_base_clear_nameservers_and_suspend(resolver);
        evdns_base_clear_host_addresses(resolver);
        evdns_base_search_clear(resolver);
        evdns_base_resolv_conf_parse(resolver, DNS_OPTIONS_ALL, settings_file);
        evdns_base_resume(resolver);
    }
    return resolver;
}

struct lookup *lookup_start(const char *host, uint16_t port, lookup_done_fn *done, void *arg)
{
    struct lookup *lookup = NEW(struct lookup);
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    char service[sizeof("65535")];

    *lookup = (struct lookup){ .report = timer_new(report, lookup), .done = done, .arg = arg };
    snprintf(service, sizeof(service), "%u", port);
    if (host_is_ip(host)) {
        hints.ai_flags = EVUTIL_AI_NUMERICHOST;
        lookup->code = evutil_getaddrinfo(host, service, &hints, &lookup->found);
        timer_defer(lookup->report);
    } else {
        lookup->request =
            evdns_getaddrinfo(current_resolver(), host, service, &hints, on_resolved, lookup);
    }
    return lookup;
}
