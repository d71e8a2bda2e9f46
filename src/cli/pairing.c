/* The commands that make, change and end a peering. */
#include "cli/pairing.h"

#include <stdio.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/settings.h"
#include "peerstream/report.h"

const struct flag peer_name_flags[] = {
    { "name", "PEER", "What this side calls the peer: a lower-case DNS label", .required = true },
    { 0 },
};

static const struct flag token_flags[] = {
    EXTERNAL_ADDRESSES_FLAG,
    { "ttl", "DURATION", "How long the token can be used", FLAG_DURATION, .fallback = "168h" },
    { "revoke", .help = "Cut off the present peer at once, and drop its imports",
      .kind = FLAG_SWITCH },
    { "meta", "KEY=VALUE", "A note to keep with the peering", .kind = FLAG_REPEATED },
    { 0 },
};

static const struct flag establish_flags[] = {
    { "peering-token", "TOKEN|-|@FILE", "The token, or where to read it", .required = true },
    { "wait", .help = "Return only once the peering is ACTIVE", .kind = FLAG_SWITCH },
    { "timeout", "DURATION", "How long --wait waits", FLAG_DURATION, .fallback = "1m" },
    { "meta", "KEY=VALUE", "A note to keep with the peering", .kind = FLAG_REPEATED },
    { 0 },
};

static const struct flag update_flags[] = {
    { "name", "PEER", "The peering, or PREFIX* for all that match", .required = true },
    { "meta", "KEY=VALUE", "Set a note, or with KEY= remove it; the others stay",
      .kind = FLAG_REPEATED },
    { 0 },
};

static const struct flag delete_flags[] = {
    { "name", "PEER", "The peering, or PREFIX* for all that match", .required = true },
    { "yes", .help = "Delete what a pattern matches without asking", .kind = FLAG_SWITCH },
    { 0 },
};

/* What a request for a token and one to establish share. NULL on failure. */
static json_t *pairing_request(struct invocation *cli, struct error *err)
{
    json_t *body = cli_keep(cli, json_pack("{ss}", "PeerName", flag_text(cli, "name")));

    return add_meta_flags(cli, body, err) && add_setting_flags(cli, body, err) ? body : NULL;
}

static void describe_addresses(struct invocation *cli, const char *token, const char *how_often)
{
    struct error unused;
    const json_t *fields = cli_keep(cli, peering_inspect_token(token, &unused));
    const json_t *manual = json_field(fields, "ManualServerAddresses");
    const json_t *addresses =
        json_array_size(manual) > 0 ? manual : json_field(fields, "ServerAddresses");
    bool all_loopback = true;
    struct address address;

    for (size_t i = 0; i < json_array_size(addresses); i++)
        all_loopback &=
            address_parse(json_string_value(json_array_get(addresses, i)), &address, &unused) &&
            host_is_loopback(address.host);
    print_note("The peer will dial %s. The token is a secret, and works %s.",
               joined_text(cli, addresses), how_often);
    if (all_loopback)
        print_warning("only this machine can reach a loopback address; for a peer elsewhere, "
                      "start the gateway with --listen and --advertise");
}

bool request_token(struct invocation *cli, const char *path, json_t *body, const char *how_often,
                   struct error *err)
{
    if (flag_is_given(cli, "server-external-addresses"))
        json_object_set_new(body, "ServerExternalAddresses",
                            flag_json_list(cli, "server-external-addresses"));
    if (flag_is_given(cli, "ttl"))
        json_object_set_new(body, "TTL", json_string(flag_text(cli, "ttl")));

    const json_t *reply = api_send(cli, "POST", path, json_incref(body), err);
    if (reply == NULL)
        return false;
    if (wants_json(cli))
        print_json(reply);
    else
        print_line("%s", field_text(reply, "PeeringToken"));
    describe_addresses(cli, field_text(reply, "PeeringToken"), how_often);
    return true;
}

