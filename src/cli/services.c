/* The commands that look at services. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/json_splitter.h"
#include "base/text.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/entries.h"
#include "cli/output.h"

#define WATCH_WAIT MINUTE

static const struct flag source_flags[] = {
    { "peer", "PEER", .help = "Read the imports of this peer, or of all that match PREFIX*" },
    { 0 },
};

static const struct flag explain_flags[] = {
    { "peer", "PEER", "The peer", .required = true },
    { 0 },
};

static bool reads_many_peers(const struct invocation *cli)
{
    return flag_text(cli, "peer") != NULL && pattern_is_wild(flag_text(cli, "peer"));
}

static bool check_many_sources(struct invocation *cli, const char *pattern, struct error *err)
{
    const json_t *peerings =
        api_get(cli, API_PATH(cli, "/v1/peerings?brief&name={}", pattern), err);
    const json_t *peering;
    size_t index, inactive = 0;

    json_array_foreach(peerings, index, peering)
        inactive += !streq(field_text(peering, "State"), "ACTIVE");
    if (inactive > 0)
        print_warning("%zu of these %zu peerings are not active, and show their last known state; "
                      "see \"peerstream peering list\"",
                      inactive, json_array_size(peerings));
    return peerings != NULL;
}

/* The API reads an unknown peer as empty, and serves a lost peer's last known state. */
static bool check_source(struct invocation *cli, struct error *err)
{
    const char *peer = flag_text(cli, "peer");

    if (peer == NULL)
        return true;
    if (is_empty(peer))
        return misuse(cli, err, "--peer is empty; leave it out for our own services");
    if (reads_many_peers(cli))
        return check_many_sources(cli, peer, err);
    const json_t *peering = api_get(cli, API_PATH(cli, "/v1/peering/{}", peer), err);
    const char *since = age_text(cli, json_field(peering, "StreamStatus"), "StaleSince");
    if (!is_empty(since))
        print_warning("the link to %s was lost %s; this is its last known state", peer, since);
    else if (peering != NULL && !streq(field_text(peering, "State"), "ACTIVE"))
        print_warning("the peering with %s is %s", peer, field_text(peering, "State"));
    return peering != NULL;
}

/* "NODE", or "NODE at PEER" for an import whose peer the command line has not named. */
static const char *place_text(const struct invocation *cli, struct arena *arena,
                              const json_t *entry)
{
    const char *node = field_text(json_field(entry, "Node"), "Node");
    const char *peer = field_text(json_field(entry, "Service"), "PeerName");
    bool is_named = flag_text(cli, "peer") != NULL && !reads_many_peers(cli);

    return is_empty(peer) || is_named ? node : arena_printf(arena, "%s at %s", node, peer);
}

/* A reply is taken an entry at a time, since the tree of a long one would take a gigabyte. */
struct entry_stream {
    struct invocation *cli;
    struct json_splitter splitter;
    struct grid grid;
    size_t count;
    bool is_broken;
};

static void add_row(struct invocation *cli, struct grid *grid, const json_t *entry)
{
    const json_t *service = json_field(entry, "Service");

    if (grid->count == 0)
        GRID_ROW(grid, "SERVICE", "ID", "ADDRESS", "HEALTH", "NODE", "TAGS");
    GRID_ROW(grid, field_text(service, "Service"), field_text(service, "ID"),
             entry_address(&cli->arena, entry), entry_health(entry),
             place_text(cli, &cli->arena, entry), joined_text(cli, json_field(service, "Tags")));
}

static void take_entries(void *arg, struct bytes data)
{
    struct entry_stream *stream = arg;
    struct error err;
    json_t *entry;

    if (stream->is_broken)
        return;
    json_splitter_add(&stream->splitter, data);
    while (json_splitter_next(&stream->splitter, &entry, &err)) {
        if (entry == NULL)
            return;
        if (wants_json(stream->cli))
            print_json_item(entry, stream->count);
        else
            add_row(stream->cli, &stream->grid, entry);
        stream->count++;
        json_decref(entry);
    }
    stream->is_broken = true;
}

