/* peerstream listeners ... and peerstream tunnels ... */
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/output.h"

static const char *text_or_empty(const struct invocation *cli, const char *flag)
{
    return flag_is_given(cli, flag) ? flag_text(cli, flag) : "";
}

static bool run_add(struct invocation *cli, struct error *err)
{
    size_t peer_count;
    char **peers = flag_list(cli, "peer", &peer_count);
    json_t *body = json_pack("{ss ss so ss}", "Listen", flag_text(cli, "listen"), "Service",
                             flag_text(cli, "service"), "Peers", json_of_strings(peers, peer_count),
                             "Port", text_or_empty(cli, "port"));
    const json_t *added = api_send(cli, "PUT", "/v1/listener", body, err);

    if (added == NULL)
        return false;
    if (wants_json(cli))
        print_json(added);
    else
        print_line("%s leads to %s at %s.", field_text(added, "Listen"),
                   field_text(added, "Service"), joined_text(cli, json_field(added, "Peers")));
    if (!is_empty(field_text(added, "Warning")))
        print_warning("%s", field_text(added, "Warning"));
    if (!is_empty(field_text(added, "Problem")))
        print_note("It cannot serve yet: %s", field_text(added, "Problem"));
    return true;
}

static const char *state_of(const json_t *listener)
{
    if (json_field(listener, "Listening") == NULL)
        return ""; /* Only its own member knows. */
    return is_empty(field_text(listener, "Problem")) ? "ready" : field_text(listener, "Problem");
}

static bool run_list(struct invocation *cli, struct error *err)
{
    const char *path = flag_is_on(cli, "all") ? "/v1/listeners?all" : "/v1/listeners";
    json_t *listeners = api_get(cli, path, err), *each;
    struct grid grid = { 0 };
    size_t i;

    if (listeners == NULL)
        return false;
    if (wants_json(cli)) {
        print_json(listeners);
        return true;
    }
    if (json_array_size(listeners) == 0) {
        print_note("There are no listeners. Add one with `peerstream listeners add`.");
        return true;
    }
    GRID_ROW(&grid, "LISTEN", "SERVICE", "PORT", "PEERS", "NODE", "FROM", "STATE");
    json_array_foreach(listeners, i, each)
        GRID_ROW(&grid, field_text(each, "Listen"), field_text(each, "Service"),
                 field_text(each, "Port"), joined_text(cli, json_field(each, "Peers")),
                 field_text(each, "Node"), field_text(each, "Origin"), state_of(each));
    grid_print(&grid);
    return true;
}

static bool run_remove(struct invocation *cli, struct error *err)
{
    const char *path = API_PATH(cli, "/v1/listener/{}?node={}", flag_text(cli, "listen"),
                                text_or_empty(cli, "node"));
    const json_t *removed = api_send(cli, "DELETE", path, NULL, err);

    if (removed == NULL)
        return false;
    if (wants_json(cli))
        print_json(removed);
    else
        print_line("Removed the listener on %s. Its open flows go on.",
                   field_text(removed, "Listen"));
    return true;
}

static const char *count_text(struct invocation *cli, const json_t *object, const char *key)
{
    return arena_printf(&cli->arena, "%" JSON_INTEGER_FORMAT,
                        json_integer_value(json_field(object, key)));
}

static const char *size_text(struct invocation *cli, const json_t *object, const char *key)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
    double size = json_number_value(json_field(object, key));
    size_t unit = 0;

    for (; size >= 1024 && unit + 1 < ARRAY_LEN(units); unit++)
        size /= 1024;
    return arena_printf(&cli->arena, "%.*f %s", unit > 0, size, units[unit]);
}

static const char *last_failure_text(struct invocation *cli, const json_t *tunnel)
{
    if (is_empty(field_text(tunnel, "LastFailure")))
        return "";
    return arena_printf(&cli->arena, "%s: %s", age_text(cli, tunnel, "LastFailureAt"),
                        field_text(tunnel, "LastFailure"));
}

static bool run_tunnels(struct invocation *cli, struct error *err)
{
    const char *path = API_PATH(cli, "/v1/tunnels?peer={}", text_or_empty(cli, "peer"));
    json_t *tunnels = api_get(cli, path, err), *each;
    struct grid grid = { 0 };
    size_t i;

    if (tunnels == NULL)
        return false;
    if (wants_json(cli)) {
        print_json(tunnels);
        return true;
    }
    if (json_array_size(tunnels) == 0) {
        print_note("This gateway has seen no such flow since it started.");
        return true;
    }
    GRID_ROW(&grid, "PEER", "SERVICE", "DIRECTION", "OPEN", "FLOWS", "SENT", "RECEIVED", "FAILURES",
             "LAST FAILURE");
    json_array_foreach(tunnels, i, each)
        GRID_ROW(&grid, field_text(each, "Peer"), field_text(each, "Service"),
                 field_text(each, "Direction"), count_text(cli, each, "Open"),
                 count_text(cli, each, "Flows"), size_text(cli, each, "BytesSent"),
                 size_text(cli, each, "BytesReceived"), count_text(cli, each, "Failures"),
                 last_failure_text(cli, each));
    grid_print(&grid);
    return true;
}

static const struct flag listen_flags[] = {
    { .name = "listen", .value = "HOST:PORT", .help = "The local address", .required = true },
    { 0 },
};

static const struct flag add_flags[] = {
    { .name = "service", .value = "NAME", .help = "The imported service", .required = true },
    { .name = "peer",
      .value = "PEER,...",
      .help = "Who exports it; the first that can serve a flow gets it",
      .kind = FLAG_LIST,
      .required = true },
    { .name = "port", .value = "NAME", .help = "One of the service's named ports" },
    { 0 },
};

static const struct flag list_flags[] = {
    { .name = "all", .help = "Show those of every member of the cluster", .kind = FLAG_SWITCH },
    { 0 },
};

static const struct flag remove_flags[] = {
    { .name = "node", .value = "NODE", .help = "The member that has it, if not the one asked" },
    { 0 },
};

static const struct flag tunnels_flags[] = {
    { .name = "peer", .value = "PEER", .help = "Show only this peer's" },
    { 0 },
};

const struct command tunnels_commands[] = {
    { .name = "listeners add",
      .summary = "Open a local port that leads to a peer's service",
      .details = "The peer must export the service with --tunnel. Each connection goes to a "
                 "healthy instance, by weight, and is reset if there is none. The listener belongs "
                 "to the gateway that is asked, outlives restarts, and replaces any other on its "
                 "address.",
      .example = "peerstream listeners add --listen 127.0.0.1:5432 --service pg --peer hq,dr",
      .flags = { listen_flags, add_flags, format_flags, api_flags },
      .run = run_add },
    { .name = "listeners list",
      .summary = "Show each listener, and whether it can serve",
      .example = "peerstream listeners list",
      .flags = { list_flags, format_flags, api_flags },
      .run = run_list },
    { .name = "listeners remove",
      .summary = "Close a listener",
      .example = "peerstream listeners remove --listen 127.0.0.1:5432",
      .flags = { listen_flags, remove_flags, format_flags, api_flags },
      .run = run_remove },
    { .name = "tunnels list",
      .summary = "Show flows, bytes and failures, by peer and service",
      .details = "These are the counts of the gateway that is asked, since it started. Outbound "
                 "flows are those of its own clients, and inbound ones those of the peer's.",
      .example = "peerstream tunnels list --peer hq",
      .flags = { tunnels_flags, format_flags, api_flags },
      .run = run_tunnels },
    { 0 },
};
