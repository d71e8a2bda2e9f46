#include "checks/probe_kind.h"

#include <event2/dns.h>
#include <event2/util.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/loop.h"
#include "base/text.h"
#include "tls/roots.h"

#define DEFAULT_TIMEOUT (10 * SECOND)
#define MAX_ADDRESSES 8

/* It outlives a probe that ends first, since evdns calls back even after a cancel. */
struct lookup {
    struct probe *probe;
    struct evdns_getaddrinfo_request *request;
    void (*found)(struct probe *probe, const char *const *ips);
};

int64_t probe_timeout(const struct probe *probe)
{
    return probe->definition->timeout_ms > 0 ? probe->definition->timeout_ms : DEFAULT_TIMEOUT;
}

void probe_finish(struct probe *probe, enum health result, const char *format, ...)
{
    char raw[PROBE_MAX_OUTPUT], printable[PROBE_MAX_OUTPUT];
    va_list args;

    if (probe->finished)
        return;
    int used = snprintf(raw, sizeof(raw), "%.512s: ", probe->label);
    va_start(args, format);
    vsnprintf(raw + used, sizeof(raw) - (size_t)used, format, args);
    va_end(args);
    probe->finished = true;
    probe->result = result;
    probe->output = arena_strdup(&probe->arena, text_printable(printable, sizeof(printable), raw));
    timer_defer(probe->end);
}

static void on_end(void *arg)
{
    struct probe *probe = arg;

    probe_finish(probe, HEALTH_CRITICAL, "%s within %s",
                 probe->lookup != NULL ? "the name was not resolved" : "no answer",
                 duration_text(probe_timeout(probe)).text);
    probe->done(probe->arg, probe->result, probe->output);
    probe_cancel(probe);
}

struct probe *probe_start(const Stored__Probe *definition, probe_done_fn *done, void *arg)
{
    struct probe *probe = NEW(struct probe);

    *probe = (struct probe){ .label = "Check", .done = done, .arg = arg };
    probe->definition = pb_copy(&probe->arena, definition);
    probe->end = timer_new(on_end, probe);
    timer_start(probe->end, probe_timeout(probe));
    if (definition->kind == STORED__PROBE__KIND__KIND_TCP)
        probe_start_tcp(probe);
    else if (definition->kind == STORED__PROBE__KIND__KIND_HTTP)
        probe_start_http(probe);
    else if (definition->kind == STORED__PROBE__KIND__KIND_GRPC)
        probe_start_grpc(probe);
    else
        probe_finish(probe, HEALTH_CRITICAL, "this version cannot run its kind; upgrade it");
    return probe;
}

void probe_cancel(struct probe *probe)
{
    if (probe->lookup != NULL) {
        probe->lookup->probe = NULL;
        evdns_getaddrinfo_cancel(probe->lookup->request);
    }
    if (probe->stop != NULL)
        probe->stop(probe);
    timer_free(probe->end);
    arena_fini(&probe->arena);
    free(probe);
}

bool probe_parse_address(struct probe *probe, const char *text, struct address *address)
{
    struct error err;

    if (text[0] == ':')
        text = arena_printf(&probe->arena, "localhost%s", text);
    if (address_parse(text, address, &err))
        return true;
    probe_finish(probe, HEALTH_CRITICAL, "%s", err.text);
    return false;
}

static const char *const *ips_of(struct arena *arena, const struct evutil_addrinfo *found)
{
    const char **ips = ARENA_ARRAY(arena, const char *, MAX_ADDRESSES + 1);
    char ip[NI_MAXHOST];

    for (size_t count = 0; found != NULL && count < MAX_ADDRESSES; found = found->ai_next)
        if (getnameinfo(found->ai_addr, found->ai_addrlen, ip, sizeof(ip), NULL, 0,
                        NI_NUMERICHOST) == 0)
            ips[count++] = arena_strdup(arena, ip);
    return ips;
}

static void on_resolved(int code, struct evutil_addrinfo *found, void *arg)
{
    struct lookup *lookup = arg;
    struct probe *probe = lookup->probe;

    if (probe != NULL) {
        const char *const *ips = ips_of(&probe->arena, found);

        probe->lookup = NULL;
        if (ips[0] != NULL)
            lookup->found(probe, ips);
        else
            probe_finish(probe, HEALTH_CRITICAL, "cannot resolve the name: %s",
                         evutil_gai_strerror(code));
    }
    if (found != NULL)
        evutil_freeaddrinfo(found);
    free(lookup);
}

void probe_resolve(struct probe *probe, const char *host,
                   void (*found)(struct probe *probe, const char *const *ips))
{
    static const struct evutil_addrinfo hints = { .ai_socktype = SOCK_STREAM };
    struct lookup *lookup = NEW(struct lookup);

    *lookup = (struct lookup){ .probe = probe, .found = found };
    probe->lookup = lookup;
    struct evdns_getaddrinfo_request *request =
        evdns_getaddrinfo(loop_resolver(), host, NULL, &hints, on_resolved, lookup);
    /* With no request, the callback has run already. */
    if (request != NULL)
        lookup->request = request;
}

struct tls_roots *probe_roots(const struct probe *probe)
{
    /* Kept for good, since reading the system's costs far more than a handshake. */
    static struct tls_roots *verified, *unverified;

    if (probe->definition->tls_skip_verify)
        return unverified != NULL ? unverified : (unverified = tls_roots_unverified());
    return verified != NULL ? verified : (verified = tls_roots_system());
}
