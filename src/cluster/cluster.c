#include "cluster/cluster.h"

#include <utlist.h>

#include "base/loop.h"
#include "base/map.h"
#include "store/db.h"
#include "store/folder.h"

struct watcher {
    void (*changed)(void *arg);
    void *arg;
    struct watcher *next;
};

struct topic {
    cluster_question_fn *handle;
    void *arg;
};

struct question {
    cluster_answer_fn *done;
    void *arg;
};

struct cluster {
    struct cluster_options options;
    struct db *db;
    struct data_folder *folder;
    struct authority *authority;
    char *node;
    struct member self;
    struct watcher *watchers;
    struct timer *announce;
    struct map topics;
    bool ready, stopped;
};

static void announce(void *arg)
{
    struct cluster *cluster = arg;
    const struct watcher *watcher;

    cluster->ready = authority_is_ready(cluster->authority);
    if (!cluster->ready || cluster->stopped)
        return;
    LL_FOREACH(cluster->watchers, watcher)
        watcher->changed(watcher->arg);
}

static void on_authority(void *arg)
{
    timer_defer(((struct cluster *)arg)->announce);
}

struct cluster *cluster_new(const struct cluster_options *options, struct db *db,
                            struct catalog *catalog UNUSED, struct error *err)
{
    struct cluster *cluster = NEW(struct cluster);

    cluster->options = *options;
    cluster->options.authority.datacenter = options->datacenter;
    cluster->db = db;
    cluster->announce = timer_new(announce, cluster);
    cluster->folder = data_folder_open(options->data_dir, err);
    if (cluster->folder != NULL)
        cluster->node = data_folder_node(cluster->folder, options->node, err);
    if (cluster->node != NULL)
        cluster->authority =
            authority_new(db, &cluster->options.authority, on_authority, cluster, err);
    if (cluster->authority == NULL) {
        cluster_free(cluster);
        return NULL;
    }
    cluster->self = (struct member){ cluster->node, options->advertise, "", true, true };
    return cluster;
}

bool cluster_start(struct cluster *cluster, struct grpc_server *server UNUSED,
                   void (*fatal)(void *arg, const struct error *err) UNUSED, void *arg UNUSED,
                   struct error *err)
{
    if (cluster->options.etcd.endpoints != NULL || cluster->options.join_token != NULL)
        return failure(err, ERR_INVALID, "this version runs only alone");

    struct store *store = data_folder_store(cluster->folder, err);
    if (store == NULL || !db_open(cluster->db, store, err))
        return false;
    authority_set_leader(cluster->authority, true);
    return true;
}

void cluster_hand_over(struct cluster *cluster UNUSED, void (*done)(void *arg), void *arg)
{
    done(arg);
}

void cluster_stop(struct cluster *cluster)
{
    cluster->stopped = true;
    authority_set_leader(cluster->authority, false);
}

void cluster_free(struct cluster *cluster)
{
    struct watcher *watcher, *next;

    if (cluster == NULL)
        return;
    LL_FOREACH_SAFE(cluster->watchers, watcher, next)
        free(watcher);
    map_fini(&cluster->topics, free);
    authority_free(cluster->authority);
    timer_free(cluster->announce);
    data_folder_close(cluster->folder);
    free(cluster->node);
    free(cluster);
}

bool cluster_reload(struct cluster *cluster, struct error *err)
{
    return authority_reload(cluster->authority, err);
}

bool cluster_is_ready(const struct cluster *cluster)
{
    return cluster->ready;
}

bool cluster_is_leader(const struct cluster *cluster)
{
    return cluster->ready;
}

const char *cluster_leader_address(const struct cluster *cluster)
{
    return cluster->ready ? cluster->self.address : "";
}

int64_t cluster_last_contact(const struct cluster *cluster UNUSED)
{
    return 0;
}

const struct member *cluster_self(const struct cluster *cluster)
{
    return &cluster->self;
}

const struct member *cluster_members(const struct cluster *cluster, size_t *count)
{
    *count = 1;
    return &cluster->self;
}

const char *cluster_datacenter(const struct cluster *cluster)
{
    return cluster->options.datacenter;
}

struct authority *cluster_authority(const struct cluster *cluster)
{
    return cluster->authority;
}

void cluster_watch(struct cluster *cluster, void (*changed)(void *arg), void *arg)
{
    struct watcher *watcher = NEW(struct watcher);

    *watcher = (struct watcher){ .changed = changed, .arg = arg };
    LL_APPEND(cluster->watchers, watcher);
}

void cluster_on_question(struct cluster *cluster, const char *topic, cluster_question_fn *handle,
                         void *arg)
{
    struct topic *handler = NEW(struct topic);

    *handler = (struct topic){ handle, arg };
    free(map_put(&cluster->topics, topic, handler));
}

void cluster_answer(struct question *question, json_t *answer, const struct error *err)
{
    question->done(question->arg, answer, answer ? NULL : err);
    json_decref(answer);
    free(question);
}

void cluster_ask(struct cluster *cluster, const char *topic, json_t *request,
                 cluster_answer_fn *done, void *arg)
{
    static const struct error starting = { ERR_UNAVAILABLE, "the gateway is not ready; try again" };
    const struct topic *handler = map_get(&cluster->topics, topic);
    struct question *question = NEW(struct question);

    *question = (struct question){ done, arg };
    if (handler != NULL && cluster->ready && !cluster->stopped)
        handler->handle(handler->arg, request, question);
    else
        cluster_answer(question, NULL, &starting);
    json_decref(request);
}
