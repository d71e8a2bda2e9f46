/* peerstream cluster ... */
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/output.h"

static bool run_join_token(struct invocation *cli, struct error *err)
{
    json_t *body = json_pack("{ss}", "TTL", flag_text(cli, "ttl"));
    const json_t *reply = api_send(cli, "POST", "/v1/cluster/join-token", body, err);

    if (reply == NULL)
        return false;
    if (wants_json(cli)) {
        print_json(reply);
        return true;
    }
    print_line("%s", field_text(reply, "JoinToken"));
    print_note("One gateway that can reach %s may pass this to `peerstream serve --join`.",
               joined_text(cli, json_field(reply, "Addresses")));
    print_note("It expires %s. Keep it secret: it gives access to all of the cluster's keys.",
               age_text(cli, reply, "ExpiresAt"));
    return true;
}

static const char *state_of(const json_t *member)
{
    if (json_is_true(json_field(member, "Leader")))
        return "leader";
    return json_is_true(json_field(member, "Alive")) ? "follower" : "lost";
}

static bool run_members(struct invocation *cli, struct error *err)
{
    json_t *members = api_get(cli, "/v1/cluster/members", err), *member;
    struct grid grid = { 0 };
    bool has_leader = false;
    size_t i;

    if (members == NULL)
        return false;
    if (wants_json(cli)) {
        print_json(members);
        return true;
    }
    GRID_ROW(&grid, "NODE", "ADDRESS", "STATE", "ID");
    json_array_foreach(members, i, member) {
        GRID_ROW(&grid, field_text(member, "Node"), field_text(member, "Address"), state_of(member),
                 field_text(member, "ID"));
        has_leader |= json_is_true(json_field(member, "Leader"));
    }
    grid_print(&grid);
    if (!has_leader)
        print_warning("this member knows of no leader, so these states may be out of date; check "
                      "that it can reach etcd");
    return true;
}

static bool run_remove(struct invocation *cli, struct error *err)
{
    const char *path = API_PATH(cli, "/v1/cluster/members/{}", cli->operands[0]);
    const json_t *member = api_send(cli, "DELETE", path, NULL, err);

    if (member == NULL)
        return false;
    print_line("Removed %s (%s).", field_text(member, "Node"), field_text(member, "Address"));
    print_note("Services that were registered with its agent read as critical until a gateway of");
    print_note("the same name joins, or you run: peerstream services deregister --node %s",
               field_text(member, "Node"));
    print_note("It still knows the cluster's keys. Unless you trust whoever has its data folder:");
    print_note("  1. end its access to etcd, since it can unseal whatever it reads there;");
    print_note("  2. rotate the authority: peerstream ca rotate");
    print_note("  3. rotate each peering's secret: peerstream peering generate-token --revoke at");
    print_note("     the accepting side, then establish again;");
    print_note("  4. change the API tokens that it was given.");
    return true;
}

static bool run_step_down(struct invocation *cli, struct error *err)
{
    const json_t *leader = api_send(cli, "POST", "/v1/cluster/step-down", NULL, err);

    if (leader == NULL)
        return false;
    print_line("%s (%s) leads now.", field_text(leader, "Node"), field_text(leader, "Address"));
    return true;
}

static const struct flag join_token_flags[] = {
    { .name = "ttl",
      .value = "DURATION",
      .help = "How long the token may be used",
      .kind = FLAG_DURATION,
      .fallback = "1h" },
    { 0 },
};

const struct command cluster_commands[] = {
    { .name = "cluster join-token",
      .summary = "Make a token with which one more gateway joins this cluster",
      .details = "The cluster's first gateway must have been started with --etcd. The token works "
                 "once, and a member that has joined restarts without it.",
      .example = "peerstream cluster join-token > token\n"
                 "peerstream serve --datacenter east --join @token",
      .flags = { join_token_flags, format_flags, api_flags },
      .run = run_join_token },
    { .name = "cluster members",
      .summary = "Show each member, and which one leads",
      .example = "peerstream cluster members",
      .flags = { format_flags, api_flags },
      .run = run_members },
    { .name = "cluster remove",
      .operands = "NODE",
      .min_operands = 1,
      .max_operands = 1,
      .summary = "Remove a member for good",
      .details =
          "The other members refuse it from then on, peers stop dialling it, and if it is "
          "running it stops. It can come back only with an empty data folder and a new token.",
      .example = "peerstream cluster remove east-3",
      .flags = { api_flags },
      .run = run_remove },
    { .name = "cluster step-down",
      .summary = "Pass the lead to another member",
      .details =
          "Peering streams move to the new leader. Stopping the leader with SIGTERM does the "
          "same.",
      .example = "peerstream cluster step-down",
      .flags = { api_flags },
      .run = run_step_down },
    { 0 },
};
