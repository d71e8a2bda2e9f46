#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "catalog/imports.h"
#include "catalog/pairs.h"
#include "support/catalog_rig.h"

#define MANY 10000

static enum health health_of(const struct rig *rig, const char *node, const char *id)
{
    const struct instance *instance = catalog_instance(rig->catalog, node, id);

    assert_non_null(instance);
    return instance_health(instance);
}

static bool put_check(struct rig *rig, const char *node_name, Wire__Check check)
{
    Wire__Node node = sample_node(node_name);
    Stored__Check stored = STORED__CHECK__INIT, *checks[] = { &stored };

    stored.check = &check;
    return rig_register(rig,
                        (struct registration){ .node = &node, .checks = checks, .check_count = 1 });
}

static void health_is_the_worst_of_own_and_node_checks(void **state)
{
    struct rig *rig = *state;

    rig_put(rig, "a", "web", "web-1", "passing");
    rig_put(rig, "a", "web", "web-2", "critical");
    rig_put(rig, "b", "web", "web-1", NULL);
    assert_true(put_check(rig, "a", sample_check("disk", "", "warning")));
    assert_int_equal(health_of(rig, "a", "web-1"), HEALTH_WARNING);
    assert_int_equal(health_of(rig, "a", "web-2"), HEALTH_CRITICAL);
    assert_int_equal(health_of(rig, "b", "web-1"), HEALTH_PASSING);
    assert_int_equal(instance_check_count(catalog_instance(rig->catalog, "a", "web-1")), 2);

    /* Taken from the node, so nothing says any more that the node is well. */
    assert_true(put_check(rig, "a", sample_check("disk", "web-2", "")));
    assert_int_equal(health_of(rig, "a", "web-1"), HEALTH_CRITICAL);
    const Stored__Check *moved = check_stored(catalog_check(rig->catalog, "a", "disk"));
    assert_string_equal(moved->check->status, "critical");
    assert_string_equal(moved->check->service_name, "web");
}

static void removal_takes_what_belongs_to_it(void **state)
{
    struct rig *rig = *state;

    rig_put(rig, "a", "web", "web/1", "passing");
    rig_put(rig, "a", "db", "db-1", "passing");
    put_check(rig, "a", sample_check("disk", "", "passing"));
    rig_remove(rig, "a", "web/1");
    assert_null(catalog_service(rig->catalog, NULL, "web"));
    assert_null(catalog_check(rig->catalog, "a", "web/1-up"));
    assert_non_null(catalog_check(rig->catalog, "a", "db-1-up"));
    rig_remove(rig, "a", NULL);
    assert_null(catalog_node(rig->catalog, NULL, "a"));
    assert_null(catalog_check(rig->catalog, "a", "disk"));
    assert_int_equal(catalog_source(rig->catalog, NULL)->instance_count, 0);
}

struct ordered {
    const char *order; /* Of n, i and c: the node, the instance and the check. */
    bool remove;
};

static bool write_in_order(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct ordered *ordered = arg;
    Wire__Node node = sample_node("a");
    Wire__Service service = sample_service("web", "web-1");
    Wire__Check message = sample_check("up", "web-1", "warning");
    Stored__Instance instance = STORED__INSTANCE__INIT;
    Stored__Check check = STORED__CHECK__INIT;

    instance.node = message.node = "a";
    instance.service = &service;
    check.check = &message;
    for (const char *c = ordered->order; *c != '\0'; c++) {
        char *key = *c == 'n'   ? DB_KEY("node", "a")
                    : *c == 'i' ? DB_KEY("instance", "a", "web-1")
                                : DB_KEY("check", "a", "up");

        if (ordered->remove)
            batch_remove(batch, key);
        else
            batch_put(batch, key,
                      *c == 'n'   ? (void *)&node
                      : *c == 'i' ? (void *)&instance
                                  : &check);
    }
    return true;
}

static void records_come_and_go_in_any_order(void **state)
{
    static const char *const orders[] = { "nic", "nci", "inc", "icn", "cni", "cin" };
    struct rig *rig = *state;

    for (size_t i = 0; i < ARRAY_LEN(orders) * ARRAY_LEN(orders); i++) {
        assert_true(rig_write(rig, write_in_order, &(struct ordered){ orders[i / 6], false }));
        assert_int_equal(health_of(rig, "a", "web-1"), HEALTH_WARNING);
        assert_string_equal(instance_node(catalog_instance(rig->catalog, "a", "web-1"))->address,
                            "192.0.2.1");
        assert_true(rig_write(rig, write_in_order, &(struct ordered){ orders[i % 6], true }));
        assert_int_equal(map_count(&catalog_source(rig->catalog, NULL)->nodes), 0);
        assert_int_equal(map_count(&catalog_source(rig->catalog, NULL)->services), 0);
    }
    rig_write(rig, write_in_order, &(struct ordered){ "i", false });
    assert_string_equal(instance_node(catalog_instance(rig->catalog, "a", "web-1"))->name, "a");
}

