/* Which step of reaching a peer fails. A dialer probes each address as far as TLS. The later steps
 * are read off the real stream, since a second one would replace it. */
#include "base/duration.h"
#include "base/loop.h"
#include "peerstream/dial/dialer.h"
#include "peerstream/dial/peer_flag.h"
#include "peerstream/dial/route.h"
#include "peerstream/report.h"
#include "peerstream/report/leader_topics.h"
#include "peerstream/stream.h"
#include "peerstream/surroundings.h"

#define PROBE_TIMEOUT (3 * SECOND)
#define LONGEST_WAIT (4 * SECOND)
#define POLL_INTERVAL 20

struct address_probe {
    struct diagnosis *diagnosis;
    const char *address;
    struct grpc_channel *channel;     /* NULL once it has its result. */
    enum grpc_channel_step failed_at; /* GRPC_STEP_OPEN if none did. */
    struct error err;
    bool mutual;
};

struct diagnosis {
    struct peering_errand errand;
    struct peerstream *ps;
    struct question *question;
    char *name;
    struct dial_route route;
    struct address_probe *probes;
    struct timer *timer;
    int64_t deadline;
    uint64_t failed_rounds; /* The dialer's, at the start. */
};

static void add_step(json_t *steps, const char *step, const char *address, bool ok,
                     const char *detail)
{
    json_array_append_new(steps, json_pack("{ss ss sb ss}", "Step", step, "Address", address, "OK",
                                           ok, "Detail", detail));
}

static bool report_probe(json_t *steps, const struct address_probe *probe)
{
    static const char *const names[] = { "resolve", "connect", "tls" };
    const char *const successes[] = {
        "the address is known",
        "the port answers",
        probe->mutual ? "its certificate is verified, and it asked for ours"
                      : "its certificate is verified; it asked for none of ours",
    };

    for (size_t step = 0; step < ARRAY_LEN(names) && step <= probe->failed_at; step++) {
        bool ok = step != probe->failed_at;

        add_step(steps, names[step], probe->address, ok, ok ? successes[step] : probe->err.text);
    }
    return probe->failed_at == GRPC_STEP_OPEN;
}

static void note_first_rejection(void *arg, const char *name, bool unacknowledged UNUSED,
                                 const char *rejection)
{
    struct error *first = arg;

    if (rejection != NULL && first->kind == 0)
        error_set(first, ERR_CONFLICT, "%s is not reaching the peer: %s", name, rejection);
}

static bool check_sync(const struct stream *stream, struct error *err)
{
    const struct ledger *ledger = &stream->session.ledger;
    struct map_cursor cursor = { stream->peering->rejected_imports.entries, NULL };
    const char *our_rejection = map_next(&cursor);

    err->kind = 0;
    ledger_each_trouble(ledger, note_first_rejection, err);
    if (err->kind != 0)
        return false;
    if (our_rejection != NULL)
        return failure(err, ERR_CONFLICT, "we rejected the peer's %s: %s", cursor.key,
                       our_rejection);
    if (!ledger->wants_services)
        return failure(err, ERR_UNAVAILABLE, "the peer has not subscribed to services");
    if (!ledger_is_settled(ledger))
        return failure(err, ERR_UNAVAILABLE,
                       "%zu resources await the peer's ACK, and %zu their turn", ledger->sent_count,
                       ledger->queued_count);
    return true;
}

static bool report_tunnels(json_t *steps, const struct stream *stream)
{
    struct error finding = { 0 };
    bool ok = tunnels_pass_diagnosis(stream->peering->ps, stream->peering->name, &finding);

    if (!is_empty(finding.text))
        add_step(steps, "tunnels", stream->address, ok, finding.text);
    return ok;
}

static bool report_stream(json_t *steps, const struct stream *stream)
{
    struct error err;
    bool synced = check_sync(stream, &err);

    if (!stream->link.dialer)
        add_step(steps, "connect", stream->address, true, "the peer has dialled us");
    add_step(steps, "authentication", stream->address, true,
             stream->mutual ? "the stream is up, over mutual TLS"
                            : "the stream is up, by its secret over server TLS");
    add_step(steps, "sync", stream->address, synced,
             synced ? "the peer has acknowledged everything" : err.text);

    bool steady = link_state_check_steady(&stream->peering->link_state, &err);
    if (!steady)
        add_step(steps, "stability", stream->address, false, err.text);
    return report_tunnels(steps, stream) && synced && steady;
}

static void report_unlinked_acceptor(json_t *steps, const struct peering *peering)
{
    const struct turned_away *refused = &peering->refused;
    struct error detail;

    if (peering_token_has_expired(peering)) {
        add_step(steps, "authentication", "", false, peering_trouble(peering));
        return;
    }
    if (refused->time != 0 && refused->time >= peering->link_state.lost_at) {
        error_set(&detail, ERR_DENIED, "at %s we refused it: %s", date_text(refused->time).text,
                  refused->reason);
        add_step(steps, "connect", refused->source, true, "the peer has dialled us");
        add_step(steps, "authentication", refused->source, false, detail.text);
        return;
    }
    error_set(&detail, ERR_UNAVAILABLE, "%s; this side accepts, so diagnose at the other too",
              peering_trouble(peering));
    add_step(steps, "connect", "", false, detail.text);
}

