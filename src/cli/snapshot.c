#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backup/restore.h"
#include "backup/rules.h"
#include "backup/salvage.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/loop.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "store/actor.h"

#define PATIENCE (5 * MINUTE)

static bool check_destination(struct invocation *cli, struct error *err)
{
    const char *path = cli->operands[0];
    struct stat status;

    return (!streq(path, "-") && (stat(path, &status) != 0 || S_ISREG(status.st_mode))) ||
           misuse(cli, err, "%s is not a plain file; give a path to write the snapshot to", path);
}

static bool write_checked(const struct invocation *cli, struct bytes file, struct error *err)
{
    const char *path = cli->operands[0];
    struct snapshot snapshot = { .data = file };
    bool ok = snapshot_read(&snapshot, err) && file_replace(path, file, 0600, err);

    if (ok && wants_json(cli)) {
        json_t *saved = json_pack("{ss? sI}", "File", path, "Records", (json_int_t)snapshot.count);

        print_json(saved);
        json_decref(saved);
    } else if (ok) {
        print_line("Saved %zu records to %s.", snapshot.count, path);
        print_note("It holds private keys and secrets, so only you may read it (mode 0600).");
    }
    snapshot_fini(&snapshot);
    return ok;
}

static bool run_save(struct invocation *cli, struct error *err)
{
    const struct client_request request = {
        .method = "GET",
        .path = flag_is_on(cli, "stale") ? "/v1/snapshot?stale" : "/v1/snapshot",
        .timeout_ms = PATIENCE,
    };
    struct client_reply reply = { 0 };
    bool ok = check_destination(cli, err) && api_call(cli, &request, &reply, err) &&
              write_checked(cli, buffer_bytes(&reply.body), err);

    if (!ok && reply.status == 503 && !flag_is_on(cli, "stale"))
        print_note("With --stale, this member saves what it has even without a leader.");
    client_reply_fini(&reply);
    return ok;
}

static void tell_of_loss(const char *key)
{
    print_warning("left out the damaged record %s", key);
}

static bool run_salvage(struct invocation *cli, struct error *err)
{
    const char *path = flag_text(cli, "data-dir");
    struct buffer file = { 0 };

    if (!check_destination(cli, err))
        return false;
    if (access(path, F_OK) != 0)
        return failure(err, ERR_NOT_FOUND, "there is no data folder %s", path);

    struct data_folder *folder = data_folder_open(path, err);
    bool ok = folder != NULL && salvage_folder(folder, &file, tell_of_loss, err) &&
              write_checked(cli, buffer_bytes(&file), err);
    if (ok)
        print_note("Next: peerstream snapshot restore %s --data-dir EMPTY_FOLDER",
                   cli->operands[0]);
    data_folder_close(folder);
    buffer_fini(&file);
    return ok;
}

static void show_things(struct invocation *cli, const char *noun, const json_t *things)
{
    char *heading = arena_strdup(&cli->arena, noun);
    struct grid grid = { 0 };
    const json_t *thing;
    size_t i;

    if (json_array_size(things) == 0)
        return;
    for (char *letter = heading; *letter != '\0'; letter++)
        *letter = (char)toupper(*letter);
    GRID_ROW(&grid, heading, "WOULD BE", "BECAUSE");
    json_array_foreach(things, i, thing)
        GRID_ROW(&grid, field_text(thing, "Name"), field_text(thing, "Effect"),
                 field_text(thing, "Reason"));
    grid_print(&grid);
}

static void show_preview(struct invocation *cli, const json_t *preview)
{
    if (wants_json(cli)) {
        print_json(preview);
        return;
    }
    print_line("Snapshot of node %s in datacenter %s, taken at %s (%s).",
               field_text(preview, "Node"), field_text(preview, "Datacenter"),
               field_text(preview, "TakenAt"), age_text(cli, preview, "TakenAt"));
    for (const struct restore_rule *const *rule = restore_rules; *rule != NULL; rule++) {
        if ((*rule)->heading != NULL)
            show_things(cli, (*rule)->noun, json_object_get(preview, (*rule)->heading));
    }
}

