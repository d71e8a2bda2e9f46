#include "site.h"

#include <stdio.h>

#include "base/json.h"
#include "base/log.h"
#include "catalog/pairs.h"
#include "catalog/write.h"
#include "peerstream/report.h"

#define LONGEST_WAIT (5 * MINUTE)

static const struct peerstream_options usual_options = {
    .heartbeat_interval_ms = 15 * SECOND,
    .heartbeat_timeout_ms = 45 * SECOND,
    .max_message = 32 * MIB,
    .max_import_count = 200000,
    .max_import_bytes = 256 * MIB,
    .max_peerings = 50000,
};

struct site sites[HOST_COUNT];
static json_t *last_answer;

void site_start(struct site *site)
{
    struct error err;

    memory_disk_set_failing(site->disk, false);
    site->db = db_new();
    site->catalog = catalog_new(site->db);
    site->ps = peerstream_new(&site->options, site->db, site->catalog, (struct cluster *)site,
                              host_listen(site->host));
    if (!db_open(site->db, memory_store_new(site->disk), &err))
        abort();
    site->cluster_changed(site->cluster_arg);
}

static void cut_all(const struct site *site, enum cut cut)
{
    for (int other = 0; other < HOST_COUNT; other++)
        network_cut(site->host, other, cut);
}

void site_stop(struct site *site, bool crash)
{
    host_unlisten(site->host);
    if (crash) {
        cut_all(site, CUT_SILENT);
        memory_disk_set_failing(site->disk, true);
    }
    peerstream_stop(site->ps);
    db_close(site->db);
    cut_all(site, crash ? CUT_HALF_OPEN : CUT_RESET);
    peerstream_free(site->ps);
    catalog_free(site->catalog);
    db_free(site->db);
    map_fini(&site->topics, free);
    site->db = NULL;
    site->catalog = NULL;
    site->ps = NULL;
}

void site_follow(struct site *site, const char *leader)
{
    site->leader = leader;
    site->cluster_changed(site->cluster_arg);
}

void world_begin(uint64_t seed, int count, network_tap_fn *tap)
{
    log_configure(getenv("SIM_LOG") ? LOG_LEVEL_DEBUG : LOG_LEVEL_ERROR, false);
    /* The first map of a process draws its hash key, which must not come out of a run's dice. */
    struct map first = { 0 };
    map_put(&first, "", &first);
    map_fini(&first, NULL);

    time_reset(seed);
    network_reset(tap);
    for (int host = 0; host < HOST_COUNT; host++) {
        struct site *site = &sites[host];

        *site = (struct site){ .host = host, .options = usual_options };
        site->disk = memory_disk_new();
        snprintf(site->name, sizeof(site->name), "s%d", host);
        if (host < count)
            site_start(site);
    }
}

void world_end(void)
{
    for (struct site *site = sites; site < sites + HOST_COUNT; site++) {
        if (site->db != NULL)
            site_stop(site, false);
        memory_disk_free(site->disk);
    }
    network_fini();
    json_decref(last_answer);
    last_answer = NULL;
}

struct wait {
    bool (*prepare)(void *arg, struct batch *batch, struct error *err);
    void *arg;
    bool done, ok;
};

static bool await(struct wait *wait)
{
    if (!time_pass_until(&wait->done, LONGEST_WAIT)) {
        fputs("a request was never answered\n", stderr);
        abort();
    }
    return wait->ok;
}

static bool prepare_awaited(void *arg, struct batch *batch, struct error *err)
{
    const struct wait *wait = arg;

    return wait->prepare(wait->arg, batch, err);
}

static void on_written(void *arg, const struct error *err)
{
    struct wait *wait = arg;

    if (err != NULL)
        log_debug("request failed: %s", err->text);
    wait->done = true;
    wait->ok = err == NULL;
}

static void on_answered(void *arg, json_t *answer, const struct error *err)
{
    json_decref(last_answer);
    last_answer = json_incref(answer);
    on_written(arg, err);
}

bool site_write(struct site *site, bool (*prepare)(void *, struct batch *, struct error *),
                void *arg)
{
    static const struct write_ops ops = { prepare_awaited, on_written };
    struct wait wait = { .prepare = prepare, .arg = arg };

    db_submit(site->db, (struct scope){ 0 }, &ops, &wait);
    return await(&wait);
}

struct change {
    const struct site *site;
    const char *service, *node, *id;
    enum health health;
    size_t padding;
};

