/* ca roots, ca rotate */
#include <stdio.h>

#include "base/duration.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/plan.h"

#define ROOTS_PATH "/v1/connect/ca/roots"
#define ROTATION_POLL_INTERVAL 250

static void print_pem(struct invocation *cli, const char *pem)
{
    char *rest = arena_strdup(&cli->arena, pem);

    for (char *line; (line = strtok_r(rest, "\n", &rest)) != NULL;)
        print_line("%s", line);
}

static void print_table(const json_t *roots)
{
    struct grid grid = { 0 };
    const json_t *root;
    size_t i;

    GRID_ROW(&grid, "NAME", "SIGNS", "EXPIRES", "ID");
    json_array_foreach(roots, i, root)
        GRID_ROW(&grid, field_text(root, "Name"),
                 json_is_true(json_field(root, "Active")) ? "yes" : "no",
                 field_text(root, "NotAfter"), field_text(root, "ID"));
    grid_print(&grid);
}

static bool run_roots(struct invocation *cli, struct error *err)
{
    const json_t *reply = api_get(cli, ROOTS_PATH, err);
    const json_t *roots = json_field(reply, "Roots"), *root;
    size_t i;

    if (reply == NULL)
        return false;
    if (wants_json(cli)) {
        print_json(reply);
    } else if (streq(flag_text(cli, "format"), "table")) {
        print_table(roots);
    } else {
        json_array_foreach(roots, i, root)
            print_pem(cli, field_text(root, "RootCert"));
    }
    return true;
}

static bool holds_up_rotation(const json_t *peering)
{
    const json_t *stream = json_field(peering, "StreamStatus"), *resource;
    const char *state = field_text(peering, "State");
    size_t i;

    if (streq(state, "FAILING")) /* A token that expired unused has no peer behind it. */
        return json_field(peering, "TokenExpiresAt") == NULL ||
               json_field(stream, "StaleSince") != NULL;
    json_array_foreach(json_field(stream, "Unacknowledged"), i, resource) {
        if (streq(json_string_value(resource), "roots"))
            return true;
    }
    return streq(state, "ESTABLISHING") ||
           json_field(json_field(stream, "Rejected"), "roots") != NULL;
}

/* Names the peers that are awaited, unless that is no news. `said` is what it last returned. */
static const char *show_awaited(struct invocation *cli, const char *said)
{
    struct error unused;
    const json_t *peerings = api_get(cli, "/v1/peerings?brief", &unused), *peering;
    char **names = xcalloc(json_array_size(peerings) + 1, sizeof(char *));
    size_t count = 0, i;

    json_array_foreach(peerings, i, peering) {
        if (holds_up_rotation(peering))
            names[count++] = (char *)field_text(peering, "Name");
    }
    char *awaited = some_names(names, count, count);
    if (count > 0 && !streq(awaited, said)) {
        print_note("Waiting for %s. To wait less, rotate again with a shorter --overlap.", awaited);
        said = arena_strdup(&cli->arena, awaited);
    }
    free(awaited);
    free(names);
    return said;
}

static bool await_rotation(struct invocation *cli, const char *retiring_id, struct error *err)
{
    static const struct client_request request = {
        .method = "GET",
        .path = ROOTS_PATH,
        .timeout_ms = API_PATIENCE,
    };
    int64_t started = clock_now(), show_after = SECOND;
    const char *said = "";

    for (;;) {
        struct client_reply reply; /* Not api_get(), which would keep a day's worth. */
        bool ok = api_call(cli, &request, &reply, err);
        bool is_over = ok && !streq(field_text(reply.json, "ActiveRootID"), retiring_id);

        client_reply_fini(&reply);
        if (!ok || is_over)
            return ok || failure_in(err, "the rotation goes on, but cannot be followed");
        if (clock_now() - started >= show_after) {
            said = show_awaited(cli, said);
            show_after *= 2; /* A hub's list is long. */
        }
        cli_pause(ROTATION_POLL_INTERVAL);
    }
}

static bool run_rotate(struct invocation *cli, struct error *err)
{
    json_t *body = json_pack("{ss}", "Overlap", duration_text(flag_duration(cli, "overlap")).text);
    const json_t *reply = api_send(cli, "POST", "/v1/connect/ca/rotate", body, err);

    if (reply == NULL)
        return false;
    if (json_field(reply, "OverlapEnds") != NULL) {
        print_line("Published a new root. It signs once every peer has acknowledged it, and at %s "
                   "at the latest.",
                   field_text(reply, "OverlapEnds"));
        print_note("A peer that named the old root with --client-ca needs the output of "
                   "`peerstream ca roots` within 30 days of that.");
        if (!flag_is_on(cli, "wait"))
            return true;
        fflush(stdout);
        if (!await_rotation(cli, field_text(reply, "ActiveRootID"), err))
            return false;
    }
    print_line("The new root signs, and the old one is retired.");
    return true;
}

static const struct flag roots_flags[] = {
    { .name = "format", .value = "pem|table|json", .help = "How to print them", .fallback = "pem" },
    { 0 },
};

static const struct flag rotate_flags[] = {
    { .name = "overlap",
      .value = "DURATION",
      .kind = FLAG_DURATION,
      .help = "The longest wait for peers to acknowledge the new root",
      .fallback = "24h" },
    { .name = "wait", .kind = FLAG_SWITCH, .help = "Return only when the new root signs" },
    { 0 },
};

const struct command ca_commands[] = {
    {
        .name = "ca roots",
        .summary = "Print the roots that this cluster's certificates lead to",
        .details = "A peer can pin them in advance with --client-ca. There are two during a "
                   "rotation. They hold no secret.",
        .example = "peerstream ca roots > west-roots.pem\npeerstream ca roots --format table",
        .flags = { roots_flags, api_flags },
        .run = run_roots,
    },
    {
        .name = "ca rotate",
        .summary = "Replace the root without dropping a link",
        .details =
            "The new root goes to every peer at once, and starts to sign when all have "
            "acknowledged it or the overlap has passed. The old root then cross-signs it and "
            "is retired, so unused tokens and peers that were away keep working for 30 "
            "days.\nDuring a rotation, running this again can only shorten the overlap.",
        .example = "peerstream ca rotate --wait\npeerstream ca rotate --overlap 1h",
        .flags = { rotate_flags, api_flags },
        .run = run_rotate,
    },
    { 0 },
};
