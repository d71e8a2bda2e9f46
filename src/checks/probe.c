#include "checks/probe_kind.h"

#include <event2/bufferevent_ssl.h>
#include <openssl/ssl.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/loop.h"
#include "base/text.h"
#include "tls/roots.h"
#include "tls/session.h"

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

struct bufferevent *probe_tls_socket(const struct probe *probe, int fd, const char *host)
{
    const char *name = probe->definition->tls_server_name;
    SSL *session =
        tls_session_client(NULL, TLS_HTTP1, probe_roots(probe), is_empty(name) ? host : name);

    /* What a TCP check's server speaks is unknown, and it may refuse a protocol that it does not.
     */
    if (probe->definition->kind == STORED__PROBE__KIND__KIND_TCP)
        SSL_set_alpn_protos(session, NULL, 0);
    return allocated(
        bufferevent_openssl_socket_new(loop_base(), fd, session, BUFFEREVENT_SSL_CONNECTING,
                                       BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS));
}
