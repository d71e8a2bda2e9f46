#include "cli/plan.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "config/config.h"
#include "provision/list.h"

#define MAX_FILE (4 * MIB)
#define PLAN_TIMEOUT (2 * MINUTE)

enum {
    NAMES_SHOWN = 10
};

const struct flag owner_flags[] = {
    { "owner", "NAME", .help = "Whose files these are; only what that owner applied is removed" },
    { 0 },
};

static bool add_file(struct arena *arena, Peerstream__V1__DesiredState *desired, const char *path,
                     struct error *err)
{
    Peerstream__V1__File *file = ARENA_NEW(arena, Peerstream__V1__File);
    struct buffer text = { 0 };
    char name[512];
    bool ok = file_read(path, MAX_FILE, &text, err);

    if (ok && !text_is_valid(buffer_bytes(&text)))
        ok = failure(err, ERR_INVALID, "%s is not text in UTF-8; save it as that", path);
    if (ok) {
        peerstream__v1__file__init(file);
        file->name = arena_strdup(
            arena, streq(path, "-") ? "standard input" : text_printable(name, sizeof(name), path));
        file->text = arena_strdup(arena, text.len > 0 ? (const char *)text.data : "");
        LIST_ADD(arena, desired, files, file);
    }
    buffer_fini(&text);
    return ok;
}

