/* The commands that look at peerings. */
#include <strings.h>

#include "cli/api.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/settings.h"
#include "peerstream/report.h"

#define STATE_NAMES "PENDING, ESTABLISHING, ACTIVE, FAILING or TERMINATED"

static const char *const states[] = { "PENDING", "ESTABLISHING", "ACTIVE", "FAILING",
                                      "TERMINATED" };

static const struct flag list_flags[] = {
    { "state", "STATE", .help = "Only those that are " STATE_NAMES },
    { 0 },
};

static const char *count_text(struct invocation *cli, const json_t *object, const char *key)
{
    return arena_printf(&cli->arena, "%" JSON_INTEGER_FORMAT,
                        json_integer_value(json_field(object, key)));
}

static bool is_state(const char *text)
{
    for (size_t i = 0; i < ARRAY_LEN(states); i++) {
        if (strcasecmp(text, states[i]) == 0)
            return true;
    }
    return false;
}

static void print_peerings(struct invocation *cli, const json_t *peerings)
{
    struct grid grid = { 0 };
    size_t index;
    json_t *peering;

    GRID_ROW(&grid, "NAME", "STATE", "ROLE", "IMPORTED", "EXPORTED", "LAST HEARD", "ERROR");
    json_array_foreach(peerings, index, peering) {
        const json_t *stream = json_field(peering, "StreamStatus");
        const char *state = field_text(peering, "State");

        GRID_ROW(&grid, field_text(peering, "Name"), state, field_text(peering, "Role"),
                 count_text(cli, stream, "ImportedCount"), count_text(cli, stream, "ExportedCount"),
                 age_text(cli, stream, "LastReceive"),
                 streq(state, "ACTIVE") ? "" : field_text(stream, "LastError"));
    }
    grid_print(&grid);
}

static bool run_list(struct invocation *cli, struct error *err)
{
    const char *state = flag_text(cli, "state");
    json_t *chosen = cli_keep(cli, json_array()), *peering;
    size_t index;

    if (state != NULL && !is_state(state))
        return misuse(cli, err, "\"%.40s\" is not one of " STATE_NAMES, state);
    const json_t *all = api_get(cli, wants_json(cli) ? "/v1/peerings" : "/v1/peerings?brief", err);
    if (all == NULL)
        return false;
    json_array_foreach(all, index, peering) {
        if (state == NULL || strcasecmp(field_text(peering, "State"), state) == 0)
            json_array_append(chosen, peering);
    }
    if (wants_json(cli))
        print_json(chosen);
    else if (json_array_size(chosen) > 0)
        print_peerings(cli, chosen);
    else if (state != NULL)
        print_note("No peering is %s.", state);
    else
        print_note("There are no peerings. Begin one with \"peerstream peering generate-token\".");
    return true;
}

/* A line of a description, left out if it has nothing to say. */
static void describe(struct grid *grid, const char *label, const char *text)
{
    if (!is_empty(text))
        GRID_ROW(grid, label, text);
}

static void describe_pairs(struct invocation *cli, struct grid *grid, const char *label,
                           json_t *pairs)
{
    const char *key;
    json_t *value;

    json_object_foreach(pairs, key, value)
        describe(grid, label, arena_printf(&cli->arena, "%s: %s", key, field_text(pairs, key)));
}

static const char *yes_or_no(const json_t *object, const char *key)
{
    return json_is_true(json_field(object, key)) ? "yes" : "no";
}

static const char *names_or_none(struct invocation *cli, const json_t *names)
{
    return json_array_size(names) > 0 ? joined_text(cli, names) : "none";
}

static void describe_link(struct invocation *cli, struct grid *grid, const json_t *stream)
{
    const json_t *refused = json_field(stream, "LastRefused");

    describe(grid, "Address", field_text(stream, "Address"));
    describe(grid, "Connected", age_text(cli, stream, "ConnectedSince"));
    if (json_field(stream, "ConnectedSince") != NULL) {
        describe(grid, "Mutual TLS", yes_or_no(stream, "MutualTLS"));
        describe(grid, "Deltas and resume", yes_or_no(stream, "Extension"));
        describe(grid, "Tunnels", yes_or_no(stream, "Tunnels"));
    }
    describe(grid, "Peer's version", field_text(stream, "PeerVersion"));
    describe(grid, "Last heartbeat", age_text(cli, stream, "LastHeartbeat"));
    describe(grid, "Last received", age_text(cli, stream, "LastReceive"));
    describe(grid, "Last sent", age_text(cli, stream, "LastSend"));
    describe(grid, "Last error", field_text(stream, "LastError"));
    describe(grid, "Link lost", age_text(cli, stream, "StaleSince"));
    describe(grid, "Next retry", age_text(cli, stream, "NextRetry"));
    if (refused != NULL)
        describe(grid, "Last refused",
                 arena_printf(&cli->arena, "%s, from %s: %s", age_text(cli, refused, "Time"),
                              field_text(refused, "Source"), field_text(refused, "Reason")));
    if (json_integer_value(json_field(stream, "Replaced")) > 0)
        describe(grid, "Streams replaced", count_text(cli, stream, "Replaced"));
}

