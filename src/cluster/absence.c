#include "cluster/absence.h"

#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/text.h"
#include "catalog/write.h"

#define MARK_PREFIX "_member_lost:"
/* After its lease has ended. A quick restart then disturbs no peer. */
#define GRACE (2 * SECOND)
#define LOOK_AGAIN_MS 250

struct absence {
    struct cluster *cluster;
    struct catalog *catalog;
    struct map lost_at; /* By node: the clock_now() from which it counts as lost. */
    struct timer *look;
    size_t writes;
};

/* A write that sets one node right. */
struct mending {
    struct absence *absence;
    char node[];
};

static bool is_lost(const struct absence *absence, const char *node)
{
    const int64_t *lost_at = map_get(&absence->lost_at, node);

    return lost_at != NULL && clock_now() >= *lost_at;
}

static const struct check *mark_of(const struct instance *instance)
{
    const struct check *check;

    DL_FOREACH(instance->checks, check) {
        if (text_has_prefix(((const Stored__Check *)check->record->message)->check->id,
                            MARK_PREFIX))
            break;
    }
    return check;
}

/* Whether its health rests on the gateway that its node is named after. */
static bool needs_gateway(const struct instance *instance)
{
    Stored__Origin origin = ((const Stored__Instance *)instance->record->message)->origin;
    const struct check *check;

    if (origin != STORED__ORIGIN__ORIGIN_APPLY)
        return origin == STORED__ORIGIN__ORIGIN_AGENT || origin == STORED__ORIGIN__ORIGIN_CONFIG;
    DL_FOREACH(instance->checks, check) {
        if (((const Stored__Check *)check->record->message)->probe != NULL)
            return true;
    }
    return false;
}

static bool is_wrong(const struct instance *instance, bool lost)
{
    return (lost && needs_gateway(instance)) != (mark_of(instance) != NULL);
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
    const struct mending *mending = arg;
    const struct absence *absence = mending->absence;
    const struct node *node = catalog_node(absence->catalog, NULL, mending->node);
    bool lost = is_lost(absence, mending->node);
    const struct instance *instance;

    DL_FOREACH(node ? node->instances : NULL, instance) {
        if (!is_wrong(instance, lost))
            continue;
        if (mark_of(instance) != NULL)
            catalog_remove_check(batch, mark_of(instance));
        else if (!add_mark(absence->catalog, batch, instance, err))
            return false;
    }
    return true;
}

static void look_soon(struct absence *absence)
{
    if (!timer_is_pending(absence->look))
        timer_start(absence->look, LOOK_AGAIN_MS);
}

static void on_mended(void *arg, const struct error *err)
{
    struct mending *mending = arg;

    if (err != NULL && err->kind != ERR_UNAVAILABLE)
        log_throttled(LOG_LEVEL_ERROR, "cannot update the health of %s's services: %s",
                      mending->node, err->text);
    mending->absence->writes--;
    look_soon(mending->absence);
    free(mending);
}

static void mend_if_wrong(struct absence *absence, const char *name)
{
    static const struct write_ops ops = { prepare_mending, on_mended };
    const struct node *node = catalog_node(absence->catalog, NULL, name);
    bool lost = is_lost(absence, name);
    const struct instance *instance = node ? node->instances : NULL;
    struct arena arena = { 0 };

    while (instance != NULL && !is_wrong(instance, lost))
        instance = instance->next;
    if (instance == NULL)
        return;
    struct mending *mending = xmalloc(sizeof(*mending) + strlen(name) + 1);
    mending->absence = absence;
    memcpy(mending->node, name, strlen(name) + 1);
    absence->writes++;
    db_submit(absence->cluster->db, node_scope(&arena, name, NULL), &ops, mending);
    arena_fini(&arena);
}

static void look(void *arg)
{
    struct absence *absence = arg;
    const struct cluster *cluster = absence->cluster;
    const int64_t *lost_at;

    if (!cluster_is_leader(cluster) || absence->writes > 0)
        return;
    for (size_t i = 0; i < cluster->member_count; i++) {
        if (cluster->members[i].alive)
            mend_if_wrong(absence, cluster->members[i].node);
    }
    MAP_FOREACH(&absence->lost_at, lost_at) {
        if (clock_now() >= *lost_at)
            mend_if_wrong(absence, MAP_KEY(lost_at));
        else
            look_soon(absence);
    }
}

/* Moves the node's entry from `before`, or makes one. */
static void note_missing(struct absence *absence, struct map *before, const char *node,
                         int64_t grace)
{
    int64_t *lost_at = map_remove(before, node);

    if (lost_at == NULL) {
        lost_at = NEW(int64_t);
        *lost_at = clock_now() + grace;
    }
    free(map_put(&absence->lost_at, node, lost_at));
}

/* A new leader cannot know since when a member has been away. One that was marked stays so. */
void absence_review(struct absence *absence)
{
    const struct cluster *cluster = absence->cluster;
    struct map before = absence->lost_at;
    const Stored__Member *removed;

    absence->lost_at = (struct map){ 0 };
    for (size_t i = 0; cluster->leads && i < cluster->member_count; i++) {
        if (!cluster->members[i].alive)
            note_missing(absence, &before, cluster->members[i].node, GRACE);
    }
    MAP_FOREACH(&cluster->roster.removed, removed) {
        if (cluster->leads && roster_find_node(&cluster->roster, removed->node) == NULL)
            note_missing(absence, &before, removed->node, 0);
    }
    map_fini(&before, free);
    timer_defer(absence->look);
}

static void on_instance_changed(void *arg, const char *peer, const char *service UNUSED,
                                const char *key UNUSED)
{
    struct absence *absence = arg;

    if (peer == NULL && map_count(&absence->lost_at) > 0)
        look_soon(absence);
}

/* A restore may bring marks with it, and an operator may remove them. */
static void on_check_changed(void *arg, const char *node UNUSED, const char *id)
{
    if (text_has_prefix(id, MARK_PREFIX))
        look_soon(arg);
}

struct absence *absence_new(struct cluster *cluster, struct catalog *catalog)
{
    static const struct catalog_observer observer = {
        .instance_changed = on_instance_changed,
        .check_changed = on_check_changed,
    };
    struct absence *absence = NEW(struct absence);

    *absence = (struct absence){ .cluster = cluster, .catalog = catalog };
    absence->look = timer_new(look, absence);
    catalog_observe(catalog, &observer, absence);
    return absence;
}

void absence_free(struct absence *absence)
{
    if (absence == NULL)
        return;
    map_fini(&absence->lost_at, free);
    timer_free(absence->look);
    free(absence);
}