static bool add_operand(struct arena *arena, Peerstream__V1__DesiredState *desired,
                        const char *path, struct error *err)
{
    struct dirent **entries;
    int count =
        streq(path, "-") ? -1 : scandir(path, &entries, config_is_definition_file, alphasort);
    bool ok = count != 0 || failure(err, ERR_INVALID, "%s holds no .json or .hcl file", path);

    if (count < 0)
        return add_file(arena, desired, path, err);

    const char *slash = text_has_suffix(path, "/") ? "" : "/";
    for (int i = 0; i < count; i++) {
        const char *file = arena_printf(arena, "%s%s%s", path, slash, entries[i]->d_name);

        ok = ok && add_file(arena, desired, file, err);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

bool desired_from_operands(struct invocation *cli, Peerstream__V1__DesiredState *desired,
                           struct error *err)
{
    peerstream__v1__desired_state__init(desired);
    desired->owner = (char *)flag_text(cli, "owner");
    if (desired->owner != NULL && is_empty(desired->owner))
        return misuse(cli, err, "--owner needs a name");
    for (size_t i = 0; i < cli->operand_count; i++) {
        if (!add_operand(&cli->arena, desired, cli->operands[i], err))
            return false;
    }
    return true;
}

static bool check_knows_owners(struct invocation *cli, struct control *control, struct error *err)
{
    static const struct control_method ping = { PROVISIONER_METHOD("Ping"),
                                                &peerstream__v1__ping_response__descriptor };
    static const Peerstream__V1__PingRequest request = PEERSTREAM__V1__PING_REQUEST__INIT;
    const Peerstream__V1__PingResponse *gateway =
        control_call(control, &ping, &request, PLAN_TIMEOUT, &cli->arena, err);

    return gateway != NULL &&
           (gateway->knows_owners ||
            failure(
                err, ERR_CONFLICT,
                "the gateway %s would ignore --owner and remove what others applied; upgrade it",
                gateway->node));
}

void *desired_send(struct invocation *cli, struct control *control,
                   const struct control_method *method, const Peerstream__V1__DesiredState *desired,
                   struct error *err)
{
    if (desired->owner != NULL && !check_knows_owners(cli, control, err))
        return NULL;
    return control_call(control, method, desired, PLAN_TIMEOUT, &cli->arena, err);
}

char *some_names(char *const *names, size_t count, size_t total)
{
    size_t shown = MIN(count, NAMES_SHOWN);
    struct buffer text = { 0 };

    for (size_t i = 0; i < shown; i++)
        buffer_printf(&text, "%s%s", i > 0 ? ", " : "", names[i]);
    if (total > shown)
        buffer_printf(&text, " and %zu more", total - shown);
    return buffer_release(&text);
}

static const char *action_name(const Peerstream__V1__Change *change)
{
    if (change->action == CHANGE_CREATE)
        return "create";
    return change->action == CHANGE_REMOVE ? "remove" : "update";
}

static const Peerstream__V1__Resource *resource_of(const Peerstream__V1__Change *change)
{
    static const Peerstream__V1__Resource none = PEERSTREAM__V1__RESOURCE__INIT;

    return change->resource != NULL ? change->resource : &none;
}

static const char *kind_name(const Peerstream__V1__Resource *resource)
{
    switch (resource->kind) {
    case RESOURCE_SERVICE:
        return "service";
    case RESOURCE_EXPORT:
        return "export";
    case RESOURCE_PEERING:
        return "peering";
    case RESOURCE_LISTENER:
        return "listener";
    default:
        return "resource";
    }
}

static void print_change(const Peerstream__V1__Change *change)
{
    const Peerstream__V1__Resource *resource = resource_of(change);

    print_line("%s %s %s (%s)", action_name(change), kind_name(resource), resource->id,
               resource->summary);
    for (size_t i = 0; i < change->n_details; i++)
        print_line("    %s", change->details[i]);
    if (change->peer_count > 0) {
        char *peers = some_names(change->peers, change->n_peers, change->peer_count);

        print_line("    affects %s", peers);
        free(peers);
    }
}

void print_changes(Peerstream__V1__Change *const *changes, size_t count)
{
    if (count == 0)
        print_line("No changes.");
    for (size_t i = 0; i < count; i++)
        print_change(changes[i]);
}

void print_warnings(char *const *warnings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        print_warning("%s", warnings[i]);
}

json_t *changes_json(Peerstream__V1__Change *const *changes, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++) {
        const Peerstream__V1__Change *change = changes[i];
        const Peerstream__V1__Resource *resource = resource_of(change);

        json_array_append_new(
            list, json_pack("{ss ss ss ss so so sI}", "Action", action_name(change), "Kind",
                            kind_name(resource), "ID", resource->id, "Summary", resource->summary,
                            "Details", json_of_strings(change->details, change->n_details), "Peers",
                            json_of_strings(change->peers, change->n_peers), "PeerCount",
                            (json_int_t)change->peer_count));
    }
    return list;
}

static size_t count_actions(const Peerstream__V1__PlanResponse *plan,
                            Peerstream__V1__Change__Action action)
{
    size_t count = 0;

    for (size_t i = 0; i < plan->n_changes; i++)
        count += plan->changes[i]->action == action;
    return count;
}

static void print_plan(struct invocation *cli, const Peerstream__V1__PlanResponse *plan)
{
    if (wants_json(cli)) {
        print_json(cli_keep(
            cli, json_pack("{so}", "Changes", changes_json(plan->changes, plan->n_changes))));
        return;
    }
    print_changes(plan->changes, plan->n_changes);
    if (plan->n_changes > 0)
        print_line("Plan: %zu to create, %zu to update, %zu to remove.",
                   count_actions(plan, CHANGE_CREATE), count_actions(plan, CHANGE_UPDATE),
                   count_actions(plan, CHANGE_REMOVE));
}

static bool run_plan(struct invocation *cli, struct error *err)
{
    static const struct control_method method = { PROVISIONER_METHOD("Plan"),
                                                  &peerstream__v1__plan_response__descriptor };
    Peerstream__V1__DesiredState desired;
    struct control *control =
        desired_from_operands(cli, &desired, err) ? control_open(cli, err) : NULL;

    if (control == NULL)
        return false;

    const Peerstream__V1__PlanResponse *plan = desired_send(cli, control, &method, &desired, err);
    control_close(control);
    if (plan == NULL)
        return false;
    print_plan(cli, plan);
    print_warnings(plan->warnings, plan->n_warnings);
    return true;
}

const struct command plan_commands[] = {
    {
        .name = "plan",
        .operands = "FILE...",
        .min_operands = 1,
        .max_operands = ANY_NUMBER,
        .summary = "Show what apply would change, and which peers that affects",
        .details = "The files, or folders of them, hold services, the exported-services entry, and "
                   "peering and listener blocks, in JSON or HCL.",
        .example = "peerstream plan --control-addr 127.0.0.1:8502 site/",
        .flags = { owner_flags, format_flags, control_flags },
        .run = run_plan,
    },
    { 0 },
};
