/* The agent's definitions: checks that a gateway runs, alone or within a service. */
#include <strings.h>

#include "base/address.h"
#include "base/clock.h"
#include "config/fields.h"
#include "config/target.h"
#include "http/client.h"

#define DEFAULT_TIMEOUT (10 * SECOND)
#define MOST_IN_A_ROW 1000000

/* From "Args" on they are refused if set, and from "Token" on skipped. */
static const char *const check_keys[] = {
    "ID",
    "CheckID",
    "Name",
    "Notes",
    "Status",
    "ServiceID",
    "TTL",
    "TCP",
    "HTTP",
    "GRPC",
    "Interval",
    "Timeout",
    "DeregisterCriticalServiceAfter",
    "SuccessBeforePassing",
    "FailuresBeforeWarning",
    "FailuresBeforeCritical",
    "Method",
    "Header",
    "Body",
    "DisableRedirects",
    "TCPUseTLS",
    "GRPCUseTLS",
    "TLSServerName",
    "TLSSkipVerify",
    "Args",
    "ScriptArgs",
    "Script",
    "DockerContainerID",
    "UDP",
    "H2PING",
    "AliasNode",
    "AliasService",
    "OSService",
    "Token",
    "Shell",
    "H2PingUseTLS",
    "OutputMaxSize",
    COMMON_KEYS,
    NULL,
};

static const struct {
    const char *key, *kind;
} foreign_kinds[] = {
    { "DockerContainerID", "Docker" },
    { "Args", "script" },
    { "ScriptArgs", "script" },
    { "Script", "script" },
    { "UDP", "UDP" },
    { "H2PING", "H2PING" },
    { "AliasService", "alias" },
    { "AliasNode", "alias" },
    { "OSService", "OS service" },
};

static const struct kind {
    const char *key;
    char *type;
    Stored__Probe__Kind kind;
} kinds[] = {
    { "TTL", "ttl", STORED__PROBE__KIND__KIND_TTL },
    { "TCP", "tcp", STORED__PROBE__KIND__KIND_TCP },
    { "HTTP", "http", STORED__PROBE__KIND__KIND_HTTP },
    { "GRPC", "grpc", STORED__PROBE__KIND__KIND_GRPC },
};

/* As the user spelt it, for an error. */
static const char *written_key(const json_t *object, const char *key)
{
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)object, name, value) {
        if (json_keys_match(name, key))
            return name;
    }
    return key;
}

static bool refuse_foreign_kinds(struct reader *reader, const json_t *object)
{
    for (size_t i = 0; i < ARRAY_LEN(foreign_kinds); i++) {
        const char *key = written_key(object, foreign_kinds[i].key);

        if (!is_unset(json_field(object, key)))
            return reader_refuse(reader, object, key,
                                 "\"%s\": %s checks are not run; use http, tcp or grpc, or report "
                                 "to a ttl check",
                                 key, foreign_kinds[i].kind);
    }
    return true;
}

static const struct kind *read_kind(struct reader *reader, const json_t *object)
{
    const struct kind *found = NULL;

    for (const struct kind *kind = kinds; kind < kinds + ARRAY_LEN(kinds); kind++) {
        if (is_unset(json_field(object, kind->key)))
            continue;
        if (found != NULL) {
            reader_refuse(reader, object, kind->key, "a check cannot be both %s and %s; make two",
                          found->type, kind->type);
            return NULL;
        }
        found = kind;
    }
    if (found == NULL)
        reader_refuse(reader, object, NULL, "the check needs one of http, tcp, grpc and ttl");
    return found;
}

static bool check_url(struct reader *reader, Stored__Probe *probe)
{
    const char *host = target_host(reader->arena, probe->target);

    /* Go takes an IPv4 address in brackets, so templates write every address that way. */
    if (host_is_ip(host))
        probe->target = target_with_host(reader->arena, probe->target, host);
    char *label = http_url_public(probe->target, reader->err);
    bool is_valid = label != NULL;

    free(label);
    return is_valid || failure_in(reader->err, "\"%s\"", reader->key);
}

