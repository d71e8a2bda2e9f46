#include "cluster/lost_members.h"

#include <utlist.h>

#include "auth/auth.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/text.h"
#include "catalog/write.h"

#define MARK_PREFIX "_member_lost:"
/* After its lease has ended. A quick restart then disturbs no peer, and nor does an upgrade. */
#define GRACE (2 * SECOND)
#define GRACE_AFTER_STOP (30 * SECOND)
#define LOOK_AGAIN_MS 250
#define INSTANCES_AT_A_TIME 128

struct missing_member {
    int64_t since, grace;
};

struct lost_members {
    struct cluster *cluster;
    struct catalog *catalog;
    struct map missing; /* By node. */
    struct timer *look;
    size_t writes;
    bool look_is_owed; /* Once they have ended. */
};

/* A write that sets one node right. */
struct mending {
    struct lost_members *lost;
    char *node, *next_id; /* Of the instance at which the next round begins. */
    bool found_any;
};

/* A removed member's host may come back with a node token, and then the leader runs its checks. */
static bool is_handed_on(const struct lost_members *lost, const char *node)
{
    const struct cluster *cluster = lost->cluster;

    return cluster->auth != NULL && auth_names_node(cluster->auth, node) &&
           roster_find_node(&cluster->roster, node) == NULL;
}

static bool is_lost(const struct lost_members *lost, const char *node)
{
    const struct missing_member *missing = map_get(&lost->missing, node);

    return missing != NULL && clock_now() >= missing->since + missing->grace &&
           !is_handed_on(lost, node);
}

static const struct check *mark_of(const struct instance *instance)
{
    const struct check *check;

    DL_FOREACH(instance->checks, check) {
        if (text_has_prefix(check_stored(check)->check->id, MARK_PREFIX))
            break;
    }
    return check;
}

/* Whether its health rests on the gateway that its node is named after. */
static bool needs_gateway(const struct instance *instance)
{
    Stored__Origin origin = instance_stored(instance)->origin;
    const struct check *check;

    if (origin != STORED__ORIGIN__ORIGIN_APPLY && origin != STORED__ORIGIN__ORIGIN_OWNED)
        return origin == STORED__ORIGIN__ORIGIN_AGENT || origin == STORED__ORIGIN__ORIGIN_CONFIG;
    DL_FOREACH(instance->checks, check) {
        if (check_stored(check)->probe != NULL)
            return true;
    }
    return false;
}

static bool is_wrong(const struct instance *instance, bool is_gone)
{
    return (is_gone && needs_gateway(instance)) != (mark_of(instance) != NULL);
}

static bool add_mark(const struct catalog *catalog, struct batch *batch,
                     const struct instance *instance, struct error *err)
{
    Wire__Check check = WIRE__CHECK__INIT;
    Stored__Check stored = STORED__CHECK__INIT, *checks[] = { &stored };
    const struct registration registration = {
        .node = instance_node(instance),
        .keep_node = true,
        .checks = checks,
        .check_count = 1,
        .origin = STORED__ORIGIN__ORIGIN_CATALOG,
    };

    check.service_id = instance_service(instance)->id;
    check.id = arena_printf(batch_arena(batch), MARK_PREFIX "%s", check.service_id);
    check.name = "Gateway reachable";
    check.status = (char *)health_name(HEALTH_CRITICAL);
    check.output = "The gateway that runs this instance's checks is down, cut off or removed.";
    stored.check = &check;
    return catalog_register(catalog, batch, &registration, err);
}

static bool prepare_mending(void *arg, struct batch *batch, struct error *err)
{
    struct mending *mending = arg;
    const struct catalog *catalog = mending->lost->catalog;
    const struct node *node = catalog_node(catalog, NULL, mending->node);
    const struct instance *instance = node ? node->instances : NULL;
    bool is_gone = is_lost(mending->lost, mending->node);

    if (batch_round(batch) > 0)
        instance = catalog_instance(catalog, mending->node, mending->next_id);
    for (int n = 0; instance != NULL && n < INSTANCES_AT_A_TIME; n++, instance = instance->next) {
        if (!is_wrong(instance, is_gone))
            continue;
        mending->found_any = true;
        if (mark_of(instance) != NULL)
            catalog_remove_check(batch, mark_of(instance));
        else if (!add_mark(catalog, batch, instance, err))
            return false;
    }
    if (instance != NULL) {
        replace_string(&mending->next_id, instance_service(instance)->id);
        batch_continue(batch);
    }
    return true;
}

