/* Four gateways under seeded changes and faults. Nothing that is not exported may ever be sent, and
 * once it is calm every import must equal its export. SEED and RUNS choose the runs, and SIM_LOG=1
 * shows what happened in them. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/log.h"
#include "base/text.h"
#include "catalog/imports.h"
#include "catalog/pairs.h"
#include "peerstream/export/entry.h"
#include "peerstream/message.h"
#include "world/site.h"

#define SITES 4
#define STEPS 250
#define CALM (3 * MINUTE)

static const char *const services[] = { "api", "db", "web", "web2", "vault" };

/* What the operators have done. The lower site accepts. */
static struct relation {
    enum {
        APART,
        PAIRED,
        DELETED
    } standing;
    bool draft;
} relations[SITES][SITES];
static bool web_only[SITES][SITES]; /* By importer and exporter. */
static struct map unanswered;       /* Nonces, by call, sender and resource. */

static uint64_t roll(uint64_t bound)
{
    return random_below(bound);
}

#define PICK(array) ((array)[roll(ARRAY_LEN(array))])

static struct relation *relation_of(int a, int b)
{
    return &relations[MIN(a, b)][MAX(a, b)];
}

/* The rules, written again as plainly as can be. */

static bool grants(const struct site *site, const char *origin, const char *service,
                   const char *peer)
{
    const Stored__Exports *exports = catalog_exports(site->catalog);

    for (size_t i = 0; i < exports->n_exports; i++) {
        const Stored__Export *export = exports->exports[i];

        for (size_t j = 0; j < export->n_consumers; j++) {
            if (streq(export->from_peer, origin) && !streq(origin, peer) &&
                pattern_matches(export->name, service) &&
                pattern_matches(export->consumers[j], peer))
                return true;
        }
    }
    return false;
}

static const char *origin_of(const struct instance *instance)
{
    const Wire__Service *service = instance_service(instance);

    return pairs_get(service->meta, service->n_meta, ORIGIN_META_KEY);
}

static bool has_a_hop_left(const struct service *service)
{
    const struct instance *instance;

    MAP_FOREACH(&service->instances, instance) {
        if (origin_of(instance) == NULL)
            return true;
    }
    return false;
}

static const struct service *exported(const struct site *site, const char *name, const char *peer)
{
    const struct service *service = catalog_service(site->catalog, NULL, name);

    if (service != NULL && grants(site, "", name, peer))
        return service;
    for (int origin = 0; origin < SITES; origin++) {
        service = catalog_service(site->catalog, sites[origin].name, name);
        if (service != NULL && has_a_hop_left(service) &&
            grants(site, sites[origin].name, name, peer))
            return service;
    }
    return NULL;
}

/* What must hold of every message. */

static void check_response(int from, int to, unsigned call, const Wire__Response *response)
{
    struct arena arena = { 0 };
    char *name =
        arena_printf(&arena, "%.*s", (int)response->resource_id.len, response->resource_id.data);
    char *key = arena_printf(&arena, "%u/%d/%s", call, from, name);
    const char *awaited = map_get(&unanswered, key);
    const Rpc__Any *resource = response->resource;
    struct bytes entry;

    if (awaited == NULL)
        map_put(&unanswered, key, xstrdup(response->nonce));
    else /* Only the parts of one change share a nonce. */
        assert_string_equal(awaited, response->nonce);

    if (resource != NULL && (wan_between(from, to)->plain || relation_of(from, to)->draft))
        assert_string_equal(resource->type_url, response->resource_url);
    /* A change in parts is judged as it begins, and goes on even if the export ends. */
    if (awaited == NULL && resource != NULL &&
        resource_type_of(response->resource_url) == RESOURCE_SERVICE &&
        (streq(resource->type_url, URL_CHANGE_PART) ||
         pb_find(pb_bytes(resource->value), 1, &entry)))
        assert_non_null(exported(&sites[from], name, sites[to].name));
    arena_fini(&arena);
}

static void note_answer(int to, unsigned call, const Wire__Request *request)
{
    char *prefix = xasprintf("%u/%d/", call, to), *nonce;

    MAP_FOREACH(&unanswered, nonce) {
        if (text_has_prefix(MAP_KEY(nonce), prefix) && streq(nonce, request->nonce))
            free(map_remove(&unanswered, MAP_KEY(nonce)));
    }
    free(prefix);
}

static void tap(int from, int to, unsigned call, struct bytes data)
{
    enum dialect dialect = relation_of(from, to)->draft ? DIALECT_DRAFT : DIALECT_RELEASED;
    struct arena arena = { 0 };
    struct error err;
    const Wire__Message *message = message_decode(&arena, dialect, data, &err);

    assert_non_null(message);
    if (wan_between(from, to)->plain)
        assert_in_range(message->body_case, WIRE__MESSAGE__BODY_OPEN,
                        WIRE__MESSAGE__BODY_HEARTBEAT);
    if (message->body_case == WIRE__MESSAGE__BODY_RESPONSE)
        check_response(from, to, call, message->response);
    if (message->body_case == WIRE__MESSAGE__BODY_REQUEST)
        note_answer(to, call, message->request);
    arena_fini(&arena);
}

