/* The settings of peerings that exist. They are ours alone, so no peer has to confirm them. */
#include "peerstream/admin.h"
#include "provision/plan.h"

/* As files spell it. */
static char *key_of(struct arena *arena, const struct peering_setting *setting)
{
    char *key = arena_strdup(arena, setting->flag);

    for (char *hyphen = key; (hyphen = strchr(hyphen, '-')) != NULL;)
        *hyphen = '_';
    return key;
}

static char *show_setting(struct arena *arena, const struct peering_setting *setting,
                          const json_t *settings)
{
    if (setting->kind == SETTING_PEM)
        return arena_printf(arena, "%s: changed", key_of(arena, setting));

    char *text = allocated(json_dumps(json_field(settings, setting->key), JSON_ENCODE_ANY));
    char *detail = arena_printf(arena, "%s = %s", key_of(arena, setting), text);
    free(text);
    return detail;
}

static bool plan_settings(struct plan *plan, const char *name, const json_t *settings,
                          struct error *err)
{
    Peerstream__V1__Resource *resource = plan_resource(plan, RESOURCE_PEERING, name, "settings");
    size_t actions_before = batch_count(plan->batch);
    bool changed[SETTING_COUNT];

    if (!peering_stage_settings(plan->provisioner->peerstream, plan->batch, name, settings, changed,
                                err))
        return false;
    LIST_ADD(&plan->arena, plan, resources, resource);
    if (batch_count(plan->batch) == actions_before)
        return true;

    Peerstream__V1__Change *change = plan_change(plan, CHANGE_UPDATE, resource);
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (changed[i])
            LIST_ADD(&plan->arena, change, details,
                     show_setting(&plan->arena, &peering_settings[i], settings));
    }
    return true;
}

static bool read_name(struct reader *reader, const json_t *block, struct map *seen, char **name)
{
    const char *keys[SETTING_COUNT + 2] = { "name" };

    for (size_t i = 0; i < SETTING_COUNT; i++)
        keys[i + 1] = key_of(reader->arena, &peering_settings[i]);
    if (!read_only_keys(reader, block, keys) || !read_string(reader, block, "name", name))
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
