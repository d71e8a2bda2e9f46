#include "cluster/private.h"

#include <strings.h>
#include <utlist.h>

#include "auth/auth.h"
#include "base/log.h"
#include "base/loop.h"
#include "cluster/admin.h"
#include "cluster/ask_leader.h"
#include "cluster/lost_members.h"
#include "cluster/membership.h"
#include "cluster/service.h"
#include "store/folder.h"

struct cluster_watcher {
    void (*changed)(void *arg);
    void *arg;
    struct cluster_watcher *next;
};

static int compare_members(const void *a, const void *b)
{
    return strcmp(((const struct member *)a)->node, ((const struct member *)b)->node);
}

static bool members_equal(const struct member *a, const struct member *b)
{
    return streq(a->id, b->id) && streq(a->node, b->node) && streq(a->address, b->address) &&
           a->alive == b->alive && a->leads == b->leads && a->stopped == b->stopped;
}

/* This member is as it knows itself, even before its record says so. */
static struct member *gather_members(const struct cluster *cluster, const char *leader_id,
                                     struct arena *arena, size_t *count)
{
    struct member *members =
        ARENA_ARRAY(arena, struct member, map_count(&cluster->roster.members) + 1);
    const Stored__Member *other;

    members[0] = cluster->self;
    *count = 1;
    MAP_FOREACH(&cluster->roster.members, other) {
        if (cluster->membership == NULL || streq(other->id, cluster->self.id))
            continue;
        bool leads = leader_id != NULL && streq(leader_id, other->id);
        bool alive = leads || membership_is_present(cluster->membership, other->id);
        members[(*count)++] = (struct member){
            .node = arena_strdup(arena, other->node),
            .address = arena_strdup(arena, other->address),
            .id = arena_strdup(arena, other->id),
            .alive = alive,
            .stopped = !alive && membership_has_stopped(cluster->membership, other->id),
            .leads = leads,
        };
    }
    qsort(members, *count, sizeof(*members), compare_members);
    return members;
}

/* Returns whether anything differs. */
static bool update_members(struct cluster *cluster, const char *leader_id)
{
    struct arena arena = { 0 };
    size_t count;
    struct member *members = gather_members(cluster, leader_id, &arena, &count);
    bool same = count == cluster->member_count;

    for (size_t i = 0; same && i < count; i++)
        same = members_equal(&members[i], &cluster->members[i]);
    if (same) {
        arena_fini(&arena);
        return false;
    }
    arena_fini(&cluster->member_memory);
    cluster->member_memory = arena;
    cluster->members = members;
    cluster->member_count = count;
    return true;
}

static const struct member *find_leader(const struct cluster *cluster)
{
    for (size_t i = 0; cluster->ready && i < cluster->member_count; i++) {
        if (cluster->members[i].leads)
            return &cluster->members[i];
    }
    return NULL;
}

static void log_members(const struct cluster *cluster)
{
    const struct member *leader = find_leader(cluster);
    size_t alive = 0;

    for (size_t i = 0; i < cluster->member_count; i++)
        alive += cluster->members[i].alive;
    log_info("the cluster's leader is %s; %zu of %zu members are alive",
             leader ? leader->node : "unknown", alive, cluster->member_count);
}

static void publish(struct cluster *cluster, const char *leader_id)
{
    bool leads = leader_id != NULL && streq(leader_id, cluster->self.id);
    bool became_ready = !cluster->ready && authority_is_ready(cluster->authority);
    const struct cluster_watcher *watcher;

    if (leads != cluster->leads)
        authority_set_leader(cluster->authority, leads);
    cluster->leads = cluster->self.leads = leads;
    cluster->ready |= became_ready;
    if (became_ready && cluster->membership == NULL)
        leader_desk_set_route(cluster->desk, DB_LEADS, NULL);

    bool members_changed = update_members(cluster, leader_id) || became_ready;
    if (!cluster->ready || !(members_changed || cluster->roots_changed))
        return;
    cluster->roots_changed = false;
    if (members_changed && cluster->membership != NULL)
        log_members(cluster);
    LL_FOREACH(cluster->watchers, watcher)
        watcher->changed(watcher->arg);
    lost_members_review(cluster->lost);
}

static void review(void *arg)
{
    struct cluster *cluster = arg;

    if (!cluster->running)
        return;
    if (cluster->membership == NULL) {
        publish(cluster, cluster->self.id);
    } else if (membership_begin_review(cluster->membership)) {
        publish(cluster, membership_leader_id(cluster->membership));
        if (cluster->running) /* A watcher may have stopped it. */
            membership_end_review(cluster->membership);
    }
}

void cluster_review(struct cluster *cluster)
{
    timer_defer(cluster->review);
}

static void on_roster_changed(void *arg)
{
    cluster_review(arg);
}

static void on_authority_changed(void *arg)
{
    ((struct cluster *)arg)->roots_changed = true;
    cluster_review(arg);
}

/* A member has it in its credentials. */
static bool choose_datacenter(struct cluster *cluster, struct error *err)
{
    const Stored__Credentials *credentials =
        cluster->membership != NULL ? membership_credentials(cluster->membership) : NULL;
    const char *known = credentials != NULL ? credentials->datacenter : cluster->options.datacenter;

    cluster->datacenter = data_folder_datacenter(cluster->folder, known, err);
    cluster->options.datacenter = cluster->options.authority.datacenter = cluster->datacenter;
    return cluster->datacenter != NULL;
}

