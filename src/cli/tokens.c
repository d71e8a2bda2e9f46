/* peerstream token ..., and peerstream audit */
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/output.h"

static json_t *list_flag(const struct invocation *cli, const char *name)
{
    size_t count;
    char **values = flag_list(cli, name, &count);

    return json_of_strings(values, count);
}

static bool run_create(struct invocation *cli, struct error *err)
{
    /* An empty variable in a script must not make a token that is wider than was meant. */
    static const char *const limits[] = { "register", "node", "node-address" };

    for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
        const char *text = flag_is_given(cli, limits[i]) ? flag_text(cli, limits[i]) : "given";

        if (text == NULL || text[strspn(text, ", ")] == '\0')
            return misuse(cli, err, "--%s is empty", limits[i]);
    }
    json_t *body =
        json_pack("{ss ss* sb so so so sb ss* ss*}", "Name", flag_text(cli, "name"), "TTL",
                  flag_text(cli, "ttl"), "Admin", flag_is_on(cli, "admin"), "Register",
                  list_flag(cli, "register"), "Export", list_flag(cli, "export"), "To",
                  list_flag(cli, "to"), "Tunnel", flag_is_on(cli, "tunnel"), "Node",
                  flag_text(cli, "node"), "NodeAddress", flag_text(cli, "node-address"));
    const json_t *token = api_send(cli, "POST", "/v1/tokens", body, err);

    if (token == NULL)
        return false;
    if (wants_json(cli)) {
        print_json(token);
        return true;
    }
    print_line("%s", field_text(token, "Secret"));
    print_note("This is shown only once. Save it in a file, for --token-file.");
    return true;
}

static bool run_list(struct invocation *cli, struct error *err)
{
    json_t *tokens = api_get(cli, "/v1/tokens", err), *token;
    struct grid grid = { 0 };
    size_t i;

    if (tokens == NULL)
        return false;
    if (wants_json(cli)) {
        print_json(tokens);
        return true;
    }
    if (json_array_size(tokens) == 0) {
        print_note("There are no tokens. Make one with: peerstream token create");
        return true;
    }
    GRID_ROW(&grid, "NAME", "CREATED", "EXPIRES", "RIGHTS");
    json_array_foreach(tokens, i, token) {
        const char *expires = age_text(cli, token, "ExpiresAt");

        if (json_is_true(json_field(token, "Expired")))
            expires = arena_printf(&cli->arena, "expired %s", expires);
        GRID_ROW(&grid, field_text(token, "Name"), age_text(cli, token, "CreatedAt"),
                 is_empty(expires) ? "never" : expires, field_text(token, "Rights"));
    }
    grid_print(&grid);
    return true;
}

static bool run_revoke(struct invocation *cli, struct error *err)
{
    const char *name = flag_text(cli, "name");

    if (api_send(cli, "DELETE", API_PATH(cli, "/v1/tokens/{}", name), NULL, err) == NULL)
        return false;
    if (wants_json(cli))
        print_json(cli_keep(cli, json_pack("{ss sb}", "Name", name, "Revoked", true)));
    else
        print_line("Revoked %s. What it registered and exported stays.", name);
    return true;
}

static const char *change_text(struct invocation *cli, const json_t *entry)
{
    const char *before = field_text(entry, "Before"), *after = field_text(entry, "After");

    if (is_empty(before))
        return after;
    return arena_printf(&cli->arena, "%s -> %s", before, is_empty(after) ? "removed" : after);
}

static bool run_audit(struct invocation *cli, struct error *err)
{
    const char *since = flag_text(cli, "since");
    json_t *entries = api_get(cli, API_PATH(cli, "/v1/audit?since={}", since ? since : ""), err);
    struct grid grid = { 0 };
    json_t *entry;
    size_t i;

    if (entries == NULL)
        return false;
    if (wants_json(cli)) {
        print_json(entries);
        return true;
    }
    GRID_ROW(&grid, "TIME", "TOKEN", "FROM", "KIND", "NAME", "CHANGE");
    json_array_foreach(entries, i, entry)
        GRID_ROW(&grid, field_text(entry, "Time"), field_text(entry, "Token"),
                 field_text(entry, "Address"), field_text(entry, "Kind"), field_text(entry, "Name"),
                 change_text(cli, entry));
    grid_print(&grid);
    return true;
}

static const struct flag name_flags[] = {
    { "name", "NAME", "The token's name, by which the audit trail knows it", .required = true },
    { 0 },
};

static const struct flag create_flags[] = {
    { "ttl", "DURATION", "Let it expire after this long", .kind = FLAG_DURATION },
    { "admin", NULL, "Give it every right", .kind = FLAG_SWITCH },
    { "register", "A,B*", "It may register these services", .kind = FLAG_LIST },
    { "export", "A,B*", "It may export these services, to the peers of --to", .kind = FLAG_LIST },
    { "to", "A,B*", "The peers that it may export to", .kind = FLAG_LIST },
    { "tunnel", NULL, "It may export them with a tunnel", .kind = FLAG_SWITCH },
    { "node", "NODE", "Make the agent routes act on this node, and on no other",
      .kind = FLAG_TEXT },
    { "node-address", "HOST", "That node's address, if not the one that it calls from",
      .kind = FLAG_TEXT },
    { 0 },
};

static const struct flag audit_flags[] = {
    { "since", "AGE", "Only what is newer than this: such as 24h, or 2026-01-02T03:04:05Z",
      .kind = FLAG_TEXT },
    { 0 },
};

const struct command tokens_commands[] = {
    { .name = "token create",
      .summary = "Make a token for a team or a host, and print its secret once",
      .details = "Every token reads what the read token does. One with --node may register any "
                 "service on that node, unless --register narrows that. The gateway needs an "
                 "--admin-token-file.",
      .example = "peerstream token create --name orders --register 'orders-*' > orders.token\n"
                 "peerstream token create --name hr --export payroll --to 'shop-*' --ttl 720h\n"
                 "peerstream token create --name worker-1 --node worker-1",
      .flags = { name_flags, create_flags, format_flags, api_flags },
      .run = run_create },
    { .name = "token list",
      .summary = "Show each token and its rights",
      .example = "peerstream token list",
      .flags = { format_flags, api_flags },
      .run = run_list },
    { .name = "token revoke",
      .summary = "End a token at once, on every member",
      .example = "peerstream token revoke --name orders",
      .flags = { name_flags, format_flags, api_flags },
      .run = run_revoke },
    { .name = "audit",
      .summary = "Show who changed exports, peerings, tokens and members, and when",
      .details = "It also has listeners, enrolments, the authority and snapshots. The last 10,000 "
                 "entries are kept.",
      .example = "peerstream audit --since 24h",
      .flags = { audit_flags, format_flags, api_flags },
      .run = run_audit },
    { 0 },
};
