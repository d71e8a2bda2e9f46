#include "peerstream/dial/enrol.h"

#include <limits.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "net/backoff.h"
#include "peerstream/dial/establish.h"

/* A token that was refused is most likely spent, though a setting at either end may be mended. */
#define PAUSE_AFTER_REFUSAL (10 * MINUTE)

struct enrolment {
    struct peerstream *ps;
    struct enrolment *next;
    struct arena arena;
    char *name, *text;
    struct token token;
    struct timer *timer;
    struct backoff backoff;
    char *last_error;
    bool trying, settled;
};

static void on_established(void *arg, json_t *answer UNUSED, const struct error *err)
{
    struct enrolment *enrolment = arg;
    const struct peering *paired = map_get(&enrolment->ps->by_name, enrolment->name);

    enrolment->trying = false;
    if (enrolment->ps->stopped)
        return;
    if (err == NULL) {
        log_info("peering %s: paired by --peer", enrolment->name);
        enrolment->settled = true;
    } else if (err->kind == ERR_DENIED && paired != NULL && peering_is_live(paired)) {
        log_info("peering %s: paired already, by another token than --peer's", enrolment->name);
        enrolment->settled = true;
    } else {
        if (enrolment->last_error == NULL || !streq(enrolment->last_error, err->text))
            log_warn("peering %s: --peer will keep trying: %s", enrolment->name, err->text);
        replace_string(&enrolment->last_error, err->text);
        timer_start(enrolment->timer, err->kind == ERR_DENIED
                                          ? PAUSE_AFTER_REFUSAL
                                          : backoff_next(&enrolment->backoff, 100, 30 * SECOND));
    }
}

/* Even if that peering has since been deleted: a token works only once. */
static bool token_was_used(const struct enrolment *enrolment)
{
    const struct peering *peering;

    MAP_FOREACH(&enrolment->ps->tombstones, peering) {
        if (peering_was_made_by(peering, &enrolment->token))
            return true;
    }
    return peering_was_made_by(map_get(&enrolment->ps->by_name, enrolment->name),
                               &enrolment->token);
}

static void attempt(void *arg)
{
    struct enrolment *enrolment = arg;

    if (!enrolment->ps->leading || enrolment->trying || enrolment->settled ||
        token_was_used(enrolment))
        return;

    json_t *request =
        json_pack("{ss ss}", "PeerName", enrolment->name, "PeeringToken", enrolment->text);
    enrolment->trying = true;
    establish(enrolment->ps, request, UINT_MAX, on_established, enrolment);
    json_decref(request);
}

static void enrolment_free(struct enrolment *enrolment)
{
    timer_free(enrolment->timer);
    arena_fini(&enrolment->arena);
    free(enrolment->last_error);
    free(enrolment);
}

bool peerstream_enrol(struct peerstream *ps, const char *name, const char *token, struct error *err)
{
    struct enrolment *enrolment = NEW(struct enrolment);

    if (!peering_name_check(name, err) ||
        !token_decode(&enrolment->arena, token, &enrolment->token, err)) {
        enrolment_free(enrolment);
        return false;
    }
    enrolment->ps = ps;
    enrolment->name = arena_strdup(&enrolment->arena, name);
    enrolment->text = arena_strdup(&enrolment->arena, token);
    enrolment->timer = timer_new(attempt, enrolment);
    LL_PREPEND(ps->enrolments, enrolment);
    timer_start(enrolment->timer, 0);
    return true;
}

void enrolments_follow_leadership(struct peerstream *ps)
{
    const struct enrolment *enrolment;

    LL_FOREACH(ps->enrolments, enrolment)
        timer_start(enrolment->timer, 0);
}

void enrolments_free(struct peerstream *ps)
{
    struct enrolment *enrolment, *next;

    LL_FOREACH_SAFE(ps->enrolments, enrolment, next)
        enrolment_free(enrolment);
}