static bool open_parts(struct cluster *cluster, struct error *err)
{
    cluster->folder = data_folder_open(cluster->options.data_dir, err);
    if (cluster->folder == NULL || !membership_new(cluster, &cluster->membership, err) ||
        !choose_datacenter(cluster, err))
        return false;
    cluster->node = data_folder_node(cluster->folder, cluster->options.node, err);
    if (cluster->node == NULL)
        return false;
    cluster->authority =
        authority_new(cluster->db, &cluster->options.authority, on_authority_changed, cluster, err);
    return cluster->authority != NULL;
}

struct cluster *cluster_new(const struct cluster_options *options, struct db *db,
                            struct catalog *catalog, struct error *err)
{
    struct cluster *cluster = NEW(struct cluster);

    cluster->options = *options;
    cluster->db = db;
    cluster->review = timer_new(review, cluster);
    if (!open_parts(cluster, err)) {
        cluster_free(cluster);
        return NULL;
    }
    cluster->self = (struct member){
        .node = cluster->node, .address = options->advertise, .id = "", .alive = true
    };
    cluster->members = arena_copy(&cluster->member_memory, &cluster->self, sizeof(cluster->self));
    cluster->member_count = 1;
    roster_init(&cluster->roster, db, on_roster_changed, cluster);
    cluster->desk = leader_desk_new(db);
    cluster->lost = lost_members_new(cluster, catalog);
    cluster_admin_init(cluster);
    return cluster;
}

bool cluster_start(struct cluster *cluster, struct grpc_server *server,
                   void (*fatal)(void *arg, const struct error *err), void *arg, struct error *err)
{
    if (cluster->membership != NULL) {
        service_add(cluster, server);
        cluster->running = membership_start(cluster->membership, fatal, arg, err);
    } else {
        struct store *store = data_folder_store(cluster->folder, err);

        cluster->running = store != NULL && db_open(cluster->db, store, err);
    }
    cluster_review(cluster);
    return cluster->running &&
           (cluster->membership != NULL ||
            data_folder_keep_datacenter(cluster->folder, cluster->datacenter, err));
}

void cluster_hand_over(struct cluster *cluster, void (*done)(void *arg), void *arg)
{
    if (cluster->membership != NULL && cluster->running)
        membership_leave(cluster->membership, done, arg);
    else
        done(arg);
}

void cluster_stop(struct cluster *cluster)
{
    cluster->running = false;
    authority_set_leader(cluster->authority, false);
    leader_desk_set_route(cluster->desk, DB_REFUSES, NULL);
    if (cluster->membership != NULL)
        membership_stop(cluster->membership);
}

void cluster_free(struct cluster *cluster)
{
    struct cluster_watcher *watcher, *next;

    if (cluster == NULL)
        return;
    LL_FOREACH_SAFE(cluster->watchers, watcher, next)
        free(watcher);
    membership_free(cluster->membership);
    lost_members_free(cluster->lost);
    leader_desk_free(cluster->desk);
    roster_fini(&cluster->roster);
    authority_free(cluster->authority);
    data_folder_close(cluster->folder);
    timer_free(cluster->review);
    arena_fini(&cluster->member_memory);
    free(cluster->node);
    free(cluster->datacenter);
    free(cluster);
}

bool cluster_reload(struct cluster *cluster, struct error *err)
{
    return authority_reload(cluster->authority, err) &&
           (cluster->membership == NULL || membership_reload(cluster->membership, err));
}

bool cluster_is_ready(const struct cluster *cluster)
{
    return cluster->ready;
}

bool cluster_is_leader(const struct cluster *cluster)
{
    return cluster->ready && cluster->leads;
}

const char *cluster_leader_address(const struct cluster *cluster)
{
    const struct member *leader = find_leader(cluster);

    return leader ? leader->address : "";
}

int64_t cluster_last_contact(const struct cluster *cluster)
{
    if (cluster->membership == NULL || cluster->leads)
        return 0;
    return membership_last_contact(cluster->membership);
}

const struct member *cluster_self(const struct cluster *cluster)
{
    return &cluster->self;
}

const struct member *cluster_members(const struct cluster *cluster, size_t *count)
{
    *count = cluster->member_count;
    return cluster->members;
}

const char *cluster_datacenter(const struct cluster *cluster)
{
    return cluster->options.datacenter;
}

bool cluster_has_node(void *arg, const char *node)
{
    const struct cluster *cluster = arg;

    for (size_t i = 0; i < cluster->member_count; i++) {
        if (strcasecmp(cluster->members[i].node, node) == 0)
            return true;
    }
    return false;
}

void cluster_share_nodes(struct cluster *cluster, struct auth *auth)
{
    cluster->auth = auth;
    auth_reserve_nodes(auth, cluster_has_node, cluster);
}

const char *cluster_former_node(const struct cluster *cluster)
{
    return data_folder_former_node(cluster->folder);
}

void cluster_forget_former_node(struct cluster *cluster)
{
    data_folder_forget_former_node(cluster->folder);
}

struct authority *cluster_authority(const struct cluster *cluster)
{
    return cluster->authority;
}

void cluster_watch(struct cluster *cluster, void (*changed)(void *arg), void *arg)
{
    struct cluster_watcher *watcher = NEW(struct cluster_watcher);

    *watcher = (struct cluster_watcher){ .changed = changed, .arg = arg };
    LL_APPEND(cluster->watchers, watcher);
}

void cluster_on_question(struct cluster *cluster, const char *topic, cluster_question_fn *handle,
                         void *arg)
{
    leader_desk_handle(cluster->desk, topic, handle, arg);
}

void cluster_ask(struct cluster *cluster, const char *topic, json_t *request,
                 cluster_answer_fn *done, void *arg)
{
    leader_desk_ask(cluster->desk, topic, request, done, arg);
}