static bool read_entries(struct entry_stream *stream, struct error *err)
{
    const struct client_request request = {
        "GET", entries_path(stream->cli, NULL, flag_text(stream->cli, "peer")),
        .on_data = take_entries, .data_arg = stream
    };
    struct client_reply reply;
    bool answered = api_call(stream->cli, &request, &reply, err);

    client_reply_fini(&reply);
    if (!answered)
        return false;

    json_t *envelope = json_parse(buffer_bytes(&stream->splitter.envelope), err);
    bool is_whole = !stream->is_broken && json_is_array(envelope);
    json_decref(envelope);
    return is_whole ||
           failure(err, ERR_INVALID, "the answer is no list of services; check --http-addr");
}

static bool run_list(struct invocation *cli, struct error *err)
{
    const char *peer = flag_text(cli, "peer");
    struct entry_stream stream = { .cli = cli, .splitter.layout = SPLIT_ARRAY };
    bool ok = check_source(cli, err) && read_entries(&stream, err);

    json_splitter_fini(&stream.splitter);
    grid_print(&stream.grid);
    if (!ok)
        return false;
    if (wants_json(cli))
        print_json_items_end(stream.count);
    else if (stream.count == 0 && peer != NULL)
        print_note("Nothing is imported from %s.", peer);
    else if (stream.count == 0)
        print_note("There are no services. Add one with \"peerstream services register\".");
    return true;
}

/* The entries by peer, node and ID. A new reference. */
static json_t *by_instance(const json_t *entries)
{
    json_t *instances = json_object(), *entry;
    size_t index;

    json_array_foreach(entries, index, entry) {
        const json_t *service = json_field(entry, "Service");
        char *key =
            xasprintf("%s\n%s\n%s", field_text(service, "PeerName"),
                      field_text(json_field(entry, "Node"), "Node"), field_text(service, "ID"));

        json_object_set(instances, key, entry);
        free(key);
    }
    return instances;
}

static void print_event(const struct invocation *cli, const char *event, const json_t *entry,
                        bool with_health)
{
    struct arena arena = { 0 };

    print_line("%s  %-7s  %s  %s  on %s%s%s", date_text(clock_wall()).text, event,
               field_text(json_field(entry, "Service"), "ID"), entry_address(&arena, entry),
               place_text(cli, &arena, entry), with_health ? "  " : "",
               with_health ? entry_health(entry) : "");
    arena_fini(&arena);
}

/* Not for a check's new output alone, which some give at every run. */
static bool reads_differently(const json_t *old, const json_t *now)
{
    return !json_equal(json_field(old, "Service"), json_field(now, "Service")) ||
           !streq(entry_host(old), entry_host(now)) || !streq(entry_health(old), entry_health(now));
}

static void print_changes(const struct invocation *cli, const json_t *old_entries,
                          const json_t *entries)
{
    json_t *old = by_instance(old_entries), *now = by_instance(entries), *entry;
    const char *key;

    if (old_entries == NULL && json_object_size(now) == 0)
        print_note("There is no instance yet.");
    json_object_foreach(old, key, entry) {
        if (json_object_get(now, key) == NULL)
            print_event(cli, "removed", entry, false);
    }
    json_object_foreach(now, key, entry) {
        const json_t *before = json_object_get(old, key);

        if (before == NULL)
            print_event(cli, old_entries == NULL ? "present" : "added", entry, true);
        else if (reads_differently(before, entry))
            print_event(cli, "changed", entry, true);
    }
    json_decref(old);
    json_decref(now);
}

struct service_watch {
    const char *path;
    json_t *entries; /* NULL before the first answer. */
    uint64_t index;
    bool json;
};

static bool await_change(struct invocation *cli, struct service_watch *watch, struct error *err)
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
            print_changes(cli, watch->entries, reply.json);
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
    struct service_watch watch = { entries_path(cli, cli->operands[0], flag_text(cli, "peer")),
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
    if (json_field(verdict, "Tunnel") != NULL)
        add_verdict(grid, "  by tunnel:", json_field(verdict, "Tunnel"));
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
