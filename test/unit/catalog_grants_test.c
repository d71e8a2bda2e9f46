#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "catalog/grants.h"
#include "support/catalog_rig.h"

/* Each word is SERVICE[@FROM_PEER]:CONSUMER, with '!' after it for a tunnel or '-' to remove it. */
static Stored__Exports *edited(struct arena *arena, const Stored__Exports *before,
                               const char *words)
{
    struct grant_edit *edits = ARENA_ARRAY(arena, struct grant_edit, strlen(words));
    char *rest = arena_strdup(arena, words);
    size_t count = 0;

    while (!is_empty(rest)) {
        char *word = strsep(&rest, " "), *source = strsep(&word, ":");
        char *last = word + strlen(word) - 1;
        struct grant_edit *edit = &edits[count++];

        edit->grant.service = strsep(&source, "@");
        edit->grant.from_peer = source ? source : "";
        edit->grant.consumer = word;
        edit->grant.tunnel = *last == '!';
        edit->remove = *last == '-';
        if (edit->grant.tunnel || edit->remove)
            *last = '\0';
    }
    return exports_edit(arena, before, edits, count);
}

static const Stored__Exports none = STORED__EXPORTS__INIT;

struct exporting {
    const char *owner, *words;
};

static bool prepare_part(void *arg, struct batch *batch, struct error *err)
{
    const struct exporting *exporting = arg;
    const Stored__Exports *exports =
        exporting->words ? edited(batch_arena(batch), &none, exporting->words) : NULL;

    return catalog_set_exports_part(batch, exporting->owner, exports,
                                    STORED__ORIGIN__ORIGIN_CATALOG, err);
}

static void set_part(struct rig *rig, const char *owner, const char *words)
{
    assert_true(rig_write(rig, prepare_part, &(struct exporting){ owner, words }));
}

static void expect_text(struct buffer *buffer, const char *expected)
{
    char *text = buffer_release(buffer);

    assert_string_equal(text, expected);
    free(text);
}

/* "" for nothing, or else the origin or "ours", and '!' for a tunnel. */
static void expect_permit(struct rig *rig, const char *peer, const char *name, const char *expected)
{
    struct buffer text = { 0 };
    struct permit permit;

    if (catalog_permit(rig->catalog, peer, name, &permit))
        buffer_printf(&text, "%s%s", permit.origin ? permit.origin : "ours",
                      permit.tunnel ? "!" : "");
    expect_text(&text, expected);
}

static void a_tunnel_opens_only_the_service_that_it_was_granted_for(void **state)
{
    struct rig *rig = *state;

    set_part(rig, "", "pg:shop-* pg@hq:shop-1! *@dr:shop-2!");
    rig_import(rig, "hq", "pg", "1", "passing");
    rig_import(rig, "dr", "PG", "1", "passing");
    expect_permit(rig, "shop-1", "pg", "hq!");
    expect_permit(rig, "shop-2", "pg", "dr!");
    expect_permit(rig, "shop-3", "pg", "ours");
    expect_permit(rig, "shop", "pg", "");

    rig_put(rig, "a", "Pg", "1", NULL);
    expect_permit(rig, "shop-1", "pg", "ours");
    expect_permit(rig, "shop-2", "pg", "ours");
}

static void a_pattern_relays_the_first_origin_but_never_back(void **state)
{
    struct rig *rig = *state;

    set_part(rig, "", "*@shop-*:*");
    rig_import(rig, "shop-2", "till", "1", "passing");
    rig_import(rig, "partner", "till", "1", "passing");
    expect_permit(rig, "shop-2", "till", "");
    rig_import(rig, "shop-1", "till", "1", "passing");
    expect_permit(rig, "shop-1", "till", "shop-2");
    expect_permit(rig, "shop-3", "till", "shop-1");
}

static void import_relayed(struct rig *rig, const char *peer, const char *name, const char *id)
{
    Wire__Node node = sample_node("far-1");
    Wire__Service service = sample_service(name, id);
    Wire__Pair mark = WIRE__PAIR__INIT;
    Wire__Entry entry = WIRE__ENTRY__INIT;

    mark.key = ORIGIN_META_KEY;
    mark.value = "elsewhere";
    service.meta = (Wire__Pair *[]){ &mark };
    service.n_meta = 1;
    entry.node = &node;
    entry.service = &service;
    rig_import_entry(rig, peer, &entry);
}

static void note_service(void *arg, const char *peer, const char *service)
{
    buffer_printf(arg, "%s@%s ", service, peer);
}

