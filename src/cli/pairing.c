/* The commands that make, change and end a peering. */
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
    { "server-external-addresses", "A,B",
      "What the peer should dial, such as a load balancer, in place of the advertised addresses",
      .kind = FLAG_LIST },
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

/* What a request for a token and one to establish share. NULL on failure. */
static json_t *pairing_request(struct invocation *cli, struct error *err)
{
    json_t *body = cli_keep(cli, json_pack("{ss}", "PeerName", flag_text(cli, "name")));

    return add_meta_flags(cli, body, err) && add_setting_flags(cli, body, err) ? body : NULL;
}

static void describe_addresses(struct invocation *cli, const char *token)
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
    print_note("The peer will dial %s. The token is a secret, and works once.",
               joined_text(cli, addresses));
    if (all_loopback)
        print_warning("only this machine can reach a loopback address; for a peer elsewhere, "
                      "start the gateway with --listen and --advertise");
}

static bool run_generate_token(struct invocation *cli, struct error *err)
{
    json_t *body = pairing_request(cli, err);

    if (body == NULL)
        return false;
    if (flag_is_given(cli, "server-external-addresses"))
        json_object_set_new(body, "ServerExternalAddresses",
                            flag_json_list(cli, "server-external-addresses"));
    if (flag_is_given(cli, "ttl"))
        json_object_set_new(body, "TTL", json_string(flag_text(cli, "ttl")));
    if (flag_is_on(cli, "revoke"))
        json_object_set_new(body, "Revoke", json_true());

    const json_t *reply = api_send(cli, "POST", "/v1/peering/token", json_incref(body), err);
    if (reply == NULL)
        return false;
    if (wants_json(cli))
        print_json(reply);
    else
        print_line("%s", field_text(reply, "PeeringToken"));
    describe_addresses(cli, field_text(reply, "PeeringToken"));
    return true;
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

static bool run_update(struct invocation *cli, struct error *err)
{
    const char *name = flag_text(cli, "name");
    json_t *body = cli_keep(cli, json_object());

    if (!add_setting_flags(cli, body, err))
        return false;
    if (json_object_size(body) == 0)
        return misuse(cli, err, "give at least one setting to change");
    if (api_send(cli, "PUT", API_PATH(cli, "/v1/peering/{}/settings", name), json_incref(body),
                 err) == NULL)
        return false;
    print_line("Updated the peering with %s", name);
    return true;
}

static bool run_delete(struct invocation *cli, struct error *err)
{
    const char *name = flag_text(cli, "name"), *path = API_PATH(cli, "/v1/peering/{}", name);

    /* The API, like Consul's, is content to delete nothing, which would hide a mistyped name. */
    if (api_get(cli, path, err) == NULL || api_send(cli, "DELETE", path, NULL, err) == NULL)
        return false;
    print_line("Deleted the peering with %s", name);
    return true;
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
        .details = "Settings that are left out keep their values. Turn one off as in "
                   "--use-wan-addresses=false.",
        .example = "peerstream peering update --name east --import 'web,api-*' --stale-after 10m",
        .flags = { peer_name_flags, setting_flags, api_flags },
        .run = run_update,
    },
    {
        .name = "peering delete",
        .summary = "End a peering, and drop its imports on both sides",
        .example = "peerstream peering delete --name west",
        .flags = { peer_name_flags, api_flags },
        .run = run_delete,
    },
    { 0 },
};
