#include "checks/stage.h"

#include <utlist.h>

#include "base/clock.h"

/* A later action on a key replaces an earlier one, so those that are defined again come back. */
static void remove_checks(struct batch *batch, const struct instance *instance)
{
    const struct check *check;

    if (instance == NULL)
        return;
    DL_FOREACH(instance->checks, check)
        if (!streq(check_stored(check)->check->type, MAINTENANCE_TYPE))
            catalog_remove_check(batch, check);
}

static Stored__Report *copy_report(struct arena *arena, const Stored__Check *check)
{
    static const Stored__Report none = STORED__REPORT__INIT;

    return pb_copy(arena, check->report != NULL ? check->report : &none);
}

static void renew(Stored__Report *report, const Stored__Probe *probe)
{
    int64_t now = clock_wall();

    if (now < report->at_ms || now - report->at_ms > report_slack(probe))
        report->at_ms = now;
}

/* Gives `wanted` what it keeps of the check that has its ID, and the time from which its clocks
 * run. Another service's check says nothing of this one's health. */
static void carry_over(struct arena *arena, Stored__Check *wanted, const struct check *namesake,
                       bool restarts_clocks)
{
    const Stored__Check *present = namesake != NULL ? check_stored(namesake) : NULL;
    bool is_known = present != NULL && present->probe != NULL &&
                    streq(present->check->service_id, wanted->check->service_id);

    if (is_known) {
        wanted->check->status = "";
        if (is_ttl(present->probe) == is_ttl(wanted->probe))
            wanted->report = present->report;
    }
    if (wanted->probe == NULL || (is_known && !restarts_clocks) ||
        (!is_ttl(wanted->probe) && wanted->probe->deregister_critical_after_ms == 0))
        return;
    wanted->report = copy_report(arena, wanted);
    renew(wanted->report, wanted->probe);
}

bool stage_registration(const struct catalog *catalog, struct batch *batch,
                        const struct registration *registration, bool restarts_clocks,
                        struct error *err)
{
    const char *node = registration->node->name;
    struct arena *arena = batch_arena(batch);
    Stored__Check **checks = ARENA_ARRAY(arena, Stored__Check *, registration->check_count);
    struct registration staged = *registration;

    for (size_t i = 0; i < registration->check_count; i++) {
        checks[i] = pb_copy(arena, registration->checks[i]);
        carry_over(arena, checks[i], catalog_check(catalog, node, checks[i]->check->id),
                   restarts_clocks);
    }
    if (registration->replace_checks && registration->service != NULL)
        remove_checks(batch, catalog_instance(catalog, node, registration->service->id));
    staged.checks = checks;
    staged.replace_checks = false;
    return catalog_register(catalog, batch, &staged, err);
}

/* A copy that may be changed. */
static Stored__Check *with_report(struct arena *arena, const struct check *check, const char *note)
{
    Stored__Check *copy = pb_copy(arena, check_stored(check));

    copy->report = copy_report(arena, copy);
    copy->report->note = check_output_clean(arena, note);
    return copy;
}

static void show_report(Stored__Check *check, enum health health)
{
    check->check->status = (char *)health_name(health);
    check->check->output = check->report->note;
    check->report->shown_at_ms = clock_wall();
}

void stage_result(struct batch *batch, const struct check *check, enum health health,
                  const char *output)
{
    if (!is_ttl(check_stored(check)->probe)) {
        catalog_set_status(batch, check, health, output);
        return;
    }
    Stored__Check *expired = with_report(batch_arena(batch), check, output);
    show_report(expired, health);
    batch_put(batch, xstrdup(check->record->key), expired);
}

void stage_report(struct batch *batch, const struct check *check, enum health health,
                  const char *note)
{
    Stored__Check *next = with_report(batch_arena(batch), check, note);
    int64_t unshown_for = clock_wall() - next->report->shown_at_ms;
    bool may_wait =
        health == HEALTH_PASSING && unshown_for >= 0 && unshown_for < PASSING_OUTPUT_INTERVAL;

    if (!streq(next->check->status, health_name(health)) || next->report->shown_at_ms == 0 ||
        (!may_wait && !streq(next->check->output, next->report->note)))
        show_report(next, health);
    renew(next->report, next->probe);
    batch_touch(batch, check->record);
    batch_put(batch, xstrdup(check->record->key), next);
}
