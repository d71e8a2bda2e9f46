#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "api/views.h"
#include "base/json.h"
#include "catalog/pairs.h"
#include "support/catalog_rig.h"

#define AWKWARD "a \"b\" \\ \n\x01 z\xc3\xbcrich {["

enum wan {
    NO_WAN,
    NODE_WAN,
    SERVICE_WAN
};

/* Imports an instance with every field set, and with a check if `status` is given. */
static const struct instance *import_full(struct rig *rig, enum wan wan, const char *status)
{
    struct arena arena = { 0 };
    char *tags[] = { AWKWARD, "" };
    Wire__Node node = sample_node("far-1");
    Wire__Service service = sample_service("web", "web-1");
    Wire__Check check = sample_check("overall", "web-1", status), *checks[] = { &check };
    Wire__Endpoint endpoint = { PROTOBUF_C_MESSAGE_INIT(&wire__endpoint__descriptor), "192.0.2.200",
                                443 };
    Wire__TaggedAddress tagged = WIRE__TAGGED_ADDRESS__INIT, *addresses[] = { &tagged };
    Wire__Locality locality = WIRE__LOCALITY__INIT;
    Wire__Proxy proxy = WIRE__PROXY__INIT;
    Wire__PeerMeta peer_meta = WIRE__PEER_META__INIT;
    Wire__Connect connect = WIRE__CONNECT__INIT;
    Wire__NamedPort port = WIRE__NAMED_PORT__INIT, *ports[] = { &port };
    Wire__Entry entry = WIRE__ENTRY__INIT;

    pairs_set(&arena, &node.meta, &node.n_meta, AWKWARD, AWKWARD);
    pairs_set(&arena, &node.tagged_addresses, &node.n_tagged_addresses,
              wan >= NODE_WAN ? "wan" : "lan", "192.0.2.100");
    pairs_set(&arena, &service.meta, &service.n_meta, "", "");
    tagged.key = wan == SERVICE_WAN ? "wan" : "lan";
    tagged.value = &endpoint;
    proxy.destination_id = proxy.destination_name = service.kind = service.socket_path = "x";
    connect.native = true;
    connect.peer_meta = &peer_meta;
    node.locality = service.locality = &locality;
    service.address = "192.0.2.5";
    service.port = -80;
    service.ports = ports;
    service.n_ports = 1;
    service.tags = tags;
    service.n_tags = ARRAY_LEN(tags);
    service.tagged_addresses = addresses;
    service.n_tagged_addresses = 1;
    service.proxy = &proxy;
    service.connect = &connect;
    entry.node = &node;
    entry.service = &service;
    entry.checks = checks;
    entry.n_checks = status != NULL;
    rig_import_entry(rig, "west", &entry);
    arena_fini(&arena);
    return map_first(&catalog_service(rig->catalog, "west", "web")->instances);
}

static void expect_shape(json_t *value, json_t *shape)
{
    json_t *of_any_key = json_object_get(shape, "*"), *child;
    const char *key;
    size_t i;

    assert_true(json_is_boolean(shape) ? json_is_boolean(value)
                                       : json_typeof(value) == json_typeof(shape));
    if (of_any_key == NULL)
        assert_int_equal(json_object_size(value), json_object_size(shape));
    json_object_foreach(value, key, child) {
        json_t *child_shape = of_any_key ? of_any_key : json_object_get(shape, key);

        if (child_shape == NULL)
            fail_msg("the shape lacks %s", key);
        else
            expect_shape(child, child_shape);
    }
    json_array_foreach(value, i, child)
        expect_shape(child, json_array_get(shape, 0));
}

static json_t *view_of(write_fn *write, const struct instance *instance)
{
    const struct row_group group = row_group_of(instance->service->source, instance->service->key);
    const struct row row = row_of_instance(&group, instance);
    struct shown_row shown;

    show_row(&shown, &row);
    return written_tree(write, &shown);
}

static void expect_view(write_fn *write, const struct instance *instance, const char *shape_text)
{
    json_t *view = view_of(write, instance), *shape = json_loads(shape_text, 0, NULL);

    expect_shape(view, shape);
    json_decref(view);
    json_decref(shape);
}

static void views_and_shapes_agree(void **state)
{
    const struct instance *instance = import_full(*state, NO_WAN, "passing");
    json_t *service = view_of(write_service, instance);

    expect_view(write_health_entry, instance, health_entry_shape);
    expect_view(write_catalog_entry, instance, catalog_entry_shape);
    expect_view(write_node, instance, node_shape);
    assert_string_equal(json_string_value(json_array_get(json_object_get(service, "Tags"), 0)),
                        AWKWARD);
    json_decref(service);
}

static void expect_addresses(const struct instance *instance, const char *of_node,
                             const char *of_service, int port)
{
    json_t *view = view_of(write_catalog_entry, instance);

    assert_string_equal(json_string_value(json_object_get(view, "Address")), of_node);
    assert_string_equal(json_string_value(json_object_get(view, "ServiceAddress")), of_service);
    assert_int_equal(json_integer_value(json_object_get(view, "ServicePort")), port);
    json_decref(view);
}

static void wan_addresses_are_the_services_or_else_the_nodes(void **state)
{
    struct rig *rig = *state;

    expect_addresses(import_full(rig, SERVICE_WAN, NULL), "192.0.2.1", "192.0.2.5", -80);
    catalog_configure_peer(rig->catalog, "west",
                           &(struct source_settings){ .use_wan_addresses = true });
    expect_addresses(import_full(rig, SERVICE_WAN, NULL), "192.0.2.100", "192.0.2.200", 443);
    expect_addresses(import_full(rig, NODE_WAN, NULL), "192.0.2.100", "192.0.2.100", -80);
    expect_addresses(import_full(rig, NO_WAN, NULL), "192.0.2.1", "192.0.2.5", -80);
}

static void expect_one_check(const struct instance *instance, const char *status)
{
    json_t *entry = view_of(write_health_entry, instance);
    const json_t *checks = json_object_get(entry, "Checks");

    assert_int_equal(json_array_size(checks), 1);
    assert_string_equal(json_string_value(json_object_get(json_array_get(checks, 0), "Status")),
                        status);
    json_decref(entry);
}

static void a_stale_import_fails_a_check_even_if_it_had_none(void **state)
{
    struct rig *rig = *state;

    expect_one_check(import_full(rig, NO_WAN, "passing"), "passing");
    catalog_configure_peer(rig->catalog, "west", &(struct source_settings){ .stale = true });
    expect_one_check(import_full(rig, NO_WAN, "passing"), "critical");
    expect_one_check(import_full(rig, NO_WAN, NULL), "critical");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(views_and_shapes_agree),
        RIGGED(wan_addresses_are_the_services_or_else_the_nodes),
        RIGGED(a_stale_import_fails_a_check_even_if_it_had_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
