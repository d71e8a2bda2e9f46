#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backup/restore.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/loop.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "store/folder.h"

#define PATIENCE (5 * MINUTE)

static bool is_plain_file_or_none(const char *path)
{
    struct stat status;

    return !streq(path, "-") && (stat(path, &status) != 0 || S_ISREG(status.st_mode));
}

static bool run_save(struct invocation *cli, struct error *err)
{
    const char *path = cli->operands[0];
    const struct client_request request = {
        .method = "GET",
        .path = flag_is_on(cli, "stale") ? "/v1/snapshot?stale" : "/v1/snapshot",
        .timeout_ms = PATIENCE,
    };
    struct client_reply reply = { 0 };
    struct snapshot snapshot = { 0 };

    if (!is_plain_file_or_none(path))
        return misuse(cli, err, "%s is not a plain file; give a path to write the snapshot to",
                      path);

    bool ok = api_call(cli, &request, &reply, err) &&
              snapshot_read(&snapshot, buffer_bytes(&reply.body), err) &&
              file_replace(path, buffer_bytes(&reply.body), 0600, err);
    if (!ok && reply.status == 503 && !flag_is_on(cli, "stale"))
        print_note("With --stale, this member saves what it has even without a leader.");
    if (ok) {
        print_line("Saved %zu records to %s.", map_count(&snapshot.records), path);
        print_note("It holds private keys and secrets, so only you may read it (mode 0600).");
    }
    snapshot_fini(&snapshot);
    client_reply_fini(&reply);
    return ok;
}

static void show_preview(struct invocation *cli, const json_t *preview)
{
    const json_t *peerings = json_object_get(preview, "Peerings"), *peering;
    struct grid grid = { 0 };
    size_t i;

    if (wants_json(cli)) {
        print_json(preview);
        return;
    }
    print_line("Snapshot of node %s in datacenter %s, taken at %s (%s).",
               field_text(preview, "Node"), field_text(preview, "Datacenter"),
               field_text(preview, "TakenAt"), age_text(cli, preview, "TakenAt"));
    if (json_array_size(peerings) == 0)
        return;
    GRID_ROW(&grid, "PEERING", "WOULD BE", "BECAUSE");
    json_array_foreach(peerings, i, peering)
        GRID_ROW(&grid, field_text(peering, "Name"), field_text(peering, "Effect"),
                 field_text(peering, "Reason"));
    grid_print(&grid);
}

static bool confirm(const struct invocation *cli, struct error *err)
{
    char answer[16];

    fflush(stdout);
    if (flag_is_on(cli, "yes"))
        return true;
    if (!isatty(STDIN_FILENO))
        return failure(err, ERR_INVALID,
                       "nothing was restored; check the list, leave out any revoked peering with "
                       "--skip-peering, and confirm with --yes");
    fputs("This replaces all that the gateway holds. Type yes to go on: ", stderr);
    if (fgets(answer, sizeof(answer), stdin) == NULL || !streq(answer, "yes\n"))
        return failure(err, ERR_INVALID, "nothing was restored");
    return true;
}

/* The reply lasts as long as the invocation. */
static json_t *upload(struct invocation *cli, struct bytes file, const char *query,
                      struct error *err)
{
    size_t count;
    char **skipped = flag_list(cli, "skip-peering", &count);
    struct client_request request = { .method = "PUT", .raw = file, .timeout_ms = PATIENCE };
    struct client_reply reply = { 0 };
    json_t *preview = NULL;

    request.path = arena_printf(&cli->arena, "/v1/snapshot?%s&skip=", query);
    for (size_t i = 0; i < count; i++)
        request.path = arena_printf(&cli->arena, "%s%s,", request.path,
                                    client_escape(&cli->arena, skipped[i]));
    if (api_call(cli, &request, &reply, err))
        preview = cli_keep(cli, reply.json != NULL ? json_incref(reply.json) : json_null());
    client_reply_fini(&reply);
    return preview;
}

static bool restore_online(struct invocation *cli, struct bytes file, struct error *err)
{
    const json_t *preview = upload(cli, file, "dry-run", err);

    if (preview == NULL)
        return false;
    show_preview(cli, preview);
    if (!confirm(cli, err) ||
        upload(cli, file, API_PATH(cli, "confirm={}", field_text(preview, "Confirmation")), err) ==
            NULL)
        return false;
    print_note("Restored. The peerings reconnect and catch up by themselves.");
    return true;
}