static void an_origin_counts_only_while_an_instance_may_leave(void **state)
{
    static const struct catalog_observer observer = { .service_changed = note_service };
    struct rig *rig = *state;
    struct buffer heard = { 0 };

    set_part(rig, "", "*@*:* *@site:edge!");
    import_relayed(rig, "hub", "web", "1");
    rig_import(rig, "site", "web", "1", "passing");
    expect_permit(rig, "edge", "web", "site!");
    expect_permit(rig, "site", "web", "");

    catalog_observe(rig->catalog, &observer, &heard);
    rig_import(rig, "hub", "web", "2", "passing");
    expect_text(&heard, "web@hub ");
    expect_permit(rig, "edge", "web", "hub");
    import_relayed(rig, "hub", "web", "2");
    expect_text(&heard, "web@hub ");
    rig_restart(rig);
    expect_permit(rig, "edge", "web", "site!");
}

static void note_grant(void *arg, const struct grant *grant)
{
    buffer_printf(arg, "%s:%s ", grant->service, grant->consumer);
}

static void parts_add_up_and_only_real_changes_are_told(void **state)
{
    static const struct catalog_observer observer = { .grant_changed = note_grant };
    struct rig *rig = *state;
    struct buffer heard = { 0 };

    set_part(rig, "", "a:x b:x c:x");
    catalog_observe(rig->catalog, &observer, &heard);
    set_part(rig, "", "c:x d:x a:x");
    expect_text(&heard, "d:x b:x ");
    set_part(rig, "kubernetes:a", "a:x");
    expect_text(&heard, "");
    set_part(rig, "kubernetes:a", "a:x!");
    expect_text(&heard, "a:x ");
    set_part(rig, "", NULL);
    expect_text(&heard, "c:x d:x ");
    rig_restart(rig);
    expect_permit(rig, "x", "a", "ours!");
    assert_null(catalog_exports_record(rig->catalog));
}

static void note_consumer(void *arg, const char *consumer, bool tunnel)
{
    buffer_printf(arg, "%s%s ", consumer, tunnel ? "!" : "");
}

static void expect_consumers(struct rig *rig, const char *origin, const char *name,
                             const char *expected)
{
    struct buffer text = { 0 };

    catalog_each_consumer(rig->catalog, origin, name, note_consumer, &text);
    expect_text(&text, expected);
}

static void consumers_are_those_that_get_it(void **state)
{
    struct rig *rig = *state;

    set_part(rig, "", "web:west *:west! *:north *@hq:hq *@hq:west *@hq:south");
    rig_put(rig, "a", "web", "1", NULL);
    rig_put(rig, "a", "consul", "2", NULL);
    rig_import(rig, "hq", "web", "1", "passing");
    expect_consumers(rig, NULL, "web", "west! north ");
    expect_consumers(rig, NULL, "consul", "");
    expect_consumers(rig, "hq", "web", "south ");
}

static void note_change(void *arg, const struct grant *before, const struct grant *after)
{
    const struct grant *grant = allocated((void *)(after ? after : before));

    buffer_printf(arg, "%c%s:%s ",
                  before == NULL  ? '+'
                  : after == NULL ? '-'
                                  : '~',
                  grant->service, grant->consumer);
}

static void an_edit_changes_its_grants_and_no_others(void **state UNUSED)
{
    struct arena arena = { 0 };
    struct buffer changes = { 0 };
    const Stored__Exports *before = edited(&arena, &none, "pg:a! pg:b! web:a");
    const Stored__Exports *after = edited(&arena, before, "PG:b pg:c web:a- pg:a! db:a-");

    exports_compare(before, after, note_change, &changes);
    expect_text(&changes, "~PG:b +PG:c -web:a ");
    assert_int_equal(after->n_exports, 2);
    assert_true(after->exports[0]->tunnel && !after->exports[1]->tunnel);
    arena_fini(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(a_tunnel_opens_only_the_service_that_it_was_granted_for),
        RIGGED(a_pattern_relays_the_first_origin_but_never_back),
        RIGGED(an_origin_counts_only_while_an_instance_may_leave),
        RIGGED(parts_add_up_and_only_real_changes_are_told),
        RIGGED(consumers_are_those_that_get_it),
        cmocka_unit_test(an_edit_changes_its_grants_and_no_others),
    };

    return cmocka_run_group_tests_name("catalog_grants", tests, NULL, NULL);
}
