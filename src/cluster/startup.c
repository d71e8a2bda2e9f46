#include "cluster/startup.h"

#include <unistd.h>

#include "base/log.h"
#include "cluster/credentials.h"
#include "cluster/joiner.h"
#include "store/encoding.h"
#include "store/folder.h"
#include "store/sqlite/file.h"

static const char *member_path(const struct startup *startup)
{
    return data_folder_member_path(startup->cluster->folder);
}

static bool has_run_alone(const struct startup *startup)
{
    return access(data_folder_records_path(startup->cluster->folder), F_OK) == 0;
}

static void on_store_changed(void *arg)
{
    const struct startup *startup = arg;

    startup->handler->store_changed(startup->arg);
}

static void on_unreadable(void *arg, const struct error *err)
{
    const struct startup *startup = arg;

    /* Once it has records, serving reads from them is the most useful thing left to do. */
    if (startup->finished || err->kind == ERR_UNAVAILABLE) {
        log_throttled(LOG_LEVEL_ERROR, "%s", err->text);
        return;
    }
    /* Another gateway founded a cluster here first, so this one is still free to run alone. */
    if (err->kind == ERR_CONFLICT && startup->credentials->founding)
        unlink(member_path(startup));
    startup->handler->failed(startup->arg, err);
}

static bool make_client(struct startup *startup, struct error *err)
{
    struct etcd_options options = startup->cluster->options.etcd;

    options.endpoints = startup->credentials->storage->endpoints;
    options.prefix = startup->credentials->storage->prefix;
    startup->etcd = etcd_new(&options, err);
    return startup->etcd != NULL;
}

static bool open_store(struct startup *startup, struct error *err)
{
    const Stored__Credentials *credentials = startup->credentials;
    struct etcd_store_options options = {
        .etcd = startup->etcd,
        .cluster_id = credentials->cluster_id,
        .no_compaction = credentials->storage->no_compaction,
        .changed = on_store_changed,
        .unreadable = on_unreadable,
        .arg = startup,
    };

    memcpy(&options.key, credentials->storage->seal_key.data, sizeof(options.key));
    startup->cluster->self.id = credentials->member_id;
    startup->store = etcd_store_new(&options);
    return db_open(startup->cluster->db, etcd_store_base(startup->store), err);
}

static bool keep_own_records(void *arg, const struct commit *whole, struct error *err UNUSED)
{
    struct startup *startup = arg;

    commit_pack(&startup->own_records, whole);
    startup->own_index = whole->index;
    return true;
}

static bool read_own_records(struct startup *startup, struct error *err)
{
    static const struct store_listener listener = { .received = keep_own_records };

    if (!has_run_alone(startup))
        return keep_own_records(startup, &(struct commit){ .index = STORE_FIRST_INDEX }, err);
    return sqlite_file_read(data_folder_records_path(startup->cluster->folder), &listener, startup,
                            err);
}

static bool on_admitted(void *arg, const Cluster__JoinReply *reply, struct error *err)
{
    struct startup *startup = arg;
    const struct cluster *cluster = startup->cluster;

    startup->credentials =
        credentials_of_reply(&startup->arena, reply, &cluster->options, cluster->node, err);
    if (startup->credentials == NULL || !make_client(startup, err) ||
        !credentials_save(startup->credentials, member_path(startup), err))
        return false;
    log_info("joined the cluster as member %s, one of %zu", reply->member_id, reply->n_members);
    return open_store(startup, err);
}

static void on_join_failed(void *arg, const struct error *err)
{
    const struct startup *startup = arg;

    startup->handler->failed(startup->arg, err);
}

static bool begin_joining(struct startup *startup, struct error *err)
{
    static const struct joiner_handler handler = { on_admitted, on_join_failed };
    struct cluster *cluster = startup->cluster;

    if (has_run_alone(startup))
        return failure(err, ERR_CONFLICT,
                       "the data folder %s holds the records of a lone gateway, which joining "
                       "would leave behind; join with an empty folder",
                       cluster->options.data_dir);
    startup->joiner = joiner_new(cluster->options.join_token, cluster->options.datacenter,
                                 &cluster->self, &handler, startup, err);
    return startup->joiner != NULL;
}

bool startup_init(struct startup *startup, struct cluster *cluster,
                  const struct startup_handler *handler, void *arg, struct error *err)
{
    *startup = (struct startup){ .cluster = cluster, .handler = handler, .arg = arg };
    return credentials_load(&startup->arena, member_path(startup), &cluster->options,
                            &startup->credentials, err);
}

bool startup_begin(struct startup *startup, struct error *err)
{
    const struct cluster *cluster = startup->cluster;

    if (startup->credentials == NULL && cluster->options.join_token != NULL)
        return begin_joining(startup, err);
    if (startup->credentials == NULL)
        startup->credentials =
            credentials_invent(&startup->arena, &cluster->options, cluster->node);
    if (startup->credentials->founding && !read_own_records(startup, err))
        return false;
    return make_client(startup, err) && open_store(startup, err);
}

/* From the moment that etcd may hold its records, the data folder must refuse to run alone. */
static bool found_cluster(struct startup *startup, int64_t term, struct error *err)
{
    if (!credentials_save(startup->credentials, member_path(startup), err))
        return false;
    log_info("founding a cluster under the etcd prefix %s", etcd_prefix(startup->etcd));
    startup->founding_term = term;
    etcd_store_found(startup->store, startup->own_index, buffer_bytes(&startup->own_records));
    return true;
}

bool startup_advance(struct startup *startup, int64_t term, struct error *err)
{
    if (startup->finished)
        return true;
    if (etcd_store_is_founded(startup->store)) {
        /* Endpoints from the command line have now proved themselves, and are remembered too. */
        startup->credentials->founding = false;
        startup->finished = credentials_save(startup->credentials, member_path(startup), err);
        buffer_fini(&startup->own_records);
        return startup->finished;
    }
    if (!startup->credentials->founding)
        return failure(err, ERR_NOT_FOUND,
                       "the etcd prefix %s is empty, but should hold this member's cluster; check "
                       "--etcd and --etcd-prefix, or restore a snapshot into an empty data folder",
                       etcd_prefix(startup->etcd));
    return term == 0 || term == startup->founding_term || found_cluster(startup, term, err);
}

void startup_stop(struct startup *startup)
{
    joiner_free(startup->joiner);
    startup->joiner = NULL;
}

void startup_fini(struct startup *startup)
{
    startup_stop(startup);
    etcd_free(startup->etcd);
    buffer_fini(&startup->own_records);
    arena_fini(&startup->arena);
}
