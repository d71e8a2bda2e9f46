/* Thresholds, targets, and how results reach a store that fails for a while. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <event2/event.h>

#include "base/loop.h"
#include "checks/results.h"
#include "checks/stage.h"
#include "checks/streak.h"
#include "config/target.h"
#include "support/memory_store.h"

/* Each letter is a health: passing, warning, critical. */
static void expect_statuses(const Stored__Probe *probe, const char *results, const char *statuses)
{
    static const char letters[] = "pwc";
    enum health status = HEALTH_CRITICAL;
    struct streak streak = { 0 };
    char seen[32] = "";

    for (size_t i = 0; results[i] != '\0'; i++) {
        streak_count(&streak, probe, (enum health)(strchr(letters, results[i]) - letters), &status);
        seen[i] = letters[status];
    }
    assert_string_equal(seen, statuses);
}

static void thresholds_count_results_in_a_row(void **state UNUSED)
{
    Stored__Probe probe = STORED__PROBE__INIT;

    expect_statuses(&probe, "pcwp", "pcwp");
    probe.success_before_passing = 2;
    probe.failures_before_critical = 3;
    expect_statuses(&probe, "pcppccpccc", "cccppppppc");
    probe.failures_before_warning = 2;
    expect_statuses(&probe, "ccppcccww", "cccppwccw");
}

static void expect_target(const char *target, const char *host, const char *moved)
{
    struct arena arena = { 0 };

    assert_string_equal(target_host(&arena, target), host);
    assert_string_equal(target_with_host(&arena, target, "2001:db8::1"), moved);
    arena_fini(&arena);
}

static void a_targets_host_is_found_and_replaced(void **state UNUSED)
{
    expect_target("localhost:80", "localhost", "[2001:db8::1]:80");
    expect_target("[::1]:80/a://b", "::1", "[2001:db8::1]:80/a://b");
    expect_target("http://:81?a@b", "", "http://[2001:db8::1]:81?a@b");
    expect_target("HTTPS://me:p@ss@[127.0.0.1]/a", "127.0.0.1", "HTTPS://me:p@ss@[2001:db8::1]/a");
}

struct fixture {
    struct memory_disk *disk;
    struct db *db;
    struct catalog *catalog;
    struct results *results;
};

/* A service "web" with the checks "a" and "b". */
static bool prepare_web(void *arg, struct batch *batch, struct error *err)
{
    const struct fixture *f = arg;
    Wire__Node node = WIRE__NODE__INIT;
    Wire__Service service = WIRE__SERVICE__INIT;
    Wire__Check wire[] = { WIRE__CHECK__INIT, WIRE__CHECK__INIT };
    Stored__Check stored[] = { STORED__CHECK__INIT, STORED__CHECK__INIT };
    const struct registration registration = {
        .node = &node,
        .service = &service,
        .checks = (Stored__Check *[]){ &stored[0], &stored[1] },
        .check_count = 2,
    };

    node.name = "host";
    node.address = "192.0.2.1";
    service.id = service.name = "web";
    for (size_t i = 0; i < 2; i++) {
        wire[i].id = wire[i].name = i == 0 ? "a" : "b";
        wire[i].service_id = "web";
        stored[i].check = &wire[i];
    }
    return stage_registration(f->catalog, batch, &registration, true, err);
}

static void expect_success(void *arg UNUSED, const struct error *err)
{
    assert_string_equal(err != NULL ? err->text : "", "");
}

static void turn(void)
{
    assert_int_equal(event_base_loop(loop_base(), EVLOOP_ONCE), 0);
}

static int set_up(void **state)
{
    static const struct write_ops ops = { prepare_web, expect_success };
    struct fixture *f = *state = NEW(struct fixture);
    struct error err;

    f->disk = memory_disk_new();
    f->db = db_new();
    f->catalog = catalog_new(f->db);
    f->results = results_new("host", f->db, f->catalog);
    assert_true(db_open(f->db, memory_store_new(f->disk), &err));
    db_submit(f->db, (struct scope){ 0 }, &ops, f);
    while (catalog_check(f->catalog, "host", "a") == NULL)
        turn();
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    db_close(f->db);
    results_free(f->results);
    catalog_free(f->catalog);
    db_free(f->db);
    memory_disk_free(f->disk);
    loop_fini();
    free(f);
    return 0;
}

static const char *output_of(const struct fixture *f, const char *id)
{
    return check_stored(catalog_check(f->catalog, "host", id))->check->output;
}

static void the_latest_result_outlasts_failing_writes(void **state)
{
    struct fixture *f = *state;
    size_t commits = memory_disk_commits(f->disk);

    memory_disk_set_failing(f->disk, true);
    results_set_status(f->results, "a", HEALTH_PASSING, "first");
    results_set_status(f->results, "b", HEALTH_PASSING, "only");
    for (int i = 0; i < 10; i++)
        event_base_loop(loop_base(), EVLOOP_NONBLOCK);
    assert_string_equal(output_of(f, "b"), "");

    results_set_status(f->results, "a", HEALTH_WARNING, "latest");
    memory_disk_set_failing(f->disk, false);
    while (results_pending(f->results, "a") || results_pending(f->results, "b"))
        turn();
    assert_string_equal(output_of(f, "a"), "latest");
    assert_string_equal(output_of(f, "b"), "only");
    assert_int_equal(memory_disk_commits(f->disk), commits + 1);
}

static void a_removed_service_leaves_no_check_behind(void **state)
{
    struct fixture *f = *state;

    results_remove_service_of(f->results, "a");
    results_set_status(f->results, "b", HEALTH_PASSING, "late");
    while (results_pending(f->results, "b"))
        turn();
    assert_null(catalog_instance(f->catalog, "host", "web"));
    assert_null(catalog_check(f->catalog, "host", "b"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thresholds_count_results_in_a_row),
        cmocka_unit_test(a_targets_host_is_found_and_replaced),
        cmocka_unit_test_setup_teardown(the_latest_result_outlasts_failing_writes, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_removed_service_leaves_no_check_behind, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
