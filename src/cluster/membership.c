#include "cluster/membership.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "cluster/ask_leader.h"
#include "cluster/election.h"
#include "cluster/forwarder.h"
#include "cluster/startup.h"
#include "net/backoff.h"

/* How long writes wait for an election and a link before they are refused. */
#define LEADER_WAIT (2 * SECOND)
/* How long a leader that has resigned keeps its streams, so that it can name its successor. */
#define HAND_OVER_MS 800

struct hand_over_waiter {
    void (*done)(void *arg);
    void *arg;
};

struct membership {
    struct cluster *cluster;
    struct startup startup;
    struct election *election; /* NULL until the store has been current. */
    struct leader_link *link;
    struct forwarder *forwarder;

    enum db_role role;
    int64_t led_at; /* When there last was a leader to write to. */
    int64_t hand_over_until;
    struct hand_over_waiter stepping_down, leaving;
    bool announcing; /* A write of our own record is under way. */
    int64_t announce_after;
    struct backoff announce_backoff;
    struct timer *wake;

    void (*fatal)(void *arg, const struct error *err);
    void *fatal_arg;
    struct timer *die;
    struct error cause_of_death;
};

static void on_change(void *arg)
{
    cluster_review(((struct membership *)arg)->cluster);
}

static void on_store_changed(void *arg)
{
    struct membership *membership = arg;

    if (membership->election != NULL)
        election_review(membership->election);
    else
        on_change(membership);
}

static void die(void *arg)
{
    const struct membership *membership = arg;

    membership->fatal(membership->fatal_arg, &membership->cause_of_death);
}

static bool is_dying(const struct membership *membership)
{
    return membership->cause_of_death.kind != 0;
}

static void die_soon(struct membership *membership, int64_t delay_ms, const struct error *err)
{
    if (is_dying(membership))
        return;
    membership->cause_of_death = *err;
    timer_start(membership->die, delay_ms);
}

static void on_failure(void *arg, const struct error *err)
{
    die_soon(arg, 0, err);
}

static void on_link_changed(void *arg)
{
    struct membership *membership = arg;

    forwarder_link_changed(membership->forwarder);
    leader_desk_link_changed(membership->cluster->desk);
    on_change(membership);
}

static void on_leader_gone(void *arg, int64_t term)
{
    log_info("the leader's port is closed; calling an election");
    election_depose(((struct membership *)arg)->election, term);
}

static void set_role(struct membership *membership, enum db_role role)
{
    if (role == membership->role)
        return;
    membership->role = role;
    db_set_role(membership->cluster->db, role);
    forwarder_set_role(membership->forwarder, role);
    leader_desk_set_route(membership->cluster->desk, role, membership->link);
}

static void take_part(struct membership *membership)
{
    static const struct leader_link_handler handler = { on_link_changed, on_leader_gone };
    struct cluster *cluster = membership->cluster;
    const struct startup *startup = &membership->startup;

    membership->election =
        election_new(startup->etcd, startup->store, cluster->self.id, on_change, membership);
    membership->link = leader_link_new(cluster->authority, cluster->self.id, &handler, membership);
    membership->forwarder = forwarder_new(cluster->db, membership->link);
    membership->led_at = clock_now();
}

static bool has_successor(const struct membership *membership)
{
    const struct cluster *cluster = membership->cluster;
    const Stored__Member *member;

    MAP_FOREACH(&cluster->roster.members, member) {
        if (!streq(member->id, cluster->self.id) && membership_is_present(membership, member->id))
            return true;
    }
    return false;
}

static bool awaits_successor(const struct membership *membership)
{
    return membership->role == DB_YIELDS && clock_now() < membership->hand_over_until &&
           election_other_leader(membership->election) == NULL && has_successor(membership);
}

static void begin_hand_over(struct membership *membership)
{
    if (membership->role == DB_LEADS)
        set_role(membership, DB_YIELDS);
    membership->hand_over_until = clock_now() + HAND_OVER_MS;
    timer_start(membership->wake, HAND_OVER_MS);
}

