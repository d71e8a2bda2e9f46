#include <stdio.h>
#include <unistd.h>

#include "base/duration.h"
#include "cli/api.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/plan.h"

#define STATUS_TIMEOUT (10 * SECOND)

enum {
    QUICKEST_POLL_MS = 20,
    SLOWEST_POLL_MS = 500
};

struct wait {
    struct control *control;
    bool connected_only;
    int64_t started, deadline;
    char *progress; /* What was last said. */
    int64_t said_at;
    json_t *left_out; /* The offline peers' names, as keys. */
};

/* Takes `progress`, and says it unless it is no news or comes too soon after the last. */
static void show_progress(struct wait *wait, char *progress)
{
    if (wait->progress != NULL &&
        (streq(progress, wait->progress) || clock_now() - wait->said_at < SECOND)) {
        free(progress);
        return;
    }
    print_note("Waiting: %s.", progress);
    free(wait->progress);
    wait->progress = progress;
    wait->said_at = clock_now();
}

static char *describe_awaited(const Peerstream__V1__StatusResponse *status)
{
    char *awaited = some_names(status->awaited, status->n_awaited, status->n_awaited);
    char *offline = some_names(status->offline, status->n_offline, status->n_offline);
    struct buffer text = { 0 };

    buffer_printf(&text, "%zu of %u peers have confirmed",
                  status->peer_count - status->n_awaited - status->n_offline, status->peer_count);
    if (status->n_awaited > 0)
        buffer_printf(&text, "; no answer yet from %s", awaited);
    if (status->n_offline > 0)
        buffer_printf(&text, "; offline: %s", offline);
    free(awaited);
    free(offline);
    return buffer_release(&text);
}

static bool report_failure(const Peerstream__V1__StatusResponse *status, struct error *err)
{
    for (size_t i = 0; i < status->n_rejections; i++)
        print_note("Peer %s rejected %s: %s", status->rejections[i]->peer,
                   status->rejections[i]->service, status->rejections[i]->reason);
    return failure(err, ERR_CONFLICT,
                   "the change is applied here, but a peer rejected it; mend the cause, and apply "
                   "again");
}

enum outcome {
    STILL_WAITING,
    CONFIRMED,
    FAILED
};

static enum outcome judge(struct wait *wait, const Peerstream__V1__StatusResponse *status,
                          struct error *err)
{
    if (status->state == SUBMISSION_SUCCESS)
        return CONFIRMED;
    if (status->state == SUBMISSION_FAILED) {
        report_failure(status, err);
        return FAILED;
    }
    if (wait->connected_only && status->n_awaited == 0) {
        for (size_t i = 0; i < status->n_offline; i++)
            json_object_set_new(wait->left_out, status->offline[i], json_true());
        return CONFIRMED;
    }
    char *progress = describe_awaited(status);
    error_set(err, ERR_UNAVAILABLE, "%s", progress);
    show_progress(wait, progress);
    return STILL_WAITING;
}

/* While it is still waiting, `err` says for what. A restart or a failover is waited out. */
static enum outcome poll_status(struct wait *wait, char *token, struct error *err)
{
    static const struct control_method method = { PROVISIONER_METHOD("Status"),
                                                  &peerstream__v1__status_response__descriptor };
    Peerstream__V1__StatusRequest request = PEERSTREAM__V1__STATUS_REQUEST__INIT;
    int64_t timeout = MIN(MAX(wait->deadline - clock_now(), SECOND), STATUS_TIMEOUT);
    struct arena arena = { 0 };
    enum outcome outcome = FAILED;

    request.token = token;
    const Peerstream__V1__StatusResponse *status =
        control_call(wait->control, &method, &request, timeout, &arena, err);
    if (status != NULL) {
        outcome = judge(wait, status, err);
    } else if (err->kind == ERR_UNAVAILABLE) {
        show_progress(wait, xstrdup(err->text));
        outcome = STILL_WAITING;
    }
    arena_fini(&arena);
    return outcome;
}

static bool wait_for(struct wait *wait, char *token, struct error *err)
{
    enum outcome outcome;

    while ((outcome = poll_status(wait, token, err)) == STILL_WAITING) {
        int64_t pause =
            MIN(MAX((clock_now() - wait->started) / 5, QUICKEST_POLL_MS), SLOWEST_POLL_MS);

        if (clock_now() >= wait->deadline)
            return failure_in(err, "timed out after %s, though the change stays applied",
                              duration_text(wait->deadline - wait->started).text);
        cli_pause(MIN(pause, wait->deadline - clock_now()));
    }
    return outcome == CONFIRMED;
}

/* With no changes, it waits for what earlier applies left unconfirmed, so that running a failed
 * `apply --wait` again does not pass by doing nothing. */