static bool run_generate_token(struct invocation *cli, struct error *err)
{
    json_t *body = pairing_request(cli, err);

    if (body == NULL)
        return false;
    if (flag_is_on(cli, "revoke"))
        json_object_set_new(body, "Revoke", json_true());
    return request_token(cli, "/v1/peering/token", body, "once", err);
}

static bool await_active(struct invocation *cli, const char *name, struct error *err)
{
    int64_t deadline = clock_now() + flag_duration(cli, "timeout");

    for (int64_t pause = POLL_INTERVAL;; pause = MIN(2 * pause, SECOND)) {
        const json_t *peering = api_get(cli, API_PATH(cli, "/v1/peering/{}", name), err);

        if (peering == NULL)
            return false;
        const char *state = field_text(peering, "State");
        const char *cause = field_text(json_field(peering, "StreamStatus"), "LastError");
        if (streq(state, "ACTIVE"))
            return true;
        if (streq(state, "TERMINATED") || clock_now() >= deadline)
            return failure(
                err, ERR_UNAVAILABLE,
                "the peering is made, but is %s%s%s; run \"peerstream peering diagnose --name %s\"",
                state, is_empty(cause) ? "" : ": ", cause, name);
        cli_pause(pause);
    }
}

static bool run_establish(struct invocation *cli, struct error *err)
{
    const char *name = flag_text(cli, "name");
    json_t *body = pairing_request(cli, err);
    const char *token = body ? cli_read_secret(cli, flag_text(cli, "peering-token"), err) : NULL;

    if (token == NULL)
        return false;
    json_object_set_new(body, "PeeringToken", json_string(token));
    if (api_send(cli, "POST", "/v1/peering/establish", json_incref(body), err) == NULL ||
        (flag_is_on(cli, "wait") && !await_active(cli, name, err)))
        return false;
    print_line("Established the peering with %s%s", name,
               flag_is_on(cli, "wait") ? ", which is ACTIVE" : "");
    return true;
}

/* An empty value removes its key. */
static bool add_meta_changes(struct invocation *cli, json_t *body, struct error *err)
{
    json_t *given = cli_keep(cli, json_object()), *value;
    const char *key;

    if (!add_meta_flags(cli, given, err))
        return false;

    json_t *changes = json_object_get(given, "Meta");
    json_object_foreach(changes, key, value) {
        if (json_string_length(value) == 0)
            json_object_set_new(changes, key, json_null());
    }
    if (changes != NULL)
        json_object_set(body, "MetaChanges", changes);
    return true;
}

/* `reply` names the peerings if --name was a pattern. */
static void print_outcome(struct invocation *cli, const char *verb, const json_t *reply)
{
    const char *name = flag_text(cli, "name");
    size_t count = json_array_size(json_field(reply, "Peerings"));

    if (wants_json(cli))
        print_json(pattern_is_wild(name) ? reply
                                         : cli_keep(cli, json_pack("{s[s]}", "Peerings", name)));
    else if (pattern_is_wild(name))
        print_line("%s %zu peering%s matching %s", verb, count, count == 1 ? "" : "s", name);
    else
        print_line("%s the peering with %s", verb, name);
}

static bool run_update(struct invocation *cli, struct error *err)
{
    const char *path = API_PATH(cli, "/v1/peering/{}/settings", flag_text(cli, "name"));
    json_t *body = cli_keep(cli, json_object());

    if (!add_setting_flags(cli, body, err) || !add_meta_changes(cli, body, err))
        return false;
    if (json_object_size(body) == 0)
        return misuse(cli, err, "give at least one setting to change");

    const json_t *reply = api_send(cli, "PUT", path, json_incref(body), err);
    if (reply != NULL)
        print_outcome(cli, "Updated", reply);
    return reply != NULL;
}

static bool confirm_deletion(struct invocation *cli, size_t count, struct error *err)
{
    char answer[8];

    if (flag_is_on(cli, "yes"))
        return true;
    if (!isatty(STDIN_FILENO))
        return failure(err, ERR_INVALID,
                       "nothing was deleted; check the list, and confirm with --yes");
    fprintf(stderr, "This ends %zu peering%s, for both sides. Type yes to go on: ", count,
            count == 1 ? "" : "s");
    if (fgets(answer, sizeof(answer), stdin) == NULL || !streq(answer, "yes\n"))
        return failure(err, ERR_INVALID, "nothing was deleted");
    return true;
}

