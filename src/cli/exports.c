/* The commands that edit the exported-services entry. */
#include "cli/exports.h"

#include <strings.h>

#include "base/id.h"
#include "base/text.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/entries.h"
#include "cli/output.h"
#include "config/definitions.h"

#define ENTRY_PATH "/v1/config/exported-services/default?consistent"
#define MOST_ATTEMPTS 100
#define SEE_ENTRY "see \"peerstream config read\""

static const struct flag export_flags[] = {
    { "name", "NAME", "The service, several with commas, or '*' for all", FLAG_LIST,
      .required = true },
    { "consumer-peers", "A,B", "Peers by name, by a prefix such as 'edge-*', or '*'", FLAG_LIST,
      .required = true },
    { "from-peer", "PEER", .help = "Pass on what this peer, or 'edge-*', exports to us" },
    { "tunnel", .help = "Let them connect to it through the link; =false withdraws that",
      .kind = FLAG_SWITCH },
    { "proxy-protocol", .help = "Begin each such connection with a PROXY header of version 2",
      .kind = FLAG_SWITCH },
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

/* What the flags of export and unexport ask for, and what came of it. */
struct exports_change {
    struct invocation *cli;
    char **names, **peers;
    size_t name_count, peer_count;
    const char *from_peer; /* "" for our own services. */

    struct grant_edit *edits;
    size_t edit_count;
    const Stored__Exports *after;
};

/* Fills in the edits, given the entry's present grants. */
typedef bool edit_fn(struct exports_change *change, const struct map *grants, struct error *err);

static struct exports_change change_of(struct invocation *cli)
{
    struct exports_change change = {
        .cli = cli,
        .from_peer = flag_is_given(cli, "from-peer") ? flag_text(cli, "from-peer") : "",
    };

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

static void add_edit(struct exports_change *change, struct grant grant, bool remove)
{
    change->edits =
        arena_grow(&change->cli->arena, change->edits, change->edit_count, sizeof(*change->edits));
    change->edits[change->edit_count++] = (struct grant_edit){ grant, remove };
}

static bool make_edits(struct exports_change *change, const json_t *entry, edit_fn *edit,
                       struct error *err)
{
    struct arena *arena = &change->cli->arena;
    struct reader reader = { .arena = arena, .err = err };
    struct map grants = { 0 };
    Stored__Exports *before;

    if (!exports_definition_read(&reader, entry, &before))
        return failure_in(err, "the gateway's exports");
    exports_grants(arena, before, &grants);
    change->edit_count = 0;

    bool ok = edit(change, &grants, err);
    change->after = exports_edit(arena, before, change->edits, change->edit_count);
    map_fini(&grants, NULL);
    return ok;
}

/* Writes the entry back only if nobody else has meanwhile, and otherwise starts over. */
static bool edit_entry(struct exports_change *change, edit_fn *edit, struct error *err)
{
    struct invocation *cli = change->cli;

    for (uint64_t attempt = 1; attempt <= MOST_ATTEMPTS; attempt++) {
        const json_t *entry = read_exports_entry(cli, err);

        if (entry == NULL || !make_edits(change, entry, edit, err))
            return false;
        if (change->edit_count == 0)
            return true;

        const char *path = arena_printf(&cli->arena, "/v1/config?cas=%" JSON_INTEGER_FORMAT,
                                        json_integer_value(json_field(entry, "ModifyIndex")));
        const json_t *written =
            api_send(cli, "PUT", path, exports_definition_json(change->after), err);
        if (!json_is_false(written))
            return written != NULL;
        cli_pause((int64_t)random_below(10 * attempt));
    }
    return failure(err, ERR_CONFLICT, "others keep changing the exports; try again");
}

static bool is_unknown_peer(struct invocation *cli, const char *peer)
{
    struct error err;

    return !pattern_is_wild(peer) &&
           api_get(cli, API_PATH(cli, "/v1/peering/{}", peer), &err) == NULL &&
           err.kind == ERR_NOT_FOUND;
}

static bool warn_about_peer(struct invocation *cli, const char *peer)
{
    bool is_unknown = is_unknown_peer(cli, peer);

    if (is_unknown)
        print_warning("%s", warning_of_no_peer(&cli->arena, peer));
    return is_unknown;
}

void warn_about_loopback(struct invocation *cli, const Stored__Exports *exports,
                         const json_t *entries)
{
    const char *warning = NULL;

    for (size_t i = 0; i < json_array_size(entries) && warning == NULL; i++) {
        const json_t *entry = json_array_get(entries, i), *service = json_field(entry, "Service");

        if (json_field(json_field(service, "TaggedAddresses"), "wan") == NULL)
            warning = warning_of_loopback(
                &cli->arena, exports, field_text(service, "Service"), field_text(service, "ID"),
                entry_host(entry), (unsigned)json_integer_value(json_field(service, "Port")));
    }
    if (warning != NULL)
        print_warning("%s", warning);
}

/* Its health entries, or NULL if they cannot be read. */
static const json_t *entries_of(const struct exports_change *change, const char *name)
{
    const char *service = streq(name, EVERY_SERVICE) ? NULL : name;
    struct error unused;

    return api_get(change->cli, exportable_path(change->cli, service, change->from_peer), &unused);
}

static bool is_unknown_service(const char *name, const json_t *entries)
{
    return entries != NULL && json_array_size(entries) == 0 && !streq(name, EVERY_SERVICE);
}

static const char *joined(struct invocation *cli, char **items, size_t count)
{
    return joined_text(cli, cli_keep(cli, json_of_strings(items, count)));
}

/* "web", or "web from hq". */
static const char *subject_text(const struct exports_change *change, const char *names)
{
    return arena_printf(&change->cli->arena, "%s%s%s", names,
                        is_empty(change->from_peer) ? "" : " from ", change->from_peer);
}

static bool overlap(const char *pattern, const char *other)
{
    return pattern_matches(pattern, other) || pattern_matches(other, pattern);
}

static bool concerns(const struct exports_change *change, const struct grant *grant)
{
    if (is_empty(grant->from_peer) != is_empty(change->from_peer) ||
        !overlap(grant->from_peer, change->from_peer))
        return false;
    for (size_t i = 0; i < change->peer_count; i++) {
        if (overlap(grant->consumer, change->peers[i]))
            return true;
    }
    return change->peer_count == 0;
}

/* Whoever withdraws a right must not be left believing that it is gone while another grant gives
 * it. `owner` is NULL for the entry. */
static bool check_grant(const struct exports_change *change, const struct grant *grant,
                        const char *owner, const char *name, struct error *err)
{
    const char *how = grant->tunnel ? " with --tunnel" : "";

    if (streq(grant->service, EVERY_SERVICE) || strcasecmp(grant->service, name) == 0) {
        if (owner != NULL)
            return failure(err, ERR_CONFLICT,
                           "%s is still exported to '%s'%s by %s; change it there", name,
                           grant->consumer, how, owner);
        return failure(err, ERR_CONFLICT,
                       "%s is still covered by the export of '%s' to '%s'%s; unexport that, and "
                       "export by name what should stay",
                       name, grant->service, grant->consumer, how);
    }
    if (!streq(name, EVERY_SERVICE))
        return true;
    if (change->edit_count == 0)
        return failure(err, ERR_CONFLICT,
                       "there is no export of '%s' itself, and %s is exported to '%s' by name; "
                       "unexport each by its name",
                       name, grant->service, grant->consumer);
    print_warning("%s is still exported to '%s'%s by name", grant->service, grant->consumer, how);
    return true;
}

static bool check_exports(const struct exports_change *change, const Stored__Exports *exports,
                          const char *owner, bool only_tunnels, struct error *err)
{
    struct map grants = { 0 };
    const struct grant *grant;
    bool ok = true;

    exports_grants(&change->cli->arena, exports, &grants);
    MAP_FOREACH(&grants, grant) {
        if (!concerns(change, grant) || (only_tunnels && !grant->tunnel))
            continue;
        for (size_t i = 0; ok && i < change->name_count; i++)
            ok = check_grant(change, grant, owner, change->names[i], err);
    }
    map_fini(&grants, NULL);
    return ok;
}

static bool check_withdrawn(const struct exports_change *change, bool only_tunnels,
                            struct error *err)
{
    struct reader reader = { .arena = &change->cli->arena, .err = err };
    const json_t *parts = api_get(change->cli, "/v1/exported-services/parts", err);
    Stored__Exports *exports;
    size_t index;
    json_t *part;

    if (parts == NULL && err->kind != ERR_NOT_FOUND) /* An older gateway has none. */
        return false;
    json_array_foreach(parts, index, part) {
        if (!exports_definition_read(&reader, json_field(part, "Exports"), &exports) ||
            !check_exports(change, exports, field_text(part, "Owner"), only_tunnels, err))
            return false;
    }
    return check_exports(change, change->after, NULL, only_tunnels, err);
}

/* A right whose flag is not given stays as it is. */
static bool add_grant(struct exports_change *change, const struct map *grants, struct grant grant,
                      struct error *err)
{
    struct invocation *cli = change->cli;
    const struct grant *present = map_get(grants, grant_key(&cli->arena, &grant));

    grant.tunnel = flag_is_given(cli, "tunnel") ? flag_is_on(cli, "tunnel")
                                                : present != NULL && present->tunnel;
    grant.proxy_protocol = flag_is_given(cli, "proxy-protocol")
                               ? flag_is_on(cli, "proxy-protocol")
                               : grant.tunnel && present != NULL && present->proxy_protocol;
    if (grant.proxy_protocol && !grant.tunnel)
        return misuse(cli, err, "--proxy-protocol needs --tunnel, which sends that header");
    if (present == NULL || present->tunnel != grant.tunnel ||
        present->proxy_protocol != grant.proxy_protocol)
        add_edit(change, grant, false);
    return true;
}

static bool add_grants(struct exports_change *change, const struct map *grants, struct error *err)
{
    for (size_t i = 0; i < change->name_count; i++) {
        for (size_t j = 0; j < change->peer_count; j++) {
            struct grant grant = { .service = change->names[i],
                                   .from_peer = change->from_peer,
                                   .consumer = change->peers[j] };

            if (!add_grant(change, grants, grant, err))
                return false;
        }
    }
    return true;
}

static void warn_about_export(const struct exports_change *change)
{
    struct invocation *cli = change->cli;

    for (size_t i = 0; i < change->peer_count; i++)
        warn_about_peer(cli, change->peers[i]);
    if (!is_empty(change->from_peer) && warn_about_peer(cli, change->from_peer))
        return;
    for (size_t i = 0; i < change->name_count; i++) {
        const json_t *entries = entries_of(change, change->names[i]);

        if (is_unknown_service(change->names[i], entries))
            print_warning("there is no service named %s yet; the export takes effect once there is",
                          subject_text(change, change->names[i]));
        if (!flag_is_on(cli, "tunnel") && is_empty(change->from_peer))
            warn_about_loopback(cli, change->after, entries);
    }
}

static bool is_turned_off(const struct invocation *cli, const char *flag)
{
    return flag_is_given(cli, flag) && !flag_is_on(cli, flag);
}

static const char *rights_text(const struct invocation *cli)
{
    if (is_turned_off(cli, "tunnel"))
        return ", without a tunnel or a PROXY header";
    if (flag_is_on(cli, "proxy-protocol"))
        return ", with a tunnel and a PROXY header";
    if (is_turned_off(cli, "proxy-protocol"))
        return flag_is_on(cli, "tunnel") ? ", with a tunnel but no PROXY header"
                                         : ", without a PROXY header";
    return flag_is_on(cli, "tunnel") ? ", with a tunnel" : "";
}

static bool run_export(struct invocation *cli, struct error *err)
{
    struct exports_change change = change_of(cli);
    bool closes = is_turned_off(cli, "tunnel");

    if (!edit_entry(&change, add_grants, err) || (closes && !check_withdrawn(&change, true, err)))
        return false;
    print_line("Exported %s to %s%s",
               subject_text(&change, joined(cli, change.names, change.name_count)),
               joined(cli, change.peers, change.peer_count), rights_text(cli));
    warn_about_export(&change);
    return true;
}

static bool is_among(char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(names[i], name) == 0)
            return true;
    }
    return false;
}

