#include "cli/entries.h"

#include "base/address.h"
#include "catalog/catalog.h"
#include "cli/api.h"
#include "cli/output.h"

const char *entry_host(const json_t *entry)
{
    const char *host = field_text(json_field(entry, "Service"), "Address");

    return is_empty(host) ? field_text(json_field(entry, "Node"), "Address") : host;
}

const char *entry_address(struct arena *arena, const json_t *entry)
{
    json_int_t port = json_integer_value(json_field(json_field(entry, "Service"), "Port"));

    return arena_strdup(arena, address_text(entry_host(entry), (unsigned)port).text);
}

const char *entry_health(const json_t *entry)
{
    enum health worst = HEALTH_PASSING;
    size_t index;
    json_t *check;

    json_array_foreach(json_field(entry, "Checks"), index, check)
        worst = MAX(worst, health_parse(field_text(check, "Status")));
    return health_name(worst);
}

const char *entries_path(struct invocation *cli, const char *service, const char *peer)
{
    if (service == NULL)
        return API_PATH(cli, "/v1/health/services?peer={}", peer ? peer : "");
    return API_PATH(cli, "/v1/health/service/{}?peer={}", service, peer ? peer : "");
}

const char *exportable_path(struct invocation *cli, const char *service, const char *peer)
{
    return arena_printf(&cli->arena, "%s&merge-imports=false", entries_path(cli, service, peer));
}
