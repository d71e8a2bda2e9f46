/* The input as a name and as a query. Every reply must be well formed, and fit. */
#include <assert.h>
#include <event2/event.h>

#include "../unit/support/memory_store.h"
#include "base/loop.h"
#include "catalog/write.h"
#include "dns/answer.h"
#include "dns/index.h"
#include "fuzz.h"

#define INSTANCES 120

static struct dns_index *dns_index;

static bool fill(void *arg, struct batch *batch, struct error *err)
{
    static char *const odd_addresses[] = { "", "2001:db8::1", "host.invalid", "no..name",
                                           "web.service.consul" };
    Wire__Node node = WIRE__NODE__INIT;
    Wire__Service service = WIRE__SERVICE__INIT;
    const struct registration registration = { .node = &node, .service = &service };

    node.name = "host";
    node.address = "192.0.2.1";
    service.name = "web";
    service.tags = (char *[]){ "v1.2" };
    for (size_t i = 0; i < INSTANCES; i++) {
        service.id = arena_printf(batch_arena(batch), "192.0.2.%zu", i);
        service.address = i < ARRAY_LEN(odd_addresses) ? odd_addresses[i] : service.id;
        service.n_tags = i % 2;
        if (!catalog_register(arg, batch, &registration, err))
            return false;
    }
    return true;
}

static void on_filled(void *arg UNUSED, const struct error *err)
{
    assert(err == NULL);
}

static struct catalog *filled_catalog(void)
{
    static const struct write_ops ops = { fill, on_filled };
    static struct db *db;
    static struct catalog *catalog;
    struct error err;

    if (catalog != NULL)
        return catalog;
    db = db_new();
    catalog = catalog_new(db);
    dns_index = dns_index_new(catalog);
    if (!db_open(db, memory_store_new(NULL), &err))
        abort();
    db_submit(db, (struct scope){ 0 }, &ops, catalog);
    while (catalog_service(catalog, NULL, "web") == NULL)
        event_base_loop(loop_base(), EVLOOP_ONCE);
    return catalog;
}

static void ask(const struct dns_zone *zone, struct bytes query, bool over_tcp)
{
    struct buffer reply = { 0 };
    ldns_pkt *parsed = NULL;

    dns_zone_respond(zone, query, over_tcp, &reply);
    if (reply.len > 0) {
        ldns_status status = ldns_wire2pkt(&parsed, reply.data, reply.len);

        assert(status == LDNS_STATUS_OK && ldns_pkt_id(parsed) == LDNS_ID_WIRE(query.data));
        assert(over_tcp || ldns_pkt_edns(parsed) || reply.len <= 512);
    }
    ldns_pkt_free(parsed);
    buffer_fini(&reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct catalog *catalog = filled_catalog();
    const struct dns_zone zone = {
        .catalog = catalog,
        .index = dns_index,
        .domain = "consul",
        .datacenter = "east",
        .node = "host",
    };
    struct dns_name name;

    dns_name_parse(bytes_of(data, size), zone.domain, &name);
    ask(&zone, bytes_of(data, size), false);
    ask(&zone, bytes_of(data, size), true);
    return 0;
}
