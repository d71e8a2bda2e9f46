/* What others are told of a link: its watchers, the tunnels, a listing and `peering diagnose`. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/slices.h"
#include "peerstream/peering.h"
#include "peerstream/report.h"
#include "peerstream/tunnelling.h"
#include "tls/roots.h"
#include "world/site.h"

#define CROWD 300

static struct site *const hub = &sites[0], *const edge = &sites[1];
static unsigned requests;

static void count(void *counter, const char *peer UNUSED)
{
    ++*(unsigned *)counter;
}

static int set_up(void **state UNUSED)
{
    static const struct tunnel_hooks hooks = { .connection_requested = count };

    world_begin(1, 2, NULL);
    requests = 0;
    peerstream_offer_tunnels(hub->ps, &hooks, &requests);
    peerstream_offer_tunnels(edge->ps, &hooks, &requests);
    assert_true(sites_pair(hub, edge, false));
    time_pass(SECOND);
    return 0;
}

static int tear_down(void **state UNUSED)
{
    world_end();
    return 0;
}

static void break_link(void)
{
    network_cut(hub->host, edge->host, CUT_RESET);
    time_pass(SECOND);
    assert_string_equal(site_state(hub, "s1"), "ACTIVE");
}

static uint64_t admission(const struct site *site, const char *peer)
{
    struct peering_terms terms;
    struct error err;

    assert_true(peering_terms(site->ps, peer, &terms, &err));
    return terms.admission;
}

static bool hub_admits(const char *peer_id, const char *secret, bool with_chain)
{
    struct error err;

    /* The simulation accepts any chain, and never looks inside. */
    return peering_admit_connection(hub->ps, peer_id, secret,
                                    with_chain ? (const struct tls_chain *)edge : NULL, "host-1:9",
                                    &err) != NULL;
}

static void every_watcher_hears(void **state UNUSED)
{
    static unsigned first, second;

    peering_watch(hub->ps, count, &first);
    peering_watch(hub->ps, count, &second);
    break_link();
    assert_in_range(first, 2, 4);
    assert_int_equal(second, first);
}

static void the_acceptor_can_ask_for_a_connection(void **state UNUSED)
{
    struct error err;

    assert_true(peering_request_connection(hub->ps, "s1", &err));
    time_pass(SECOND);
    assert_int_equal(requests, 1);

    wan_between(hub->host, edge->host)->plain = true;
    break_link();
    assert_false(peering_request_connection(hub->ps, "s1", &err));
    assert_non_null(strstr(err.text, "Consul"));
    assert_false(peering_has_tunnels(edge->ps, "s0", &err));
}

static void a_connection_needs_the_secret_a_certificate_and_the_leader(void **state UNUSED)
{
    struct peering_target target;
    struct error err;

    assert_true(peering_target(edge->ps, "s0", &target, &err));
    tls_roots_unref(target.roots);
    assert_string_equal(target.address, host_address(hub->host));
    char *id = xstrdup(target.peer_id), *secret = xstrdup(target.secret);

    assert_true(hub_admits(id, secret, true));
    assert_false(hub_admits(id, secret, false));
    assert_false(hub_admits(id, id, true));
    assert_false(hub_admits(secret, secret, true));
    site_follow(hub, "");
    assert_false(hub_admits(id, secret, true));
    site_follow(hub, NULL);
    assert_true(hub_admits(id, secret, true));
    assert_true(site_delete(hub, "s1"));
    assert_false(hub_admits(id, secret, true));
    free(id);
    free(secret);
}

static void only_new_credentials_change_the_admission(void **state UNUSED)
{
    uint64_t at_hub = admission(hub, "s1"), at_edge = admission(edge, "s0");

    break_link();
    assert_true(site_update(hub, "s1", "\"Import\": [], \"UseTunnels\": true"));
    free(site_token(hub, "s1", NULL));
    time_pass(SECOND);
    assert_int_equal(admission(hub, "s1"), at_hub);
    assert_int_equal(admission(edge, "s0"), at_edge);

    assert_true(sites_pair(hub, edge, false));
    time_pass(SECOND);
    assert_int_not_equal(admission(hub, "s1"), at_hub);
    assert_int_not_equal(admission(edge, "s0"), at_edge);

    at_hub = admission(hub, "s1");
    free(site_token(hub, "s1", "\"Revoke\": true"));
    assert_int_not_equal(admission(hub, "s1"), at_hub);
}

