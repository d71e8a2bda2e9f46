/* The commands that look at services. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/duration.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/entries.h"
#include "cli/output.h"

#define WATCH_WAIT MINUTE

static const struct flag source_flags[] = {
    { "peer", "PEER", .help = "Read what this peer exports to us, and not our own" },
    { 0 },
};

static const struct flag explain_flags[] = {
    { "peer", "PEER", "The peer", .required = true },
    { 0 },
};

/* The API reads an unknown peer as empty, and serves a lost peer's last known state. */
static bool check_source(struct invocation *cli, struct error *err)
{
    const char *peer = flag_text(cli, "peer");

    if (peer == NULL)
        return true;
    if (is_empty(peer))
        return misuse(cli, err, "--peer is empty; leave it out for our own services");
    const json_t *peering = api_get(cli, API_PATH(cli, "/v1/peering/{}", peer), err);
    const char *since = age_text(cli, json_field(peering, "StreamStatus"), "StaleSince");
    if (!is_empty(since))
        print_warning("the link to %s was lost %s; this is its last known state", peer, since);
    else if (peering != NULL && !streq(field_text(peering, "State"), "ACTIVE"))
        print_warning("the peering with %s is %s", peer, field_text(peering, "State"));
    return peering != NULL;
}

static void print_entries(struct invocation *cli, const json_t *entries)
{
    struct grid grid = { 0 };
    size_t index;
    json_t *entry;

    GRID_ROW(&grid, "SERVICE", "ID", "ADDRESS", "HEALTH", "NODE", "TAGS");
    json_array_foreach(entries, index, entry) {
        const json_t *service = json_field(entry, "Service");

        GRID_ROW(&grid, field_text(service, "Service"), field_text(service, "ID"),
                 entry_address(&cli->arena, entry), entry_health(entry),
                 field_text(json_field(entry, "Node"), "Node"),
                 joined_text(cli, json_field(service, "Tags")));
    }
    grid_print(&grid);
}

static bool run_list(struct invocation *cli, struct error *err)
{
    const char *peer = flag_text(cli, "peer");
    const json_t *entries =
        check_source(cli, err) ? api_get(cli, entries_path(cli, NULL, peer), err) : NULL;

    if (entries == NULL)
        return false;
    if (wants_json(cli))
        print_json(entries);
    else if (json_array_size(entries) > 0)
        print_entries(cli, entries);
    else if (peer != NULL)
        print_note("Nothing is imported from %s.", peer);
    else
        print_note("There are no services. Add one with \"peerstream services register\".");
    return true;
}

/* The entries by node and ID. A new reference. */
static json_t *by_instance(const json_t *entries)
{
    json_t *instances = json_object(), *entry;
    size_t index;

    json_array_foreach(entries, index, entry) {
        char *key = xasprintf("%s\n%s", field_text(json_field(entry, "Node"), "Node"),
                              field_text(json_field(entry, "Service"), "ID"));

        json_object_set(instances, key, entry);
        free(key);
    }
    return instances;
}

static void print_event(const char *event, const json_t *entry, bool with_health)
{
    struct arena arena = { 0 };

    print_line("%s  %-7s  %s  %s  on %s%s%s", date_text(clock_wall()).text, event,
               field_text(json_field(entry, "Service"), "ID"), entry_address(&arena, entry),
               field_text(json_field(entry, "Node"), "Node"), with_health ? "  " : "",
               with_health ? entry_health(entry) : "");
    arena_fini(&arena);
}

/* Not for a check's new output alone, which some give at every run. */
static bool reads_differently(const json_t *old, const json_t *now)
{
    return !json_equal(json_field(old, "Service"), json_field(now, "Service")) ||
           !streq(entry_host(old), entry_host(now)) || !streq(entry_health(old), entry_health(now));
}

static void print_changes(const json_t *old_entries, const json_t *entries)
{
    json_t *old = by_instance(old_entries), *now = by_instance(entries), *entry;
    const char *key;

    if (old_entries == NULL && json_object_size(now) == 0)
        print_note("There is no instance yet.");
    json_object_foreach(old, key, entry) {
        if (json_object_get(now, key) == NULL)
            print_event("removed", entry, false);
    }
    json_object_foreach(now, key, entry) {
        const json_t *before = json_object_get(old, key);

        if (before == NULL)
            print_event(old_entries == NULL ? "present" : "added", entry, true);
        else if (reads_differently(before, entry))
            print_event("changed", entry, true);
    }
    json_decref(old);
    json_decref(now);
}

