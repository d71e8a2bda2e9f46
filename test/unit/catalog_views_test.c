/* Reading by pattern, merged with imports, and by way of a tunnel's port. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "catalog/detour.h"
#include "catalog/imports.h"
#include "catalog/views.h"
#include "catalog/watch.h"
#include "support/catalog_rig.h"

#define MANY 3000

struct watcher {
    struct rig *rig;
    struct topic topic;
    struct watch *watch;
    uint64_t index;
    bool woken;
};

static void note_woken(void *watcher)
{
    ((struct watcher *)watcher)->woken = true;
}

static void watcher_init(struct watcher *watcher, struct rig *rig, struct topic topic)
{
    *watcher =
        (struct watcher){ rig, topic, catalog_watch(rig->catalog, topic, note_woken, watcher),
                          catalog_index(rig->catalog, topic), false };
}

/* Its index has risen just if it woke, and its view holds the services of these peers. */
static void expect(struct watcher *watcher, bool woken, const char *peers)
{
    const struct catalog *catalog = watcher->rig->catalog;
    const struct service **services =
        view_services(catalog, watcher->topic.peer, watcher->topic.name);
    uint64_t index = catalog_index(catalog, watcher->topic);
    struct buffer found = { 0 };

    assert_int_equal(watcher->woken, woken);
    assert_true(woken ? index > watcher->index : index == watcher->index);
    watcher->woken = false;
    watcher->index = index;
    for (size_t i = 0; services[i] != NULL; i++)
        buffer_printf(&found, "%s ",
                      services[i]->source->peer ? services[i]->source->peer : "ours");

    char *text = buffer_release(&found);
    assert_string_equal(text, peers);
    free(text);
    free(services);
}

static void a_pattern_wakes_only_for_its_matches(void **state)
{
    struct rig *rig = *state;
    struct watcher tills;

    watcher_init(&tills, rig, (struct topic){ TOPIC_SERVICE_HEALTH, "shop-*", "till" });
    rig_import(rig, "shop-2", "till", "1", "passing");
    expect(&tills, true, "shop-2 ");
    rig_import(rig, "shop", "till", "1", "passing");
    rig_import(rig, "shops", "till", "1", "passing");
    rig_import(rig, "shop-2", "scale", "2", "passing");
    rig_put(rig, "a", "till", "1", NULL);
    rig_drop_imports(rig, "shop");
    expect(&tills, false, "shop-2 ");
    rig_import(rig, "shop-1", "Till", "1", "passing");
    expect(&tills, true, "shop-1 shop-2 ");
    rig_drop_imports(rig, "shop-1");
    expect(&tills, true, "shop-2 ");
    watch_free(tills.watch);
}

static void a_pattern_watches_nodes_too(void **state)
{
    struct rig *rig = *state;
    struct watcher nodes;

    watcher_init(&nodes, rig, (struct topic){ TOPIC_NODE, "shop-*", "far-1" });
    rig_import(rig, "partner", "till", "1", "passing");
    expect(&nodes, false, "");
    rig_import(rig, "shop-1", "till", "1", "passing");
    expect(&nodes, true, "");
    watch_free(nodes.watch);
}

static void the_merged_view_follows_health(void **state)
{
    struct rig *rig = *state;
    struct watcher web;

    catalog_set_failover(rig->catalog, (char *[]){ "west", "east" }, 2, true);
    watcher_init(&web, rig,
                 (struct topic){ TOPIC_SERVICE, catalog_default_view(rig->catalog), "web" });
    rig_import(rig, "north", "web", "1", "passing");
    expect(&web, false, "");
    rig_import(rig, "east", "web", "1", "warning");
    expect(&web, true, "east ");
    rig_import(rig, "west", "web", "1", "passing");
    expect(&web, true, "west ");
    rig_put(rig, "a", "web", "1", "critical");
    expect(&web, true, "west ");
    rig_put(rig, "a", "web", "1", "passing");
    expect(&web, true, "ours ");
    rig_put(rig, "a", "web", "1", "critical");
    rig_import(rig, "west", "web", "1", "critical");
    expect(&web, true, "east ");
    catalog_configure_peer(rig->catalog, "east", &(struct source_settings){ .stale = true });
    rig_settle(rig);
    expect(&web, true, "ours ");
    watch_free(web.watch);
}

