#include "cli/file_flags.h"

#include "base/log.h"
#include "cli/flags.h"

static char *without_hyphens(struct arena *arena, const char *name)
{
    char *copy = arena_strdup(arena, name);

    for (char *hyphen = copy; (hyphen = strchr(hyphen, '-')) != NULL;)
        *hyphen = '_';
    return copy;
}

static const struct flag *flag_of_key(struct invocation *files, const char *written)
{
    const char *key = without_hyphens(&files->arena, written);
    const struct flag *flag = flag_after(files->command, NULL);

    if (json_keys_match(key, "node_name")) /* Consul's word for it. */
        key = "node";
    while (flag != NULL && !json_keys_match(key, without_hyphens(&files->arena, flag->name)))
        flag = flag_after(files->command, flag);
    return flag;
}

static bool add_scalar(struct invocation *files, const struct flag *flag, const json_t *value,
                       struct error *err)
{
    const char *text = json_string_value(value);
    int64_t ms;

    if (json_is_boolean(value))
        text = json_is_true(value) ? "true" : "false";
    else if (json_is_number(value))
        text = arena_printf(&files->arena, "%.19g", json_number_value(value));
    if (json_is_number(value) && flag->kind == FLAG_DURATION) {
        if (!written_duration_parse(text, &ms, err))
            return false;
        text = arena_printf(&files->arena, "%sns", text);
    }
    if (text == NULL)
        return failure(err, ERR_INVALID, "expected one value, such as \"%s\"",
                       flag->value ? flag->value : "true");
    return flag_add(files, flag, arena_strdup(&files->arena, text), err);
}

static bool add_setting(struct invocation *files, const struct flag *flag, const json_t *value,
                        struct error *err)
{
    if (streq(flag->name, "config"))
        return failure(err, ERR_INVALID, "a file cannot name more files; repeat --config");
    if (!json_is_array(value) || (flag->kind != FLAG_LIST && flag->kind != FLAG_REPEATED))
        return add_scalar(files, flag, value, err);
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!add_scalar(files, flag, json_array_get(value, i), err))
            return false;
    }
    return true;
}

bool file_flags_read(struct invocation *files, const struct config *config, flag_check_fn *check,
                     struct error *err)
{
    for (size_t i = 0; i < config->settings.count; i++) {
        const struct config_item *item = &config->settings.items[i];
        const struct flag *flag = flag_of_key(files, item->key);
        const struct flag *meant =
            flag == NULL ? flag_misspelt_as(files->command, item->key) : NULL;

        if (meant != NULL)
            return failure(err, ERR_INVALID, "%s:%d: unknown key \"%s\"; did you mean \"%s\"?",
                           item->file, item->line, item->key,
                           without_hyphens(&files->arena, meant->name));
        if (flag != NULL &&
            !(add_setting(files, flag, item->value, err) && check(files, flag, err)))
            return failure_in(err, "%s:%d: \"%s\"", item->file, item->line, item->key);
    }
    return true;
}

void file_flags_log_skipped(struct invocation *files, const struct config *config)
{
    for (size_t i = 0; i < config->settings.count; i++) {
        const struct config_item *item = &config->settings.items[i];

        if (flag_of_key(files, item->key) == NULL)
            log_warn("%s:%d: skipped \"%.80s\", which is not a setting of peerstream", item->file,
                     item->line, item->key);
    }
}

void file_flags_fill(struct invocation *cli, const struct invocation *files)
{
    void *value;

    MAP_FOREACH(&files->values, value) {
        if (!flag_is_given(cli, MAP_KEY(value)))
            map_put(&cli->values, MAP_KEY(value), value);
    }
}

bool file_flags_differ(const struct invocation *a, const struct invocation *b, const char *name)
{
    size_t a_count, b_count;
    char **a_items = flag_list(a, name, &a_count), **b_items = flag_list(b, name, &b_count);
    bool differ = a_count != b_count;

    for (size_t i = 0; !differ && i < a_count; i++)
        differ = !streq(a_items[i], b_items[i]);
    return differ;
}
