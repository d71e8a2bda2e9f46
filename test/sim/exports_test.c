/* What exporting costs, by counts, and who ends up with which rights. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/text.h"
#include "catalog/write.h"
#include "peerstream/core.h"
#include "peerstream/tunnelling.h"
#include "world/site.h"

#define EDGES 3
#define SERVICES 640

static struct site *const hub = &sites[0];

static int set_up(void **state UNUSED)
{
    static const struct tunnel_hooks never_called;

    world_begin(1, EDGES + 1, NULL);
    for (int site = 0; site <= EDGES; site++)
        peerstream_offer_tunnels(sites[site].ps, &never_called, NULL);
    for (int edge = 1; edge <= EDGES; edge++)
        assert_true(sites_pair(hub, &sites[edge], false));
    time_pass(SECOND);
    return 0;
}

static int tear_down(void **state UNUSED)
{
    world_end();
    return 0;
}

struct stock {
    int services, instances_each;
};

static bool prepare_stock(void *arg, struct batch *batch, struct error *err)
{
    const struct stock *stock = arg;
    Wire__Node node = WIRE__NODE__INIT;
    Wire__Service service = WIRE__SERVICE__INIT;
    bool ok = true;

    node.name = "node";
    for (int i = 0; ok && i < stock->services * stock->instances_each; i++) {
        service.name = arena_printf(batch_arena(batch), "s%d", i / stock->instances_each);
        service.id = arena_printf(batch_arena(batch), "i%d", i);
        ok = catalog_register(hub->catalog, batch,
                              &(struct registration){ .node = &node, .service = &service }, err);
    }
    return ok;
}

/* Since the last call. */
static uint64_t names_reviewed(void)
{
    struct reviewer *reviewer = &hub->ps->exporter.reviewer;

    time_pass(10 * SECOND);

    uint64_t count = reviewer->names_reviewed;
    reviewer->names_reviewed = 0;
    return count;
}

static size_t services_at(int edge)
{
    return map_count(&catalog_source(sites[edge].catalog, hub->name)->services);
}

static void a_peer_that_keeps_up_costs_bits_and_an_edit_what_it_changes(void **state UNUSED)
{
    const struct by_peer *ledgers = &hub->ps->exporter.ledgers;
    const struct sheet *sheet;

    assert_true(site_write(hub, prepare_stock, &(struct stock){ SERVICES, 1 }));
    assert_true(site_export(hub, "*:s1,s2,s3"));
    assert_int_equal(names_reviewed(), EDGES * SERVICES);
    assert_int_equal(ledgers->count, EDGES);
    for (size_t i = 0; i < EDGES; i++) {
        const struct ledger *ledger = ledgers->slots[i].value;

        assert_int_equal(services_at((int)i + 1), SERVICES);
        assert_int_equal(map_count(&ledger->services.sheets), SERVICES / SHELF_SIZE);
        MAP_FOREACH(&ledger->services.sheets, sheet)
            assert_true(sheet->items == NULL && sheet->arrears == NULL);
    }
    assert_true(site_export(hub, "*:s1,s2,s3 db:*"));
    assert_int_equal(names_reviewed(), EDGES);
    assert_true(site_export(hub, "*:s1,s2,s3 db:* web:s2"));
    assert_int_equal(names_reviewed(), 1);
    assert_true(site_register(hub, "s7", "node", "i7", HEALTH_CRITICAL, 0));
    assert_int_equal(names_reviewed(), 0);
    assert_true(site_register(hub, "new", "node", "new", HEALTH_PASSING, 0));
    assert_int_equal(names_reviewed(), EDGES);
}

static void an_edge_that_goes_costs_only_its_own_services(void **state UNUSED)
{
    for (int edge = 1; edge <= EDGES; edge++) {
        assert_true(site_register(&sites[edge], sites[edge].name, "node", "1", HEALTH_PASSING, 0));
        assert_true(site_export(&sites[edge], "*:s0"));
    }
    assert_true(site_export(hub, "*@s1:* *@s2:* *@s3:*"));
    names_reviewed();
    assert_int_equal(services_at(3), 2);
    assert_true(site_delete(hub, "s1"));
    assert_int_equal(names_reviewed(), EDGES - 1);
    assert_int_equal(services_at(3), 1);
}

static void count_change(void *count, const char *peer UNUSED, const char *service UNUSED)
{
    ++*(size_t *)count;
}

