#include "tunnel/front/listeners.h"

#include <unistd.h>

#include "base/address.h"
#include "base/loop.h"
#include "base/map.h"
#include "cluster/cluster.h"
#include "tunnel/front/entrance.h"
#include "tunnel/front/findings.h"
#include "tunnel/tunnels.h"

#define TABLE "listener"
#define QUESTION_PROBLEMS "listeners.problems"
#define ASK_EVERY SECOND

/* One of this member's. */
struct own_listener {
    struct entrance entrance;
    const Stored__Listener *stored;
    char *leaders_problem; /* What the leader last said of it, or NULL. */
};

struct listeners {
    struct db *db;
    struct cluster *cluster;
    struct tunnels *tunnels;
    struct map all; /* Stored__Listener, by its record's key. */
    struct map own; /* By address. */
    bool has_unopened;
    struct timer *adoption, *inquiry;
};

static const char *own_node(const struct listeners *listeners)
{
    return cluster_self(listeners->cluster)->node;
}

static const Stored__Listener *find_own(const struct listeners *listeners, const char *listen)
{
    const struct own_listener *own = map_get(&listeners->own, listen);

    return own ? own->stored : NULL;
}

/* Sockets follow records. */

static void on_accepted(struct entrance *entrance, int fd)
{
    const Stored__Listener *stored = CONTAINER_OF(entrance, struct own_listener, entrance)->stored;
    const struct tunnel_target target = {
        .peers = stored->peers,
        .peer_count = stored->n_peers,
        .service = stored->service,
        .port_name = stored->port,
    };

    tunnels_carry(entrance->tunnels, fd, &target);
}

static void own_listener_free(void *arg)
{
    struct own_listener *own = arg;

    if (own == NULL)
        return;
    entrance_close(&own->entrance);
    free(own->leaders_problem);
    free(own);
}

static void on_changed(void *arg, const struct record *old, const struct record *now)
{
    struct listeners *listeners = arg;
    const Stored__Listener *stored = record_message(now ? now : old);

    if (now != NULL)
        map_put(&listeners->all, now->key, (void *)stored);
    else
        map_remove(&listeners->all, old->key);
    if (!streq(stored->node, own_node(listeners))) {
        timer_start(listeners->adoption, 0);
    } else if (now == NULL || stored->n_peers == 0) {
        own_listener_free(map_remove(&listeners->own, stored->listen));
    } else {
        struct own_listener *own = map_get(&listeners->own, stored->listen);

        if (own == NULL) {
            own = NEW(struct own_listener);
            map_put(&listeners->own, stored->listen, own);
            listeners->has_unopened = true;
        }
        own->stored = stored;
        replace_string(&own->leaders_problem, NULL);
        timer_start(listeners->inquiry, 0);
    }
}

/* Only now, since one may take the port of another that the same commit removes. */
static void on_settled(void *arg)
{
    static const struct entrance_kind kind = { .what = "a listener", .accepted = on_accepted };
    struct listeners *listeners = arg;
    struct own_listener *own;

    if (!listeners->has_unopened)
        return;
    listeners->has_unopened = false;
    MAP_FOREACH(&listeners->own, own)
        entrance_open(&own->entrance, &kind, listeners->tunnels, own->stored->listen);
}

/* Writes. */

static void put_own(const struct listeners *listeners, struct batch *batch, Stored__Listener stored)
{
    stored.node = (char *)own_node(listeners);
    batch_put(batch, DB_KEY(TABLE, stored.node, stored.listen), &stored);
}

static bool check_not_configured(const Stored__Listener *present, struct error *err)
{
    return present == NULL || present->origin != STORED__ORIGIN__ORIGIN_CONFIG ||
           failure(err, ERR_CONFLICT,
                   "the listener on %s comes from --config; change it there, and send SIGHUP",
                   present->listen);
}

static bool check_count(size_t count, struct error *err)
{
    return count <= MAX_LISTENERS ||
           failure(err, ERR_LIMIT, "a gateway has at most %d listeners; --use-tunnels needs none",
                   MAX_LISTENERS);
}