static bool prepare_many(void *arg UNUSED, struct batch *batch, struct error *err UNUSED)
{
    Wire__Node node = sample_node("far-1");
    Wire__Entry entry = WIRE__ENTRY__INIT;

    for (int i = 0; i < MANY; i++) {
        Wire__Service service = sample_service("web", arena_printf(batch_arena(batch), "%d", i));

        entry.node = &node;
        entry.service = &service;
        import_put(batch, "hq", "web", &entry, (struct digest){ 0 });
    }
    return true;
}

static void many_imports_go_stale_in_slices(void **state)
{
    struct rig *rig = *state;

    catalog_configure_peer(rig->catalog, "hq", &(struct source_settings){ 0 });
    assert_true(rig_write(rig, prepare_many, NULL));
    catalog_configure_peer(rig->catalog, "hq", &(struct source_settings){ .stale = true });

    const size_t *critical =
        &catalog_service(rig->catalog, "hq", "web")->health_counts[HEALTH_CRITICAL];
    assert_in_range(*critical, 1, MANY / 2);
    for (int turn = 0; turn < MANY && *critical < MANY; turn++)
        rig_settle(rig);
    assert_int_equal(*critical, MANY);
}

static uint16_t give_port(void *port, const struct instance *instance UNUSED,
                          const char *name UNUSED, const char **why_not)
{
    *why_not = "no port is left";
    return *(uint16_t *)port;
}

static void a_detour_hides_the_far_address_from_readers_alone(void **state)
{
    struct rig *rig = *state;
    Wire__Node node = sample_node("far-1");
    Wire__Service service = sample_service("pg", "1");
    Wire__Entry entry = WIRE__ENTRY__INIT;
    uint16_t port = 0;
    struct watcher pg;
    struct endpoint real;

    entry.node = &node;
    entry.service = &service;
    entry.tunnel = true;
    catalog_set_detours(rig->catalog, &(struct detours){ "127.0.0.2", give_port }, &port);
    rig_import_entry(rig, "hq", &entry);
    const struct instance *instance =
        map_first(&catalog_service(rig->catalog, "hq", "pg")->instances);
    assert_int_equal(instance_endpoint(instance).port, 80);

    watcher_init(&pg, rig, (struct topic){ TOPIC_SERVICE, "hq", "pg" });
    catalog_configure_peer(rig->catalog, "hq", &(struct source_settings){ .use_tunnels = true });
    rig_settle(rig);
    expect(&pg, true, "hq ");
    assert_int_equal(instance_health(instance), HEALTH_CRITICAL);
    assert_int_equal(instance_real_health(instance), HEALTH_PASSING);

    port = 20000;
    for (int time = 0; time < 2; time++) {
        catalog_renew_detour(rig->catalog, instance);
        rig_settle(rig);
        expect(&pg, time == 0, "hq ");
    }
    assert_int_equal(instance_health(instance), HEALTH_PASSING);
    assert_int_equal(instance_endpoint(instance).port, 20000);
    assert_string_equal(instance_node(instance)->address, "127.0.0.2");
    assert_true(instance_real_endpoint(instance, NULL, &real));
    assert_string_equal(real.address, "192.0.2.1");
    assert_int_equal(real.port, 80);
    watch_free(pg.watch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(a_pattern_wakes_only_for_its_matches),
        RIGGED(a_pattern_watches_nodes_too),
        RIGGED(the_merged_view_follows_health),
        RIGGED(many_imports_go_stale_in_slices),
        RIGGED(a_detour_hides_the_far_address_from_readers_alone),
    };

    return cmocka_run_group_tests_name("catalog_views", tests, NULL, NULL);
}