/* The hubs sort before the source, so each would rather pass on what another has relayed. */
static void a_ring_of_hubs_settles_on_the_source(void **state UNUSED)
{
    static const char *const relays[] = { "*@*:*", "web@*:*", "web@s0:* web@s1:* web@s2:* *@s3:*" };
    static const struct catalog_observer observer = { .service_changed = count_change };
    static size_t changes;
    struct site *source = &sites[3];

    assert_true(sites_pair(&sites[1], &sites[2], false));
    assert_true(sites_pair(&sites[1], source, false));
    assert_true(sites_pair(&sites[2], source, false));
    assert_true(site_export(source, "web:*"));
    catalog_observe(hub->catalog, &observer, &changes);
    for (size_t run = 0; run < 2 * ARRAY_LEN(relays); run++) {
        bool is_there = run % 2 == 0;

        for (int i = 0; i < 3; i++)
            assert_true(site_export(&sites[i], relays[run / 2]));
        changes = 0;
        assert_true(is_there ? site_register(source, "web", "node", "1", HEALTH_PASSING, 0)
                             : site_deregister(source, "node", "1"));
        time_pass(10 * SECOND);
        assert_int_equal(changes, 3);
        for (int i = 0; i < 3; i++) {
            assert_int_equal(site_imported(&sites[i], sites[(i + 1) % 3].name, "web"), is_there);
            assert_int_equal(site_imported(&sites[i], sites[(i + 2) % 3].name, "web"), is_there);
        }
    }
}

#define FLOOD 100000

/* As if that many services had come before the reviewer's next turn. */
static void flood_once(void *arg)
{
    struct buffer points = { 0 };
    bool *is_armed = arg;

    agenda_add_name(&points, "passing-by");

    struct blob *agenda = blob_of_buffer(&points);
    for (int i = 0; *is_armed && i < FLOOD; i++)
        review_later(hub->ps->exporter.ledgers.slots[0].value, agenda);
    blob_unref(agenda);
    *is_armed = false;
}

static void a_pile_of_reviews_becomes_one_that_misses_nothing(void **state UNUSED)
{
    static const struct catalog_observer observer = { .settled = flood_once };
    static bool is_armed;

    catalog_observe(hub->catalog, &observer, &is_armed);
    assert_true(site_write(hub, prepare_stock, &(struct stock){ 3, 1 }));
    assert_true(site_export(hub, "s0:s1 s1:s1"));
    names_reviewed();
    is_armed = true;
    assert_true(site_export(hub, "s1:s1 s2:s1"));
    assert_in_range(names_reviewed(), 3, FLOOD / 20);
    assert_int_equal(services_at(1), 2);
    assert_int_equal(site_imported(&sites[1], hub->name, "s0"), 0);
}

struct progress_seen {
    const struct catalog *catalog;
    size_t held, largest_step;
};

static void note_step(void *arg)
{
    struct progress_seen *seen = arg;
    size_t held = catalog_source(seen->catalog, hub->name)->instance_count;
    size_t step = MAX(held, seen->held) - MIN(held, seen->held);

    seen->largest_step = MAX(seen->largest_step, step);
    seen->held = held;
}

static void a_large_service_is_encoded_imported_and_removed_in_steps(void **state UNUSED)
{
    static const struct catalog_observer observer = { .settled = note_step };
    static struct progress_seen seen;
    const int size = 5000;

    seen = (struct progress_seen){ .catalog = sites[1].catalog };
    catalog_observe(sites[1].catalog, &observer, &seen);
    assert_true(site_write(hub, prepare_stock, &(struct stock){ 1, size }));
    assert_true(site_export(hub, "s0:s1"));
    assert_in_range(names_reviewed(), size / 100, size);
    assert_int_equal(seen.held, size);
    assert_true(site_export(hub, ""));
    names_reviewed();
    assert_int_equal(seen.held, 0);
    assert_in_range(seen.largest_step, 1, size / 4);
}

/* Random grants and services, against the rules written again as plainly as can be. */

static const char *const names[] = { "web", "Web", "db", "*" };
static const char *const origins[] = { "", "", "s1", "s2", "s*" };
static const char *const consumers[] = { "s1", "s2", "s3", "s*" };

#define PICK(array) ((array)[random_below(ARRAY_LEN(array))])