static void print_peering(struct invocation *cli, const json_t *peering)
{
    const json_t *stream = json_field(peering, "StreamStatus");
    struct grid grid = { 0 };

    describe(&grid, "Name", field_text(peering, "Name"));
    describe(&grid, "State", field_text(peering, "State"));
    describe(&grid, "Role", field_text(peering, "Role"));
    describe(&grid, "ID", field_text(peering, "ID"));
    describe(&grid, "Enrolled by", field_text(peering, "Enrolment"));
    describe(&grid, "Token expires", age_text(cli, peering, "TokenExpiresAt"));
    describe(&grid, "Peer's datacenter", field_text(json_field(peering, "Remote"), "Datacenter"));
    describe(&grid, "Peer's addresses",
             joined_text(cli, json_field(peering, "PeerServerAddresses")));
    describe_link(cli, &grid, stream);
    describe(&grid, "Imported", names_or_none(cli, json_field(stream, "ImportedServices")));
    describe(&grid, "Exported", names_or_none(cli, json_field(stream, "ExportedServices")));
    describe(&grid, "Unacknowledged", joined_text(cli, json_field(stream, "Unacknowledged")));
    describe_pairs(cli, &grid, "Rejected", json_field(stream, "Rejected"));
    describe_settings(cli, &grid, json_field(peering, "Settings"));
    describe_pairs(cli, &grid, "Meta", json_field(peering, "Meta"));
    grid_print(&grid);
}

static bool run_read(struct invocation *cli, struct error *err)
{
    const json_t *peering =
        api_get(cli, API_PATH(cli, "/v1/peering/{}", flag_text(cli, "name")), err);

    if (peering == NULL)
        return false;
    if (wants_json(cli))
        print_json(peering);
    else
        print_peering(cli, peering);
    return true;
}

static void print_token(struct invocation *cli, const json_t *token)
{
    struct grid grid = { 0 };

    describe(&grid, "Datacenter", field_text(token, "Datacenter"));
    describe(&grid, "Enrolment", field_text(token, "Enrolment"));
    describe(&grid, json_field(token, "Enrolment") ? "Enrolment ID" : "Peering ID",
             field_text(token, "PeerID"));
    describe(&grid, "Server name", field_text(token, "ServerName"));
    describe(&grid, "Addresses", joined_text(cli, json_field(token, "ServerAddresses")));
    describe(&grid, "External addresses",
             joined_text(cli, json_field(token, "ManualServerAddresses")));
    describe(&grid, "Root certificates",
             arena_printf(&cli->arena, "%zu", json_array_size(json_field(token, "CA"))));
    describe(&grid, "Secret",
             json_is_true(json_field(token, "HasSecret")) ? "present, not shown" : "missing");
    grid_print(&grid);
}

static bool run_inspect_token(struct invocation *cli, struct error *err)
{
    const char *text = cli_read_secret(cli, cli->operands[0], err);

    /* The shell splits a token that was pasted with spaces in it. */
    for (size_t i = 1; text != NULL && i < cli->operand_count; i++)
        text = arena_printf(&cli->arena, "%s%s", text, cli->operands[i]);
    const json_t *token = text != NULL ? cli_keep(cli, peering_inspect_token(text, err)) : NULL;
    if (token == NULL)
        return false;
    if (wants_json(cli))
        print_json(token);
    else
        print_token(cli, token);
    return true;
}

static void print_steps(const json_t *steps)
{
    struct grid grid = { 0 };
    size_t index;
    json_t *step;

    GRID_ROW(&grid, "STEP", "ADDRESS", "RESULT", "DETAIL");
    json_array_foreach(steps, index, step)
        GRID_ROW(&grid, field_text(step, "Step"), field_text(step, "Address"),
                 json_is_true(json_field(step, "OK")) ? "ok" : "FAILED",
                 field_text(step, "Detail"));
    grid_print(&grid);
}

static bool run_diagnose(struct invocation *cli, struct error *err)
{
    const char *name = flag_text(cli, "name");
    const json_t *report = api_get(cli, API_PATH(cli, "/v1/peering/{}/diagnose", name), err);

    if (report == NULL)
        return false;
    if (wants_json(cli))
        print_json(report);
    else
        print_steps(json_field(report, "Steps"));
    return json_is_true(json_field(report, "OK")) ||
           failure(err, ERR_UNAVAILABLE,
                   "the peering with %s does not work; see the step that failed", name);
}

const struct command peering_commands[] = {
    {
        .name = "peering list",
        .summary = "Show each peering, its state and its last error",
        .example = "peerstream peering list --state FAILING",
        .flags = { list_flags, format_flags, api_flags },
        .run = run_list,
    },
    {
        .name = "peering read",
        .summary = "Show one peering in full",
        .example = "peerstream peering read --name east",
        .flags = { peer_name_flags, format_flags, api_flags },
        .run = run_read,
    },
    {
        .name = "peering inspect-token",
        .operands = "TOKEN|-|@FILE",
        .min_operands = 1,
        .max_operands = ANY_NUMBER,
        .summary = "Show what a token holds, but never its secret",
        .details = "It needs no gateway, and does not spend the token.",
        .example = "peerstream peering inspect-token @west.token",
        .flags = { format_flags, api_flags },
        .run = run_inspect_token,
    },
    {
        .name = "peering diagnose",
        .summary = "Find the step at which a peering fails",
        .details =
            "Tries resolving, connecting, TLS, authentication and the first sync, and leaves "
            "a live stream alone. Exits with 1 if the peering does not work.",
        .example = "peerstream peering diagnose --name east",
        .flags = { peer_name_flags, format_flags, api_flags },
        .run = run_diagnose,
    },
    { 0 },
};
