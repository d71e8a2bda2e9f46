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

static bool run_status(struct invocation *cli, struct error *err)
{
    int64_t deadline = clock_now() + flag_duration(cli, "wait");
    const char *leader;

    while ((leader = ask_leader(cli, err)) == NULL && err->kind == ERR_UNAVAILABLE &&
           clock_now() < deadline)
        cli_pause(POLL_INTERVAL);
    if (wants_json(cli))
        print_json(cli_keep(
            cli, json_pack("{sb ss}", "Ready", leader != NULL, "Leader", leader ? leader : "")));
    else if (leader != NULL)
        print_line("ready; the leader is %s", leader);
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