/* What happens. */

static void change_instance(struct site *site, struct site *other UNUSED)
{
    char node[16], id[16];
    const char *service = PICK(services);

    snprintf(node, sizeof(node), "node-%d", (int)roll(2));
    /* Now and then an ID moves to another service. */
    snprintf(id, sizeof(id), "%s-%d", roll(10) ? service : "any", (int)roll(6));
    if (roll(4) == 0)
        site_deregister(site, node, id);
    else
        site_register(site, service, node, id, (enum health)roll(3),
                      streq(service, "db") ? 30 * KIB : roll(2) * 512);
}

static void change_exports(struct site *site, struct site *other)
{
    struct buffer text = { 0 };

    buffer_printf(&text, "%s", "");
    for (uint64_t n = roll(6); n > 0; n--) {
        const char *consumers[] = { "*", "s*", other->name, sites[roll(SITES)].name };
        bool relayed = roll(3) == 0;

        buffer_printf(&text, "%s%s%s:%s ", roll(3) ? PICK(services) : "*", relayed ? "@" : "",
                      relayed ? sites[roll(SITES)].name : "", PICK(consumers));
    }
    log_debug("%s exports %s", site->name, (char *)text.data);
    site_export(site, (char *)text.data);
    buffer_fini(&text);
}

static void change_weather(struct site *site, struct site *other)
{
    static const size_t windows[] = { 7, 100, 4 * KIB, MIB, MIB };
    struct wan *wan = wan_between(site->host, other->host);

    wan->delay = 20 + (int64_t)roll(300);
    wan->window = PICK(windows);
    wan->blocked = roll(5) == 0;
    memory_disk_set_delay(site->disk, roll(3) ? 0 : (int64_t)roll(400));
}

static void cut_link(struct site *site, struct site *other)
{
    network_cut(site->host, other->host, (enum cut)roll(3));
}

static void restart(struct site *site, struct site *other UNUSED)
{
    site_stop(site, roll(2));
    time_pass((int64_t)roll(20 * SECOND));
    site_start(site);
}

static void fail_disk(struct site *site, struct site *other)
{
    memory_disk_set_failing(site->disk, true);
    for (int i = 0; i < 3; i++)
        change_instance(other, site);
    time_pass((int64_t)roll(5 * SECOND));
    memory_disk_set_failing(site->disk, false);
}

static void filter_imports(struct site *site, struct site *other)
{
    bool only = roll(2);

    if (site_update(site, other->name, only ? "\"Import\": [\"web*\"]" : "\"Import\": [\"*\"]"))
        web_only[site->host][other->host] = only;
}

static bool prepare_rollback(void *arg, struct batch *batch, struct error *err UNUSED)
{
    struct site *const *pair = arg;
    const struct service *service =
        catalog_service(pair[0]->catalog, pair[1]->name, PICK(services));

    if (service != NULL)
        import_remove(batch, map_first(&service->instances));
    peerstream_stage_resync(batch);
    return true;
}

static void restore(struct site *site, struct site *other)
{
    site_write(site, prepare_rollback, (struct site *[]){ site, other });
}

static void unpair(struct site *site, struct site *other)
{
    struct relation *relation = relation_of(site->host, other->host);

    if (relation->standing == PAIRED && site_delete(site, other->name))
        relation->standing = DELETED;
}

static void pair(struct site *site, struct site *other)
{
    struct site *acceptor = MIN(site, other), *dialer = MAX(site, other);
    struct relation *relation = relation_of(site->host, other->host);

    if (relation->standing == PAIRED && roll(2)) {
        sites_pair(acceptor, dialer, relation->draft); /* If it fails, the old secret holds. */
        return;
    }
    if (relation->standing == PAIRED) {
        free(site_token(acceptor, dialer->name, "\"Revoke\": true"));
    } else {
        site_delete(acceptor, dialer->name);
        site_delete(dialer, acceptor->name);
        web_only[site->host][other->host] = web_only[other->host][site->host] = false;
    }
    relation->standing = sites_pair(acceptor, dialer, relation->draft) ? PAIRED : APART;
}

