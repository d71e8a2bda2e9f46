/* Two real sites on the simulated clock: redialing, staleness, and what the extension saves. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "catalog/imports.h"
#include "world/site.h"

static struct site *const hub = &sites[0], *const edge = &sites[1];
static struct wan *wan;

static void register_web(int number, enum health health)
{
    char id[32];

    snprintf(id, sizeof(id), "web-%d", number);
    assert_true(site_register(hub, "web", "node", id, health, 512));
}

static void deregister_web(int number)
{
    char id[32];

    snprintf(id, sizeof(id), "web-%d", number);
    assert_true(site_deregister(hub, "node", id));
}

static int set_up(void **state UNUSED)
{
    world_begin(1, 3, NULL);
    wan = wan_between(hub->host, edge->host);
    for (int i = 0; i < 500; i++)
        register_web(i, HEALTH_PASSING);
    assert_true(site_export(hub, "*:s1"));
    assert_true(sites_pair(hub, edge, false));
    time_pass(SECOND);
    assert_int_equal(site_imported(edge, "s0", "web"), 500);
    wan->bytes = wan->dials = 0;
    return 0;
}

static int tear_down(void **state UNUSED)
{
    world_end();
    return 0;
}

static enum health imported_health(const char *id)
{
    char *key = instance_key("node", id);
    const struct instance *instance =
        map_get(&catalog_service(edge->catalog, "s0", "web")->instances, key);

    free(key);
    return instance_health(instance);
}

static void a_change_sends_only_that_instance(void **state UNUSED)
{
    register_web(7, HEALTH_CRITICAL);
    time_pass(SECOND);
    assert_int_equal(imported_health("web-7"), HEALTH_CRITICAL);
    assert_in_range(wan->bytes, 512, 1200);
}

static void a_reconnect_sends_no_service(void **state UNUSED)
{
    network_cut(hub->host, edge->host, CUT_RESET);
    time_pass(SECOND);
    assert_string_equal(site_state(edge, "s0"), "ACTIVE");
    assert_in_range(wan->bytes, 1, 3000);
}

static void changes_during_an_outage_come_as_a_delta(void **state UNUSED)
{
    wan->blocked = true;
    network_cut(hub->host, edge->host, CUT_RESET);
    register_web(7, HEALTH_WARNING);
    deregister_web(8);
    wan->blocked = false;
    time_pass(5 * SECOND);
    assert_int_equal(imported_health("web-7"), HEALTH_WARNING);
    assert_int_equal(site_imported(edge, "s0", "web"), 499);
    assert_in_range(wan->bytes, 1, 5000);
}

static void a_peer_far_behind_gets_the_whole_service(void **state UNUSED)
{
    wan->blocked = true;
    for (int i = 0; i < 490; i++)
        deregister_web(i);
    wan->blocked = false;
    time_pass(SECOND);
    assert_int_equal(site_imported(edge, "s0", "web"), 10);
    assert_in_range(wan->bytes, 10 * 512, 10000);
}

static bool prepare_loss(void *arg UNUSED, struct batch *batch, struct error *err UNUSED)
{
    import_remove(batch, map_first(&catalog_service(edge->catalog, "s0", "web")->instances));
    return true;
}

static void a_digest_mismatch_falls_back_to_the_whole_service(void **state UNUSED)
{
    assert_true(site_write(edge, prepare_loss, NULL));
    register_web(7, HEALTH_CRITICAL);
    time_pass(SECOND / 2);
    assert_int_equal(site_imported(edge, "s0", "web"), 500);
    assert_int_equal(imported_health("web-7"), HEALTH_CRITICAL);
}

static void redialing_slows_to_thirty_seconds(void **state UNUSED)
{
    site_stop(hub, false);
    time_pass(SECOND);
    assert_in_range(wan->dials, 3, 4);
    time_pass(2 * MINUTE);
    wan->dials = 0;
    time_pass(10 * MINUTE);
    assert_in_range(wan->dials, 20, 27);
    site_start(hub);
    time_pass(31 * SECOND);
    assert_string_equal(site_state(edge, "s0"), "ACTIVE");
}

static void a_follower_is_asked_again_within_a_second(void **state UNUSED)
{
    site_follow(hub, "");
    time_pass(MINUTE);
    assert_in_range(wan->dials, 55, 85);
    site_follow(hub, NULL);
    time_pass(1200);
    assert_string_equal(site_state(edge, "s0"), "ACTIVE");
}

static void a_hint_that_fails_is_put_aside(void **state UNUSED)
{
    site_follow(hub, host_address(4));
    time_pass(30 * SECOND);
    assert_in_range(wan_between(edge->host, 4)->dials, 4, 7);
    assert_true(wan->dials > 25);
}

static void a_hint_that_hangs_does_not_hold_up_the_list(void **state UNUSED)
{
    wan_between(edge->host, 4)->blocked = true;
    site_follow(hub, host_address(4));
    time_pass(SECOND);
    site_follow(hub, NULL);
    time_pass(2 * SECOND);
    assert_string_equal(site_state(edge, "s0"), "ACTIVE");
}

static void imports_go_stale_and_come_back(void **state UNUSED)
{
    assert_true(site_update(edge, "s0", "\"StaleAfter\": \"1h\""));
    site_stop(hub, false);
    time_pass(59 * MINUTE);
    assert_int_equal(imported_health("web-1"), HEALTH_PASSING);
    time_pass(2 * MINUTE);
    assert_int_equal(imported_health("web-1"), HEALTH_CRITICAL);
    site_start(hub);
    time_pass(MINUTE);
    assert_int_equal(imported_health("web-1"), HEALTH_PASSING);
}

static void time_spent_crashed_counts_towards_staleness(void **state UNUSED)
{
    assert_true(site_update(edge, "s0", "\"StaleAfter\": \"1h\""));
    time_pass(3 * HOUR);
    site_stop(edge, true);
    site_stop(hub, false);
    time_pass(50 * MINUTE);
    site_start(edge);
    time_pass(5 * MINUTE);
    assert_int_equal(imported_health("web-1"), HEALTH_PASSING);
    time_pass(6 * MINUTE);
    assert_int_equal(imported_health("web-1"), HEALTH_CRITICAL);
}

static void the_age_of_imports_outlasts_a_restart(void **state UNUSED)
{
    assert_true(sites_pair(&sites[2], edge, false));
    site_stop(hub, false);
    time_pass(HOUR);

    json_t *before = json_deep_copy(json_object_get(site_stream_status(edge, "s0"), "StaleSince"));
    site_stop(edge, true);
    site_start(edge);
    assert_true(json_is_string(before));
    assert_true(json_equal(before, json_object_get(site_stream_status(edge, "s0"), "StaleSince")));
    json_decref(before);
}

static void a_tombstone_dials_until_the_peer_is_told(void **state UNUSED)
{
    site_stop(hub, false);
    assert_true(site_delete(edge, "s0"));
    time_pass(DAY);
    site_start(hub);
    time_pass(MINUTE);
    assert_string_equal(site_state(hub, "s1"), "TERMINATED");
    wan->dials = 0;
    time_pass(HOUR);
    assert_int_equal(wan->dials, 0);
}

#define STORY(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY(a_change_sends_only_that_instance),
        STORY(a_reconnect_sends_no_service),
        STORY(changes_during_an_outage_come_as_a_delta),
        STORY(a_peer_far_behind_gets_the_whole_service),
        STORY(a_digest_mismatch_falls_back_to_the_whole_service),
        STORY(redialing_slows_to_thirty_seconds),
        STORY(a_follower_is_asked_again_within_a_second),
        STORY(a_hint_that_fails_is_put_aside),
        STORY(a_hint_that_hangs_does_not_hold_up_the_list),
        STORY(imports_go_stale_and_come_back),
        STORY(time_spent_crashed_counts_towards_staleness),
        STORY(the_age_of_imports_outlasts_a_restart),
        STORY(a_tombstone_dials_until_the_peer_is_told),
    };

    return cmocka_run_group_tests_name("pair", tests, NULL, NULL);
}