static json_t *report(const struct diagnosis *diagnosis, const struct peering *peering)
{
    json_t *steps = json_array();
    bool reachable = false, ok = false;

    for (size_t i = 0; i < diagnosis->route.count; i++)
        reachable |= report_probe(steps, &diagnosis->probes[i]);

    if (peering_is_linked(peering))
        ok = report_stream(steps, peering->stream);
    else if (reachable || !peering_is_live(peering))
        add_step(steps, "authentication", "", false, peering_trouble(peering));
    else if (peering->stored->accepting != NULL)
        report_unlinked_acceptor(steps, peering);
    return json_pack("{ss sb so}", "Name", peering->name, "OK", ok, "Steps", steps);
}

static void finish(struct diagnosis *diagnosis, json_t *answer, const struct error *err)
{
    errand_end(diagnosis->ps, &diagnosis->errand);
    cluster_answer(diagnosis->question, answer, answer ? NULL : err);
    for (size_t i = 0; diagnosis->probes != NULL && i < diagnosis->route.count; i++)
        grpc_channel_close(diagnosis->probes[i].channel);
    route_fini(&diagnosis->route);
    timer_free(diagnosis->timer);
    free(diagnosis->probes);
    free(diagnosis->name);
    free(diagnosis);
}

static void abandon(struct peering_errand *errand)
{
    finish(CONTAINER_OF(errand, struct diagnosis, errand), NULL, &shutting_down);
}

static bool is_dialing(const struct peering *peering)
{
    return peering->dialer != NULL || peering->record == NULL;
}

/* Whether a round of dialing, or a sync, is under way that would change the answer. */
static bool is_in_motion(const struct diagnosis *diagnosis, const struct peering *peering)
{
    struct error err;

    if (peering_is_linked(peering))
        return !check_sync(peering->stream, &err) && err.kind == ERR_UNAVAILABLE;
    return is_dialing(peering) && peering->link_state.failed_rounds <= diagnosis->failed_rounds;
}

/* A token that `serve --peer` cannot use says more than the broken peering that it is to replace.
 */
static struct peering *subject(const struct diagnosis *diagnosis, struct error *err)
{
    struct peering *peering = peering_named(diagnosis->ps, diagnosis->name, err);
    struct peering *attempt = peer_flag_attempt(diagnosis->ps, diagnosis->name);

    return attempt != NULL && (peering == NULL || !peering_is_linked(peering)) ? attempt : peering;
}

static void check_progress(void *arg)
{
    struct diagnosis *diagnosis = arg;
    struct error err;
    const struct peering *peering = subject(diagnosis, &err);
    bool probing = false;

    for (size_t i = 0; i < diagnosis->route.count; i++)
        probing |= diagnosis->probes[i].channel != NULL;
    if (peering == NULL)
        finish(diagnosis, NULL, &err);
    else if (probing || (clock_now() < diagnosis->deadline && is_in_motion(diagnosis, peering)))
        timer_start(diagnosis->timer, POLL_INTERVAL);
    else
        finish(diagnosis, report(diagnosis, peering), NULL);
}

static void end_probe(struct address_probe *probe, enum grpc_channel_step failed_at)
{
    probe->failed_at = failed_at;
    grpc_channel_close(probe->channel);
    probe->channel = NULL;
}

static void on_probe_ready(void *arg)
{
    struct address_probe *probe = arg;
    bool accepted = route_accepts(&probe->diagnosis->route, probe->channel, &probe->err);

    probe->mutual = grpc_channel_is_mutual(probe->channel);
    end_probe(probe, accepted ? GRPC_STEP_OPEN : GRPC_STEP_TLS);
}

static void on_probe_failed(void *arg, enum grpc_channel_step step, const struct error *err)
{
    struct address_probe *probe = arg;

    probe->err = *err;
    end_probe(probe, MIN(step, GRPC_STEP_TLS));
}

static bool start_probes(struct diagnosis *diagnosis, struct peering *peering, struct error *err)
{
    static const struct grpc_channel_handler handler = { on_probe_ready, on_probe_failed };

    if (!route_init(&diagnosis->route, diagnosis->ps, peering->stored, err))
        return false;
    diagnosis->probes = xcalloc(diagnosis->route.count, sizeof(struct address_probe));
    for (size_t i = 0; i < diagnosis->route.count; i++) {
        struct grpc_channel_options options = diagnosis->route.channel;
        struct address_probe *probe = &diagnosis->probes[i];

        options.address = probe->address = diagnosis->route.addresses[i];
        options.connect_timeout_ms = PROBE_TIMEOUT;
        probe->diagnosis = diagnosis;
        probe->channel = grpc_channel_open(&options, &handler, probe);
    }
    diagnosis->failed_rounds = peering->link_state.failed_rounds;
    if (peering->dialer != NULL)
        dialer_hurry(peering->dialer);
    else
        peer_flag_hurry(peering);
    return true;
}

void answer_diagnose(void *arg, const json_t *request, struct question *question)
{
    struct peerstream *ps = arg;
    struct diagnosis *diagnosis = NEW(struct diagnosis);
    struct error err;

    *diagnosis = (struct diagnosis){
        .errand.abandon = abandon,
        .ps = ps,
        .question = question,
        .name = xstrdup(question_field(request, "Name")),
        .timer = timer_new(check_progress, diagnosis),
        .deadline = clock_now() + LONGEST_WAIT,
    };
    errand_begin(ps, &diagnosis->errand);

    struct peering *peering = subject(diagnosis, &err);
    if (peering != NULL && is_dialing(peering) && !start_probes(diagnosis, peering, &err))
        finish(diagnosis, NULL, &err);
    else
        check_progress(diagnosis);
}

void peering_diagnose(struct peerstream *ps, const char *name, cluster_answer_fn *done, void *arg)
{
    cluster_ask(peerstream_cluster(ps), QUESTION_DIAGNOSE,
                json_pack("{so}", "Name", question_text(name)), done, arg);
}