static bool confirm(const struct invocation *cli, struct error *err)
{
    char answer[16];

    fflush(stdout);
    if (flag_is_on(cli, "yes"))
        return true;
    if (!isatty(STDIN_FILENO))
        return failure(err, ERR_INVALID,
                       "nothing was restored; check the list, leave out what was revoked with "
                       "--skip-peering, --skip-token or --skip-enrolment, and confirm with --yes");
    fputs("This replaces all that the gateway holds. Type yes to go on: ", stderr);
    if (fgets(answer, sizeof(answer), stdin) == NULL || !streq(answer, "yes\n"))
        return failure(err, ERR_INVALID, "nothing was restored");
    return true;
}

static const struct skip_flag {
    const char *flag, *parameter, *noun;
} skip_flags[] = {
    { "skip-peering", "skip", "peering" },
    { "skip-token", "skip-token", "token" },
    { "skip-enrolment", "skip-enrolment", "enrolment" },
};

/* Both of these return the report, which lasts as long as the invocation, or NULL. Without a
 * confirmation they change nothing. */

static json_t *restore_online(struct invocation *cli, struct bytes file, const char *confirmation,
                              struct error *err)
{
    struct client_request request = { .method = "PUT", .raw = file, .timeout_ms = PATIENCE };
    struct client_reply reply = { 0 };
    json_t *report = NULL;
    size_t count;

    request.path = confirmation ? API_PATH(cli, "/v1/snapshot?confirm={}", confirmation)
                                : "/v1/snapshot?dry-run";
    for (const struct skip_flag *skip = skip_flags; skip < skip_flags + ARRAY_LEN(skip_flags);
         skip++) {
        char **names = flag_list(cli, skip->flag, &count);

        request.path = arena_printf(&cli->arena, "%s&%s=", request.path, skip->parameter);
        for (size_t i = 0; i < count; i++)
            request.path = arena_printf(&cli->arena, "%s%s,", request.path,
                                        client_escape(&cli->arena, names[i]));
    }
    if (api_call(cli, &request, &reply, err))
        report = cli_keep(cli, reply.json != NULL ? json_incref(reply.json) : json_null());
    client_reply_fini(&reply);
    return report;
}

static void on_offline_done(void *outcome, const struct error *err)
{
    if (err != NULL)
        *(struct error *)outcome = *err;
    loop_stop();
}

static json_t *restore_offline(struct invocation *cli, struct db *db, struct bytes file,
                               const char *confirmation, struct error *err)
{
    const struct restore_options options = { .snapshot = file,
                                             .confirmation = confirmation,
                                             .is_dry_run = confirmation == NULL };
    struct restore *restore = restore_new(db, &options);
    struct actor *outer = actor_enter(actor_new("snapshot restore --data-dir", ""));
    size_t count;

    for (const struct skip_flag *skip = skip_flags; skip < skip_flags + ARRAY_LEN(skip_flags);
         skip++) {
        char **names = flag_list(cli, skip->flag, &count);

        for (size_t i = 0; i < count; i++)
            restore_skip(restore, skip->noun, names[i]);
    }
    err->kind = 0;
    restore_submit(restore, on_offline_done, err);
    actor_release(actor_enter(outer));
    loop_run();

    json_t *report = err->kind == 0 ? cli_keep(cli, restore_report(restore)) : NULL;
    restore_free(restore);
    return report;
}

/* Into the db, or if that is NULL, into the running gateway. */
static json_t *preview_and_restore(struct invocation *cli, struct db *db, struct bytes file,
                                   struct error *err)
{
    const json_t *preview =
        db ? restore_offline(cli, db, file, NULL, err) : restore_online(cli, file, NULL, err);

    if (preview == NULL)
        return NULL;
    show_preview(cli, preview);
    if (!confirm(cli, err))
        return NULL;

    const char *confirmation = field_text(preview, "Confirmation");
    return db ? restore_offline(cli, db, file, confirmation, err)
              : restore_online(cli, file, confirmation, err);
}

/* The services that its agent registered are on the snapshot's node, so the folder takes that name,
 * and the datacenter's. */
static bool restore_folder(struct invocation *cli, struct data_folder *folder, struct bytes file,
                           struct error *err)
{
    struct store *store = data_folder_store(folder, err);