static void look_soon(struct lost_members *lost)
{
    if (!timer_is_pending(lost->look))
        timer_start(lost->look, LOOK_AGAIN_MS);
}

static void on_mended(void *arg, const struct error *err)
{
    struct mending *mending = arg;

    if (err != NULL && err->kind != ERR_UNAVAILABLE)
        log_throttled(LOG_LEVEL_ERROR, "cannot update the health of %s's services: %s",
                      mending->node, err->text);
    mending->lost->writes--;
    if (err != NULL || mending->found_any || mending->lost->look_is_owed)
        look_soon(mending->lost);
    free(mending->node);
    free(mending->next_id);
    free(mending);
}

/* On a large node it takes the rounds of a write to find out. */
static void mend_if_wrong(struct lost_members *lost, const char *name)
{
    static const struct write_ops ops = { prepare_mending, on_mended };
    const struct node *node = catalog_node(lost->catalog, NULL, name);
    bool is_gone = is_lost(lost, name);
    const struct instance *instance = node ? node->instances : NULL;
    struct arena arena = { 0 };

    for (int n = 0; instance != NULL && n < INSTANCES_AT_A_TIME && !is_wrong(instance, is_gone);
         n++)
        instance = instance->next;
    if (instance == NULL)
        return;
    struct mending *mending = NEW(struct mending);
    *mending = (struct mending){ .lost = lost, .node = xstrdup(name) };
    lost->writes++;
    db_submit(lost->cluster->db, node_scope(&arena, name, NULL), &ops, mending);
    arena_fini(&arena);
}

static void look(void *arg)
{
    struct lost_members *lost = arg;
    const struct cluster *cluster = lost->cluster;
    const struct missing_member *missing;

    lost->look_is_owed = lost->writes > 0;
    if (!cluster_is_leader(cluster) || lost->writes > 0)
        return;
    for (size_t i = 0; i < cluster->member_count; i++) {
        if (cluster->members[i].alive)
            mend_if_wrong(lost, cluster->members[i].node);
    }
    MAP_FOREACH(&lost->missing, missing) {
        if (clock_now() >= missing->since + missing->grace)
            mend_if_wrong(lost, MAP_KEY(missing));
        else
            look_soon(lost);
    }
}

/* Moves the node's entry from `before`, or makes one. */
static void note_missing(struct lost_members *lost, struct map *before, const char *node,
                         int64_t grace)
{
    struct missing_member *missing = map_remove(before, node);

    if (missing == NULL) {
        missing = NEW(struct missing_member);
        missing->since = clock_now();
    }
    missing->grace = grace;
    free(map_put(&lost->missing, node, missing));
}

/* A new leader cannot know since when a member has been away. One that was marked stays so. */
void lost_members_review(struct lost_members *lost)
{
    const struct cluster *cluster = lost->cluster;
    struct map before = lost->missing;
    const Stored__Member *removed;

    lost->missing = (struct map){ 0 };
    for (size_t i = 0; cluster->leads && i < cluster->member_count; i++) {
        const struct member *member = &cluster->members[i];

        if (!member->alive)
            note_missing(lost, &before, member->node, member->stopped ? GRACE_AFTER_STOP : GRACE);
    }
    MAP_FOREACH(&cluster->roster.removed, removed) {
        if (cluster->leads && roster_find_node(&cluster->roster, removed->node) == NULL)
            note_missing(lost, &before, removed->node, 0);
    }
    map_fini(&before, free);
    timer_defer(lost->look);
}

static void on_instance_changed(void *arg, const char *peer, const char *service UNUSED,
                                const char *key UNUSED)
{
    struct lost_members *lost = arg;

    if (peer == NULL && map_count(&lost->missing) > 0)
        look_soon(lost);
}

/* A restore may bring marks with it, and an operator may remove them. */
static void on_check_changed(void *arg, const char *node UNUSED, const char *id)
{
    if (text_has_prefix(id, MARK_PREFIX))
        look_soon(arg);
}

struct lost_members *lost_members_new(struct cluster *cluster, struct catalog *catalog)
{
    static const struct catalog_observer observer = {
        .instance_changed = on_instance_changed,
        .check_changed = on_check_changed,
    };
    struct lost_members *lost = NEW(struct lost_members);

    *lost = (struct lost_members){ .cluster = cluster, .catalog = catalog };
    lost->look = timer_new(look, lost);
    catalog_observe(catalog, &observer, lost);
    return lost;
}

void lost_members_free(struct lost_members *lost)
{
    if (lost == NULL)
        return;
    map_fini(&lost->missing, free);
    timer_free(lost->look);
    free(lost);
}