static bool check_can_listen(const char *listen, struct error *err)
{
    int fd = address_listen(listen, SOCK_STREAM, err);

    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

bool listeners_stage_add(const struct listeners *listeners, struct batch *batch,
                         const Stored__Listener *listener, struct error *err)
{
    const Stored__Listener *present = find_own(listeners, listener->listen);

    if (!check_not_configured(present, err))
        return false;
    if (present == NULL && !(check_count(map_count(&listeners->own) + 1, err) &&
                             check_can_listen(listener->listen, err)))
        return false;
    put_own(listeners, batch, *listener);
    return true;
}

bool listeners_stage_removal(const struct listeners *listeners, struct batch *batch,
                             const char *node, const char *listen, struct error *err)
{
    const char *whose = node ? node : own_node(listeners);
    char *key = DB_KEY(TABLE, whose, listen);
    bool exists = map_get(&listeners->all, key) != NULL;

    batch_remove(batch, key);
    if (!exists)
        return failure(err, ERR_NOT_FOUND,
                       "%.80s has no listener on %s; see `peerstream listeners list --all`", whose,
                       listen);
    /* Another member may be gone for good, and its files with it. */
    return !streq(whose, own_node(listeners)) ||
           check_not_configured(find_own(listeners, listen), err);
}

struct set_staging {
    const struct listeners *listeners;
    struct batch *batch;
    const struct listener_set *set;
    struct map wanted, dropped; /* By address. */
};

static bool is_from_source(const Stored__Listener *listener, const struct listener_set *set)
{
    return listener->origin == set->origin && streq(listener->owner, set->owner ? set->owner : "");
}

static bool have_one_target(const Stored__Listener *a, const Stored__Listener *b)
{
    bool same =
        streq(a->service, b->service) && streq(a->port, b->port) && a->n_peers == b->n_peers;

    for (size_t i = 0; same && i < a->n_peers; i++)
        same = streq(a->peers[i], b->peers[i]);
    return same;
}

static const Stored__Listener *find_collision(const struct map *others,
                                              const Stored__Listener *listener)
{
    const Stored__Listener *other;

    MAP_FOREACH(others, other) {
        if (other != listener && listeners_collide(other, listener))
            return other;
    }
    return NULL;
}

static bool check_new_address(const struct set_staging *staging, const Stored__Listener *wanted,
                              struct error *err)
{
    const Stored__Listener *rival = find_collision(&staging->wanted, wanted);

    if (rival != NULL)
        return failure(err, ERR_INVALID, "it needs the same port as the one on %s", rival->listen);
    return find_collision(&staging->dropped, wanted) != NULL ||
           check_can_listen(wanted->listen, err);
}

static bool stage_wanted(const struct set_staging *staging, const Stored__Listener *wanted,
                         struct error *err)
{
    const struct listener_set *set = staging->set;
    const Stored__Listener *present = find_own(staging->listeners, wanted->listen);
    Stored__Listener stored = *wanted;

    if (present == NULL && !check_new_address(staging, wanted, err))
        return failure_in(err, "listener %s", wanted->listen);
    if (set->origin != STORED__ORIGIN__ORIGIN_CONFIG && !check_not_configured(present, err))
        return false;
    if (present != NULL && is_from_source(present, set) && have_one_target(present, wanted))
        return true;
    stored.origin = set->origin;
    stored.owner = (char *)(set->owner ? set->owner : "");
    put_own(staging->listeners, staging->batch, stored);
    if (set->differs != NULL)
        set->differs(set->arg, present, wanted);
    return true;
}

/* Returns how many stay that the source has nothing to do with. */
static size_t stage_dropped(struct set_staging *staging)
{
    const struct listener_set *set = staging->set;
    const struct own_listener *own;
    size_t unrelated = 0;

    MAP_FOREACH(&staging->listeners->own, own) {
        const Stored__Listener *present = own->stored;

        if (map_get(&staging->wanted, present->listen) != NULL)
            continue;
        if (!is_from_source(present, set)) {
            unrelated++;
            continue;
        }
        map_put(&staging->dropped, present->listen, (void *)present);
        batch_remove(staging->batch, DB_KEY(TABLE, present->node, present->listen));
        if (set->differs != NULL)
            set->differs(set->arg, present, NULL);
    }
    return unrelated;
}

bool listeners_stage_set(const struct listeners *listeners, struct batch *batch,
                         const struct listener_set *set, struct error *err)
{
    struct set_staging staging = { .listeners = listeners, .batch = batch, .set = set };

    for (size_t i = 0; i < set->count; i++)
        map_put(&staging.wanted, set->wanted[i]->listen, set->wanted[i]);

    bool ok = check_count(stage_dropped(&staging) + set->count, err);
    for (size_t i = 0; ok && i < set->count; i++)
        ok = stage_wanted(&staging, set->wanted[i], err);
    map_fini(&staging.wanted, NULL);
    map_fini(&staging.dropped, NULL);
    return ok;
}

/* A lone gateway takes over the listeners of any other name: it has been renamed, or has been given
 * another's snapshot. Those from files are its own files' to say. */

static bool prepare_adoption(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct listeners *listeners = arg;
    const Stored__Listener *stored;

    MAP_FOREACH(&listeners->all, stored) {
        if (streq(stored->node, own_node(listeners)))
            continue;
        batch_remove(batch, xstrdup(MAP_KEY(stored)));
        if (stored->origin != STORED__ORIGIN__ORIGIN_CONFIG &&
            find_own(listeners, stored->listen) == NULL)
            put_own(listeners, batch, *stored);
    }
    return true;
}

static void on_adopted(void *arg, const struct error *err)
{
    struct listeners *listeners = arg;

    if (err != NULL)
        timer_start(listeners->adoption, 5 * SECOND);
}

static void adopt(void *arg)
{
    static const struct write_ops ops = { prepare_adoption, on_adopted };
    struct listeners *listeners = arg;

    if (is_empty(cluster_self(listeners->cluster)->id))
        db_submit(listeners->db, LISTENERS_SCOPE, &ops, listeners);
}

/* Only the leader knows of links, so a follower that has listeners keeps asking it. */

static void answer_problems(void *arg, const json_t *request, struct question *question)
{
    const struct listeners *listeners = arg;
    const char *node = json_string_value(json_object_get(request, "Node"));
    json_t *problems = json_object();
    const Stored__Listener *stored;
    struct error err;

    MAP_FOREACH(&listeners->all, stored) {
        if (node != NULL && streq(stored->node, node) && stored->n_peers > 0 &&
            !listener_can_serve(listeners->tunnels, stored, &err))
            json_object_set_new(problems, stored->listen, json_string(err.text));
    }
    cluster_answer(question, problems, NULL);
}

static void on_problems(void *arg, json_t *problems, const struct error *err UNUSED)
{
    struct listeners *listeners = arg;
    struct own_listener *own;

    MAP_FOREACH(&listeners->own, own)
        replace_string(&own->leaders_problem,
                       json_string_value(json_object_get(problems, own->stored->listen)));
    if (map_count(&listeners->own) > 0 && !is_empty(cluster_self(listeners->cluster)->id))
        timer_start(listeners->inquiry, ASK_EVERY);
}

static void inquire(void *arg)
{
    struct listeners *listeners = arg;

    if (cluster_is_leader(listeners->cluster))
        on_problems(listeners, NULL, NULL);
    else
        cluster_ask(listeners->cluster, QUESTION_PROBLEMS,
                    json_pack("{ss}", "Node", own_node(listeners)), on_problems, listeners);
}

/* Reads. */

static json_t *own_json(const struct listeners *listeners, const struct own_listener *own)
{
    json_t *json = listener_json(own->stored);
    const char *problem = own->entrance.problem;
    struct error err;

    if (problem == NULL)
        problem = listener_can_serve(listeners->tunnels, own->stored, &err) ? own->leaders_problem
                                                                            : err.text;
    json_object_set_new(json, "Listening", json_boolean(own->entrance.port != NULL));
    json_object_set_new(json, "Problem", json_string(problem ? problem : ""));
    return json;
}

json_t *listeners_find(const struct listeners *listeners, const char *listen)
{
    const struct own_listener *own = map_get(&listeners->own, listen);

    return own ? own_json(listeners, own) : NULL;
}

json_t *listeners_list(const struct listeners *listeners, bool every_member)
{
    void **sorted = map_sorted(&listeners->all);
    json_t *list = json_array();

    for (void **at = sorted; *at != NULL; at++) {
        const Stored__Listener *stored = *at;

        if (find_own(listeners, stored->listen) == stored)
            json_array_append_new(list, listeners_find(listeners, stored->listen));
        else if (every_member)
            json_array_append_new(list, listener_json(stored));
    }
    free(sorted);
    return list;
}

bool listeners_check_peer(const struct listeners *listeners, const char *peer, size_t *count,
                          struct error *err)
{
    const Stored__Listener *stored;

    *count = 0;
    MAP_FOREACH(&listeners->all, stored) {
        const struct own_listener *own = map_get(&listeners->own, stored->listen);

        if (!listener_names_peer(stored, peer))
            continue;
        if (own != NULL && own->stored == stored && own->entrance.problem != NULL)
            return failure(err, ERR_UNAVAILABLE, "a listener is not open: %s",
                           own->entrance.problem);
        if (!tunnels_can_reach(listeners->tunnels, peer, stored->service, stored->port, err))
            return failure_in(err, "%s's listener on %s", stored->node, stored->listen);
        ++*count;
    }
    return true;
}

bool listeners_use_port(const struct listeners *listeners, uint16_t port)
{
    const Stored__Listener *stored;

    MAP_FOREACH(&listeners->all, stored) {
        if (listener_port_number(stored) == port)
            return true;
    }
    return false;
}

size_t listeners_count(const struct listeners *listeners, bool listening)
{
    const struct own_listener *own;
    size_t count = 0;

    MAP_FOREACH(&listeners->own, own)
        count += (own->entrance.port != NULL) == listening;
    return count;
}

static struct description describe(struct arena *arena, const void *message)
{
    const Stored__Listener *stored = message;

    return (struct description){
        .kind = "listener",
        .name = stored->listen,
        .state = arena_printf(arena, "%s, on %s", listener_summary(stored, arena), stored->node),
    };
}

struct listeners *listeners_new(struct db *db, struct cluster *cluster, struct tunnels *tunnels)
{
    static const struct table table = {
        .name = TABLE,
        .type = &stored__listener__descriptor,
        .changed = on_changed,
        .settled = on_settled,
        .describe = describe,
    };
    struct listeners *listeners = NEW(struct listeners);

    *listeners = (struct listeners){ .db = db, .cluster = cluster, .tunnels = tunnels };
    listeners->adoption = timer_new(adopt, listeners);
    listeners->inquiry = timer_new(inquire, listeners);
    cluster_on_question(cluster, QUESTION_PROBLEMS, answer_problems, listeners);
    db_add_table(db, &table, listeners);
    return listeners;
}

void listeners_free(struct listeners *listeners)
{
    map_fini(&listeners->own, own_listener_free);
    map_fini(&listeners->all, NULL);
    timer_free(listeners->adoption);
    timer_free(listeners->inquiry);
    free(listeners);
}