/* The process ends only after the hand-over, by when whoever removed it has had an answer. */
static void notice_removal(struct membership *membership)
{
    const struct cluster *cluster = membership->cluster;
    struct error err;

    if (map_get(&cluster->roster.removed, cluster->self.id) == NULL || is_dying(membership))
        return;
    error_set(&err, ERR_DENIED,
              "this gateway was removed from its cluster; to join again, start it with an empty "
              "data folder and a new token");
    die_soon(membership, cluster->ready ? HAND_OVER_MS : 0, &err);
    election_leave(membership->election);
    begin_hand_over(membership);
}

bool membership_begin_review(struct membership *membership)
{
    struct startup *startup = &membership->startup;
    struct error err;

    if (membership->election == NULL) {
        if (startup->store == NULL || !etcd_store_is_current(startup->store))
            return false;
        take_part(membership);
    }
    if (!startup->finished && is_dying(membership))
        return false;
    if (!startup_advance(startup, election_own_term(membership->election), &err))
        die_soon(membership, 0, &err);
    if (!startup->finished)
        return false;
    notice_removal(membership);
    if (!awaits_successor(membership))
        return true;
    timer_start(membership->wake, membership->hand_over_until - clock_now());
    return false;
}

static void aim_link(struct membership *membership)
{
    const struct cluster *cluster = membership->cluster;
    const struct office *office = election_other_leader(membership->election);
    const Stored__Member *leader =
        office ? map_get(&cluster->roster.members, office->holder) : NULL;

    if (leader != NULL && cluster->ready && !is_dying(membership))
        leader_link_aim(membership->link, leader->address, office->created_at);
    else
        leader_link_aim(membership->link, NULL, 0);
}

static enum db_role choose_role(struct membership *membership)
{
    const struct election *election = membership->election;
    bool lost_etcd = election_last_contact(election) != 0 && !election_is_in_touch(election);

    if (membership->role != DB_WAITS && membership->role != DB_REFUSES)
        membership->led_at = clock_now();
    if (membership->cluster->leads)
        return DB_LEADS;
    if (leader_link_channel(membership->link) != NULL)
        return DB_FOLLOWS;
    return lost_etcd || clock_now() >= membership->led_at + LEADER_WAIT ? DB_REFUSES : DB_WAITS;
}

static bool prepare_own_record(void *arg, struct batch *batch, struct error *err)
{
    const struct cluster *cluster = ((struct membership *)arg)->cluster;
    Stored__Member member = STORED__MEMBER__INIT;

    member.id = (char *)cluster->self.id;
    member.node = cluster->node;
    member.address = (char *)cluster->self.address;
    return roster_update(&cluster->roster, batch, &member, err);
}

static void on_announced(void *arg, const struct error *err)
{
    struct membership *membership = arg;

    membership->announcing = false;
    if (err == NULL)
        membership->announce_backoff = (struct backoff){ 0 };
    else
        membership->announce_after =
            clock_now() + backoff_next(&membership->announce_backoff, 250, 5 * SECOND);
}

static void announce_address(struct membership *membership)
{
    static const struct write_ops ops = { prepare_own_record, on_announced };
    const struct cluster *cluster = membership->cluster;
    const Stored__Member *listed = map_get(&cluster->roster.members, cluster->self.id);

    if (membership->announcing || clock_now() < membership->announce_after ||
        (listed != NULL && streq(listed->address, cluster->self.address)))
        return;
    membership->announcing = true;
    db_submit(cluster->db, ROSTER_SCOPE, &ops, membership);
}

static void release(struct hand_over_waiter *waiter)
{
    struct hand_over_waiter released = *waiter;

    waiter->done = NULL;
    if (released.done != NULL)
        released.done(released.arg);
}

