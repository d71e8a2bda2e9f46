#include "base/clock.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/output.h"

static const struct flag status_flags[] = {
    { "wait", "DURATION", "Keep trying for this long, as after a start", FLAG_DURATION,
      .fallback = "0" },
    { 0 },
};

/* The leader's address, or NULL. */
static const char *ask_leader(struct invocation *cli, struct error *err)
{
    const struct client_request request = { "GET", "/v1/status/leader", .timeout_ms = 5 * SECOND };
    struct client_reply reply;
    const char *leader = NULL;

    if (api_call(cli, &request, &reply, err)) {
        if (json_string_length(reply.json) > 0)
            leader = arena_strdup(&cli->arena, json_string_value(reply.json));
        else
            error_set(err, ERR_UNAVAILABLE,
                      "the gateway is not ready: it is starting, or has no leader; see its log");
    }
    client_reply_fini(&reply);
    return leader;
}

/* NULL on failure. A probe has no token and little time, and must not fail for either. */
static json_t *ask_for_more(struct invocation *cli, const char *path)
{
    const struct client_request request = { "GET", path, .timeout_ms = SECOND };
    struct client_reply reply;
    struct error unused;
    json_t *more = NULL;

    if (api_call(cli, &request, &reply, &unused))
        more = cli_keep(cli, json_incref(reply.json));
    client_reply_fini(&reply);
    return more;
}

static void print_failing(const json_t *page)
{
    json_int_t failing = json_integer_value(json_field(page, "Total"));
    const json_t *peering;
    size_t i;

    if (failing > 0)
        print_line("Peerings: %lld failing; see \"peerstream peering list\"", failing);
    json_array_foreach(json_field(page, "Rows"), i, peering)
        print_line("  %s: %s", field_text(peering, "Name"),
                   field_text(json_field(peering, "StreamStatus"), "LastError"));
}

static void print_kubernetes(const json_t *site)
{
    const json_t *problem;
    size_t i;

    if (!is_empty(field_text(site, "FailingSince")))
        print_line("Kubernetes: failing since %s: %s", field_text(site, "FailingSince"),
                   field_text(site, "Error"));
    else
        print_line("Kubernetes: %s, %lld Services, %lld imports", field_text(site, "State"),
                   json_integer_value(json_field(site, "Services")),
                   json_integer_value(json_field(site, "Imports")));
    json_array_foreach(json_field(site, "Problems"), i, problem)
        print_line("  %s: %s", field_text(problem, "Object"), field_text(problem, "Message"));
}

static bool run_status(struct invocation *cli, struct error *err)
{
    int64_t deadline = clock_now() + flag_duration(cli, "wait");
    const char *leader;

    while ((leader = ask_leader(cli, err)) == NULL && err->kind == ERR_UNAVAILABLE &&
           clock_now() < deadline)
        cli_pause(POLL_INTERVAL);

    json_t *peerings = NULL, *kubernetes = NULL;
    if (leader != NULL) {
        peerings = ask_for_more(cli, "/ui/peerings?state=FAILING&limit=3");
        kubernetes = ask_for_more(cli, "/v1/kubernetes");
    }
    if (!json_is_true(json_field(kubernetes, "Enabled")))
        kubernetes = NULL;
    if (wants_json(cli)) {
        print_json(
            cli_keep(cli, json_pack("{sb ss sO* sO*}", "Ready", leader != NULL, "Leader",
                                    leader ? leader : "", "Peerings",
                                    json_field(peerings, "States"), "Kubernetes", kubernetes)));
    } else if (leader != NULL) {
        print_line("ready; the leader is %s", leader);
        print_failing(peerings);
        if (kubernetes != NULL)
            print_kubernetes(kubernetes);
    }
    return leader != NULL;
}

const struct command status_commands[] = {
    {
        .name = "status",
        .summary = "Tell whether the gateway is ready",
        .details =
            "Exits with 0 if it is ready and knows its leader, so it serves as a health probe.",
        .example = "peerstream status --wait 10s",
        .flags = { status_flags, format_flags, api_flags },
        .run = run_status,
    },
    { 0 },
};
