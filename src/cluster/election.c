#include "cluster/election.h"

#include "base/log.h"
#include "base/loop.h"
#include "cluster/lease.h"
#include "store/etcd/layout.h"
#include "store/etcd/txn.h"

#define ABSTAIN_MS SECOND
#define REPEAT_ERRAND_MS 250

/* Something to ask of etcd. Its outcome is never taken from the reply, only from the watch. */
struct election_errand {
    enum {
        ERRAND_NONE,
        ERRAND_APPEAR,
        ERRAND_STAND,
        ERRAND_DEPOSE
    } kind;
    int64_t subject; /* The lease to appear under, the term to succeed, or the term to end. */
};

struct election {
    struct etcd *etcd;
    struct etcd_store *store;
    const char *id;
    char *presence_key, *stopped_key;
    void (*changed)(void *arg);
    void *arg;

    struct lease lease;
    int64_t contact_at;
    int64_t appeared_under; /* The lease with which we last saw ourselves present. */

    int64_t own_term, last_term;
    int64_t doomed_term; /* Is to end: ours that we gave up, or that of a leader that is gone. */
    int64_t abstain_until;
    bool leaving;

    struct timer *step;
    struct election_errand errand;
    int64_t errand_at;
    struct etcd_call *call;
};

static const struct office *leader_of(const struct election *election)
{
    return etcd_store_office(election->store, LEADER_KEY);
}

static bool is_ours(const struct election *election, const struct office *office)
{
    return office != NULL && election->lease.id != 0 && office->lease == election->lease.id;
}

/* Whether it resigned or was deposed, another member should lead next. One that has only lost etcd
 * need not hold back, since the others have had the length of its lease to step in. */
static void give_up_term(struct election *election)
{
    if (election->own_term == 0)
        return;
    if (election_is_in_touch(election))
        election->abstain_until = clock_now() + ABSTAIN_MS;
    election->doomed_term = election->own_term;
    election->own_term = 0;
}

static void settle_term(struct election *election)
{
    const struct office *leader = leader_of(election);
    bool may_lead = election_is_in_touch(election) && is_ours(election, leader);

    if (leader != NULL)
        election->last_term = leader->created_at;
    if (!election_is_in_touch(election))
        etcd_store_set_fence(election->store, 0);
    if (etcd_store_fence(election->store) != election->own_term)
        give_up_term(election);
    if (election->last_term > election->doomed_term)
        election->abstain_until = 0; /* It has had its successor. */
    if (may_lead && election->own_term == 0 && leader->created_at > election->doomed_term &&
        !election->leaving) {
        election->own_term = leader->created_at;
        etcd_store_set_fence(election->store, election->own_term);
    }
}

static bool appears(struct election *election)
{
    const struct office *presence = etcd_store_office(election->store, election->presence_key);

    if (is_ours(election, presence))
        election->appeared_under = presence->lease;
    else if (presence != NULL && election->appeared_under == election->lease.id)
        log_throttled(LOG_LEVEL_ERROR, "another gateway claims to be this member; stop the one "
                                       "whose data folder is a copy, and let it join afresh");
    return is_ours(election, presence);
}

static struct election_errand next_errand(struct election *election)
{
    const struct office *leader = leader_of(election);

    if (election->leaving || !election_is_in_touch(election) ||
        !etcd_store_is_current(election->store))
        return (struct election_errand){ ERRAND_NONE, 0 };
    if (leader != NULL && leader->created_at == election->doomed_term)
        return (struct election_errand){ ERRAND_DEPOSE, election->doomed_term };
    if (leader == NULL && clock_now() >= election->abstain_until)
        return (struct election_errand){ ERRAND_STAND, election->last_term };
    if (!appears(election))
        return (struct election_errand){ ERRAND_APPEAR, election->lease.id };
    return (struct election_errand){ ERRAND_NONE, 0 };
}

static void on_errand_done(void *arg, const void *reply UNUSED, const struct error *err)
{
    if (err != NULL)
        log_throttled(LOG_LEVEL_WARN, "cannot take part in the election: %s", err->text);
    election_review(arg);
}