struct watch {
    const char *path;
    json_t *entries; /* NULL before the first answer. */
    uint64_t index;
    bool json;
};

static bool await_change(struct invocation *cli, struct watch *watch, struct error *err)
{
    char *path = xasprintf("%s&index=%" PRIu64 "&wait=%s", watch->path, watch->index,
                           duration_text(WATCH_WAIT).text);
    const struct client_request request = { "GET", path, .timeout_ms = 2 * WATCH_WAIT };
    struct client_reply reply;
    bool ok = client_call(cli->client, &request, &reply, err);

    if (ok && !json_equal(reply.json, watch->entries)) {
        if (watch->json)
            print_json_line(reply.json);
        else
            print_changes(watch->entries, reply.json);
        json_decref(watch->entries);
        watch->entries = json_incref(reply.json);
    }
    watch->index = reply.index;
    client_reply_fini(&reply);
    free(path);
    return ok;
}

static bool run_watch(struct invocation *cli, struct error *err)
{
    struct watch watch = { entries_path(cli, cli->operands[0], flag_text(cli, "peer")),
                           .json = wants_json(cli) };
    bool ok = api_get(cli, watch.path, err) != NULL, lost = false;

    if (ok && !check_source(cli, err)) {
        if (err->kind != ERR_NOT_FOUND)
            return false;
        print_warning("%s", err->text); /* It may yet be paired. */
    }
    while (ok && fflush(stdout) == 0) {
        bool answered = await_change(cli, &watch, err);

        ok = answered || err->kind == ERR_UNAVAILABLE;
        if (ok && !answered && !lost)
            print_warning("%s; trying again", err->text);
        lost = !answered;
        if (ok && watch.index == 0) /* Without an index, the next call would not wait. */
            cli_pause(SECOND);
    }
    json_decref(watch.entries);
    return ok;
}

static void add_verdict(struct grid *grid, const char *label, const json_t *verdict)
{
    GRID_ROW(grid, label, json_is_true(json_field(verdict, "OK")) ? "yes" : "no",
             field_text(verdict, "Reason"));
}

static bool run_explain(struct invocation *cli, struct error *err)
{
    const char *peer = flag_text(cli, "peer"), *name = cli->operands[0];
    const json_t *report =
        api_get(cli, API_PATH(cli, "/v1/peering/{}/explain/{}", peer, name), err);
    struct grid grid = { 0 };

    if (report == NULL)
        return false;
    if (wants_json(cli)) {
        print_json(report);
        return true;
    }
    add_verdict(&grid, arena_printf(&cli->arena, "Reaches %s:", peer),
                json_field(report, "Export"));
    add_verdict(&grid, arena_printf(&cli->arena, "Comes from %s:", peer),
                json_field(report, "Import"));
    grid_print(&grid);
    return true;
}

const struct command services_commands[] = {
    {
        .name = "services list",
        .summary = "Show each instance with its address and health",
        .example = "peerstream services list --peer east",
        .flags = { source_flags, format_flags, api_flags },
        .run = run_list,
    },
    {
        .name = "services watch",
        .operands = "NAME",
        .min_operands = 1,
        .max_operands = 1,
        .summary = "Follow a service's instances as they change",
        .details =
            "Runs until it is interrupted, and outlasts a restart of the gateway. As JSON, each "
            "change is one line that lists all the instances.",
        .example = "peerstream services watch web --peer east",
        .flags = { source_flags, format_flags, api_flags },
        .run = run_watch,
    },
    {
        .name = "services explain",
        .operands = "NAME",
        .min_operands = 1,
        .max_operands = 1,
        .summary = "Tell why a service does or does not cross a peering",
        .example = "peerstream services explain web --peer west",
        .flags = { explain_flags, format_flags, api_flags },
        .run = run_explain,
    },
    { 0 },
};