static bool read_target(struct reader *reader, const json_t *object, const struct kind *kind,
                        Stored__Probe *probe)
{
    struct address address;

    if (!read_string(reader, object, kind->key, &probe->target))
        return false;
    if (kind->kind == STORED__PROBE__KIND__KIND_HTTP)
        return check_url(reader, probe);
    if (probe->target[0] == ':') /* As in Go, no host means this one. */
        probe->target = arena_printf(reader->arena, "localhost%s", probe->target);

    char *host_and_port = arena_strdup(reader->arena, probe->target);
    if (kind->kind == STORED__PROBE__KIND__KIND_GRPC)
        host_and_port[strcspn(host_and_port, "/")] = '\0';
    return address_parse(host_and_port, &address, reader->err) ||
           failure_in(reader->err, "\"%s\"", reader->key);
}

static bool read_headers(struct reader *reader, const json_t *object, Stored__Probe *probe)
{
    struct members members;
    size_t most = 0;

    if (!read_members(reader, object, "Header", &members))
        return false;
    for (size_t i = 0; i < members.count; i++)
        most += MAX(json_array_size(members.items[i].value), 1);
    probe->headers = ARENA_ARRAY(reader->arena, Wire__Pair *, most);
    for (size_t i = 0; i < members.count; i++) {
        char *name = members.items[i].key, **values;
        size_t count;

        reader_enter(reader, &members.items[i]);
        if (!read_value_strings(reader, members.items[i].value, &values, &count))
            return false;
        for (size_t j = 0; j < count; j++) {
            if (is_empty(name) || strpbrk(name, ": \t\r\n") || strpbrk(values[j], "\r\n"))
                return failure(reader->err, ERR_INVALID,
                               "the header \"%.80s\" has a line break or a bad name", name);
            probe->headers[probe->n_headers++] = reader_pair(reader, name, values[j]);
        }
    }
    return true;
}

static bool is_method(const char *text)
{
    static const char *const methods[] = { "GET",    "HEAD",    "POST",  "PUT",
                                           "DELETE", "OPTIONS", "TRACE", "PATCH" };

    for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
        if (strcasecmp(text, methods[i]) == 0)
            return true;
    }
    return false;
}

static bool read_request(struct reader *reader, const json_t *object, Stored__Probe *probe)
{
    if (!read_string(reader, object, "Method", &probe->method))
        return false;
    if (is_empty(probe->method))
        probe->method = "GET";
    if (!is_method(probe->method))
        return failure(reader->err, ERR_INVALID, "\"%s\" must be an HTTP method, such as GET",
                       reader->key);
    return read_headers(reader, object, probe) &&
           read_string(reader, object, "Body", &probe->body) &&
           read_bool(reader, object, "DisableRedirects", &probe->disable_redirects);
}

static bool read_transport(struct reader *reader, const json_t *object, Stored__Probe *probe)
{
    if (probe->kind == STORED__PROBE__KIND__KIND_HTTP) {
        if (!read_request(reader, object, probe))
            return false;
    } else if (!read_bool(reader, object,
                          probe->kind == STORED__PROBE__KIND__KIND_TCP ? "TCPUseTLS" : "GRPCUseTLS",
                          &probe->use_tls)) {
        return false;
    }
    return read_bool(reader, object, "TLSSkipVerify", &probe->tls_skip_verify) &&
           read_string(reader, object, "TLSServerName", &probe->tls_server_name);
}

static bool read_schedule(struct reader *reader, const json_t *object, const struct kind *kind,
                          Stored__Probe *probe)
{
    bool is_ttl = kind->kind == STORED__PROBE__KIND__KIND_TTL;
    const char *key = is_ttl ? "TTL" : "Interval";

    if (!read_duration(reader, object, key, &probe->interval_ms) ||
        !read_duration(reader, object, "Timeout", &probe->timeout_ms) ||
        !read_duration(reader, object, "DeregisterCriticalServiceAfter",
                       &probe->deregister_critical_after_ms))
        return false;
    if (probe->interval_ms == 0)
        return reader_refuse(reader, object, key, "the %s check needs \"%s\", such as \"10s\"",
                             kind->type, is_ttl ? "ttl" : "interval");
    if (probe->timeout_ms == 0 && !is_ttl)
        probe->timeout_ms = DEFAULT_TIMEOUT;
    return true;
}

