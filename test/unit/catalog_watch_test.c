#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "catalog/watch.h"
#include "support/catalog_rig.h"

static const struct topic topics[] = {
    { TOPIC_SERVICE, NULL, "web" },
    { TOPIC_SERVICE_HEALTH, NULL, "web" },
    { TOPIC_NODE, NULL, "a" },
    { TOPIC_NODE_HEALTH, NULL, "a" },
    { TOPIC_SERVICES, NULL, NULL },
    { TOPIC_NODES, NULL, NULL },
    { TOPIC_HEALTH, NULL, NULL },
    { TOPIC_SERVICE, "west", "web" },
    { TOPIC_SERVICE_HEALTH, "west", "web" },
    { TOPIC_NODES, "west", NULL },
};

struct watchers {
    struct watch *watches[ARRAY_LEN(topics)];
    uint64_t indexes[ARRAY_LEN(topics)];
    char woken[ARRAY_LEN(topics) + 1]; /* 'x' for each that has, and '.' for the rest. */
};

static void note_woken(void *arg)
{
    *(char *)arg = 'x';
}

static void watch_all(struct rig *rig, struct watchers *watchers)
{
    for (size_t i = 0; i < ARRAY_LEN(topics); i++) {
        watchers->woken[i] = '.';
        watchers->watches[i] =
            catalog_watch(rig->catalog, topics[i], note_woken, &watchers->woken[i]);
    }
}

static void unwatch_all(struct watchers *watchers)
{
    for (size_t i = 0; i < ARRAY_LEN(topics); i++)
        watch_free(watchers->watches[i]);
}

/* No index has fallen, and each whose watch woke has risen. */
static void check_indexes(const struct rig *rig, struct watchers *watchers)
{
    for (size_t i = 0; i < ARRAY_LEN(topics); i++) {
        uint64_t index = catalog_index(rig->catalog, topics[i]);

        assert_in_range(index, watchers->indexes[i] + (watchers->woken[i] == 'x'), UINT64_MAX);
        watchers->indexes[i] = index;
        watchers->woken[i] = '.';
    }
}

static void expect_woken(const struct rig *rig, struct watchers *watchers, const char *expected)
{
    assert_string_equal(watchers->woken, expected);
    check_indexes(rig, watchers);
}

static void watches_wake_for_their_topic_alone(void **state)
{
    struct rig *rig = *state;
    struct watchers watchers = { 0 };

    watch_all(rig, &watchers);
    rig_put(rig, "a", "web", "1", "passing");
    expect_woken(rig, &watchers, "xxxxxxx...");
    rig_put(rig, "a", "web", "1", "critical");
    expect_woken(rig, &watchers, ".x.x..x...");
    rig_put(rig, "a", "db", "2", "passing");
    expect_woken(rig, &watchers, "..xxx.x...");
    rig_import(rig, "west", "web", "1", "passing");
    expect_woken(rig, &watchers, ".......xxx");
    rig_import(rig, "west", "web", "1", "warning");
    expect_woken(rig, &watchers, "........x.");
    rig_import(rig, "north", "web", "1", "warning");
    expect_woken(rig, &watchers, "..........");
    rig_remove(rig, "a", "1");
    expect_woken(rig, &watchers, "xxxxx.x...");
    unwatch_all(&watchers);
}

static void random_step(struct rig *rig, unsigned *seed)
{
    const char *node = rand_r(seed) % 2 ? "a" : "b", *service = rand_r(seed) % 2 ? "web" : "db";
    const char *status = health_name(rand_r(seed) % 3), *id = rand_r(seed) % 2 ? "1" : "2";
    struct source_settings settings = { .stale = rand_r(seed) % 2,
                                        .use_wan_addresses = rand_r(seed) % 2 };

    switch (rand_r(seed) % 8) {
    case 0:
        rig_remove(rig, node, rand_r(seed) % 2 ? id : NULL);
        break;
    case 1:
        rig_drop_imports(rig, "west");
        break;
    case 2:
    case 3:
        catalog_configure_peer(rig->catalog, "west", rand_r(seed) % 4 ? &settings : NULL);
        rig_settle(rig);
        break;
    case 4:
    case 5:
        rig_import(rig, "west", service, id, status);
        break;
    default:
        rig_put(rig, node, service, id, status);
    }
}

static void indexes_never_fall(void **state)
{
    struct rig *rig = *state;
    struct watchers watchers = { 0 };
    unsigned seed = 1;

    for (int run = 0; run < 200; run++) {
        watch_all(rig, &watchers);
        check_indexes(rig, &watchers);
        for (int step = 0; step < 10; step++) {
            random_step(rig, &seed);
            check_indexes(rig, &watchers);
        }
        unwatch_all(&watchers);
        rig_restart(rig);
    }
}

static void free_both(void *arg)
{
    struct watch **watches = arg;

    assert_non_null(watches[0]);
    watch_free(watches[0]);
    watch_free(watches[1]);
    watches[0] = watches[1] = NULL;
}

static void a_watch_may_free_another_that_is_due(void **state)
{
    struct rig *rig = *state;
    struct watch *watches[2];

    for (size_t i = 0; i < ARRAY_LEN(watches); i++)
        watches[i] = catalog_watch(rig->catalog, topics[0], free_both, watches);
    rig_put(rig, "a", "web", "1", NULL);
    assert_null(watches[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(watches_wake_for_their_topic_alone),
        RIGGED(indexes_never_fall),
        RIGGED(a_watch_may_free_another_that_is_due),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
