#include "peerstream/links/state.h"

#include "base/clock.h"
#include "base/duration.h"
#include "base/log.h"
#include "peerstream/links/follower_notices.h"
#include "peerstream/links/last_alive.h"
#include "peerstream/links/saver.h"
#include "peerstream/surroundings.h"

#define LONGEST_FLAP (10 * MINUTE)
#define SHORTEST_STEADY MINUTE

void link_state_fini(struct link_state *state)
{
    free(state->error);
    free(state->good_address);
    free(state->last_drop);
    *state = (struct link_state){ .replaced = state->replaced };
}

bool link_state_has_error(const struct link_state *state, const char *text)
{
    return state->error != NULL && streq(state->error, text);
}

bool link_state_check_steady(const struct link_state *state, struct error *err)
{
    int64_t first = state->drops[DROPS_OF_A_FLAP - 1], span = state->drops[0] - first;

    if (first == 0 || span > LONGEST_FLAP ||
        clock_now() - state->up_since > MAX(span, SHORTEST_STEADY))
        return true;
    return failure(err, ERR_UNAVAILABLE,
                   "the link flaps: it is up now, but has ended %d times in the last %s, lately "
                   "with: %s",
                   DROPS_OF_A_FLAP,
                   duration_text(((clock_now() - first) / SECOND + 1) * SECOND).text,
                   state->last_drop);
}

static void come_up(struct peering *peering, const struct link_event *event)
{
    struct link_state *state = &peering->link_state;

    state->phase = LINK_UP;
    state->has_been_up = true;
    state->up_since = clock_now();
    state->lost_at = 0;
    state->tunnels_lack = event->tunnels_lack;
    if (peering->stored->dialing != NULL)
        replace_string(&state->good_address, event->address);
    log_throttled(LOG_LEVEL_INFO, "peering %s: linked with %s over %s", peering->name,
                  event->address, event->mutual ? "mutual TLS" : "TLS");
}

static void go_down(struct peering *peering, const struct link_event *event)
{
    struct link_state *state = &peering->link_state;

    if (state->phase == LINK_DOWN)
        return;
    state->phase = LINK_DOWN;
    state->lost_at = clock_wall();
    state->replaced += event->kind == LINK_REPLACED;
    if (event->kind != LINK_CLOSED) {
        memmove(state->drops + 1, state->drops, sizeof(state->drops) - sizeof(state->drops[0]));
        state->drops[0] = clock_now();
        replace_string(&state->last_drop, event->cause);
    }
    log_throttled(event->kind == LINK_BROKE ? LOG_LEVEL_WARN : LOG_LEVEL_INFO,
                  "peering %s: the stream ended: %s", peering->name, event->cause);
}

/* A link that an earlier leader or process had was lost about when that was last alive. */
static void inherit_loss(struct peering *peering)
{
    struct link_state *state = &peering->link_state;

    if (peerstream_leads(peering->ps) && state->phase == LINK_DOWN && state->lost_at == 0 &&
        peering->stored->has_streamed)
        state->lost_at = last_alive_date(peering->ps);
}

void link_state_change(struct peering *peering, const struct link_event *event)
{
    struct link_state *state = &peering->link_state;

    switch (event->kind) {
    case LINK_CAME_UP:
        come_up(peering, event);
        break;
    case LINK_BEGAN_STALLING:
        state->phase = LINK_STALLED;
        log_throttled(LOG_LEVEL_WARN, "peering %s: %s", peering->name, event->cause);
        break;
    case LINK_STOPPED_STALLING:
        state->phase = LINK_UP;
        break;
    case LINK_BROKE:
    case LINK_REDIRECTED:
    case LINK_REPLACED:
    case LINK_CLOSED:
        go_down(peering, event);
        break;
    case LINK_NOT_REACHED:
        state->failed_rounds++;
        if (link_state_has_error(state, event->cause))
            return;
        break;
    case LINK_RESET:
        link_state_fini(state);
        inherit_loss(peering);
        break;
    case LINK_RECORD_WRITTEN: /* Every member sees that for itself. */
        inherit_loss(peering);
        saver_review(peering);
        peerstream_announce(peering->ps, peering->name);
        return;
    }
    replace_string(&state->error, event->cause);
    saver_review(peering);
    peerstream_announce(peering->ps, peering->name);
    follower_notices_add(peering->ps, peering->name);
}