static void a_node_keeps_one_id_that_no_other_has(void **state)
{
    struct rig *rig = *state;
    Wire__Node node = sample_node("b");
    char id[UUID_SIZE];

    rig_put(rig, "a", "web", "web-1", NULL);
    memcpy(id, node_message(catalog_node(rig->catalog, NULL, "a"))->id, sizeof(id));
    assert_true(uuid_is_valid(id));
    rig_remove(rig, "a", NULL);
    rig_put(rig, "a", "web", "web-1", NULL);
    assert_string_equal(node_message(catalog_node(rig->catalog, NULL, "a"))->id, id);

    node.id = id;
    assert_false(rig_register(rig, (struct registration){ .node = &node }));
    assert_int_equal(rig->err.kind, ERR_CONFLICT);
    node.id = "22222222-2222-2222-2222-222222222222";
    assert_true(rig_register(rig, (struct registration){ .node = &node }));
    rig_put(rig, "b", "web", "web-1", NULL);
    assert_string_equal(node_message(catalog_node(rig->catalog, NULL, "b"))->id, node.id);
    assert_false(rig_put(rig, "A", "web", "web-1", NULL));
}

static void expect_refusal(struct rig *rig, Wire__Node node, Wire__Service service,
                           const char *cause)
{
    uint64_t index = db_index(rig->db);

    assert_false(rig_register(rig, (struct registration){ .node = &node, .service = &service }));
    if (strstr(rig->err.text, cause) == NULL)
        fail_msg("\"%s\" does not say \"%s\"", rig->err.text, cause);
    assert_int_equal(db_index(rig->db), index);
}

static Wire__Service with_meta(struct arena *arena, size_t pairs, int key_len, int value_len)
{
    Wire__Service service = sample_service("web", "");

    for (size_t i = 0; i < pairs; i++)
        pairs_set(arena, &service.meta, &service.n_meta, arena_printf(arena, "%0*zu", key_len, i),
                  arena_printf(arena, "%*s", value_len, ""));
    return service;
}

static void what_consul_would_refuse_is_refused(void **state)
{
    struct rig *rig = *state;
    struct arena arena = { 0 };
    Wire__Node node = sample_node("a"), bad_id = node;
    Wire__Service largest = with_meta(&arena, 64, 128, 512), service = sample_service("web", "");

    assert_true(rig_register(rig, (struct registration){ .node = &node, .service = &largest }));
    expect_refusal(rig, node, with_meta(&arena, 65, 2, 1), "limit of 64");
    expect_refusal(rig, node, with_meta(&arena, 1, 129, 1), "limit of 128");
    expect_refusal(rig, node, with_meta(&arena, 1, 1, 513), "limit of 512");
    expect_refusal(rig, sample_node(""), service, "name is empty");
    expect_refusal(rig, node, sample_service("", "id"), "name is empty");
    expect_refusal(rig, node, sample_service("w\xff", ""), "UTF-8");
    bad_id.id = "7";
    expect_refusal(rig, bad_id, service, "not a UUID");
    pairs_set(&arena, &service.meta, &service.n_meta, "consul-x", "");
    expect_refusal(rig, node, service, "consul-");
    assert_false(put_check(rig, "a", sample_check("", "", "passing")));
    assert_false(put_check(rig, "a", sample_check("up", "nothing", "passing")));
    arena_fini(&arena);
}

static bool set_long_output(void *arg, struct batch *batch, struct error *err UNUSED)
{
    struct buffer output = { 0 };

    buffer_printf(&output, "a\xff\n");
    for (int i = 0; i < 3000; i++)
        buffer_printf(&output, "\xc3\xbc");
    catalog_set_status(batch, arg, HEALTH_WARNING, (const char *)output.data);
    buffer_fini(&output);
    return true;
}

static void output_is_cleaned_and_cut_between_characters(void **state)
{
    struct rig *rig = *state;

    rig_put(rig, "a", "web", "w", "passing");
    assert_true(rig_write(rig, set_long_output, (void *)catalog_check(rig->catalog, "a", "w-up")));
    const Stored__Check *stored = record_message(catalog_check(rig->catalog, "a", "w-up")->record);
    assert_memory_equal(stored->check->output, "a?\n\xc3\xbc", 5);
    assert_int_equal(strlen(stored->check->output), 4095);
    assert_int_equal(health_of(rig, "a", "w"), HEALTH_WARNING);
}