static bool remove_grants(struct exports_change *change, const struct map *grants,
                          struct error *err UNUSED)
{
    const struct grant *grant;

    MAP_FOREACH(grants, grant) {
        if (streq(grant->from_peer, change->from_peer) &&
            is_among(change->names, change->name_count, grant->service) &&
            (change->peer_count == 0 ||
             is_among(change->peers, change->peer_count, grant->consumer)))
            add_edit(change, *grant, true);
    }
    return true;
}

/* The consumers from which this service was withdrawn. */
static char **withdrawn_from(const struct exports_change *change, const char *name, size_t *count)
{
    char **consumers = ARENA_ARRAY(&change->cli->arena, char *, change->edit_count);

    *count = 0;
    for (size_t i = 0; i < change->edit_count; i++) {
        if (strcasecmp(change->edits[i].grant.service, name) == 0)
            consumers[(*count)++] = (char *)change->edits[i].grant.consumer;
    }
    return consumers;
}

/* Withdrawing twice is no fault. A name that means nothing here is, since what was meant stays. */
static bool report_withdrawal(const struct exports_change *change, const char *name,
                              struct error *err)
{
    struct invocation *cli = change->cli;
    const char *subject = subject_text(change, name);
    size_t count;
    char **consumers = withdrawn_from(change, name, &count);
    bool ok = true;

