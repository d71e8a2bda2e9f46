#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cluster/authority.h"
#include "cluster/authority_record.h"
#include "store/db.h"
#include "support/handshake.h"
#include "support/memory_store.h"
#include "support/turning.h"

static struct memory_disk *disk;
static struct db *db;
static struct authority *authority;
static unsigned changes;
static struct error err;

static void count_change(void *arg UNUSED)
{
    changes++;
}

static void start(const char *datacenter)
{
    db = db_new();
    authority = authority_new(db, &(struct authority_options){ .datacenter = datacenter },
                              count_change, NULL, &err);
    assert_true(db_open(db, memory_store_new(disk), &err));
}

static void stop(void)
{
    db_close(db);
    authority_free(authority);
    db_free(db);
}

static void lead(void)
{
    authority_set_leader(authority, true);
    TURN_UNTIL(authority_is_ready(authority));
}

static int set_up(void **state UNUSED)
{
    disk = memory_disk_new();
    changes = 0;
    start("east");
    return 0;
}

static int tear_down(void **state UNUSED)
{
    stop();
    memory_disk_free(disk);
    loop_fini();
    return 0;
}

static size_t root_count(void)
{
    size_t count;

    authority_roots(authority, &count);
    return count;
}

static bool is_verified_by(const struct tls_roots *roots)
{
    return handshake_verifies(authority_identity(authority), roots,
                              authority_server_name(authority), &err);
}

static void on_rotated(void *arg, const struct error *error)
{
    assert_null(error);
    *(bool *)arg = true;
}

static void rotate(int64_t overlap_ms)
{
    bool done = false;

    authority_rotate(authority, overlap_ms, on_rotated, &done);
    TURN_UNTIL(done);
}

static void assert_member(const struct tls_identity *identity, const char *expected)
{
    struct tls_chain *chain = handshake_chain_of(identity);
    char *id = authority_verify_member(authority, chain, &err);

    assert_string_equal(id ? id : "nobody", expected);
    tls_chain_free(chain);
    free(id);
}

static void only_a_leader_makes_the_record_and_only_once(void **state UNUSED)
{
    turn_awhile();
    assert_false(authority_is_ready(authority));
    lead();
    assert_int_equal(changes, 1);
    assert_in_range(tls_identity_expiry(authority_identity(authority)) - clock_wall(), 71 * HOUR,
                    73 * HOUR);

    char *name = xasprintf("server.east.peering.%s", authority_trust_domain(authority));
    struct tls_roots *roots = tls_roots_ref(authority_trusted(authority));
    stop();
    start("renamed");
    lead();
    turn_awhile();
    assert_int_equal(memory_disk_commits(disk), 1);
    assert_string_equal(authority_server_name(authority), name);
    assert_true(is_verified_by(roots));
    tls_roots_unref(roots);
    free(name);
}

static void a_failed_first_write_is_tried_again(void **state UNUSED)
{
    memory_disk_set_failing(disk, true);
    authority_set_leader(authority, true);
    turn_awhile();
    assert_false(authority_is_ready(authority));
    memory_disk_set_failing(disk, false);
    TURN_UNTIL(authority_is_ready(authority));
}

static void only_a_member_leaf_of_our_root_proves_membership(void **state UNUSED)
{
    struct tls_identity *member = authority_member_identity(authority, "7");
    struct test_root foreign;

    lead();
    assert_member(member, "7");
    assert_member(authority_identity(authority), "nobody");
    assert_member(NULL, "nobody");

    test_root_init(&foreign);
    char *uri = xasprintf("spiffe://%s/member/7", authority_trust_domain(authority));
    const struct tls_issuer forger = {
        .root_pem = foreign.pem, .key_pem = foreign.key, .uri = uri, .leaf_lifetime_ms = HOUR
    };
    assert_true(tls_identity_issue(foreign.identity, &forger, &err));
    assert_member(foreign.identity, "nobody");
    test_root_fini(&foreign);
    free(uri);

    rotate(0);
    TURN_UNTIL(root_count() == 1);
    assert_member(member, "7");
}

static void a_rotation_waits_for_peers_across_a_restart(void **state UNUSED)
{
    lead();
    struct tls_roots *old = tls_roots_ref(authority_trusted(authority));
    authority_roots_acknowledged(authority); /* Too early to count. */
    rotate(HOUR);
    stop();
    start("east");
    lead();
    turn_awhile();
    assert_true(authority_awaits_peers(authority));

    size_t count;
    struct tls_roots *next = tls_roots_parse(authority_roots(authority, &count) + 1, 1, &err);
    assert_int_equal(count, 2);
    assert_false(is_verified_by(next));

    authority_roots_acknowledged(authority);
    TURN_UNTIL(!authority_awaits_peers(authority));
    assert_int_equal(root_count(), 1);
    assert_true(is_verified_by(next));
    assert_true(is_verified_by(old));

    rotate(HOUR); /* The acknowledgement was for the last root, not for this one. */
    turn_awhile();
    assert_true(authority_awaits_peers(authority));
    tls_roots_unref(old);
    tls_roots_unref(next);
}

static void repeating_a_rotation_only_shortens_it(void **state UNUSED)
{
    lead();
    rotate(HOUR);
    int64_t deadline = authority_rotation_deadline(authority);
    rotate(DAY);
    assert_int_equal(authority_rotation_deadline(authority), deadline);
    rotate(10);
    TURN_UNTIL(!authority_awaits_peers(authority));
}

static void the_first_root_still_verifies_after_several_rotations(void **state UNUSED)
{
    lead();
    struct tls_roots *first = tls_roots_ref(authority_trusted(authority));
    for (int i = 0; i < 3; i++) {
        rotate(0);
        TURN_UNTIL(root_count() == 1);
    }
    assert_true(is_verified_by(first));
    tls_roots_unref(first);
}

static void a_cross_certificate_is_dropped_after_30_days(void **state UNUSED)
{
    struct arena arena = { 0 };
    Authority__Record *record = authority_record_new(&arena, "east");

    record = authority_record_rotate(&arena, record, NEVER);
    record = authority_record_advance(&arena, record, true, &err);
    assert_in_range(record->crosses[0]->expires_at_ms - clock_wall(), 30 * DAY - MINUTE, 30 * DAY);
    assert_false(authority_record_is_due(record));

    record->crosses[0]->expires_at_ms = clock_wall();
    assert_true(authority_record_is_due(record));
    record = authority_record_advance(&arena, record, false, &err);
    assert_int_equal(record->n_crosses, 0);
    arena_fini(&arena);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_a_leader_makes_the_record_and_only_once),
        TEST(a_failed_first_write_is_tried_again),
        TEST(only_a_member_leaf_of_our_root_proves_membership),
        TEST(a_rotation_waits_for_peers_across_a_restart),
        TEST(repeating_a_rotation_only_shortens_it),
        TEST(the_first_root_still_verifies_after_several_rotations),
        TEST(a_cross_certificate_is_dropped_after_30_days),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