    if (store == NULL)
        return false;

    struct db *db = db_new();
    const json_t *report = db_open(db, store, err) ? preview_and_restore(cli, db, file, err) : NULL;
    db_free(db);

    char *node = report ? data_folder_node(folder, field_text(report, "Node"), err) : NULL;
    bool ok =
        node != NULL && data_folder_keep_datacenter(folder, field_text(report, "Datacenter"), err);
    if (ok)
        data_folder_forget_former_node(folder);
    free(node);
    return ok;
}

static bool restore_file(struct invocation *cli, struct bytes file, struct error *err)
{
    const char *path = flag_text(cli, "data-dir");

    if (!flag_is_given(cli, "data-dir")) {
        if (preview_and_restore(cli, NULL, file, err) == NULL)
            return false;
        print_note("Restored. The peerings reconnect and catch up by themselves.");
        return true;
    }
    struct data_folder *folder = data_folder_open(path, err);
    bool ok = folder != NULL && restore_folder(cli, folder, file, err);
    if (ok)
        print_note("Restored. Start it with: peerstream serve --data-dir %s", path);
    data_folder_close(folder);
    return ok;
}

static bool run_restore(struct invocation *cli, struct error *err)
{
    const char *path = cli->operands[0];
    struct buffer file = { 0 };
    bool ok = file_read(path, MAX_SNAPSHOT, &file, err);
    struct snapshot snapshot = { .data = buffer_bytes(&file) };

    ok = ok && (snapshot_read(&snapshot, err) || failure_in(err, "%s", path));
    snapshot_fini(&snapshot);
    ok = ok && restore_file(cli, buffer_bytes(&file), err);
    buffer_fini(&file);
    return ok;
}

static const struct flag salvage_flags[] = {
    { "data-dir", "DIR", "The folder to read, with no gateway running on it", .required = true },
    { 0 },
};

static const struct flag save_flags[] = {
    { "stale", NULL, "Save what this member has, even if the cluster has no leader",
      .kind = FLAG_SWITCH },
    { 0 },
};

static const struct flag restore_flags[] = {
    { "data-dir", "DIR", "Restore into this folder, with no gateway running on it",
      .kind = FLAG_TEXT },
    { "skip-peering", "A,B", "Leave these peerings as they are now", .kind = FLAG_LIST },
    { "skip-token", "A,B", "Leave these tokens as they are now", .kind = FLAG_LIST },
    { "skip-enrolment", "A,B", "Leave these enrolments as they are now", .kind = FLAG_LIST },
    { "yes", NULL, "Go on without asking", .kind = FLAG_SWITCH },
    { 0 },
};

const struct command snapshot_commands[] = {
    {
        .name = "snapshot save",
        .operands = "FILE",
        .min_operands = 1,
        .max_operands = 1,
        .summary = "Save all that a running gateway holds to a file",
        .details = "The file holds private keys and secrets, and is written with mode 0600. It "
                   "takes the admin token.",
        .example = "peerstream snapshot save east.snap",
        .flags = { save_flags, format_flags, api_flags },
        .run = run_save,
    },
    {
        .name = "snapshot restore",
        .operands = "FILE",
        .min_operands = 1,
        .max_operands = 1,
        .summary = "Replace all that a gateway or a data folder holds with a snapshot",
        .details = "It first lists the peerings, tokens and enrolments that it would revive, since "
                   "one may have been "
                   "revoked after the snapshot was taken, and asks.",
        .example = "peerstream snapshot restore east.snap\n"
                   "peerstream snapshot restore east.snap --data-dir /var/lib/peerstream --yes",
        .flags = { restore_flags, format_flags, api_flags },
        .run = run_restore,
    },
    {
        .name = "snapshot salvage",
        .operands = "FILE",
        .min_operands = 1,
        .max_operands = 1,
        .summary = "Save what can still be read of a damaged data folder to a file",
        .details = "It names each record that it leaves out, and changes none in the folder.",
        .example = "peerstream snapshot salvage east.snap --data-dir /var/lib/peerstream",
        .flags = { salvage_flags, format_flags },
        .run = run_salvage,
    },
    { 0 },
};
