#include "peerstream/session.h"

#include "base/clock.h"
#include "base/duration.h"
#include "peerstream/export/exporter.h"
#include "peerstream/export/review.h"
#include "peerstream/surroundings.h"

/* Consul needs about 25 s to import 10,000 instances, so a busy peer gets far longer than a silent
 * one. */
#define LONGEST_STALL (10 * MINUTE)
#define LAST_LOOK 10
#define MOST_UNREAD_ANSWERS (8 * MIB)

/* Takes `reason`. */
static void fail_with(struct session *session, enum grpc_code code, char *reason)
{
    free(session->reason);
    session->phase = SESSION_FAILED;
    session->code = code;
    session->reason = reason;
}

static void subscribe(struct session *session)
{
    const struct link *link = session->link;
    Wire__Request request = WIRE__REQUEST__INIT;

    if (link->dialer)
        request.peer_id = session->peering->stored->dialing->peer_id;
    for (int type = RESOURCE_SERVICE; type >= 0; type--) {
        request.resource_url = (char *)resource_url((enum resource_type)type);
        if (resource_is_wanted((enum resource_type)type, link->dialect, link->dialer))
            link_send(session->link, MESSAGE_OF(REQUEST, .request = &request));
    }
}

void session_init(struct session *session, struct peering *peering, struct link *link, int64_t now)
{
    struct peerstream *ps = peering->ps;

    *session = (struct session){
        .peering = peering,
        .link = link,
        .next_heartbeat = now + peerstream_options(ps)->heartbeat_interval_ms,
        .listening_since = now,
    };
    ledger_init(&session->ledger, &peerstream_exporter(ps)->offer, link, peering->name);
    exporter_add(peerstream_exporter(ps), &session->ledger);
    peering->ledger = &session->ledger;
    importer_init(&session->importer, peering, link);
    review_leftovers(&session->ledger, peering->stored->draft_sent, peering->stored->n_draft_sent);
    subscribe(session);
}

void session_fini(struct session *session)
{
    session->peering->ledger = NULL;
    importer_fini(&session->importer);
    exporter_remove(peerstream_exporter(session->peering->ps), &session->ledger);
    ledger_fini(&session->ledger);
    free(session->reason);
}

void session_extend(struct session *session)
{
    session->link->extended = true;
    session->ledger.resume = RESUME_AWAITS_SUMMARY;
    importer_send_summary(&session->importer);
}

static void on_request(struct session *session, const Wire__Request *request, int64_t now)
{
    enum resource_type type = resource_type_of(request->resource_url);

    if (!resource_is_wanted(type, session->link->dialect, !session->link->dialer))
        return;
    if (ledger_is_subscribed(&session->ledger, type))
        ledger_answer(&session->ledger, type, request, now);
    else if (is_empty(request->nonce) && request->error == NULL)
        ledger_subscribe(&session->ledger, type);
    else
        fail_with(session, GRPC_INVALID_ARGUMENT,
                  xasprintf("the first Request for %s is a subscription, and cannot have a nonce "
                            "or an error",
                            request->resource_url));
}

static void dispatch(struct session *session, const Wire__Message *message, int64_t now)
{
    switch (message->body_case) {
    case WIRE__MESSAGE__BODY_REQUEST:
        on_request(session, message->request, now);
        break;
    case WIRE__MESSAGE__BODY_RESPONSE:
        importer_take(&session->importer, message->response);
        break;
    case WIRE__MESSAGE__BODY_TERMINATED:
        session->phase = SESSION_TERMINATED;
        break;
    case WIRE__MESSAGE__BODY_HEARTBEAT:
        session->peering->last_heartbeat = now;
        break;
    case WIRE__MESSAGE__BODY_SUMMARY:
        review_summary(&session->ledger, message->summary);
        break;
    case WIRE__MESSAGE__BODY_INVENTORY_REQUEST:
        if (session->link->extended)
            importer_send_inventory(&session->importer);
        break;
    case WIRE__MESSAGE__BODY_INVENTORY:
        review_inventory(&session->ledger, message->inventory);
        break;
    case WIRE__MESSAGE__BODY_CONNECTION_REQUEST:
        if (session->link->tunnels && session->link->dialer)
            tunnels_hear_request(session->peering->ps, session->peering->name);
        break;
    default: /* A second Open, or a kind that a later version has added. */
        break;
    }
}