void membership_end_review(struct membership *membership)
{
    aim_link(membership);
    db_blame(membership->cluster->db, etcd_space_alarm(membership->startup.etcd));
    set_role(membership, choose_role(membership));
    if (membership->role == DB_LEADS || membership->role == DB_FOLLOWS)
        announce_address(membership);

    release(&membership->stepping_down);
    if (election_has_left(membership->election) || clock_now() >= membership->hand_over_until)
        release(&membership->leaving);
    if (membership->leaving.done != NULL)
        timer_start(membership->wake, membership->hand_over_until - clock_now());
    else if (membership->role == DB_WAITS)
        timer_start(membership->wake, membership->led_at + LEADER_WAIT - clock_now());
}

bool membership_step_down(struct membership *membership, void (*done)(void *arg), void *arg,
                          struct error *err)
{
    if (membership->role != DB_LEADS)
        return failure(err, ERR_UNAVAILABLE, "the lead is being passed on already");
    if (!has_successor(membership))
        return failure(err, ERR_CONFLICT,
                       "no other member is alive to take the lead; see `peerstream cluster "
                       "members`");
    membership->stepping_down = (struct hand_over_waiter){ done, arg };
    election_resign(membership->election);
    begin_hand_over(membership);
    return true;
}

void membership_leave(struct membership *membership, void (*done)(void *arg), void *arg)
{
    if (!membership->startup.finished) {
        done(arg);
        return;
    }
    membership->leaving = (struct hand_over_waiter){ done, arg };
    election_leave(membership->election);
    begin_hand_over(membership);
}

const char *membership_leader_id(const struct membership *membership)
{
    const struct office *other = election_other_leader(membership->election);

    if (election_own_term(membership->election) != 0)
        return membership->cluster->self.id;
    return other ? other->holder : NULL;
}

bool membership_is_present(const struct membership *membership, const char *id)
{
    return election_is_present(membership->election, id);
}

bool membership_has_stopped(const struct membership *membership, const char *id)
{
    return election_has_stopped(membership->election, id);
}

int64_t membership_last_contact(const struct membership *membership)
{
    int64_t contact = membership->election ? election_last_contact(membership->election) : 0;

    return contact != 0 ? clock_now() - contact : 0;
}

const Stored__Credentials *membership_credentials(const struct membership *membership)
{
    return membership->startup.credentials;
}

bool membership_new(struct cluster *cluster, struct membership **result, struct error *err)
{
    static const struct startup_handler handler = { on_store_changed, on_failure };
    struct membership *membership = NEW(struct membership);

    membership->cluster = cluster;
    membership->role = DB_WAITS;
    membership->wake = timer_new(on_change, membership);
    membership->die = timer_new(die, membership);

    bool ok = startup_init(&membership->startup, cluster, &handler, membership, err);
    bool wanted = membership->startup.credentials != NULL ||
                  cluster->options.etcd.endpoints != NULL || cluster->options.join_token != NULL;
    *result = ok && wanted ? membership : NULL;
    if (*result == NULL)
        membership_free(membership);
    return ok;
}

bool membership_start(struct membership *membership,
                      void (*fatal)(void *arg, const struct error *err), void *arg,
                      struct error *err)
{
    membership->fatal = fatal;
    membership->fatal_arg = arg;
    return startup_begin(&membership->startup, err);
}

bool membership_reload(struct membership *membership, struct error *err)
{
    return membership->startup.etcd == NULL || etcd_reload(membership->startup.etcd, err);
}

void membership_stop(struct membership *membership)
{
    timer_stop(membership->die);
    startup_stop(&membership->startup);
    if (membership->election == NULL)
        return;
    set_role(membership, DB_REFUSES);
    release(&membership->stepping_down);
    forwarder_free(membership->forwarder);
    leader_link_free(membership->link);
    election_free(membership->election);
    membership->forwarder = NULL;
    membership->link = NULL;
    membership->election = NULL;
}

void membership_free(struct membership *membership)
{
    if (membership == NULL)
        return;
    membership_stop(membership);
    startup_fini(&membership->startup);
    timer_free(membership->wake);
    timer_free(membership->die);
    free(membership);
}