static void step(void)
{
    static const struct {
        uint64_t weight;
        void (*act)(struct site *site, struct site *other);
        const char *name;
    } events[] = {
        { 56, change_instance, "instance" },
        { 11, change_exports, "exports" },
        { 9, change_weather, "weather" },
        { 8, cut_link, "cut" },
        { 4, restart, "restart" },
        { 2, fail_disk, "disk" },
        { 2, filter_imports, "filter" },
        { 2, restore, "restore" },
        { 1, unpair, "delete" },
        { 5, pair, "pair" },
    };
    uint64_t a = roll(SITES), b = (a + 1 + roll(SITES - 1)) % SITES, chance = roll(100);
    size_t i = 0;

    for (; chance >= events[i].weight; i++)
        chance -= events[i].weight;
    log_debug("event: %s at s%" PRIu64 ", with s%" PRIu64, events[i].name, a, b);
    events[i].act(&sites[a], &sites[b]);
    time_pass((int64_t)roll(roll(4) ? 100 : 15 * SECOND));
}

/* What must hold in the end. */

static size_t compare_service(const struct service *want, const struct service *have)
{
    const struct instance *instance;
    size_t count = 0;

    if (want != NULL) {
        const char *origin = want->source->peer;

        MAP_FOREACH(&want->instances, instance) {
            if (origin != NULL && origin_of(instance) != NULL)
                continue; /* It has made its hop. */
            assert_non_null(have);

            const struct instance *copy = map_get(&have->instances, MAP_KEY(instance));
            if (copy == NULL && origin != NULL) { /* As the plain wire names a relayed node. */
                char *node = xasprintf("%s.%s.peer", instance->node->name, origin);
                char *key = instance_key(node, instance_service(instance)->id);

                copy = map_get(&have->instances, key);
                free(key);
                free(node);
            }
            assert_non_null(copy);
            assert_int_equal(instance_health(copy), instance_health(instance));
            assert_int_equal(instance_service(copy)->n_meta,
                             instance_service(instance)->n_meta + (origin != NULL));
            assert_string_equal(origin_of(copy) ? origin_of(copy) : "", origin ? origin : "");
            count++;
        }
    }
    assert_int_equal(have ? map_count(&have->instances) : 0, count);
    return count;
}

static size_t compare_sites(struct site *from, struct site *to)
{
    const struct relation *relation = relation_of(from->host, to->host);
    const char *state = site_state(to, from->name);
    size_t compared = 0;

    log_debug("comparing %s with %s, which is %s", from->name, to->name, state);
    if (relation->standing == DELETED) {
        assert_true(is_empty(state) || streq(state, "TERMINATED"));
        for (size_t i = 0; i < ARRAY_LEN(services); i++)
            assert_int_equal(site_imported(to, from->name, services[i]), 0);
    }
    if (relation->standing != PAIRED)
        return 0;

    assert_string_equal(state, "ACTIVE");
    const json_t *status = site_stream_status(to, from->name);
    assert_int_equal(json_array_size(json_object_get(status, "Unacknowledged")), 0);
    assert_int_equal(json_object_size(json_object_get(status, "Rejected")), 0);
    for (size_t i = 0; i < ARRAY_LEN(services); i++) {
        bool wanted = !web_only[to->host][from->host] || text_has_prefix(services[i], "web");

        compared += compare_service(wanted ? exported(from, services[i], to->name) : NULL,
                                    catalog_service(to->catalog, from->name, services[i]));
    }
    return compared;
}

#define EACH_PAIR(a, b)                                                                            \
    for (int(a) = 0; (a) < SITES; (a)++)                                                           \
        for (int(b) = (a) + 1; (b) < SITES; (b)++)

static size_t run(uint64_t seed)
{
    size_t compared = 0;

    world_begin(seed, SITES, tap);
    memset(web_only, 0, sizeof(web_only));
    EACH_PAIR(a, b) {
        *relation_of(a, b) = (struct relation){ .draft = roll(5) == 0 };
        wan_between(a, b)->plain = roll(3) == 0;
        pair(&sites[a], &sites[b]);
    }
    for (int i = 0; i < STEPS; i++)
        step();

    EACH_PAIR(a, b) {
        wan_between(a, b)->blocked = false;
        wan_between(a, b)->window = MIB;
    }
    time_pass(CALM);
    EACH_PAIR(a, b)
        compared += compare_sites(&sites[a], &sites[b]) + compare_sites(&sites[b], &sites[a]);
    world_end();
    map_fini(&unanswered, free);
    return compared;
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    uint64_t value;

    return text != NULL && text_to_uint(text, UINT64_MAX, &value) ? value : otherwise;
}

static void imports_equal_exports_after_any_run(void **state UNUSED)
{
    uint64_t first = setting("SEED", 1), runs = setting("RUNS", 40);
    size_t compared = 0;

    for (uint64_t seed = first; seed < first + runs; seed++) {
        /* Beforehand, so that it is there even after a sanitizer's abort. */
        fprintf(stderr, "SEED=%" PRIu64 "%c", seed, seed % 10 ? ' ' : '\n');
        compared += run(seed);
    }
    print_message("%zu imported instances compared\n", compared);
    assert_true(compared > 0 || runs == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(imports_equal_exports_after_any_run) };

    return cmocka_run_group_tests_name("chaos", tests, NULL, NULL);
}