static void names_are_found_in_any_case(void **state)
{
    struct rig *rig = *state;

    rig_put(rig, "Host", "Web", "1", NULL);
    rig_put(rig, "Host", "WEB", "2", NULL);
    assert_string_equal(catalog_node_any_case(rig->catalog, NULL, "hOST")->name, "Host");
    assert_string_equal(catalog_service(rig->catalog, NULL, "WEB")->name, "Web");
    assert_int_equal(map_count(&catalog_service(rig->catalog, NULL, "web")->instances), 2);
    rig_remove(rig, "Host", "1");
    assert_string_equal(catalog_service(rig->catalog, NULL, "web")->name, "WEB");
    rig_remove(rig, "Host", "2");
    assert_null(catalog_service(rig->catalog, NULL, "web"));
}

static void a_crowded_node_finds_its_instances_and_their_checks(void **state)
{
    struct rig *rig = *state;
    char id[] = "a";

    for (id[0] = 'a'; id[0] <= 'z'; id[0]++)
        rig_put(rig, "host", "web", id, id[0] % 2 ? "warning" : "passing");
    for (int start = 0; start < 2; start++) {
        for (id[0] = 'a'; id[0] <= 'z'; id[0]++)
            assert_int_equal(health_of(rig, "host", id), id[0] % 2);
        rig_restart(rig);
    }
    rig_remove(rig, "host", NULL);
    assert_null(catalog_node(rig->catalog, NULL, "host"));
}

static bool put_many(void *catalog, struct batch *batch, struct error *err)
{
    Wire__Node node = sample_node("host");
    bool ok = true;

    for (int i = 0; ok && i < MANY; i++) {
        Wire__Service service = sample_service("web", arena_printf(batch_arena(batch), "%d", i));

        ok = catalog_register(catalog, batch,
                              &(struct registration){ .node = &node, .service = &service }, err);
    }
    return ok;
}

struct hearing {
    size_t total, this_time, most_at_once;
};

static void count_instance(void *arg, const char *peer UNUSED, const char *service UNUSED,
                           const char *key UNUSED)
{
    struct hearing *hearing = arg;

    hearing->total++;
    hearing->most_at_once = MAX(hearing->most_at_once, hearing->this_time + 1);
    hearing->this_time++;
}

static void count_afresh(void *hearing)
{
    ((struct hearing *)hearing)->this_time = 0;
}

static void a_large_node_fails_and_goes_in_slices(void **state)
{
    static const struct catalog_observer observer = { .instance_changed = count_instance,
                                                      .settled = count_afresh };
    struct rig *rig = *state;
    struct hearing hearing = { 0 };

    assert_true(rig_write(rig, put_many, rig->catalog));
    catalog_observe(rig->catalog, &observer, &hearing);
    assert_true(put_check(rig, "host", sample_check("disk", "", "critical")));
    assert_int_equal(health_of(rig, "host", "9999"), HEALTH_CRITICAL);
    for (int turn = 0; turn < MANY && hearing.total < MANY; turn++)
        rig_settle(rig);
    assert_int_equal(hearing.total, MANY);
    rig_remove(rig, "host", NULL);
    assert_null(catalog_service(rig->catalog, NULL, "web"));
    assert_in_range(hearing.most_at_once, 1, MANY / 2);
}

static void a_name_has_a_limit_on_its_spellings(void **state)
{
    struct rig *rig = *state;

    for (int n = 0; n <= 16; n++) {
        char name[] = "bills";

        for (int place = 0; place < 5; place++)
            name[place] = (char)(name[place] - (n >> place & 1) * ('a' - 'A'));
        assert_int_equal(rig_put(rig, "host", name, name, NULL), n < 16);
    }
    assert_int_equal(rig->err.kind, ERR_LIMIT);
}

static void note_instance(void *arg, const char *peer, const char *service, const char *key)
{
    buffer_printf(arg, "%s:%s%s ", peer ? peer : "", service, key);
}

static void expect_heard(struct buffer *heard, const char *expected)
{
    char *text = buffer_release(heard);

    assert_string_equal(text, expected);
    free(text);
}

static void observers_hear_of_just_the_instances_that_changed(void **state)
{
    static const struct catalog_observer observer = { .instance_changed = note_instance };
    struct rig *rig = *state;
    struct buffer heard = { 0 };

    rig_put(rig, "a", "web", "1", "passing");
    rig_put(rig, "b", "web", "1", "passing");
    catalog_observe(rig->catalog, &observer, &heard);
    rig_put(rig, "a", "web", "2", "passing");
    expect_heard(&heard, ":web/a/2 ");
    rig_put(rig, "a", "web", "2", "passing");
    expect_heard(&heard, "");
    put_check(rig, "a", sample_check("disk", "", "critical"));
    expect_heard(&heard, ":web/a/1 :web/a/2 ");
    rig_put(rig, "a", "api", "2", "passing");
    expect_heard(&heard, ":web/a/2 :api/a/2 ");
    rig_import(rig, "west", "db", "1", "passing");
    catalog_configure_peer(rig->catalog, "west", &(struct source_settings){ .stale = true });
    rig_settle(rig);
    expect_heard(&heard, "west:db/far-1/1 west:db/far-1/1 ");
}

