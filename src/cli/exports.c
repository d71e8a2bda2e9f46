/* The commands that edit the exported-services entry. */
#include "cli/exports.h"

#include "base/address.h"
#include "base/id.h"
#include "base/text.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/entries.h"
#include "cli/output.h"
#include "config/definitions.h"

#define ENTRY_PATH "/v1/config/exported-services/default?consistent"
#define MOST_ATTEMPTS 100

static const struct flag export_flags[] = {
    { "name", "NAME", "The service, several with commas, or '*' for all", FLAG_LIST,
      .required = true },
    { "consumer-peers", "A,B", "Peers by name, by a prefix such as 'edge-*', or '*'", FLAG_LIST,
      .required = true },
    { "from-peer", "PEER", .help = "Pass on the service that this peer exports to us" },
    { 0 },
};

static const struct flag unexport_flags[] = {
    { "name", "NAME", "The service, several with commas, or '*', as it was exported", FLAG_LIST,
      .required = true },
    { "consumer-peers", "A,B", "The peers, as they were given (default: all of them)",
      .kind = FLAG_LIST },
    { "from-peer", "PEER", .help = "The peer that it was passed on from" },
    { 0 },
};

/* What the flags of export and unexport ask for. */
struct change {
    char **names, **peers;
    size_t name_count, peer_count;
    const char *from_peer; /* "" for our own services. */
    json_t *services;      /* The entry's list, once the change is made. */
    bool altered;
};

static struct change change_of(const struct invocation *cli)
{
    struct change change = { .from_peer = flag_is_given(cli, "from-peer")
                                              ? flag_text(cli, "from-peer")
                                              : "" };

    change.names = flag_list(cli, "name", &change.name_count);
    change.peers = flag_list(cli, "consumer-peers", &change.peer_count);
    return change;
}

json_t *read_exports_entry(struct invocation *cli, struct error *err)
{
    static const Stored__Exports none = STORED__EXPORTS__INIT;
    json_t *entry = api_get(cli, ENTRY_PATH, err);

    if (entry == NULL && err->kind == ERR_NOT_FOUND)
        entry = cli_keep(cli, exports_definition_json(&none));
    return entry;
}

static bool is_export_of(const json_t *export, const char *name, const char *from_peer)
{
    return streq(field_text(export, "Name"), name) &&
           streq(field_text(export, "FromPeer"), from_peer);
}

static bool has_consumer(const json_t *consumers, const char *peer)
{
    size_t index;
    json_t *consumer;

    json_array_foreach(consumers, index, consumer) {
        if (streq(field_text(consumer, "Peer"), peer))
            return true;
    }
    return false;
}

static void add_export(struct change *change, const char *name)
{
    json_t *consumers = NULL, *export;
    size_t index;

    json_array_foreach(change->services, index, export) {
        if (consumers == NULL && is_export_of(export, name, change->from_peer))
            consumers = json_field(export, "Consumers");
    }
    if (consumers == NULL) {
        consumers = json_array();
        json_array_append_new(change->services,
                              json_pack("{ss ss* so}", "Name", name, "FromPeer",
                                        is_empty(change->from_peer) ? NULL : change->from_peer,
                                        "Consumers", consumers));
    }
    for (size_t i = 0; i < change->peer_count; i++) {
        if (!has_consumer(consumers, change->peers[i])) {
            json_array_append_new(consumers, json_pack("{ss}", "Peer", change->peers[i]));
            change->altered = true;
        }
    }
}

static bool names_peer(const struct change *change, const char *peer)
{
    for (size_t i = 0; i < change->peer_count; i++) {
        if (streq(change->peers[i], peer))
            return true;
    }
    return change->peer_count == 0;
}

static void remove_export(struct change *change, const char *name)
{
    for (size_t i = json_array_size(change->services); i-- > 0;) {
        const json_t *export = json_array_get(change->services, i);
        json_t *consumers = json_field(export, "Consumers");

        if (!is_export_of(export, name, change->from_peer))
            continue;
        for (size_t j = json_array_size(consumers); j-- > 0;) {
            if (names_peer(change, field_text(json_array_get(consumers, j), "Peer")))
                change->altered |= json_array_remove(consumers, j) == 0;
        }
        if (json_array_size(consumers) == 0)
            change->altered |= json_array_remove(change->services, i) == 0;
    }
}

/* Writes the entry back only if nobody else has meanwhile, and otherwise starts over. */
static bool edit_entry(struct invocation *cli, struct change *change,
                       void (*edit)(struct change *change, const char *name), struct error *err)
{
    for (uint64_t attempt = 1; attempt <= MOST_ATTEMPTS; attempt++) {
        json_t *entry = read_exports_entry(cli, err);

        if (entry == NULL)
            return false;
        if (json_field(entry, "Services") == NULL)
            json_object_set_new(entry, "Services", json_array());
        change->services = json_field(entry, "Services");
        change->altered = false;
        for (size_t i = 0; i < change->name_count; i++)
            edit(change, change->names[i]);
        if (!change->altered)
            return true;

        const char *path = arena_printf(&cli->arena, "/v1/config?cas=%" JSON_INTEGER_FORMAT,
                                        json_integer_value(json_field(entry, "ModifyIndex")));
        const json_t *written = api_send(cli, "PUT", path, json_incref(entry), err);
        if (!json_is_false(written))
            return written != NULL;
        cli_pause((int64_t)random_below(10 * attempt));
    }
    return failure(err, ERR_CONFLICT, "others keep changing the exports; try again");
}

void warn_of_no_peer(const char *peer)
{
    print_warning("there is no peer named %s yet; the export takes effect once there is", peer);
}

