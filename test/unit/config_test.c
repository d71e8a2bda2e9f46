#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/pb.h"
#include "catalog/pairs.h"
#include "config/config.h"

static struct config config;
static struct error err;

static int forget(void **state UNUSED)
{
    config_fini(&config);
    return 0;
}

/* `text` has ' for ", to spare the escapes. */
static bool parse(const char *name, const char *text)
{
    char *quoted = arena_strdup(&config.arena, text);

    for (char *quote = quoted; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    return config_parse(&config, name, bytes_of_string(quoted), &err);
}

static void load(const char *text)
{
    config_fini(&config);
    if (!parse("f", text))
        fail_msg("%s", err.text);
}

static void assert_refused(const char *text, const char *beginning)
{
    config_fini(&config);
    assert_false(parse("f", text));
    err.text[strlen(beginning)] = '\0';
    assert_string_equal(err.text, beginning);
}

static struct buffer pack_only_service(const char *text)
{
    struct buffer packed = { 0 };

    load(text);
    assert_int_equal(config.services.count, 1);
    assert_int_equal(config.definitions[0].check_count, 1);
    pb_pack(&packed, config.definitions[0].service);
    pb_pack(&packed, config.definitions[0].checks[0]);
    return packed;
}

static void every_form_gives_the_same_service(void **state UNUSED)
{
    static const char *const forms[] = {
        "{'service': {'name': 'web', 'port': 80, 'meta': {'v': '2'}, 'check': {'ttl': '90s'}}}",
        "{'services': [{'name': 'web', 'port': '80', 'meta': {'v': 2}, 'checks': [{'ttl': "
        "'1m30s'}]}]}",
        "{'Name': 'web', 'Port': 80.0, 'Meta': {'v': '2'}, 'Tags': null, 'Check': {'TTL': "
        "90000000000}}",
        "[{'Service': 'web', 'ID': 'web', 'Port': 80, 'Meta': [{'v': '2'}], 'Check': {},"
        "  'Checks': [{'TTL': '90.0s', 'HTTP': '', 'Interval': '', 'Args': null}]}]",
        "service { name = 'web' port = 80 meta { v = 2 } check { ttl = '90s' } }",
        "log_level = 'info' services = [{ NAME = 'web', Port = 80, meta = { 'v' = '2' },"
        "  checks = { t_t_l = '90s' }, namespace = 'default', token = 'x' }] ports { dns = 53 }",
        "service 'web' { port = 80 meta { v = '2' } checks { ttl = '90s' } connect { "
        "sidecar_service {} } }",
    };
    struct buffer first = pack_only_service(forms[0]);

    for (size_t i = 1; i < ARRAY_LEN(forms); i++) {
        struct buffer other = pack_only_service(forms[i]);

        assert_true(bytes_equal(buffer_bytes(&first), buffer_bytes(&other)));
        buffer_fini(&other);
    }
    buffer_fini(&first);
}

static void a_service_keeps_its_fields(void **state UNUSED)
{
    load("service { name = 'web' id = 'a/b' address = '192.0.2.5' port = 65535 tags = ['z', 'a']"
         " meta { b = 'x' Under_Score = true } weights { passing = 7 } enable_tag_override = true"
         " tagged_addresses { wan { address = '192.0.2.7' port = 443 } lan { port = 1 } } }");
    const Wire__Service *service = config.definitions[0].service;

    assert_string_equal(service->id, "a/b");
    assert_string_equal(service->address, "192.0.2.5");
    assert_int_equal(service->port, 65535);
    assert_string_equal(service->tags[0], "z");
    assert_string_equal(pairs_get(service->meta, service->n_meta, "Under_Score"), "true");
    assert_int_equal(service->weights->passing, 7);
    assert_int_equal(service->weights->warning, 1);
    assert_true(service->enable_tag_override);
    assert_string_equal(service->tagged_addresses[1]->key, "wan");
    assert_int_equal(service->tagged_addresses[1]->value->port, 443);
}

static void checks_get_their_ids_and_defaults(void **state UNUSED)
{
    load("service { name = 'one' check { tcp = ':22' interval = '5s' failures_before_critical = 3 "
         "} }"
         "service { name = 'many' check { ttl = '1s' } checks = [{ id = 'mine' ttl = '1s' },"
         " { http = 'https://localhost/' interval = '1s' header { X = ['1', '2'] } }] }");
    const Stored__Check *lone = config.definitions[0].checks[0];
    Stored__Check *const *many = config.definitions[1].checks;

    assert_string_equal(lone->check->id, "service:one");
    assert_string_equal(lone->probe->target, "localhost:22");
    assert_int_equal(lone->probe->timeout_ms, 10000);
    assert_int_equal(lone->probe->failures_before_warning, 3);
    assert_string_equal(many[0]->check->id, "service:many:1");
    assert_string_equal(many[1]->check->id, "mine");
    assert_string_equal(many[2]->check->id, "service:many:3");
    assert_string_equal(many[2]->check->service_id, "many");
    assert_string_equal(many[2]->probe->method, "GET");
    assert_int_equal(many[2]->probe->n_headers, 2);
}

static void a_bad_service_is_refused_with_line_and_key(void **state UNUSED)
{
    assert_refused("service {\n name = 'a'\n prot = 1\n}", "f:3: unknown key \"prot\"");
    assert_refused("{'service': {\n'name': 'a',\n'prot': true}}", "f:3: unknown key \"prot\"");
    assert_refused("\nservice {\n port = 1\n}", "f:2: the service has no name");
    assert_refused("service { name = 'a'\n port = 65536 }", "f:2: \"port\" must be a whole number");
    assert_refused("service { name = 'a'\n port = -1 }", "f:2: \"port\" must be a whole number");
    assert_refused("service { name = 'a'\n Name = 'b' }", "f:2: \"Name\" is given twice");
    assert_refused("service { name = 'a' meta {\n v = 1.10 } }", "f:2: \"v\" must be text");
    assert_refused("service { name = 'a' meta {\n consul-x = '' } }", "f:2: the metadata key");
    assert_refused("service { name = 'a'\n namespace = 'n' }", "f:2: \"namespace\" can only be");
    assert_refused("service { name = 'a'\n address = '0.0.0.0' }", "f:2: nobody can reach");
    assert_refused("service { name = 'a' }\nservice { name = 'a' }", "f:2: the service at f:1");
    assert_refused("\nservice = 'web'", "f:2: \"service\" must be an object");
}

static void a_bad_check_is_refused_with_line_and_key(void **state UNUSED)
{
    assert_refused("check { name = 'a'\n args = ['true'] }", "f:2: \"args\": script checks");
    assert_refused("check { name = 'a'\n udp = 'localhost:1' }", "f:2: \"udp\": UDP checks");
    assert_refused("\ncheck { name = 'a' }", "f:2: the check needs one of");
    assert_refused("\ncheck { name = 'a' tcp = ':1' }", "f:2: the tcp check needs \"interval\"");
    assert_refused("check { name = 'a' ttl = '1s'\n tcp = ':1' }", "f:2: a check cannot be both");
    assert_refused("check { name = 'a'\n ttl = '1 day' }", "f:2: \"ttl\": \"1 day\" is not");
    assert_refused("check { name = 'a' interval = '1s'\n http = 'localhost' }", "f:2: \"http\"");
    assert_refused("check { name = 'a' interval = '1s'\n tcp = 'localhost' }", "f:2: \"tcp\"");
    assert_refused("check { name = 'a' ttl = '1s'\n status = 'ok' }", "f:2: \"status\" must be");
    assert_refused("check { name = 'a' interval = '1s' http = 'http://localhost'"
                   " header {\n X = 'a\\r\\nY: b' } }",
                   "f:2: the header \"X\"");
}

static void a_slip_is_told_from_a_foreign_key(void **state UNUSED)
{
    assert_refused("sevrice {}", "f:1: unknown key \"sevrice\"; did you mean \"service\"?");
    assert_refused("servce {}", "f:1: unknown key \"servce\"; did you");
    assert_refused("Servicex {}", "f:1: unknown key \"Servicex\"; did you");
    assert_refused("checkk {}", "f:1: unknown key \"checkk\"; did you");
    load("server = true  tls {}  watches = []  check_update_interval = '1s'");
    assert_int_equal(config.settings.count, 4);
}

static bool parse_meta(int pairs, int key_length, int value_length)
{
    struct buffer text = { 0 };

    buffer_printf(&text, "service { name = 'a' meta {");
    for (int i = 0; i < pairs; i++)
        buffer_printf(&text, "'%0*d' = '%0*d' ", key_length, i, value_length, 0);
    buffer_printf(&text, "} }");
    config_fini(&config);

    bool ok = parse("f", (const char *)text.data);
    buffer_fini(&text);
    return ok;
}

static void metadata_is_limited(void **state UNUSED)
{
    assert_true(parse_meta(64, 128, 512));
    assert_false(parse_meta(65, 128, 512));
    assert_false(parse_meta(64, 129, 512));
    assert_false(parse_meta(64, 128, 513));
}

static void entries_of_several_files_add_up(void **state UNUSED)
{
    load("Kind = 'exported-services' Name = 'default' ModifyIndex = 9 Services = [{ Name = 'web'"
         " Consumers = [{ Peer = 'west' }, { PeerName = 'edge-*' }] }]");
    assert_true(parse("g", "config_entries { bootstrap { kind = 'proxy-defaults' } bootstrap {"
                           " kind = 'exported-services' services { name = '*' from_peer = 'hq'"
                           " consumers { peer = '*' } } } }"));
    json_t *entry = exports_definition_json(config.exports);
    json_t *expected =
        json_pack("[{ss s[{ss} {ss}]} {ss ss s[{ss}]}]", "Name", "web", "Consumers", "Peer", "west",
                  "Peer", "edge-*", "Name", "*", "FromPeer", "hq", "Consumers", "Peer", "*");

    assert_true(json_equal(json_object_get(entry, "Services"), expected));
    json_decref(expected);
    json_decref(entry);
}

static void a_bad_entry_is_refused(void **state UNUSED)
{
    assert_refused("\nKind = 'service-defaults' Name = 'web'",
                   "f:2: \"Kind\" is \"service-defaults\"");
    assert_refused("Kind = 'exported-services'\nName = 'x'", "f:2: the entry's \"Name\" must be");
    assert_refused("Kind = 'exported-services' Services {\n Name = 'w*' }", "f:2: cannot export");
    assert_refused(
        "Kind = 'exported-services' Services { Name = 'w' Consumers {\n Peer = 'West' } }",
        "f:2: the consumer \"West\"");
    assert_refused(
        "Kind = 'exported-services' Services { Name = 'w'\n Consumers { Partition = 'p' } }",
        "f:2: a consumer needs \"Peer\"");
}

static void other_blocks_are_handed_on_with_their_place(void **state UNUSED)
{
    load(
        "datacenter = 'east'\ntask 'lb' {}\npeering { enabled = true }\npeering { name = 'west' }");
    assert_int_equal(config.settings.count, 1);
    assert_string_equal(config.settings.items[0].key, "datacenter");
    assert_int_equal(config.tasks.items[0].line, 2);
    assert_int_equal(config.peerings.count, 1);
    assert_int_equal(config.peerings.items[0].line, 4);
}

/* Takes `body`. */
static bool read_registration(json_t *body, struct registration_definition *definition)
{
    struct reader reader = { .arena = &config.arena, .err = &err };
    bool ok = registration_definition_read(&reader, body, definition);

    if (ok)
        definition->checks[0] = pb_copy(&config.arena, definition->checks[0]);
    json_decref(body);
    return ok;
}

static void a_registration_needs_a_node_that_its_checks_are_on(void **state UNUSED)
{
    struct registration_definition definition;

    assert_true(read_registration(
        json_pack("{ss sb s{ss}}", "node", "n", "SkipNodeUpdate", 1, "Check", "Name", "up"),
        &definition));
    assert_null(definition.service);
    assert_string_equal(definition.checks[0]->check->node, "n");
    assert_string_equal(definition.checks[0]->check->id, "up");
    assert_string_equal(definition.checks[0]->check->status, "critical");
    assert_false(read_registration(json_pack("{ss}", "Node", "n"), &definition));
    assert_non_null(strstr(err.text, "no address"));
    assert_false(read_registration(json_pack("{ss ss s{ss ss}}", "Node", "n", "Address",
                                             "192.0.2.1", "Check", "Name", "up", "Node", "other"),
                                   &definition));
    assert_non_null(strstr(err.text, "for node \"other\""));
}

static void a_small_bare_duration_is_a_slip(void **state UNUSED)
{
    assert_refused("check { name = 'a'\n ttl = 30 }",
                   "f:2: \"ttl\": a bare 30 would be nanoseconds; give it a unit, as in \"30s\"");
    assert_refused("check { name = 'a'\n ttl = '86400' }", "f:2: \"ttl\": a bare 86400");
    assert_refused("check { name = 'a' ttl = '1s'\n deregister_critical_service_after = 90 }",
                   "f:2: \"deregister_critical_service_after\": a bare 90");
    load("check { name = 'a' ttl = 30000000000 timeout = 0 }");
    assert_int_equal(config.check_definitions[0]->probe->interval_ms, 30000);
}

static void one_of_the_named_ports_is_the_default(void **state UNUSED)
{
    static const char *const forms[] = {
        "service 'a' { ports = [{ name = 'x' port = 1 }, { name = 'y' port = 2 default = true }] }",
        "service 'a' { port = 2 ports { name = 'x' port = 1 } ports { name = 'y' port = 2 } }",
        "{'Name': 'a', 'Ports': [{'Name': 'y', 'Port': 2}, {'Name': 'x', 'Port': 1}]}",
    };

    for (size_t i = 0; i < ARRAY_LEN(forms); i++) {
        load(forms[i]);
        const Wire__Service *service = config.definitions[0].service;
        assert_int_equal(service->port, 2);
        assert_int_equal(service->n_ports, 2);
        assert_int_equal(service->ports[0]->is_default + service->ports[1]->is_default, 1);
    }
    assert_refused("service 'a' {\n port = 3 ports { name = 'x' port = 1 } }", "f:2: the port 3");
    assert_refused("service 'a' {\n ports { port = 1 } }", "f:2: each of the ports needs a name");
    assert_refused("service 'a' { ports { name = 'x' port = 1 }\n ports { name = 'x' port = 2 } }",
                   "f:2: two ports are named");
    assert_refused("service 'a' { ports = [{ name = 'x' port = 1 default = true }, "
                   "{ name = 'y' port = 2 default = true }] }",
                   "f:1: only one of the ports");
}

static void a_listener_names_its_peers_in_any_form(void **state UNUSED)
{
    static const char *const peers[] = { "peer = 'hq,dr'", "peers = ['hq', 'dr']",
                                         "peer = 'hq, dr'" };

    for (size_t i = 0; i < ARRAY_LEN(peers); i++) {
        char *text =
            xasprintf("listener { listen = '127.0.0.1:5432' service = 'pg' %s }", peers[i]);

        load(text);
        free(text);
        assert_int_equal(config.listener_definitions[0]->n_peers, 2);
        assert_string_equal(config.listener_definitions[0]->peers[1], "dr");
    }
    assert_refused("listener { listen = '127.0.0.1:1' service = 'a' peer = 'p' }\n"
                   "listener { listen = '127.0.0.1:1' service = 'b' peer = 'p' }",
                   "f:2: the listener at f:1 is on 127.0.0.1:1 too");
    assert_refused("listener { listen = '127.0.0.1:1' service = 'a' peer = 'p'\n port = 80 }",
                   "f:2: a listener's port is the name");
    assert_refused("\nlistner { }", "f:2: unknown key \"listner\"; did you mean \"listener\"");
}

static void a_large_file_is_read_and_freed_in_small_steps(void **state UNUSED)
{
    enum {
        SERVICES = 1000
    };
    struct buffer text = { 0 };
    size_t steps_to_parse = 0, steps_to_free = 0;

    buffer_printf(&text, "{\"services\": [");
    for (int i = 0; i < SERVICES; i++)
        buffer_printf(&text, "{\"name\": \"web-%d\"},", i);
    buffer_printf(&text, "]}");
    config_fini(&config);
    assert_true(config_open(&config, "f", buffer_bytes(&text), &err));
    while (config_is_reading(&config)) {
        size_t before = config.services.count;

        assert_true(config_step(&config, &err));
        assert_in_range(config.services.count, before, before + 1);
        steps_to_parse += config.services.count == 0;
    }
    assert_int_equal(config.services.count, SERVICES);
    while (config_shed(&config))
        steps_to_free++;
    assert_true(steps_to_parse > SERVICES && steps_to_free > SERVICES);
    buffer_fini(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_bare_duration_is_a_slip),
        cmocka_unit_test(one_of_the_named_ports_is_the_default),
        cmocka_unit_test(a_listener_names_its_peers_in_any_form),
        cmocka_unit_test(a_large_file_is_read_and_freed_in_small_steps),
        cmocka_unit_test(every_form_gives_the_same_service),
        cmocka_unit_test(a_service_keeps_its_fields),
        cmocka_unit_test(checks_get_their_ids_and_defaults),
        cmocka_unit_test(a_bad_service_is_refused_with_line_and_key),
        cmocka_unit_test(a_bad_check_is_refused_with_line_and_key),
        cmocka_unit_test(a_slip_is_told_from_a_foreign_key),
        cmocka_unit_test(metadata_is_limited),
        cmocka_unit_test(entries_of_several_files_add_up),
        cmocka_unit_test(a_bad_entry_is_refused),
        cmocka_unit_test(other_blocks_are_handed_on_with_their_place),
        cmocka_unit_test(a_registration_needs_a_node_that_its_checks_are_on),
    };

    return cmocka_run_group_tests(tests, NULL, forget);
}
