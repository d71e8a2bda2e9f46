/* The writes to the authority's record: the leader's, as they fall due, and an operator's. */
#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "cluster/authority_record.h"
#include "cluster/authority_state.h"
#include "store/db.h"

static const struct scope scope = { .area = AUTHORITY_TABLE };

static bool is_acknowledged(const struct authority *authority)
{
    return authority->stored->next != NULL && authority->acknowledged_root != NULL &&
           streq(authority->stored->next->certificate, authority->acknowledged_root);
}

static bool prepare_due(void *arg, struct batch *batch, struct error *err)
{
    const struct authority *authority = arg;
    struct arena *arena = batch_arena(batch);
    const Authority__Record *record =
        authority->stored
            ? authority_record_advance(arena, authority->stored, is_acknowledged(authority), err)
            : authority_record_new(arena, authority->options.datacenter);

    if (record != NULL)
        batch_put(batch, DB_KEY(AUTHORITY_TABLE, "roots"), record);
    return record != NULL;
}

static void due_done(void *arg, const struct error *err)
{
    struct authority *authority = arg;

    authority->writing = false;
    if (err != NULL && err->kind != ERR_UNAVAILABLE)
        log_throttled(LOG_LEVEL_ERROR, "cannot store the certificate authority: %s", err->text);
    if (err == NULL)
        authority->backoff = (struct backoff){ 0 };
    timer_start(authority->next_write,
                err ? backoff_next(&authority->backoff, 250, 10 * SECOND) : 0);
}

void authority_write_if_due(void *arg)
{
    static const struct write_ops ops = { prepare_due, due_done };
    struct authority *authority = arg;
    const Authority__Record *stored = authority->stored;

    if (!authority->leads || authority->writing)
        return;
    if (stored == NULL || is_acknowledged(authority) || authority_record_is_due(stored)) {
        authority->writing = true;
        db_submit(authority->db, scope, &ops, authority);
    } else if (stored->next != NULL) {
        /* These are dates, and the date can jump. */
        timer_start(authority->next_write, MIN(stored->next_signs_at_ms - clock_wall(), MINUTE));
    } else if (stored->n_crosses > 0) {
        timer_start(authority->next_write, MINUTE);
    }
}

void authority_set_leader(struct authority *authority, bool leads)
{
    authority->leads = leads;
    timer_start(authority->next_write, 0);
}

bool authority_awaits_peers(const struct authority *authority)
{
    return authority_rotation_deadline(authority) != 0;
}

int64_t authority_rotation_deadline(const struct authority *authority)
{
    const Authority__Record *record = authority->view.record;

    return record != NULL && record->next != NULL ? record->next_signs_at_ms : 0;
}

void authority_roots_acknowledged(struct authority *authority)
{
    if (!authority_awaits_peers(authority))
        return;
    replace_string(&authority->acknowledged_root, authority->view.record->next->certificate);
    timer_start(authority->next_write, 0);
}

struct rotation {
    const struct authority *authority;
    int64_t overlap_ms;
    void (*done)(void *arg, const struct error *err);
    void *arg;
};

static bool prepare_rotation(void *arg, struct batch *batch, struct error *err)
{
    const struct rotation *rotation = arg;
    const struct authority *authority = rotation->authority;

    if (authority->operator_roots != NULL)
        return failure(err, ERR_CONFLICT,
                       "this gateway presents the certificate in --tls-cert; to rotate that, "
                       "replace the files and send SIGHUP");
    if (authority->stored == NULL)
        return failure(err, ERR_UNAVAILABLE, "the gateway is still starting; try again");
    batch_put(batch, DB_KEY(AUTHORITY_TABLE, "roots"),
              authority_record_rotate(batch_arena(batch), authority->stored,
                                      clock_wall() + rotation->overlap_ms));
    return true;
}

static void rotation_done(void *arg, const struct error *err)
{
    struct rotation *rotation = arg;

    rotation->done(rotation->arg, err);
    free(rotation);
}

void authority_rotate(struct authority *authority, int64_t overlap_ms,
                      void (*done)(void *arg, const struct error *err), void *arg)
{
    static const struct write_ops ops = { prepare_rotation, rotation_done };
    struct rotation *rotation = NEW(struct rotation);

    *rotation = (struct rotation){ authority, overlap_ms, done, arg };
    db_submit(authority->db, scope, &ops, rotation);
}