static bool warn_about_peer(struct invocation *cli, const char *peer)
{
    struct error err;

    if (pattern_is_wild(peer) ||
        api_get(cli, API_PATH(cli, "/v1/peering/{}", peer), &err) != NULL ||
        err.kind != ERR_NOT_FOUND)
        return false;
    warn_of_no_peer(peer);
    return true;
}

bool warn_about_loopback(struct invocation *cli, const json_t *entry)
{
    const json_t *service = json_field(entry, "Service");

    if (!host_is_loopback(entry_host(entry)) ||
        json_field(json_field(service, "TaggedAddresses"), "wan") != NULL)
        return false;
    print_warning("%s is at the loopback address %s, which other machines cannot reach",
                  field_text(service, "ID"), entry_address(&cli->arena, entry));
    return true;
}

static void warn_about_service(struct invocation *cli, const char *name, const char *from_peer)
{
    bool all = streq(name, "*");
    struct error unused;
    const json_t *entries = api_get(cli, entries_path(cli, all ? NULL : name, from_peer), &unused);
    size_t index;
    json_t *entry;

    if (entries != NULL && json_array_size(entries) == 0 && !all)
        print_warning("there is no service named %s%s%s yet; the export takes effect once there is",
                      name, is_empty(from_peer) ? "" : " from ", from_peer);
    json_array_foreach(entries, index, entry) {
        if (warn_about_loopback(cli, entry))
            return;
    }
}

static const char *joined(struct invocation *cli, char **items, size_t count)
{
    return joined_text(cli, cli_keep(cli, json_of_strings(items, count)));
}

/* "web, db", or "web from hq". */
static const char *subject_text(struct invocation *cli, const struct change *change)
{
    return arena_printf(&cli->arena, "%s%s%s", joined(cli, change->names, change->name_count),
                        is_empty(change->from_peer) ? "" : " from ", change->from_peer);
}

static bool run_export(struct invocation *cli, struct error *err)
{
    struct change change = change_of(cli);

    if (!edit_entry(cli, &change, add_export, err))
        return false;
    print_line("Exported %s to %s", subject_text(cli, &change),
               joined(cli, change.peers, change.peer_count));
    for (size_t i = 0; i < change.peer_count; i++)
        warn_about_peer(cli, change.peers[i]);
    if (!is_empty(change.from_peer) && warn_about_peer(cli, change.from_peer))
        return true;
    for (size_t i = 0; i < change.name_count; i++)
        warn_about_service(cli, change.names[i], change.from_peer);
    return true;
}

static bool overlaps_peers(const struct change *change, const char *consumer)
{
    for (size_t i = 0; i < change->peer_count; i++) {
        if (pattern_matches(consumer, change->peers[i]) ||
            pattern_matches(change->peers[i], consumer))
            return true;
    }
    return change->peer_count == 0;
}

/* The first of an export's consumers that the change is about, or NULL. */
static const char *affected_consumer(const struct change *change, const json_t *export)
{
    size_t index;
    json_t *consumer;

    json_array_foreach(json_field(export, "Consumers"), index, consumer) {
        if (overlaps_peers(change, field_text(consumer, "Peer")))
            return field_text(consumer, "Peer");
    }
    return NULL;
}

/* Whoever withdraws a service must not be left believing that it is hidden while it is not. */
static bool check_withdrawn(const struct change *change, const char *name, struct error *err)
{
    size_t index;
    json_t *export;

    json_array_foreach(change->services, index, export) {
        const char *exported = field_text(export, "Name");
        const char *consumer = affected_consumer(change, export);

        if (consumer == NULL || !streq(field_text(export, "FromPeer"), change->from_peer))
            continue;
        if (pattern_matches(exported, name))
            return failure(err, ERR_CONFLICT,
                           "%s is still covered by the export of '%s' to '%s'; unexport that, "
                           "and export by name what should stay",
                           name, exported, consumer);
        if (!pattern_matches(name, exported))
            continue;
        if (!change->altered)
            return failure(err, ERR_CONFLICT,
                           "there is no export of '%s' itself, and %s is exported to '%s' by name; "
                           "unexport each by its name",
                           name, exported, consumer);
        print_warning("%s is still exported to '%s' by name", exported, consumer);
    }
    return true;
}

static bool run_unexport(struct invocation *cli, struct error *err)
{
    struct change change = change_of(cli);
    const char *names = subject_text(cli, &change);
    const char *peers =
        change.peer_count > 0 ? joined(cli, change.peers, change.peer_count) : "any peer";

    if (flag_is_given(cli, "consumer-peers") && change.peer_count == 0)
        return misuse(cli, err, "--consumer-peers is empty; leave it out to mean all of them");
    if (!edit_entry(cli, &change, remove_export, err))
        return false;
    for (size_t i = 0; i < change.name_count; i++) {
        if (!check_withdrawn(&change, change.names[i], err))
            return false;
    }
    if (change.altered)
        print_line("No longer exporting %s to %s", names, peers);
    else
        print_warning("there was no export of %s to %s; see \"peerstream config read\"", names,
                      peers);
    return true;
}

const struct command exports_commands[] = {
    {
        .name = "services export",
        .summary = "Let peers see a service",
        .details =
            "Adds to what is exported already. The service and the peers need not exist yet.",
        .example = "peerstream services export --name web --consumer-peers west\n"
                   "peerstream services export --name '*' --from-peer hq --consumer-peers 'edge-*'",
        .flags = { export_flags, api_flags },
        .run = run_export,
    },
    {
        .name = "services unexport",
        .summary = "Withdraw a service from peers",
        .details = "Exits with 1 if a pattern still exports it to one of them. The name '*' "
                   "withdraws the export of '*', and leaves those by name.",
        .example = "peerstream services unexport --name web --consumer-peers west",
        .flags = { unexport_flags, api_flags },
        .run = run_unexport,
    },
    { 0 },
};