void session_receive(struct session *session, struct bytes data, int64_t now)
{
    struct link *link = session->link;
    struct arena arena = { 0 };
    struct error err;
    const Wire__Message *message = message_decode(&arena, link->dialect, data, &err);

    if (message != NULL)
        dispatch(session, message, now);
    else
        fail_with(session, GRPC_INVALID_ARGUMENT,
                  xasprintf("a message does not decode: %s", err.text));
    arena_fini(&arena);

    /* We never stop reading because writing is blocked, so this is what bounds our answers. */
    if (link->ops->copied_backlog(link) > MOST_UNREAD_ANSWERS)
        fail_with(session, GRPC_RESOURCE_EXHAUSTED,
                  xasprintf("the peer keeps sending, and has left %zu MiB of ACKs unread",
                            MOST_UNREAD_ANSWERS / MIB));
    session->paused |= importer_is_full(&session->importer);
    if (session->stalled)
        link->ops->wake(link);
}

static int64_t beat(struct session *session, int64_t now)
{
    if (now >= session->next_heartbeat) {
        int64_t interval = peerstream_options(session->peering->ps)->heartbeat_interval_ms;

        link_send(session->link, MESSAGE_OF(HEARTBEAT, .heartbeat = EMPTY_BODY));
        /* From when it was due, so that lateness does not add up. */
        session->next_heartbeat += interval * ((now - session->next_heartbeat) / interval + 1);
    }
    return session->next_heartbeat;
}

static int64_t watch_silence(struct session *session, int64_t now, int64_t last_data)
{
    int64_t timeout = peerstream_options(session->peering->ps)->heartbeat_timeout_ms;
    int64_t deadline = MAX(last_data, session->listening_since) + timeout;

    if (now < deadline) {
        session->verdict_at = 0;
        return deadline;
    }
    /* If it was we who stood still, the peer's words wait unread: the later we are, the more. */
    if (session->verdict_at == 0)
        session->verdict_at = now + LAST_LOOK + MIN(now - deadline, SECOND);
    if (now >= session->verdict_at)
        fail_with(session, GRPC_UNAVAILABLE,
                  xasprintf("heartbeat timeout: nothing was received for %s; the link is down, or "
                            "heartbeats are sent less often than that",
                            duration_text(timeout).text));
    return session->verdict_at;
}

static int64_t watch_progress(struct session *session, int64_t now, int64_t last_data)
{
    const struct ledger *ledger = &session->ledger;
    int64_t timeout = peerstream_options(session->peering->ps)->heartbeat_timeout_ms;
    int64_t since = MAX(ledger->waiting_since, session->listening_since);
    bool waiting = ledger->sent != NULL || ledger->resume != RESUME_DONE;

    /* A peer that has said nothing at all meanwhile is for watch_silence() to judge. */
    session->stalled = waiting && now >= since + timeout && last_data > since;
    if (!session->stalled)
        return waiting && now < since + timeout ? since + timeout : NEVER;
    if (now >= since + LONGEST_STALL)
        fail_with(session, GRPC_UNAVAILABLE,
                  xasprintf("nothing was acknowledged for %s", duration_text(now - since).text));
    return since + LONGEST_STALL;
}

int64_t session_run(struct session *session, int64_t now, int64_t last_data)
{
    int64_t next_beat = beat(session, now);

    review_all(&session->ledger);
    if (ledger_is_clogged(&session->ledger))
        fail_with(session, GRPC_RESOURCE_EXHAUSTED,
                  xstrdup("too many withdrawn services are unconfirmed; the peer must subscribe "
                          "to services and acknowledge their removal"));

    int64_t next_retry = ledger_run(&session->ledger, now);
    int64_t deadline = MIN(next_beat, next_retry);
    if (session->paused) {
        session->listening_since = now;
        session->paused = importer_is_full(&session->importer);
    }
    if (session->paused)
        return deadline;

    int64_t stalled_at = watch_progress(session, now, last_data);
    int64_t silent_at = watch_silence(session, now, last_data);
    return MIN(deadline, MIN(stalled_at, silent_at));
}