static bool read_thresholds(struct reader *reader, const json_t *object, Stored__Probe *probe)
{
    int32_t passing = 0, warning = 0, critical = 0;

    if (!read_number(reader, object, "SuccessBeforePassing", MOST_IN_A_ROW, &passing) ||
        !read_number(reader, object, "FailuresBeforeCritical", MOST_IN_A_ROW, &critical) ||
        !read_number(reader, object, "FailuresBeforeWarning", MOST_IN_A_ROW, &warning))
        return false;
    if (warning > critical)
        return failure(reader->err, ERR_INVALID,
                       "\"%s\" cannot be more than failures_before_critical", reader->key);
    probe->success_before_passing = (uint32_t)passing;
    probe->failures_before_warning = (uint32_t)(warning > 0 ? warning : critical);
    probe->failures_before_critical = (uint32_t)critical;
    return true;
}

static bool read_probe(struct reader *reader, const json_t *object, Stored__Check *check)
{
    const struct kind *kind = read_kind(reader, object);
    Stored__Probe *probe = check->probe = ARENA_NEW(reader->arena, Stored__Probe);

    if (kind == NULL)
        return false;
    stored__probe__init(probe);
    probe->kind = kind->kind;
    check->check->type = kind->type;
    if (!read_schedule(reader, object, kind, probe) || !read_thresholds(reader, object, probe))
        return false;
    return kind->kind == STORED__PROBE__KIND__KIND_TTL ||
           (read_target(reader, object, kind, probe) && read_transport(reader, object, probe));
}

static bool read_check(struct reader *reader, const json_t *object, Stored__Check **result)
{
    *result = new_check(reader);
    Wire__Check *check = (*result)->check;

    return read_only_keys(reader, object, check_keys) && refuse_foreign_kinds(reader, object) &&
           read_tenancy(reader, object) && read_name(reader, object, "CheckID", "ID", &check->id) &&
           read_name(reader, object, "Name", NULL, &check->name) &&
           read_name(reader, object, "ServiceID", NULL, &check->service_id) &&
           read_string(reader, object, "Notes", &check->notes) &&
           read_status(reader, object, &check->status) && read_probe(reader, object, *result);
}

bool check_definition_read(struct reader *reader, const json_t *object, Stored__Check **result)
{
    if (!read_check(reader, object, result))
        return false;
    Wire__Check *check = (*result)->check;
    if (is_empty(check->id))
        check->id = check->name;
    if (is_empty(check->name))
        check->name = check->id;
    return !is_empty(check->id) ||
           reader_refuse(reader, object, NULL, "the check has no name; add \"Name\"");
}

/* Clients count on these IDs to report to a TTL check. */
static void adopt_check(struct arena *arena, const struct service_definition *definition,
                        size_t index)
{
    const Wire__Service *service = definition->service;
    Wire__Check *check = definition->checks[index]->check;

    if (is_empty(check->id) && definition->check_count == 1)
        check->id = arena_printf(arena, "service:%s", service->id);
    else if (is_empty(check->id))
        check->id = arena_printf(arena, "service:%s:%zu", service->id, index + 1);
    if (is_empty(check->name))
        check->name = arena_printf(arena, "Service '%s' check", service->name);
    check->service_id = service->id;
    check->service_name = service->name;
}

bool service_definition_read(struct reader *reader, const json_t *object,
                             struct service_definition *definition)
{
    struct blocks blocks = { 0 };

    if (!read_service(reader, object, &definition->service) ||
        !read_check_blocks(reader, object, &blocks))
        return false;
    definition->checks = ARENA_ARRAY(reader->arena, Stored__Check *, blocks.count);
    definition->check_count = blocks.count;
    for (size_t i = 0; i < blocks.count; i++) {
        if (!read_check(reader, blocks.items[i], &definition->checks[i]))
            return false;
        adopt_check(reader->arena, definition, i);
    }
    return check_ids_differ(reader, &blocks, definition->checks);
}