static void run_errand(struct election *election, struct election_errand errand)
{
    struct bytes id = bytes_of_string(election->id);
    struct txn txn;

    txn_init(&txn, election->etcd);
    if (errand.kind == ERRAND_DEPOSE) {
        txn_if_created_at(&txn, LEADER_KEY, errand.subject);
        txn_delete(&txn, LEADER_KEY, NULL);
    } else if (errand.kind == ERRAND_STAND) {
        txn_if_created_at(&txn, LEADER_KEY, 0);
        txn_put(&txn, LEADER_KEY, id, election->lease.id);
    } else {
        txn_put(&txn, election->presence_key, id, election->lease.id);
        txn_delete(&txn, election->stopped_key, NULL);
    }
    txn_send(&txn, &election->call, on_errand_done, election);
    election->errand = errand;
    election->errand_at = clock_now();
}

static void step(void *arg)
{
    struct election *election = arg;
    bool current = etcd_store_is_current(election->store);

    if (election->lease.id != 0 && current)
        election->contact_at = election->lease.renewed_at;
    /* A member that reaches etcd but cannot read the records must not sit on the leader key. */
    if (!election->leaving)
        lease_set_wanted(&election->lease, current || election_is_in_touch(election));
    settle_term(election);

    struct election_errand errand = next_errand(election);
    bool just_run = errand.kind == election->errand.kind &&
                    errand.subject == election->errand.subject &&
                    clock_now() < election->errand_at + REPEAT_ERRAND_MS;
    if (errand.kind != ERRAND_NONE && election->call == NULL && !just_run)
        run_errand(election, errand);

    /* Each renewal brings a step too, which is soon enough for whatever else is waited for. */
    if (election_is_in_touch(election))
        timer_start(election->step, election->contact_at + LEASE_TIME - clock_now());
    election->changed(election->arg);
}

static void on_lease(void *arg)
{
    election_review(arg);
}

struct election *election_new(struct etcd *etcd, struct etcd_store *store, const char *id,
                              void (*changed)(void *arg), void *arg)
{
    struct election *election = NEW(struct election);

    *election = (struct election){
        .etcd = etcd,
        .store = store,
        .id = id,
        .presence_key = xasprintf(MEMBER_KEYS "%s", id),
        .stopped_key = xasprintf(STOPPED_KEYS "%s", id),
        .changed = changed,
        .arg = arg,
        .step = timer_new(step, election),
    };
    /* We hold the data folder's lock, so the process that won that term is dead. */
    const struct office *leader = leader_of(election);
    if (leader != NULL && streq(leader->holder, id))
        election->doomed_term = leader->created_at;
    lease_init(&election->lease, etcd, on_lease, election);
    return election;
}

void election_free(struct election *election)
{
    if (election == NULL)
        return;
    lease_fini(&election->lease);
    etcd_cancel(&election->call);
    timer_free(election->step);
    free(election->presence_key);
    free(election->stopped_key);
    free(election);
}

void election_review(struct election *election)
{
    timer_defer(election->step);
}

bool election_is_in_touch(const struct election *election)
{
    return election->contact_at != 0 && clock_now() < election->contact_at + LEASE_TIME &&
           (election->lease.id != 0 || election->leaving);
}

int64_t election_last_contact(const struct election *election)
{
    return election->contact_at;
}

int64_t election_own_term(const struct election *election)
{
    return election->own_term;
}

const struct office *election_other_leader(const struct election *election)
{
    const struct office *leader = leader_of(election);

    if (leader == NULL || streq(leader->holder, election->id) || !election_is_in_touch(election))
        return NULL;
    return leader;
}

static bool has_key(const struct election *election, const char *folder, const char *id)
{
    char *name = xasprintf("%s%s", folder, id);
    bool found = etcd_store_office(election->store, name) != NULL;

    free(name);
    return found;
}

bool election_is_present(const struct election *election, const char *id)
{
    return has_key(election, MEMBER_KEYS, id);
}

bool election_has_stopped(const struct election *election, const char *id)
{
    return has_key(election, STOPPED_KEYS, id);
}

void election_depose(struct election *election, int64_t term)
{
    election->doomed_term = MAX(election->doomed_term, term);
    election_review(election);
}

/* The store keeps its fence until the key is seen to go, so a commit in flight ends for certain. */
void election_resign(struct election *election)
{
    give_up_term(election);
    election_review(election);
}

void election_leave(struct election *election)
{
    struct txn txn;

    txn_init(&txn, election->etcd);
    txn_put(&txn, election->stopped_key, bytes_of_string(election->id), 0);
    txn_send(&txn, &election->call, on_errand_done, election);
    election->leaving = true;
    election_resign(election);
    lease_revoke(&election->lease);
}

bool election_has_left(const struct election *election)
{
    return election->leaving &&
           ((election->lease.id == 0 && election->call == NULL) || !election_is_in_touch(election));
}