static bool is_steady(void)
{
    struct error err;

    return link_state_check_steady(&peering_named(hub->ps, "s1", &err)->link_state, &err);
}

static void a_link_flaps_until_it_has_outlasted_its_drops(void **state UNUSED)
{
    for (int drops = 0; drops < 3; drops++) {
        time_pass(2 * MINUTE);
        assert_true(is_steady());
        break_link();
    }
    time_pass(3 * MINUTE);
    assert_false(is_steady());
    time_pass(2 * MINUTE);
    assert_true(is_steady());

    for (int drops = 0; drops < 5; drops++) {
        time_pass(HOUR);
        break_link();
        assert_true(is_steady());
    }
}

static void add_crowd(void)
{
    char name[32];

    for (int i = 0; i < CROWD; i++) {
        snprintf(name, sizeof(name), "crowd-%03d", i);
        free(site_token(hub, name, NULL));
    }
}

static void a_change_of_lead_reaches_many_peerings_in_slices(void **state UNUSED)
{
    static unsigned heard;

    add_crowd();
    peering_watch(hub->ps, count, &heard);
    uint64_t slices = slices_run();
    site_follow(hub, "");
    assert_in_range(heard, 1, CROWD / 2);
    time_pass(SECOND);
    assert_true(heard > CROWD && slices_run() > slices);

    site_follow(hub, NULL);
    time_pass(2 * SECOND);
    assert_string_equal(site_state(hub, "s1"), "ACTIVE");
}

static void never_resumes(void *arg UNUSED)
{
    fail();
}

static void a_listing_shows_the_records_of_one_moment(void **state UNUSED)
{
    size_t rows = 0, deleting = 0;
    bool ended;

    add_crowd();
    struct peering_listing *listing =
        peering_listing_new(hub->ps, "crowd-*", true, never_resumes, NULL);
    for (json_t *row; (row = peering_listing_next(listing, &ended)) != NULL; json_decref(row)) {
        if (rows++ == 0) {
            assert_true(site_update(hub, "crowd-*", "\"UseTunnels\": true"));
            assert_true(site_delete(hub, "crowd-2*"));
            free(site_token(hub, "crowd-new", NULL));
        }
        assert_true(json_is_false(json_field(json_field(row, "Settings"), "UseTunnels")));
        deleting += streq(json_string_value(json_field(row, "State")), "DELETING");
    }
    assert_true(ended);
    assert_int_equal(rows, CROWD);
    assert_int_equal(deleting, 100);
    peering_listing_free(listing);

    /* The leak check sees whether a reader who leaves lets go of the records. */
    listing = peering_listing_new(hub->ps, "*", false, never_resumes, NULL);
    json_decref(peering_listing_next(listing, &ended));
    peering_listing_free(listing);
}

static void many_imports_are_removed_in_slices(void **state UNUSED)
{
    char id[32];

    for (int i = 0; i < 2 * SLICE_MAX_STEPS; i++) {
        snprintf(id, sizeof(id), "web-%d", i);
        assert_true(site_register(edge, "web", "node", id, HEALTH_PASSING, 0));
    }
    assert_true(site_export(edge, "web:s0"));
    time_pass(MINUTE);
    assert_int_equal(site_imported(hub, "s1", "web"), 2 * SLICE_MAX_STEPS);

    uint64_t slices = slices_run();
    assert_true(site_delete(hub, "s1"));
    assert_true(slices_run() >= slices + 2);
    assert_int_equal(site_imported(hub, "s1", "web"), 0);
}

#define STORY(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY(every_watcher_hears),
        STORY(the_acceptor_can_ask_for_a_connection),
        STORY(a_connection_needs_the_secret_a_certificate_and_the_leader),
        STORY(only_new_credentials_change_the_admission),
        STORY(a_link_flaps_until_it_has_outlasted_its_drops),
        STORY(a_change_of_lead_reaches_many_peerings_in_slices),
        STORY(a_listing_shows_the_records_of_one_moment),
        STORY(many_imports_are_removed_in_slices),
    };

    return cmocka_run_group_tests_name("links", tests, NULL, NULL);
}