    if (count == 0 && !is_empty(change->from_peer) && is_unknown_peer(cli, change->from_peer))
        return failure(err, ERR_NOT_FOUND,
                       "there was no export of %s, which is not a peer's name; " SEE_ENTRY,
                       subject);
    if (count > 0)
        print_line("No longer exporting %s to %s", subject,
                   change->peer_count > 0 ? joined(cli, consumers, count) : "any peer");
    else if (change->peer_count == 0)
        print_warning("there was no export of %s to any peer; " SEE_ENTRY, subject);
    for (size_t i = 0; i < change->peer_count; i++) {
        const char *peer = change->peers[i];

        if (is_among(consumers, count, peer))
            continue;
        if (pattern_is_wild(peer) || is_unknown_peer(cli, peer))
            ok = failure(err, ERR_NOT_FOUND,
                         "there was no export of %s to %s, which is not a peer's name; " SEE_ENTRY,
                         subject, peer);
        else if (is_unknown_service(name, entries_of(change, name)))
            ok =
                failure(err, ERR_NOT_FOUND,
                        "there was no export of %s to %s, and there is no such service; " SEE_ENTRY,
                        subject, peer);
        else
            print_warning("there was no export of %s to %s; " SEE_ENTRY, subject, peer);
    }
    return ok;
}

