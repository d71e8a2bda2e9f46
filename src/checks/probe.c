#include "checks/probe_kind.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/loop.h"
#include "base/text.h"
#include "config/target.h"
#include "tls/roots.h"

#define DEFAULT_TIMEOUT (10 * SECOND)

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

void probe_fail_connection(struct probe *probe, const char *cause)
{
    const char *advice = strstr(cause, "the certificate") != NULL ? strrchr(cause, ';') : NULL;

    if (advice == NULL)
        probe_finish(probe, HEALTH_CRITICAL, "%s", cause);
    else
        probe_finish(probe, HEALTH_CRITICAL,
                     "%.*s; replace it, or set tls_server_name, tls_skip_verify or the gateway's "
                     "SSL_CERT_FILE",
                     (int)(advice - cause), cause);
}

static void on_end(void *arg)
{
    struct probe *probe = arg;

    probe_finish(probe, HEALTH_CRITICAL, "no answer within %s",
                 duration_text(probe_timeout(probe)).text);
    probe->done(probe->arg, probe->result, probe->output);
    probe_cancel(probe);
}

static const Stored__Probe *aimed_at(struct arena *arena, const Stored__Probe *definition,
                                     const char *far_host)
{
    Stored__Probe *copy = pb_copy(arena, definition);
    char *host = target_host(arena, copy->target);

    if (is_empty(far_host) || !(is_empty(host) || host_is_loopback(host) || host_is_wildcard(host)))
        return copy;
    copy->target = target_with_host(arena, copy->target, far_host);
    if (is_empty(copy->tls_server_name))
        copy->tls_server_name = host;
    return copy;
}

struct probe *probe_start(const Stored__Probe *definition, const char *far_host,
                          probe_done_fn *done, void *arg)
{
    struct probe *probe = NEW(struct probe);

    *probe = (struct probe){ .label = "Check", .done = done, .arg = arg };
    probe->definition = aimed_at(&probe->arena, definition, far_host);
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
    if (probe->stop != NULL)
        probe->stop(probe);
    timer_free(probe->end);
    arena_fini(&probe->arena);
    free(probe);
}

struct tls_roots *probe_roots(const struct probe *probe)
{
    /* Kept for good, since reading the system's costs far more than a handshake. */
    static struct tls_roots *verified, *unverified;

    if (probe->definition->tls_skip_verify)
        return unverified != NULL ? unverified : (unverified = tls_roots_unverified());
    return verified != NULL ? verified : (verified = tls_roots_system());
}