/* Lists the matches and asks. `up_to` then shuts out any peering that is made meanwhile. */
static bool agree_on_matches(struct invocation *cli, const char *pattern, json_int_t *up_to,
                             struct error *err)
{
    const json_t *matches = api_get(cli, API_PATH(cli, "/v1/peerings?brief&name={}", pattern), err);
    size_t index, count = 0;
    json_t *peering;

    if (matches == NULL)
        return false;
    *up_to = 0;
    json_array_foreach(matches, index, peering) {
        json_int_t created = json_integer_value(json_field(peering, "CreateIndex"));

        if (created == 0) /* Only an attempt of `serve --peer`. */
            continue;
        (wants_json(cli) ? print_note : print_line)("%-12s  %s", field_text(peering, "State"),
                                                    field_text(peering, "Name"));
        *up_to = MAX(*up_to, created);
        count++;
    }
    fflush(stdout);
    if (count == 0)
        return failure(err, ERR_NOT_FOUND, "no peering matches \"%s\"; `peering list` shows them",
                       pattern);
    return confirm_deletion(cli, count, err);
}

static bool run_delete(struct invocation *cli, struct error *err)
{
    const char *name = flag_text(cli, "name"), *path = API_PATH(cli, "/v1/peering/{}", name);
    json_int_t up_to;

    if (pattern_is_wild(name)) {
        if (!agree_on_matches(cli, name, &up_to, err))
            return false;
        path = arena_printf(&cli->arena, "%s?up-to=%" JSON_INTEGER_FORMAT, path, up_to);
    } else if (api_get(cli, path, err) == NULL) {
        /* The API, like Consul's, is content to delete nothing, which would hide a mistyped name.
         */
        return false;
    }

    const json_t *reply = api_send(cli, "DELETE", path, NULL, err);
    if (reply != NULL)
        print_outcome(cli, "Deleted", reply);
    return reply != NULL;
}

const struct command pairing_commands[] = {
    {
        .name = "peering generate-token",
        .summary = "Make the token by which a peer pairs with us",
        .details =
            "Run it on the side that accepts connections, and pass the token to the other "
            "side in private. A new token for an existing peering leaves its link alone until "
            "the token is used, unless --revoke is given.",
        .example = "peerstream peering generate-token --name west > west.token",
        .flags = { peer_name_flags, token_flags, setting_flags, format_flags, api_flags },
        .run = run_generate_token,
    },
    {
        .name = "peering establish",
        .summary = "Pair with the cluster that made a token",
        .details = "This side dials the other, and services then flow both ways. If the other side "
                   "cannot be reached, run it again with the same token.",
        .example = "peerstream peering establish --name east --peering-token @west.token --wait",
        .flags = { peer_name_flags, establish_flags, setting_flags, api_flags },
        .run = run_establish,
    },
    {
        .name = "peering update",
        .summary = "Change a peering's settings, with no new token",
        .details =
            "Settings that are left out keep their values. Turn one off as in "
            "--use-wan-addresses=false. With a pattern, all that match are changed, or none.",
        .example = "peerstream peering update --name east --import 'web,api-*' --stale-after 10m\n"
                   "peerstream peering update --name 'shop-*' --use-tunnels --meta region=north",
        .flags = { update_flags, setting_flags, format_flags, api_flags },
        .run = run_update,
    },
    {
        .name = "peering delete",
        .summary = "End a peering, and drop its imports on both sides",
        .details = "With a pattern it lists the peerings that match, and asks first.",
        .example = "peerstream peering delete --name west\npeerstream peering delete --name "
                   "'trial-*' --yes",
        .flags = { delete_flags, format_flags, api_flags },
        .run = run_delete,
    },
    { 0 },
};
