#include "provision/desired.h"

bool plan_blame(const struct config_item *item, struct error *err)
{
    return failure_in(err, "%s:%d", item->file, item->line);
}

static bool refuse_any(const struct config_items *items, const char *why, struct error *err)
{
    if (items->count == 0)
        return true;
    error_set(err, ERR_INVALID, "%s", why);
    return plan_blame(&items->items[0], err);
}

static size_t count_definitions(const struct config *config)
{
    return config->services.count + config->entries.count + config->peerings.count +
           config->listeners.count;
}

static bool is_named_block(const json_t *value)
{
    return json_field(json_is_array(value) ? json_array_get(value, 0) : value, "name") != NULL;
}

/* An agent's settings beside a definition are skipped. A misspelt block must not pass for one,
 * since what it was meant to define would be removed. */
static bool judge_settings(const struct desired *desired, struct error *err)
{
    const struct config *config = &desired->config;

    for (size_t i = desired->settings_before; i < config->settings.count; i++) {
        const struct config_item *setting = &config->settings.items[i];

        if (count_definitions(config) == desired->definitions_before ||
            is_named_block(setting->value)) {
            error_set(err, ERR_INVALID,
                      "unknown key \"%.80s\"; apply takes services, the exported-services entry, "
                      "and peering and listener blocks",
                      setting->key);
            return plan_blame(setting, err);
        }
    }
    return true;
}

static bool open_next(struct desired *desired, struct error *err)
{
    const Peerstream__V1__File *file = desired->request->files[desired->files_opened++];

    desired->settings_before = desired->config.settings.count;
    desired->definitions_before = count_definitions(&desired->config);
    return config_open(&desired->config, is_empty(file->name) ? "(unnamed)" : file->name,
                       bytes_of_string(file->text), err);
}

bool desired_step(struct desired *desired, struct error *err)
{
    struct config *config = &desired->config;

    if (config_is_reading(config))
        return config_step(config, err);
    if (!judge_settings(desired, err))
        return false;
    if (desired->files_opened < desired->request->n_files)
        return open_next(desired, err);
    if (desired->files_opened == 0)
        return failure(err, ERR_INVALID,
                       "no files were given; to remove all that was applied, give an empty one");
    desired->is_read = true;
    return refuse_any(&config->tasks, "a task belongs in the gateway's --config", err) &&
           refuse_any(&config->checks, "apply takes a check only inside its service", err);
}