struct offline {
    struct restore *restore;
    struct db *db;
    struct error *err;
    bool ok;
};

static bool prepare_offline(void *arg, struct batch *batch, struct error *err)
{
    const struct offline *offline = arg;

    return restore_stage(offline->restore, offline->db, batch, err);
}

static void on_offline_done(void *arg, const struct error *err)
{
    struct offline *offline = arg;

    offline->ok = err == NULL;
    if (err != NULL)
        *offline->err = *err;
    loop_stop();
}

static bool restore_db(struct invocation *cli, struct restore *restore, struct db *db,
                       struct error *err)
{
    static const struct write_ops ops = { prepare_offline, on_offline_done };
    struct offline offline = { .restore = restore, .db = db, .err = err };
    json_t *preview = restore_preview(restore, db, err);

    if (preview == NULL)
        return false;
    show_preview(cli, cli_keep(cli, preview));
    if (!confirm(cli, err))
        return false;
    restore->confirmation = field_text(preview, "Confirmation");
    db_submit(db, (struct scope){ 0 }, &ops, &offline);
    loop_run();
    return offline.ok;
}

/* The services that its agent registered are on the snapshot's node, so the folder takes that name,
 * and the datacenter's. */
static bool restore_folder(struct invocation *cli, struct restore *restore,
                           struct data_folder *folder, struct error *err)
{
    struct store *store = data_folder_store(folder, err);

    if (store == NULL)
        return false;

    struct db *db = db_new();
    bool ok = db_open(db, store, err) && restore_db(cli, restore, db, err);
    db_close(db);
    db_free(db);

    char *node = ok ? data_folder_node(folder, restore->snapshot.header->node, err) : NULL;
    ok = node != NULL &&
         data_folder_keep_datacenter(folder, restore->snapshot.header->datacenter, err);
    data_folder_forget_former_node(folder);
    free(node);
    return ok;
}

static bool restore_offline(struct invocation *cli, struct restore *restore, struct error *err)
{
    const char *path = flag_text(cli, "data-dir");
    size_t count;
    char **skipped = flag_list(cli, "skip-peering", &count);
    struct data_folder *folder = data_folder_open(path, err);

    for (size_t i = 0; i < count; i++)
        map_put(&restore->skipped, skipped[i], skipped[i]);

    bool ok = folder != NULL && restore_folder(cli, restore, folder, err);
    if (ok)
        print_note("Restored. Start it with: peerstream serve --data-dir %s", path);
    data_folder_close(folder);
    return ok;
}

static bool run_restore(struct invocation *cli, struct error *err)
{
    const char *path = cli->operands[0];
    struct buffer file = { 0 };
    struct restore restore = { 0 };
    bool ok =
        file_read(path, MAX_SNAPSHOT, &file, err) &&
        (snapshot_read(&restore.snapshot, buffer_bytes(&file), err) || failure_in(err, "%s", path));

    if (ok && flag_is_given(cli, "data-dir"))
        ok = restore_offline(cli, &restore, err);
    else if (ok)
        ok = restore_online(cli, buffer_bytes(&file), err);
    restore_fini(&restore);
    buffer_fini(&file);
    return ok;
}

static const struct flag save_flags[] = {
    { "stale", NULL, "Save what this member has, even if the cluster has no leader",
      .kind = FLAG_SWITCH },
    { 0 },
};

static const struct flag restore_flags[] = {
    { "data-dir", "DIR", "Restore into this folder, with no gateway running on it",
      .kind = FLAG_TEXT },
    { "skip-peering", "A,B", "Leave these peerings as they are now", .kind = FLAG_LIST },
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
        .flags = { save_flags, api_flags },
        .run = run_save,
    },
    {
        .name = "snapshot restore",
        .operands = "FILE",
        .min_operands = 1,
        .max_operands = 1,
        .summary = "Replace all that a gateway or a data folder holds with a snapshot",
        .details = "It first lists the peerings that it would revive, since one may have been "
                   "revoked after the snapshot was taken, and asks.",
        .example = "peerstream snapshot restore east.snap\n"
                   "peerstream snapshot restore east.snap --data-dir /var/lib/peerstream --yes",
        .flags = { restore_flags, format_flags, api_flags },
        .run = run_restore,
    },
    { 0 },
};
