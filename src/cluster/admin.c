#include "cluster/admin.h"

#include "base/id.h"
#include "base/json.h"
#include "base/log.h"
#include "cluster/join_token.h"
#include "cluster/membership.h"

#define STEP_DOWN_TOPIC "cluster.step-down"

struct admin_call {
    struct cluster *cluster;
    cluster_answer_fn *done;
    void *arg;
    char secret[UUID_SIZE];
    int64_t expires_at_ms;
    char *member;
    json_t *answer;
};

static bool is_clustered(const struct cluster *cluster, cluster_answer_fn *done, void *arg)
{
    static const struct error alone = {
        ERR_CONFLICT,
        "this gateway runs alone; restart it with --etcd to make it a cluster's first "
        "member, which keeps its records"
    };

    if (cluster->membership == NULL)
        done(arg, NULL, &alone);
    return cluster->membership != NULL;
}

static struct admin_call *task_new(struct cluster *cluster, cluster_answer_fn *done, void *arg)
{
    struct admin_call *task = NEW(struct admin_call);

    *task = (struct admin_call){ .cluster = cluster, .done = done, .arg = arg };
    return task;
}

static void task_end(struct admin_call *task, const struct error *err)
{
    task->done(task->arg, err ? NULL : task->answer, err);
    json_decref(task->answer);
    free(task->member);
    free(task);
}

json_t *cluster_list_members(const struct cluster *cluster)
{
    json_t *list = json_array();

    for (size_t i = 0; i < cluster->member_count; i++) {
        const struct member *member = &cluster->members[i];

        json_array_append_new(list, json_pack("{ss ss ss sb sb}", "ID", member->id, "Node",
                                              member->node, "Address", member->address, "Alive",
                                              member->alive, "Leader", member->leads));
    }
    return list;
}

static bool prepare_invitation(void *arg, struct batch *batch, struct error *err)
{
    const struct admin_call *task = arg;

    return roster_invite(&task->cluster->roster, batch, task->secret, task->expires_at_ms, err);
}

static json_t *describe_invitation(struct admin_call *task)
{
    const struct cluster *cluster = task->cluster;
    Cluster__JoinToken token = CLUSTER__JOIN_TOKEN__INIT;

    /* This member comes first, since it is known to be up. */
    token.addresses = xcalloc(cluster->member_count, sizeof(char *));
    token.addresses[token.n_addresses++] = (char *)cluster->self.address;
    for (size_t i = 0; i < cluster->member_count; i++) {
        if (!streq(cluster->members[i].id, cluster->self.id))
            token.addresses[token.n_addresses++] = (char *)cluster->members[i].address;
    }
    token.server_name = (char *)authority_server_name(cluster->authority);
    token.roots = (char **)authority_roots(cluster->authority, &token.n_roots);
    token.datacenter = (char *)cluster->options.datacenter;
    token.expires_at_ms = task->expires_at_ms;
    token.secret = task->secret;

    char *text = join_token_encode(&token);
    json_t *answer = json_pack("{ss so so}", "JoinToken", text, "Addresses",
                               json_of_strings(token.addresses, token.n_addresses), "ExpiresAt",
                               json_of_date(token.expires_at_ms));
    free(text);
    free(token.addresses);
    return answer;
}

static void on_invited(void *arg, const struct error *err)
{
    struct admin_call *task = arg;

    if (err == NULL)
        task->answer = describe_invitation(task);
    task_end(task, err);
}

void cluster_invite(struct cluster *cluster, int64_t ttl_ms, cluster_answer_fn *done, void *arg)
{
    static const struct write_ops ops = { prepare_invitation, on_invited };

    if (!is_clustered(cluster, done, arg))
        return;
    struct admin_call *task = task_new(cluster, done, arg);
    uuid_random(task->secret);
    task->expires_at_ms = clock_wall() + ttl_ms;
    db_submit(cluster->db, ROSTER_SCOPE, &ops, task);
}

static bool another_is_alive(const struct cluster *cluster, const char *id)
{
    for (size_t i = 0; i < cluster->member_count; i++) {
        const struct member *other = &cluster->members[i];

        if (other->alive && !streq(other->id, id) && map_get(&cluster->roster.members, other->id))
            return true;
    }
    return false;
}

static bool prepare_removal(void *arg, struct batch *batch, struct error *err)
{
    struct admin_call *task = arg;
    const struct roster *roster = &task->cluster->roster;
    const Stored__Member *member = map_get(&roster->members, task->member);

    if (member == NULL)
        member = roster_find_node(roster, task->member);
    if (member == NULL)
        return failure(err, ERR_NOT_FOUND,
                       "the cluster has no member %s; see `peerstream cluster members`",
                       task->member);
    if (!another_is_alive(task->cluster, member->id))
        return failure(err, ERR_CONFLICT,
                       "%s is the only member that is alive; start or join another first",
                       member->node);
    roster_remove(batch, member);
    json_decref(task->answer);
    task->answer =
        json_pack("{ss ss ss}", "ID", member->id, "Node", member->node, "Address", member->address);
    return true;
}

static void on_removed(void *arg, const struct error *err)
{
    struct admin_call *task = arg;

    if (err == NULL)
        log_info("removed the member %s", json_string_value(json_object_get(task->answer, "Node")));
    task_end(task, err);
}

void cluster_remove(struct cluster *cluster, const char *member, cluster_answer_fn *done, void *arg)
{
    static const struct write_ops ops = { prepare_removal, on_removed };

    if (!is_clustered(cluster, done, arg))
        return;
    struct admin_call *task = task_new(cluster, done, arg);
    task->member = xstrdup(member);
    db_submit(cluster->db, ROSTER_SCOPE, &ops, task);
}

static void answer_question(void *question, json_t *answer, const struct error *err)
{
    cluster_answer(question, json_incref(answer), err);
}

static void on_stepped_down(void *arg)
{
    static const struct error vacant = {
        ERR_UNAVAILABLE,
        "the leader has stepped down, but none is elected yet; see `peerstream cluster members`"
    };
    struct admin_call *task = arg;

    for (size_t i = 0; i < task->cluster->member_count; i++) {
        const struct member *member = &task->cluster->members[i];

        if (member->leads && task->answer == NULL && !task->cluster->leads)
            task->answer = json_pack("{ss ss}", "Node", member->node, "Address", member->address);
    }
    task_end(task, task->answer ? NULL : &vacant);
}

static void handle_step_down(void *arg, const json_t *request UNUSED, struct question *question)
{
    struct admin_call *task = task_new(arg, answer_question, question);
    struct error err;

    if (!membership_step_down(task->cluster->membership, on_stepped_down, task, &err))
        task_end(task, &err);
}

void cluster_step_down(struct cluster *cluster, cluster_answer_fn *done, void *arg)
{
    if (is_clustered(cluster, done, arg))
        cluster_ask(cluster, STEP_DOWN_TOPIC, json_object(), done, arg);
}

void cluster_admin_init(struct cluster *cluster)
{
    cluster_on_question(cluster, STEP_DOWN_TOPIC, handle_step_down, cluster);
}
