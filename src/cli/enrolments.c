/* The commands for tokens by which many gateways pair. */
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/pairing.h"
#include "cli/settings.h"

static const struct flag name_flags[] = {
    { "name", "NAME", "The enrolment's name: a lower-case DNS label", .required = true },
    { 0 },
};

static const struct flag create_flags[] = {
    { "peers", "NAME,PREFIX*", "The datacenters that may enrol", FLAG_LIST, .required = true },
    { "uses", "N", "How many gateways may enrol", FLAG_NUMBER, .required = true },
    { "ttl", "DURATION", "How long the token can be used", FLAG_DURATION, .fallback = "720h" },
    EXTERNAL_ADDRESSES_FLAG,
    { "meta", "KEY=VALUE", "A note to keep with each peering", .kind = FLAG_REPEATED },
    { 0 },
};

static bool run_create(struct invocation *cli, struct error *err)
{
    json_int_t uses = (json_int_t)MIN(flag_number(cli, "uses"), INT64_MAX);
    json_t *body = cli_keep(cli, json_pack("{ss so sI}", "Name", flag_text(cli, "name"), "Peers",
                                           flag_json_list(cli, "peers"), "Uses", uses));
    const char *how_often =
        uses == 1 ? "once"
                  : arena_printf(&cli->arena, "for %" JSON_INTEGER_FORMAT " gateways", uses);

    return add_meta_flags(cli, body, err) && add_setting_flags(cli, body, err) &&
           request_token(cli, "/v1/enrolments", body, how_often, err);
}

static void print_enrolments(struct invocation *cli, const json_t *enrolments)
{
    struct grid grid = { 0 };
    json_t *enrolment;
    size_t index;

    GRID_ROW(&grid, "NAME", "STATE", "PEERS", "SPENT", "EXPIRES");
    json_array_foreach(enrolments, index, enrolment) {
        const char *spent =
            arena_printf(&cli->arena, "%" JSON_INTEGER_FORMAT " of %" JSON_INTEGER_FORMAT,
                         json_integer_value(json_field(enrolment, "UsesSpent")),
                         json_integer_value(json_field(enrolment, "Uses")));

        GRID_ROW(&grid, field_text(enrolment, "Name"), field_text(enrolment, "State"),
                 joined_text(cli, json_field(enrolment, "Peers")), spent,
                 age_text(cli, enrolment, "ExpiresAt"));
    }
    grid_print(&grid);
}

static bool run_list(struct invocation *cli, struct error *err)
{
    const json_t *enrolments = api_get(cli, "/v1/enrolments", err);

    if (enrolments == NULL)
        return false;
    if (wants_json(cli))
        print_json(enrolments);
    else if (json_array_size(enrolments) > 0)
        print_enrolments(cli, enrolments);
    else
        print_note("There are no enrolments. Make one with \"peerstream enrolment create\".");
    return true;
}

static bool run_revoke(struct invocation *cli, struct error *err)
{
    const char *name = flag_text(cli, "name");

    if (api_send(cli, "DELETE", API_PATH(cli, "/v1/enrolments/{}", name), NULL, err) == NULL)
        return false;
    if (wants_json(cli))
        print_json(cli_keep(cli, json_pack("{ss}", "Revoked", name)));
    else
        print_line("Revoked the enrolment %s; the peerings that it made stay", name);
    return true;
}

const struct command enrolments_commands[] = {
    {
        .name = "enrolment create",
        .summary = "Make one token by which many gateways pair with us",
        .details =
            "Each uses it like a peering token, by `serve --peer` or `peering establish`, and "
            "becomes the peering named by its datacenter, with these settings and a secret of "
            "its own. A name outside --peers, or one in use, is refused and spends nothing.",
        .example =
            "peerstream enrolment create --name shops --peers 'shop-*' --uses 200 > hub.token",
        .flags = { name_flags, create_flags, setting_flags, format_flags, api_flags },
        .run = run_create,
    },
    {
        .name = "enrolment list",
        .summary = "Show each enrolment, and how many have used it",
        .example = "peerstream enrolment list",
        .flags = { format_flags, api_flags },
        .run = run_list,
    },
    {
        .name = "enrolment revoke",
        .summary = "Make an enrolment's token useless",
        .details = "Those who have enrolled stay; `peering delete` ends their peerings.",
        .example = "peerstream enrolment revoke --name shops",
        .flags = { name_flags, format_flags, api_flags },
        .run = run_revoke,
    },
    { 0 },
};
