/* The settings of peerings that exist. They are ours alone, so no peer has to confirm them. */
#include "peerstream/admin.h"
#include "provision/plan.h"

static const char *const known_keys[] = {
    "name",   "client_ca",   "require_mtls",      "dialect", "addresses",
    "import", "stale_after", "use_wan_addresses", NULL,
};

/* Takes `settings`. Whether staging them alone would change the peering. */
static bool would_change(struct plan *plan, const char *name, json_t *settings)
{
    struct peerstream *peerstream = plan->provisioner->peerstream;
    struct error unused;

    /* Each staging replaces the one before it, so staging nothing takes the action back. */
    bool ok = peering_stage_settings(peerstream, plan->batch, name, settings, &unused);
    size_t with = batch_count(plan->batch);
    json_object_clear(settings);
    ok = ok && peering_stage_settings(peerstream, plan->batch, name, settings, &unused);
    json_decref(settings);
    return ok && with != batch_count(plan->batch);
}

static char *show_setting(struct plan *plan, const char *key, const json_t *value)
{
    if (json_keys_match(key, "client_ca"))
        return "client_ca: changed";

    char *text = allocated(json_dumps(value, JSON_ENCODE_ANY));
    char *detail = arena_printf(&plan->arena, "%s = %s", key, text);
    free(text);
    return detail;
}

static bool plan_settings(struct plan *plan, const char *name, json_t *settings, struct error *err)
{
    Peerstream__V1__Resource *resource = plan_resource(plan, RESOURCE_PEERING, name, "settings");
    Peerstream__V1__Change differing = PEERSTREAM__V1__CHANGE__INIT;
    size_t actions_before = batch_count(plan->batch);
    const char *key;
    json_t *value;

    json_object_foreach(settings, key, value) {
        if (would_change(plan, name, json_pack("{sO}", key, value)))
            LIST_ADD(&plan->arena, &differing, details, show_setting(plan, key, value));
    }
    if (!peering_stage_settings(plan->provisioner->peerstream, plan->batch, name, settings, err))
        return false;
    LIST_ADD(&plan->arena, plan, resources, resource);
    if (batch_count(plan->batch) != actions_before) {
        Peerstream__V1__Change *change = plan_change(plan, CHANGE_UPDATE, resource);

        change->details = differing.details;
        change->n_details = differing.n_details;
        LIST_ADD(&plan->arena, change, peers, resource->id);
        change->peer_count = 1;
    }
    return true;
}

static bool read_name(struct reader *reader, const json_t *block, struct map *seen, char **name)
{
    if (!read_only_keys(reader, block, known_keys) || !read_string(reader, block, "name", name))
        return false;
    if (is_empty(*name))
        return reader_refuse(reader, block, NULL, "a peering block needs the peer's name");
    if (map_put(seen, *name, *name) != NULL)
        return reader_refuse(reader, block, "name", "peering %.80s has two blocks; keep one",
                             *name);
    return true;
}

static json_t *settings_of(const json_t *block)
{
    json_t *settings = json_object(), *value;
    const char *key;

    json_object_foreach((json_t *)block, key, value) {
        if (!json_keys_match(key, "name"))
            json_object_set(settings, key, value);
    }
    return settings;
}

bool plan_peerings(struct plan *plan, struct error *err)
{
    const struct config_items *blocks = &plan->desired->peerings;
    struct reader reader = { .arena = &plan->arena, .err = err };
    struct map seen = { 0 };
    bool ok = true;

    for (size_t i = 0; ok && i < blocks->count; i++) {
        const struct config_item *block = &blocks->items[i];
        char *name = "";

        if (!read_name(&reader, block->value, &seen, &name)) {
            ok = config_blame(plan->desired, &reader);
            break;
        }
        json_t *settings = settings_of(block->value);
        ok = plan_settings(plan, name, settings, err) || plan_blame(block, err);
        json_decref(settings);
    }
    map_fini(&seen, NULL);
    return ok;
}
