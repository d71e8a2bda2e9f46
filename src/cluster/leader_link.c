#include "cluster/leader_link.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "cluster/lease.h"
#include "cluster/methods.h"
#include "tls/identity.h"

#define BEAT_EVERY_MS 500
/* Counted rather than timed, so that a long turn of our own loop is not held against the leader. */
#define MOST_UNANSWERED_BEATS (LEASE_TIME / BEAT_EVERY_MS)
#define REDIAL_MS 250
/* A dying process may still accept the first redial, so for a moment we try often. */
#define SUSPICION_MS SECOND
#define SUSPICIOUS_REDIAL_MS 10

struct leader_link {
    struct authority *authority;
    const char *member_id;
    const struct leader_link_handler *handler;
    void *arg;

    char *address;
    int64_t term;
    struct grpc_channel *channel;
    struct grpc_call *follow;
    int64_t leaf_expiry; /* Of the certificate that the channel was opened with. */
    bool working;
    unsigned unanswered_beats;
    int64_t suspect_until;
    struct timer *timer; /* Beats while there is a channel, and dials while there is none. */
};

static void drop_channel(struct leader_link *link)
{
    if (link->follow != NULL)
        grpc_call_cancel(link->follow);
    grpc_channel_close(link->channel);
    link->follow = NULL;
    link->channel = NULL;
}

static void hang_up(struct leader_link *link)
{
    bool was_working = link->working;

    drop_channel(link);
    link->working = false;
    link->unanswered_beats = 0;
    timer_stop(link->timer);
    if (was_working)
        link->handler->changed(link->arg);
}

static void broken(struct leader_link *link, const char *cause)
{
    if (link->working) {
        log_warn("lost the connection to the leader at %s: %s", link->address, cause);
        link->suspect_until = clock_now() + SUSPICION_MS;
    }
    bool suspect = clock_now() < link->suspect_until;
    if (suspect && !link->working && grpc_channel_was_refused(link->channel)) {
        link->suspect_until = 0;
        link->handler->leader_gone(link->arg, link->term);
    } else if (!suspect) {
        log_throttled(LOG_LEVEL_WARN, "cannot reach the leader at %s: %s", link->address, cause);
    }
    hang_up(link);
    timer_start(link->timer, suspect ? SUSPICIOUS_REDIAL_MS : REDIAL_MS);
}

static void on_beat(void *arg, struct bytes message UNUSED)
{
    struct leader_link *link = arg;

    link->unanswered_beats = 0;
    if (link->working)
        return;
    link->working = true;
    link->handler->changed(link->arg);
}

static void on_closed(void *arg, const struct grpc_status *status)
{
    struct leader_link *link = arg;

    link->follow = NULL;
    broken(link, is_empty(status->message) ? grpc_code_name(status->code) : status->message);
}

static struct tls_identity *identity_of(const struct leader_link *link)
{
    return authority_member_identity(link->authority, link->member_id);
}

static void dial(struct leader_link *link)
{
    static const struct grpc_handler handler = { .message = on_beat, .closed = on_closed };
    const struct grpc_channel_options options = {
        .address = link->address,
        .identity = identity_of(link),
        .roots = authority_trusted(link->authority),
        .server_name = authority_server_name(link->authority),
        .connect_timeout_ms = LEASE_TIME,
        .max_message = MAX_MEMBER_MESSAGE,
    };

    link->leaf_expiry = tls_identity_expiry(options.identity);
    link->channel = grpc_channel_open(&options, NULL, NULL);
    link->follow = grpc_channel_call(link->channel, FOLLOW_PATH, NULL, 0, &handler, link);
}

static void tick(void *arg)
{
    struct leader_link *link = arg;

    /* The leader checks our certificate at each call, so a renewed one needs a new connection.
     * Calls on the old one go on, and the link keeps working. */
    if (link->working && tls_identity_expiry(identity_of(link)) != link->leaf_expiry)
        drop_channel(link);
    if (link->channel == NULL)
        dial(link);
    if (link->unanswered_beats++ >= MOST_UNANSWERED_BEATS) {
        broken(link, "it does not answer");
        return;
    }
    grpc_call_send(link->follow, bytes_of("", 0), NULL);
    timer_start(link->timer, BEAT_EVERY_MS);
}

struct leader_link *leader_link_new(struct authority *authority, const char *member_id,
                                    const struct leader_link_handler *handler, void *arg)
{
    struct leader_link *link = NEW(struct leader_link);

    *link = (struct leader_link){
        .authority = authority, .member_id = member_id, .handler = handler, .arg = arg
    };
    link->timer = timer_new(tick, link);
    return link;
}

void leader_link_free(struct leader_link *link)
{
    if (link == NULL)
        return;
    link->working = false;
    hang_up(link);
    timer_free(link->timer);
    free(link->address);
    free(link);
}

void leader_link_aim(struct leader_link *link, const char *address, int64_t term)
{
    if (address == NULL
            ? link->address == NULL
            : link->address != NULL && streq(address, link->address) && term == link->term)
        return;
    replace_string(&link->address, address);
    link->term = term;
    link->suspect_until = 0;
    hang_up(link);
    if (address != NULL)
        tick(link);
}

struct grpc_channel *leader_link_channel(const struct leader_link *link)
{
    return link->working ? link->channel : NULL;
}

void leader_link_redial(struct leader_link *link)
{
    if (!link->working)
        return;
    hang_up(link);
    timer_start(link->timer, SUSPICIOUS_REDIAL_MS);
}
