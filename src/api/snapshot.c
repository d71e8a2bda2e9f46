/* Saving and restoring. A snapshot holds keys, so even reading one takes the admin token. */
#include "api/routes.h"
#include "auth/audit.h"
#include "backup/restore.h"
#include "base/log.h"
#include "cluster/cluster.h"

static enum reply_progress write_some(void *writer, struct writer *out, struct error *err)
{
    enum snapshot_progress progress = snapshot_write_some(writer, &out->text, err);

    if (progress == SNAPSHOT_FAILED)
        return REPLY_FAILED;
    return progress == SNAPSHOT_MORE ? REPLY_MORE : REPLY_END;
}

static void free_writer(void *writer)
{
    snapshot_writer_free(writer);
}

static void reply_snapshot(void *arg, const struct error *behind)
{
    static const struct reply_steps steps = { write_some, free_writer };
    struct request *request = arg;
    const struct api *api = request_api(request);
    struct held_records records = { 0 };
    struct error err;

    if (behind != NULL || !db_hold_all(api->db, &records, &err) ||
        !request_charge(request, records.count * sizeof(struct record *), &err)) {
        held_records_fini(&records);
        request_fail(request, behind ? behind : &err);
        return;
    }
    request_add_header(request, "Cache-Control", "no-store");
    request_reply_sliced(request, "application/octet-stream", &steps,
                         snapshot_writer_new(records, cluster_datacenter(api->cluster),
                                             cluster_self(api->cluster)->node));
}

static bool prepare_note(void *arg UNUSED, struct batch *batch, struct error *err UNUSED)
{
    audit_note(batch, "snapshot", "", NULL, "saved");
    return true;
}

static void warn_unless_noted(void *arg UNUSED, const struct error *err)
{
    const struct actor *actor = actor_present();

    if (err != NULL)
        log_warn("%s at %s asked for a snapshot, and the audit trail cannot say so: %s",
                 actor ? actor->name : ACTOR_GATEWAY, actor ? actor->address : "", err->text);
}

/* A store that is full takes no note, and is just when a snapshot is wanted. */
static void on_noted(void *request, const struct error *err)
{
    if (err == NULL || err->kind == ERR_DENIED) {
        reply_snapshot(request, err);
        return;
    }
    warn_unless_noted(NULL, err);
    db_barrier(request_api(request)->db, reply_snapshot, request);
}

static void save(struct request *request)
{
    static const struct write_ops then_reply = { prepare_note, on_noted },
                                  meanwhile = { prepare_note, warn_unless_noted };
    const struct scope scope = { .area = "snapshot" };
    struct db *db = request_api(request)->db;
    bool stale = false;
    struct error err;

    if (!request_flag(request, "stale", &stale, &err)) {
        request_fail(request, &err);
    } else if (stale) {
        db_submit(db, scope, &meanwhile, NULL);
        reply_snapshot(request, NULL);
    } else {
        db_submit(db, scope, &then_reply, request);
    }
}

struct restoring {
    struct request *request;
    struct restore *restore;
    bool is_dry_run;
};

static void on_restored(void *arg, const struct error *err)
{
    const struct restoring *restoring = arg;
    json_t *report = err ? NULL : restore_report(restoring->restore);

    if (err == NULL && !restoring->is_dry_run)
        log_warn("restored the snapshot taken at %s",
                 json_string_value(json_object_get(report, "TakenAt")));
    restore_free(restoring->restore);
    if (err == NULL)
        request_reply_json(restoring->request, report);
    else
        request_fail(restoring->request, err);
}

static void read_skipped(const struct restoring *restoring, const char *parameter, const char *noun)
{
    const char *list = request_param(restoring->request, parameter);
    char *rest = list != NULL ? arena_strdup(request_arena(restoring->request), list) : NULL;

    for (char *name; (name = strsep(&rest, ",")) != NULL;) {
        if (!is_empty(name))
            restore_skip(restoring->restore, noun, name);
    }
}

static void restore(struct request *request)
{
    const struct api *api = request_api(request);
    struct restoring *restoring = ARENA_NEW(request_arena(request), struct restoring);
    struct error err;

    if (!request_flag(request, "dry-run", &restoring->is_dry_run, &err)) {
        request_fail(request, &err);
        return;
    }
    const struct restore_options options = {
        .snapshot = request_body(request),
        .datacenter = cluster_datacenter(api->cluster),
        .confirmation = request_param(request, "confirm"),
        .is_dry_run = restoring->is_dry_run,
    };
    restoring->request = request;
    restoring->restore = restore_new(api->db, &options);
    read_skipped(restoring, "skip", "peering");
    read_skipped(restoring, "skip-token", "token");
    read_skipped(restoring, "skip-enrolment", "enrolment");
    restore_submit(restoring->restore, on_restored, restoring);
}

const struct route snapshot_routes[] = {
    { .method = "GET", .path = "/v1/snapshot", .handle = save, .needs_admin = true },
    { .method = "PUT", .path = "/v1/snapshot", .handle = restore, .max_body = MAX_SNAPSHOT },
    { 0 },
};