static bool prepare_random_edit(void *arg UNUSED, struct batch *batch, struct error *err)
{
    struct grant_edit edit = {
        .grant = { PICK(names), PICK(origins), PICK(consumers), .tunnel = random_below(2) },
        .remove = random_below(4) > 0,
    };
    const Stored__Exports *exports = catalog_exports(hub->catalog);

    if (edit.remove && exports->n_exports > 3)
        edit.grant = grant_of(exports->exports[random_below(exports->n_exports)], 0);
    else
        edit.remove = false;
    return catalog_set_exports(hub->catalog, batch,
                               exports_edit(batch_arena(batch), exports, &edit, 1),
                               STORED__ORIGIN__ORIGIN_CATALOG, err);
}

static bool is_granted(const char *origin, const char *name, const char *peer, bool *tunnel)
{
    const Stored__Exports *exports = catalog_exports(hub->catalog);
    bool granted = false;

    for (size_t i = 0; i < exports->n_exports; i++) {
        for (size_t j = 0; j < exports->exports[i]->n_consumers; j++) {
            struct grant grant = grant_of(exports->exports[i], j);

            if (grant_covers(&grant, origin, name) && pattern_matches(grant.consumer, peer)) {
                granted = true;
                *tunnel |= grant.tunnel;
            }
        }
    }
    return granted && !streq(origin, peer);
}

/* Returns how many tunnelled instances the edge has of it. */
static size_t compare(const struct site *edge, const char *name)
{
    const struct service *have = catalog_service(edge->catalog, hub->name, name);
    const struct instance *instance;

    for (int source = 0; source <= EDGES; source++) {
        const char *origin = source > 0 ? sites[source].name : NULL;
        const struct service *want = catalog_service(hub->catalog, origin, name);
        bool tunnel = false;

        if (want == NULL || !is_granted(origin ? origin : "", name, edge->name, &tunnel))
            continue;
        assert_non_null(have);
        assert_string_equal(have->name, want->name);
        assert_int_equal(map_count(&have->instances), map_count(&want->instances));
        MAP_FOREACH(&want->instances, instance) {
            const struct instance *copy = map_get(&have->instances, MAP_KEY(instance));

            assert_non_null(copy);
            assert_int_equal(instance_health(copy), instance_health(instance));
            assert_int_equal(instance_is_tunnelled(copy), tunnel);
        }
        return tunnel ? map_count(&have->instances) : 0;
    }
    assert_null(have);
    return 0;
}

static void random_step(void)
{
    struct site *site = &sites[random_below(EDGES + 1)];
    const char id[] = { (char)('a' + random_below(3)), '\0' };
    uint64_t chance = random_below(20);

    if (chance < 7)
        assert_true(site_write(hub, prepare_random_edit, NULL));
    else if (chance < 14)
        assert_true(site_register(site, names[random_below(3)], site->name, id,
                                  (enum health)random_below(3), 0));
    else if (chance < 19)
        assert_true(site_deregister(site, site->name, id));
    else if (site != hub)
        network_cut(hub->host, site->host, CUT_RESET);
    time_pass((int64_t)random_below(30));
}

static void each_peer_ends_up_with_just_its_rights(void **state UNUSED)
{
    size_t tunnelled = 0;

    for (int edge = 1; edge <= EDGES; edge++) {
        wan_between(hub->host, edge)->delay = (int64_t)edge * 20;
        assert_true(site_export(&sites[edge], "*:s0"));
    }
    for (int run = 0; run < 150; run++) {
        for (int i = 0; i < 10; i++)
            random_step();
        time_pass(MINUTE);
        for (int edge = 1; edge <= EDGES; edge++)
            tunnelled += compare(&sites[edge], "web") + compare(&sites[edge], "db");
    }
    assert_in_range(tunnelled, 50, SIZE_MAX);
}

#define PAIRED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIRED(a_peer_that_keeps_up_costs_bits_and_an_edit_what_it_changes),
        PAIRED(an_edge_that_goes_costs_only_its_own_services),
        PAIRED(a_ring_of_hubs_settles_on_the_source),
        PAIRED(a_pile_of_reviews_becomes_one_that_misses_nothing),
        PAIRED(a_large_service_is_encoded_imported_and_removed_in_steps),
        PAIRED(each_peer_ends_up_with_just_its_rights),
    };

    return cmocka_run_group_tests_name("exports", tests, NULL, NULL);
}
