/* The Membership service: Join, Leave and ResolveAddress. */
#include "cluster/service.h"

#include "base/address.h"
#include "base/id.h"
#include "base/log.h"
#include "cluster.pb-c.h"
#include "cluster/admin.h"
#include "cluster/membership.h"

/* A token that this member has not heard of may be only a moment old, so it takes a write to judge
 * it. Strangers get few of those at a time. */
enum {
    MOST_DOUBTFUL_JOINS = 2
};

struct join {
    struct visit *visit;
    char id[UUID_SIZE];
    bool doubtful;
};

static bool prepare_join(void *arg, struct batch *batch, struct error *err)
{
    struct join *join = arg;
    const Cluster__JoinRequest *request = join->visit->request;
    Stored__Member member = STORED__MEMBER__INIT;

    member.id = join->id;
    member.node = request->node;
    member.address = request->address;
    return roster_admit(&join->visit->cluster->roster, batch, request->secret, request->attempt,
                        &member, err);
}

static void welcome(struct visit *visit, const Stored__Member *member)
{
    const struct cluster *cluster = visit->cluster;
    const Stored__Credentials *own = membership_credentials(cluster->membership);
    Cluster__JoinReply reply = CLUSTER__JOIN_REPLY__INIT;
    struct error err;

    if (!authority_sign_member(cluster->authority, member->id, &reply.certificate_pem,
                               &reply.key_pem, &err)) {
        visit_fail(visit, &err);
        return;
    }
    log_info("%s joins the cluster, at %s", member->node, member->address);
    reply.member_id = member->id;
    reply.members = (Stored__Member **)map_sorted(&cluster->roster.members);
    reply.n_members = map_count(&cluster->roster.members);
    reply.removed = (Stored__Member **)map_sorted(&cluster->roster.removed);
    reply.n_removed = map_count(&cluster->roster.removed);
    reply.cluster_id = own->cluster_id;
    reply.storage = own->storage;
    visit_reply(visit, &reply);
    free(reply.members);
    free(reply.removed);
    free(reply.certificate_pem);
    free(reply.key_pem);
}

static void on_joined(void *arg, const struct error *err)
{
    static const struct error removed = {
        ERR_DENIED, "the member that used this join token has been removed; get a new one"
    };
    const struct join *join = arg;
    struct visit *visit = join->visit;
    const struct roster *roster = &visit->cluster->roster;
    const Cluster__JoinRequest *request = visit->request;
    const Stored__Invitation *spent = err ? NULL : roster_find_invitation(roster, request->secret);
    const Stored__Member *member = spent ? map_get(&roster->members, spent->member_id) : NULL;

    visit->cluster->doubtful_joins -= join->doubtful;
    if (member != NULL) {
        welcome(visit, member);
        return;
    }
    err = err ? err : &removed;
    log_throttled(LOG_LEVEL_WARN, "%s cannot join: %s", request->node, err->text);
    visit_fail(visit, err);
}

static bool is_well_formed(const Cluster__JoinRequest *request, struct error *err)
{
    struct address address;

    if (is_empty(request->node) || !uuid_is_valid(request->attempt))
        return failure(err, ERR_INVALID, "a join needs a node's name, and a UUID for the attempt");
    return address_parse(request->address, &address, err);
}

void serve_join(struct visit *visit)
{
    static const struct write_ops ops = { prepare_join, on_joined };
    static const struct error busy = { ERR_UNAVAILABLE, "too many joins at once; try again" };
    const Cluster__JoinRequest *request = visit->request;
    struct cluster *cluster = visit->cluster;
    struct join *join = ARENA_NEW(&visit->arena, struct join);
    struct error err;

    join->visit = visit;
    join->doubtful = !roster_expects(&cluster->roster, request->secret);
    uuid_random(join->id);
    if (!is_well_formed(request, &err)) {
        visit_fail(visit, &err);
    } else if (join->doubtful && cluster->doubtful_joins >= MOST_DOUBTFUL_JOINS) {
        visit_fail(visit, &busy);
    } else {
        cluster->doubtful_joins += join->doubtful;
        db_submit(cluster->db, ROSTER_SCOPE, &ops, join);
    }
}

static const char *member_in_question(const struct visit *visit)
{
    const Cluster__MemberID *request = visit->request;

    return is_empty(request->id) ? visit->caller : request->id;
}

static void on_left(void *arg, json_t *answer, const struct error *err)
{
    struct visit *visit = arg;
    const char *id = json_string_value(json_object_get(answer, "ID"));

    if (err != NULL)
        visit_fail(visit, err);
    else
        visit_reply(visit, map_get(&visit->cluster->roster.removed, id));
}

void serve_leave(struct visit *visit)
{
    cluster_remove(visit->cluster, member_in_question(visit), on_left, visit);
}

void serve_resolve(struct visit *visit)
{
    const char *id = member_in_question(visit);
    const Stored__Member *member = map_get(&visit->cluster->roster.members, id);
    struct error err;

    if (member != NULL) {
        visit_reply(visit, member);
        return;
    }
    error_set(&err, ERR_NOT_FOUND, "the cluster has no member %s", id);
    visit_fail(visit, &err);
}