static bool run_unexport(struct invocation *cli, struct error *err)
{
    struct exports_change change = change_of(cli);
    struct error mistake;
    bool understood = true;

    if (flag_is_given(cli, "consumer-peers") && change.peer_count == 0)
        return misuse(cli, err, "--consumer-peers is empty; leave it out to mean all of them");
    if (!edit_entry(&change, remove_grants, err) || !check_withdrawn(&change, false, err))
        return false;
    for (size_t i = 0; i < change.name_count; i++)
        understood &= report_withdrawal(&change, change.names[i], &mistake);
    if (!understood)
        *err = mistake;
    return understood;
}

const struct command exports_commands[] = {
    {
        .name = "services export",
        .summary = "Let peers see a service, or reach it",
        .details =
            "Adds to what is exported already. The service and the peers need not exist yet. "
            "Exporting again without --tunnel keeps a tunnel that those peers have.",
        .example = "peerstream services export --name web --consumer-peers west\n"
                   "peerstream services export --name pg --consumer-peers 'shop-*' --tunnel\n"
                   "peerstream services export --name '*' --from-peer hq --consumer-peers 'edge-*'",
        .flags = { export_flags, api_flags },
        .run = run_export,
    },
    {
        .name = "services unexport",
        .summary = "Withdraw a service from peers",
        .details = "Exits with 1 if a pattern still exports it to one of them, or if a peer that "
                   "you name had no such export and does not exist. The name '*' "
                   "withdraws the export of '*', and leaves those by name.",
        .example = "peerstream services unexport --name web --consumer-peers west",
        .flags = { unexport_flags, api_flags },
        .run = run_unexport,
    },
    { 0 },
};
