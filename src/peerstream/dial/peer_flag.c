#include "peerstream/dial/peer_flag.h"

#include <limits.h>

#include "base/log.h"
#include "base/loop.h"
#include "peerstream/core.h"
#include "peerstream/dial/establish.h"
#include "store/actor.h"

struct peer_flag {
    struct peering attempt;
    Stored__Peering stored;
    Stored__Settings settings;
    struct arena arena;
    char *text;
    struct token token;

    struct timer *timer;
    struct backoff failures, refusals;
    bool trying, settled;
};

static void try_in(struct peer_flag *flag, int64_t delay)
{
    flag->attempt.next_round = clock_now() + delay;
    timer_start(flag->timer, delay);
}

static void settle(struct peer_flag *flag, const char *outcome)
{
    flag->settled = true;
    if (outcome != NULL)
        log_info("peering %s: %s", flag->attempt.name, outcome);
}

static void on_failed(struct peer_flag *flag, const struct error *err)
{
    struct error cause = *err;

    error_prefix(&cause, "--peer has not paired, and will keep trying");
    if (!link_state_has_error(&flag->attempt.link_state, cause.text))
        log_warn("peering %s: %s", flag->attempt.name, cause.text);
    /* A token that was refused is most likely spent, though either end may yet be mended. */
    try_in(flag, err->kind == ERR_DENIED ? backoff_next(&flag->refusals, 15 * SECOND, 10 * MINUTE)
                                         : backoff_next(&flag->failures, 100, 30 * SECOND));
    link_state_change(&flag->attempt,
                      &(struct link_event){ LINK_NOT_REACHED, .cause = cause.text });
}

static void on_established(void *arg, json_t *answer UNUSED, const struct error *err)
{
    struct peer_flag *flag = arg;
    const struct peering *paired = map_get(&flag->attempt.ps->by_name, flag->attempt.name);

    flag->trying = false;
    if (flag->attempt.ps->stopped)
        return;
    if (err == NULL)
        settle(flag, "paired by --peer");
    else if (err->kind == ERR_DENIED && paired != NULL && peering_is_live(paired))
        settle(flag, "paired already, by another token than --peer's");
    else
        on_failed(flag, err);
}

/* Even if that peering has since ended, for as long as a record of it is left. */
static void settle_if_used(struct peer_flag *flag)
{
    const struct peerstream *ps = flag->attempt.ps;
    const struct peering *peering;

    if (peering_was_made_by(map_get(&ps->by_name, flag->attempt.name), &flag->token))
        settle(flag, NULL);
    MAP_FOREACH(&ps->tombstones, peering) {
        if (!flag->settled && peering_was_made_by(peering, &flag->token))
            settle(flag, "it was deleted here, so --peer does not use its token again");
    }
}

static void try_now(void *arg)
{
    struct peer_flag *flag = arg;

    flag->attempt.next_round = 0;
    if (!flag->attempt.ps->leading || flag->trying || flag->settled)
        return;
    settle_if_used(flag);
    if (flag->settled)
        return;

    json_t *request =
        json_pack("{ss ss}", "PeerName", flag->attempt.name, "PeeringToken", flag->text);
    struct actor *actor = actor_new("serve --peer", ""), *outer = actor_enter(actor);
    flag->trying = true;
    establish(flag->attempt.ps, request, UINT_MAX, on_established, flag);
    actor_release(actor_enter(outer));
    json_decref(request);
}

static void peer_flag_free(void *arg)
{
    struct peer_flag *flag = arg;

    timer_free(flag->timer);
    link_state_fini(&flag->attempt.link_state);
    arena_fini(&flag->arena);
    free(flag);
}

bool peerstream_keep_paired(struct peerstream *ps, const char *name, const char *token,
                            struct error *err)
{
    struct peer_flag *flag = NEW(struct peer_flag);

    if (!peering_name_check(name, err) || !token_decode(&flag->arena, token, &flag->token, err)) {
        peer_flag_free(flag);
        return false;
    }
    stored__settings__init(&flag->settings);
    stored__peering__init(&flag->stored);
    flag->stored.name = arena_strdup(&flag->arena, name);
    flag->stored.settings = &flag->settings;
    peering_adopt_token(&flag->arena, &flag->stored, &flag->token);
    flag->attempt =
        (struct peering){ .ps = ps, .stored = &flag->stored, .name = flag->stored.name };
    flag->text = arena_strdup(&flag->arena, token);
    flag->timer = timer_new(try_now, flag);
    map_put(&ps->peer_flags, name, flag);
    try_in(flag, 0);
    return true;
}

void peer_flags_follow_leadership(struct peerstream *ps)
{
    struct peer_flag *flag;

    MAP_FOREACH(&ps->peer_flags, flag)
        try_in(flag, 0);
}

void peer_flags_free(struct peerstream *ps)
{
    map_fini(&ps->peer_flags, peer_flag_free);
}

struct peering *peer_flag_attempt(const struct peerstream *ps, const char *name)
{
    struct peer_flag *flag = map_get(&ps->peer_flags, name);

    return flag != NULL && !flag->settled && ps->leading ? &flag->attempt : NULL;
}

void peer_flag_hurry(struct peering *attempt)
{
    if (attempt->next_round != 0)
        try_in(CONTAINER_OF(attempt, struct peer_flag, attempt), 0);
}

struct peering *peering_shown(const struct peerstream *ps, const char *name, struct error *err)
{
    struct peering *peering = peering_named(ps, name, err);

    return peering != NULL ? peering : peer_flag_attempt(ps, name);
}

void peering_each_attempt(const struct peerstream *ps,
                          void (*visit)(void *arg, const struct peering *peering), void *arg)
{
    const struct peer_flag *flag;

    MAP_FOREACH(&ps->peer_flags, flag) {
        if (peer_flag_attempt(ps, MAP_KEY(flag)) != NULL &&
            map_get(&ps->by_name, MAP_KEY(flag)) == NULL)
            visit(arg, &flag->attempt);
    }
}

void peering_each_shown(const struct peerstream *ps,
                        void (*visit)(void *arg, const struct peering *peering), void *arg)
{
    const struct peering *peering;

    MAP_FOREACH(&ps->by_name, peering)
        visit(arg, peering);
    peering_each_attempt(ps, visit, arg);
}
