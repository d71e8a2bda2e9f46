/* An answer about a large service looks at about as many instances as it holds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>

#include "dns/index.h"
#include "dns/reply.h"
#include "dns/zone.h"
#include "support/catalog_rig.h"

#define MANY 5000
#define PLAIN_UDP_RECORDS 32 /* No more fit in 512 bytes. */

struct instances {
    struct rig *rig;
    const char *id;
    size_t from, to;
    const char *address; /* NULL for one of its own, in 2001:db8::/32. */
    char *tag, *status;
};

static struct dns_zone zone = { .domain = "consul", .datacenter = "east", .node = "host" };

static int set_up(void **state)
{
    rig_setup(state);
    zone.catalog = ((struct rig *)*state)->catalog;
    zone.index = dns_index_new(((struct rig *)*state)->catalog);
    return 0;
}

static int tear_down(void **state)
{
    rig_teardown(state);
    dns_index_free(zone.index);
    return 0;
}

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    struct instances *wanted = arg;
    struct arena *arena = batch_arena(batch);
    const Wire__Node node = sample_node("host");

    for (size_t i = wanted->from; i < wanted->to; i++) {
        char *id = arena_printf(arena, "%s-%zu", wanted->id, i);
        Wire__Service service = sample_service("web", id);
        Wire__Check check = sample_check(id, id, wanted->status ? wanted->status : "passing");
        Stored__Check stored = STORED__CHECK__INIT, *checks[] = { &stored };

        stored.check = &check;
        service.address = wanted->address != NULL ? (char *)wanted->address
                                                  : arena_printf(arena, "2001:db8::%zx", i + 1);
        service.tags = &wanted->tag;
        service.n_tags = wanted->tag != NULL;
        if (!catalog_register(
                wanted->rig->catalog, batch,
                &(struct registration){
                    .node = &node, .service = &service, .checks = checks, .check_count = 1 },
                err))
            return false;
    }
    return true;
}

static void put(struct instances wanted)
{
    assert_true(rig_write(wanted.rig, prepare, &wanted));
}

/* The number of records, or -1 for NXDOMAIN. */
static int ask(const char *name, ldns_rr_type type, bool over_tcp, uint64_t most_draws)
{
    uint64_t draws = dns_index_draws(zone.index);
    struct buffer wire = { 0 };
    ldns_pkt *query, *reply;
    uint8_t *bytes;
    size_t len;

    assert_int_equal(ldns_pkt_query_new_frm_str(&query, name, type, LDNS_RR_CLASS_IN, 0), 0);
    assert_int_equal(ldns_pkt2wire(&bytes, query, &len), 0);
    dns_zone_respond(&zone, bytes_of(bytes, len), over_tcp, &wire);
    assert_int_equal(ldns_wire2pkt(&reply, wire.data, wire.len), 0);
    assert_in_range(dns_index_draws(zone.index) - draws, 0, most_draws);

    int count = ldns_pkt_get_rcode(reply) == LDNS_RCODE_NXDOMAIN ? -1 : ldns_pkt_ancount(reply);
    ldns_pkt_free(reply);
    ldns_pkt_free(query);
    buffer_fini(&wire);
    free(bytes);
    return count;
}

static void other_types_and_tags_cost_nothing(void **state)
{
    put((struct instances){ *state, "six", .to = MANY, .tag = "Common" });
    assert_int_equal(ask("web.service.consul", LDNS_RR_TYPE_A, false, 3), 0);
    assert_int_equal(ask("web.service.consul", LDNS_RR_TYPE_TXT, false, 1), 0);
    assert_int_equal(ask("other.web.service.consul", LDNS_RR_TYPE_AAAA, false, 0), -1);
    assert_in_range(ask("common.web.service.consul", LDNS_RR_TYPE_AAAA, false, PLAIN_UDP_RECORDS),
                    10, PLAIN_UDP_RECORDS);
    assert_in_range(ask("web.service.consul", LDNS_RR_TYPE_SRV, false, PLAIN_UDP_RECORDS), 1,
                    PLAIN_UDP_RECORDS);

    put((struct instances){ *state, "four", .to = 1, .address = "192.0.2.1", .tag = "rare" });
    assert_int_equal(ask("web.service.consul", LDNS_RR_TYPE_A, false, 2), 1);
    assert_int_equal(ask("rare.web.service.consul", LDNS_RR_TYPE_SRV, false, 2), 1);
}

static void critical_instances_and_shared_addresses_cost_nothing(void **state)
{
    put((struct instances){ *state, "web", .to = MANY, .address = "192.0.2.1" });
    assert_int_equal(ask("web.service.consul", LDNS_RR_TYPE_A, false, 2), 1);
    put((struct instances){ *state, "web", .to = MANY, .status = "critical" });
    assert_int_equal(ask("web.service.consul", LDNS_RR_TYPE_AAAA, false, 0), -1);
    put((struct instances){ *state, "web", .from = 7, .to = 9 });
    assert_int_equal(ask("web.service.consul", LDNS_RR_TYPE_AAAA, false, 3), 2);
}

static void no_instance_is_lost_as_a_service_grows_and_shrinks(void **state)
{
    char id[32];

    for (size_t count = 1; count <= 130; count++) {
        put((struct instances){ *state, "web", .from = count - 1, .to = count });
        put((struct instances){ *state, "web", .from = count / 2, .to = count / 2 + 1,
                                .tag = "x" });
        assert_int_equal(ask("web.service.consul", LDNS_RR_TYPE_AAAA, true, 2 * count), count);
    }
    for (int left = 129; left >= 0; left--) {
        snprintf(id, sizeof(id), "web-%d", left * 7 % 130);
        rig_remove(*state, "host", id);
        assert_int_equal(ask("web.service.consul", LDNS_RR_TYPE_AAAA, true, 130), left ? left : -1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(other_types_and_tags_cost_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(critical_instances_and_shared_addresses_cost_nothing,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(no_instance_is_lost_as_a_service_grows_and_shrinks, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