static bool wait_for_peers(struct invocation *cli, struct control *control,
                           const Peerstream__V1__ProvisionResponse *response, json_t *offline,
                           struct error *err)
{
    int64_t timeout = flag_duration(cli, "timeout");
    struct wait wait = { .control = control,
                         .connected_only = streq(flag_text(cli, "wait"), "connected"),
                         .started = clock_now(),
                         .left_out = json_object() };
    const char *peer;
    json_t *unused;

    wait.deadline = timeout > 0 ? wait.started + timeout : NEVER;
    bool ok = response->result != RESULT_SUBMITTED || wait_for(&wait, response->token, err);
    for (size_t i = 0; ok && i < response->n_unconfirmed_tokens; i++)
        ok = wait_for(&wait, response->unconfirmed_tokens[i], err);
    json_object_foreach(wait.left_out, peer, unused)
        json_array_append_new(offline, json_string(peer));
    json_decref(wait.left_out);
    free(wait.progress);
    return ok;
}

static bool affects_no_peer(const Peerstream__V1__ProvisionResponse *response)
{
    for (size_t i = 0; i < response->n_changes; i++) {
        if (response->changes[i]->peer_count > 0)
            return false;
    }
    return response->result == RESULT_SUBMITTED;
}

static void print_confirmed(struct invocation *cli,
                            const Peerstream__V1__ProvisionResponse *response,
                            const json_t *offline)
{
    if (affects_no_peer(response))
        print_line("No peer is affected.");
    else if (json_array_size(offline) == 0)
        print_line("Every affected peer has confirmed.");
    else
        print_line("Every connected peer has confirmed. Offline, and left out: %s.",
                   joined_text(cli, offline));
}

static bool report(struct invocation *cli, struct control *control,
                   const Peerstream__V1__ProvisionResponse *response, struct error *err)
{
    bool waits = flag_text(cli, "wait") != NULL;
    json_t *offline = cli_keep(cli, json_array());

    if (!wants_json(cli)) {
        print_changes(response->changes, response->n_changes);
        if (response->result == RESULT_SUBMITTED)
            print_line("Applied, with token %s.", response->token);
        fflush(stdout);
    }
    print_warnings(response->warnings, response->n_warnings);
    bool ok = !waits || wait_for_peers(cli, control, response, offline, err);
    if (wants_json(cli))
        print_json(cli_keep(cli, json_pack("{ss so sb sO}", "Token", response->token, "Changes",
                                           changes_json(response->changes, response->n_changes),
                                           "Confirmed", waits && ok, "Offline", offline)));
    else if (waits && ok)
        print_confirmed(cli, response, offline);
    return ok;
}

static bool run_apply(struct invocation *cli, struct error *err)
{
    static const struct control_method method = { PROVISIONER_METHOD("Provision"),
                                                  &peerstream__v1__provision_response__descriptor };
    const char *wait = flag_text(cli, "wait");
    Peerstream__V1__DesiredState desired;

    if (wait == NULL && flag_is_given(cli, "timeout"))
        return misuse(cli, err, "--timeout limits --wait; add that");
    for (size_t i = 0; wait != NULL && i < cli->operand_count; i++) {
        if (streq(cli->operands[i], "connected") && access("connected", F_OK) != 0)
            return misuse(cli, err, "write --wait=connected, with '='");
    }

    struct control *control =
        desired_from_operands(cli, &desired, err) ? control_open(cli, err) : NULL;
    if (control == NULL)
        return false;

    const Peerstream__V1__ProvisionResponse *response =
        desired_send(cli, control, &method, &desired, err);
    bool ok = response != NULL && report(cli, control, response, err);
    control_close(control);
    return ok;
}

static const struct flag apply_flags[] = {
    { "wait", "all|connected", "Wait until the affected peers, or the connected ones, confirm",
      .kind = FLAG_OPTIONAL },
    { "timeout", "DURATION", "How long to wait; 0 means without end", .kind = FLAG_DURATION,
      .fallback = "5m" },
    { 0 },
};

const struct command apply_commands[] = {
    {
        .name = "apply",
        .operands = "FILE...",
        .min_operands = 1,
        .max_operands = ANY_NUMBER,
        .summary = "Make services, exports, listeners and peerings' settings what the files say",
        .details =
            "It is one change, so a bad file changes nothing. Give all of the files each "
            "time: what an earlier apply of this owner created and these leave out is removed, and "
            "nothing else is.",
        .example = "peerstream apply --control-addr 127.0.0.1:8502 --wait site/",
        .flags = { apply_flags, owner_flags, format_flags, control_flags },
        .run = run_apply,
    },
    { 0 },
};