static void totals_follow_imports(void **state)
{
    struct rig *rig = *state;
    struct digest one = digest_of(bytes_of_string("1")), two = digest_of(bytes_of_string("2"));

    rig_import(rig, "west", "web", "1", "passing");
    size_t bytes = catalog_source(rig->catalog, "west")->stored_bytes;
    rig_import(rig, "west", "api", "2", "passing");
    rig_import(rig, "west", "api", "2", "warning");
    rig_restart(rig);
    rig_import(rig, "west", "api", "2", "passing");

    const struct source *west = catalog_source(rig->catalog, "west");
    assert_int_equal(west->instance_count, 2);
    assert_int_equal(west->stored_bytes, 2 * bytes);
    assert_true(digest_equal(west->digest, digest_add(one, two)));
    assert_true(
        digest_equal(service_spellings(catalog_service(rig->catalog, "west", "api"))->digest, two));
    assert_string_equal(node_message(catalog_node(rig->catalog, "west", "far-1"))->address,
                        "192.0.2.1");
    rig_drop_imports(rig, "west");
    assert_null(catalog_source(rig->catalog, "west"));
}

struct exporting {
    const struct catalog *catalog;
    char *consumer;
    Stored__Origin origin;
};

static bool export_web(void *arg, struct batch *batch, struct error *err)
{
    struct exporting *exporting = arg;
    Stored__Export export = STORED__EXPORT__INIT, *list[] = { &export };
    Stored__Exports exports = STORED__EXPORTS__INIT;

    export.name = "web";
    export.consumers = &exporting->consumer;
    export.n_consumers = 1;
    exports.exports = list;
    exports.n_exports = 1;
    return catalog_set_exports(exporting->catalog, batch, &exports, exporting->origin, err);
}

static bool export_to(struct rig *rig, char *consumer, Stored__Origin origin)
{
    return rig_write(rig, export_web, &(struct exporting){ rig->catalog, consumer, origin });
}

static void exports_respect_their_origin(void **state)
{
    struct rig *rig = *state;

    assert_false(export_to(rig, "West", STORED__ORIGIN__ORIGIN_CATALOG));
    assert_false(export_to(rig, "a*b", STORED__ORIGIN__ORIGIN_CATALOG));
    assert_true(export_to(rig, "edge-*", STORED__ORIGIN__ORIGIN_APPLY));
    assert_true(export_to(rig, "edge-*", STORED__ORIGIN__ORIGIN_CATALOG));
    assert_true(export_to(rig, "*", STORED__ORIGIN__ORIGIN_CONFIG));
    assert_false(export_to(rig, "west", STORED__ORIGIN__ORIGIN_CATALOG));
    assert_int_equal(rig->err.kind, ERR_CONFLICT);
    assert_string_equal(catalog_exports(rig->catalog)->exports[0]->consumers[0], "*");
}

static void of_equal_keys_the_last_wins(void **state UNUSED)
{
    struct arena arena = { 0 };
    Wire__Pair **pairs = NULL;
    size_t count = 0;

    pairs_set(&arena, &pairs, &count, "b", "1");
    pairs_set(&arena, &pairs, &count, "a", "2");
    pairs_set(&arena, &pairs, &count, "b", "3");
    assert_int_equal(count, 2);
    assert_string_equal(pairs[0]->key, "a");
    assert_string_equal(pairs_get(pairs, count, "b"), "3");
    arena_fini(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(health_is_the_worst_of_own_and_node_checks),
        RIGGED(removal_takes_what_belongs_to_it),
        RIGGED(records_come_and_go_in_any_order),
        RIGGED(a_node_keeps_one_id_that_no_other_has),
        RIGGED(what_consul_would_refuse_is_refused),
        RIGGED(output_is_cleaned_and_cut_between_characters),
        RIGGED(a_crowded_node_finds_its_instances_and_their_checks),
        RIGGED(a_large_node_fails_and_goes_in_slices),
        RIGGED(a_name_has_a_limit_on_its_spellings),
        RIGGED(names_are_found_in_any_case),
        RIGGED(observers_hear_of_just_the_instances_that_changed),
        RIGGED(totals_follow_imports),
        RIGGED(exports_respect_their_origin),
        cmocka_unit_test(of_equal_keys_the_last_wins),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
