/* Saving and restoring. A snapshot holds keys, so even reading one takes the admin token. */
#include "api/routes.h"
#include "backup/restore.h"
#include "base/duration.h"
#include "base/log.h"
#include "cluster/cluster.h"

static void reply_snapshot(struct request *request)
{
    const struct api *api = request_api(request);
    struct error err;
    struct blob *file = snapshot_take(api->db, cluster_datacenter(api->cluster),
                                      cluster_self(api->cluster)->node, &err);

    if (file == NULL) {
        request_fail(request, &err);
        return;
    }
    log_info("saved a snapshot of %zu bytes", file->len);
    request_add_header(request, "Cache-Control", "no-store");
    request_reply_blob(request, "application/octet-stream", file);
}

static void on_current(void *arg, const struct error *err)
{
    if (err == NULL)
        reply_snapshot(arg);
    else
        request_fail(arg, err);
}

static void save(struct request *request)
{
    bool stale = false;
    struct error err;

    if (!request_flag(request, "stale", &stale, &err))
        request_fail(request, &err);
    else if (stale)
        reply_snapshot(request);
    else
        db_barrier(request_api(request)->db, on_current, request);
}

struct restoring {
    struct request *request;
    struct restore restore;
    bool is_dry_run;
    json_t *preview;
};

static void end(void *arg, const struct error *err)
{
    struct restoring *restoring = arg;

    if (err == NULL && !restoring->is_dry_run)
        log_warn("restored the snapshot taken at %s",
                 date_text(restoring->restore.snapshot.header->taken_at_ms).text);
    restore_fini(&restoring->restore);
    if (err == NULL)
        request_reply_json(restoring->request, json_incref(restoring->preview));
    else
        request_fail(restoring->request, err);
    json_decref(restoring->preview);
    free(restoring);
}

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    struct restoring *restoring = arg;
    const struct db *db = request_api(restoring->request)->db;

    json_decref(restoring->preview);
    restoring->preview = restore_preview(&restoring->restore, db, err);
    return restoring->preview != NULL &&
           (restoring->is_dry_run || restore_stage(&restoring->restore, db, batch, err));
}

static void read_names(struct request *request, const char *parameter, struct map *names)
{
    const char *list = request_param(request, parameter);
    char *rest = list != NULL ? arena_strdup(request_arena(request), list) : NULL;

    for (char *name; (name = strsep(&rest, ",")) != NULL;) {
        if (!is_empty(name))
            map_put(names, name, name);
    }
}

/* Peers verify a name that has the datacenter in it, so under another none could connect. */
static bool check_datacenter(const struct snapshot *snapshot, const char *ours, struct error *err)
{
    if (streq(snapshot->header->datacenter, ours))
        return true;
    return failure(err, ERR_CONFLICT,
                   "the snapshot is of datacenter %.80s and this gateway is in %s; restore it "
                   "into one that has that --datacenter",
                   snapshot->header->datacenter, ours);
}

static void restore(struct request *request)
{
    static const struct write_ops ops = { prepare, end };
    const struct api *api = request_api(request);
    struct restoring *restoring = NEW(struct restoring);
    struct snapshot *snapshot = &restoring->restore.snapshot;
    struct error err;

    restoring->request = request;
    read_names(request, "skip", &restoring->restore.skipped);
    restoring->restore.confirmation = request_param(request, "confirm");
    if (request_flag(request, "dry-run", &restoring->is_dry_run, &err) &&
        snapshot_read(snapshot, request_body(request), &err) &&
        check_datacenter(snapshot, cluster_datacenter(api->cluster), &err))
        db_submit(api->db, (struct scope){ 0 }, &ops, restoring);
    else
        end(restoring, &err);
}

const struct route snapshot_routes[] = {
    { .method = "GET", .path = "/v1/snapshot", .handle = save, .needs_admin = true },
    { .method = "PUT", .path = "/v1/snapshot", .handle = restore, .max_body = MAX_SNAPSHOT },
    { 0 },
};
