#include "cli/api.h"

#include "base/clock.h"
#include "base/loop.h"

const struct flag api_flags[] = {
    { "http-addr", "ADDRESS", "The gateway's API: HOST:PORT, or https://HOST:PORT",
      .fallback = "127.0.0.1:8500", .variable = "PEERSTREAM_HTTP_ADDR" },
    { "token-file", "FILE", "Holds the API token", .variable = "PEERSTREAM_TOKEN_FILE" },
    { "ca-file", "FILE", "Use TLS, and trust these roots", .variable = "PEERSTREAM_CA_FILE" },
    { "client-cert", "FILE", "Use TLS, and present this certificate",
      .variable = "PEERSTREAM_CLIENT_CERT" },
    { "client-key", "FILE", "That certificate's key", .variable = "PEERSTREAM_CLIENT_KEY" },
    { 0 },
};

bool api_options(struct invocation *cli, struct client_options *options, struct error *err)
{
    *options = (struct client_options){
        .address = flag_text(cli, "http-addr"),
        .ca_file = flag_text(cli, "ca-file"),
        .cert_file = flag_text(cli, "client-cert"),
        .key_file = flag_text(cli, "client-key"),
    };
    if ((options->cert_file == NULL) != (options->key_file == NULL))
        return failure(err, ERR_INVALID, "--client-cert and --client-key go together; give both");
    return cli_token(cli, &options->token, err);
}

/* Owned by the invocation. */
static struct client *api_client(struct invocation *cli, struct error *err)
{
    struct client_options options;

    if (cli->client == NULL && api_options(cli, &options, err)) {
        cli->client = client_new(&options, err);
        if (cli->client == NULL)
            error_prefix(err, "check --http-addr%s%s", options.ca_file ? " and --ca-file" : "",
                         options.cert_file ? ", --client-cert and --client-key" : "");
    }
    return cli->client;
}

bool api_call(struct invocation *cli, const struct client_request *request,
              struct client_reply *reply, struct error *err)
{
    struct client *client = api_client(cli, err);
    struct client_reply answer = { 0 };
    bool ok = client != NULL && client_call(client, request, &answer, err);

    if (!ok && client != NULL && answer.status == 0)
        error_set(err, err->kind, "%s; check that the gateway runs, and --http-addr and --ca-file",
                  err->text);
    if (reply != NULL)
        *reply = answer;
    else
        client_reply_fini(&answer);
    return ok;
}

json_t *api_send(struct invocation *cli, const char *method, const char *path, json_t *body,
                 struct error *err)
{
    const struct client_request request = {
        .method = method,
        .path = path,
        .body = body,
        .timeout_ms = API_PATIENCE,
    };
    struct client_reply reply;
    json_t *answer = NULL;

    if (api_call(cli, &request, &reply, err))
        answer = cli_keep(cli, reply.json != NULL ? json_incref(reply.json) : json_null());
    client_reply_fini(&reply);
    json_decref(body);
    return answer;
}

json_t *api_get(struct invocation *cli, const char *path, struct error *err)
{
    return api_send(cli, "GET", path, NULL, err);
}

char *api_path(struct invocation *cli, const char *pattern, const char *const *values)
{
    const char *path = "", *hole;

    for (; (hole = strstr(pattern, "{}")) != NULL; pattern = hole + 2)
        path = arena_printf(&cli->arena, "%s%.*s%s", path, (int)(hole - pattern), pattern,
                            client_escape(&cli->arena, *values++));
    return arena_printf(&cli->arena, "%s%s", path, pattern);
}

static void stop_loop(void *arg UNUSED)
{
    loop_stop();
}

void cli_pause(int64_t ms)
{
    struct timer *timer = timer_new(stop_loop, NULL);

    timer_start(timer, ms);
    loop_run();
    timer_free(timer);
}