static bool prepare_register(void *arg, struct batch *batch, struct error *err)
{
    const struct change *change = arg;
    struct arena *arena = batch_arena(batch);
    Wire__Node node = WIRE__NODE__INIT;
    Wire__Service service = WIRE__SERVICE__INIT;
    Wire__Check check = WIRE__CHECK__INIT;
    Stored__Check stored = STORED__CHECK__INIT;

    node.name = (char *)change->node;
    node.address = "192.0.2.1";
    service.name = (char *)change->service;
    service.id = check.id = check.name = check.service_id = (char *)change->id;
    for (size_t i = 0; i < change->padding / 512; i++)
        pairs_set(arena, &service.meta, &service.n_meta, arena_printf(arena, "pad%zu", i),
                  arena_printf(arena, "%0500d", 0));
    check.status = (char *)health_name(change->health);
    stored.check = &check;

    const struct registration registration = {
        .node = &node,
        .service = &service,
        .checks = (Stored__Check *[]){ &stored },
        .check_count = 1,
    };
    return catalog_register(change->site->catalog, batch, &registration, err);
}

bool site_register(struct site *site, const char *service, const char *node, const char *id,
                   enum health health, size_t padding)
{
    return site_write(site, prepare_register,
                      &(struct change){ site, service, node, id, health, padding });
}

static bool prepare_deregister(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct change *change = arg;

    catalog_remove_instance(batch,
                            catalog_instance(change->site->catalog, change->node, change->id));
    return true;
}

bool site_deregister(struct site *site, const char *node, const char *id)
{
    return site_write(site, prepare_deregister,
                      &(struct change){ .site = site, .node = node, .id = id });
}

static Stored__Export *parse_export(struct arena *arena, char *text)
{
    Stored__Export *export = ARENA_NEW(arena, Stored__Export);
    char *source = strsep(&text, ":");

    stored__export__init(export);
    export->name = strsep(&source, "@");
    export->from_peer = source ? source : "";
    export->consumers = ARENA_ARRAY(arena, char *, strlen(text));
    while (text != NULL)
        export->consumers[export->n_consumers++] = strsep(&text, ",");
    return export;
}

static bool prepare_export(void *arg, struct batch *batch, struct error *err)
{
    const struct change *change = arg;
    struct arena *arena = batch_arena(batch);
    Stored__Exports exports = STORED__EXPORTS__INIT;
    char *text = arena_strdup(arena, change->service);

    exports.exports = ARENA_ARRAY(arena, Stored__Export *, strlen(text));
    while (!is_empty(text))
        exports.exports[exports.n_exports++] = parse_export(arena, strsep(&text, " "));
    return catalog_set_exports(change->site->catalog, batch, &exports,
                               STORED__ORIGIN__ORIGIN_CATALOG, err);
}

bool site_export(struct site *site, const char *exports)
{
    return site_write(site, prepare_export, &(struct change){ .site = site, .service = exports });
}

static json_t *request_of(const char *extra)
{
    char *text = xasprintf("{%s}", extra ? extra : "");
    json_t *request = allocated(json_loads(text, 0, NULL));

    free(text);
    return request;
}

char *site_token(struct site *site, const char *peer, const char *extra)
{
    json_t *request = request_of(extra);
    struct wait wait = { 0 };

    json_object_set_new(request, "PeerName", json_string(peer));
    if (json_object_get(request, "Dialect") != NULL)
        json_object_set_new(request, "ClientCA", json_string(simulated_root));
    peering_generate_token(site->ps, request, on_answered, &wait);
    json_decref(request);
    return await(&wait) ? xstrdup(json_string_value(json_field(last_answer, "PeeringToken")))
                        : NULL;
}

bool site_establish(struct site *site, const char *peer, const char *token, const char *extra)
{
    json_t *request = request_of(extra);
    struct wait wait = { 0 };

    json_object_set_new(request, "PeerName", json_string(peer));
    json_object_set_new(request, "PeeringToken", json_string(token));
    peering_establish(site->ps, request, on_answered, &wait);
    json_decref(request);
    return await(&wait);
}

bool site_update(struct site *site, const char *peer, const char *settings)
{
    json_t *request = request_of(settings);
    struct wait wait = { 0 };

    peering_update(site->ps, peer, request, on_answered, &wait);
    json_decref(request);
    return await(&wait);
}

bool site_delete(struct site *site, const char *peer)
{
    struct wait wait = { 0 };

    peering_delete(site->ps, peer, UINT64_MAX, on_answered, &wait);
    return await(&wait);
}

bool sites_pair(struct site *acceptor, struct site *dialer, bool draft)
{
    const char *extra = draft ? "\"Dialect\": \"draft\"" : NULL;
    char *token = site_token(acceptor, dialer->name, extra);
    bool ok = token != NULL && site_establish(dialer, acceptor->name, token, extra);

    free(token);
    return ok;
}

const char *site_state(struct site *site, const char *peer)
{
    struct wait wait = { 0 };

    peering_read(site->ps, peer, on_answered, &wait);
    return await(&wait) ? json_string_value(json_field(last_answer, "State")) : "";
}

const json_t *site_stream_status(struct site *site, const char *peer)
{
    site_state(site, peer);
    return json_field(last_answer, "StreamStatus");
}

size_t site_imported(const struct site *site, const char *peer, const char *service)
{
    const struct service *imported = catalog_service(site->catalog, peer, service);

    return imported ? map_count(&imported->instances) : 0;
}
