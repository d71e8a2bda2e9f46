#include "cli/settings.h"

#include "base/duration.h"
#include "peerstream/settings.h"

struct flag setting_flags[SETTING_COUNT + 1];

__attribute__((constructor)) static void make_setting_flags(void)
{
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const struct peering_setting *setting = &peering_settings[i];

        setting_flags[i] = (struct flag){ setting->flag, setting->value, .help = setting->help };
        if (setting->kind == SETTING_SWITCH)
            setting_flags[i].kind = FLAG_SWITCH;
        if (setting->kind == SETTING_LIST || setting->kind == SETTING_PATTERNS)
            setting_flags[i].kind = FLAG_LIST;
    }
}

json_t *flag_json_list(const struct invocation *cli, const char *name)
{
    size_t count;
    char **items = flag_list(cli, name, &count);

    return json_of_strings(items, count);
}

static json_t *read_patterns(struct invocation *cli, const char *flag, struct error *err)
{
    size_t count;
    char **items = flag_list(cli, flag, &count);

    if (count == 0) {
        misuse(cli, err, "--%s needs names or prefixes, or none, or all", flag);
        return NULL;
    }
    if (count == 1 && streq(items[0], "all"))
        return json_pack("[s]", "*");
    return json_of_strings(items, count == 1 && streq(items[0], "none") ? 0 : count);
}

static json_t *read_duration(struct invocation *cli, const char *flag, struct error *err)
{
    const char *text = flag_text(cli, flag);
    int64_t ms = 0;

    if (streq(text, "never") || flag_parse_duration(text, &ms, err))
        return json_string(duration_text(ms).text);
    misuse(cli, err, "--%s: %s", flag, err->text);
    return NULL;
}

static json_t *read_pem(struct invocation *cli, const char *path, struct error *err)
{
    if (is_empty(path))
        return json_string("");

    const char *pem = cli_read_file(cli, path, err);
    if (pem != NULL && is_empty(pem))
        error_set(err, ERR_INVALID, "%s is empty; it should hold PEM certificates", path);
    return is_empty(pem) ? NULL : json_sprintf("%s\n", pem);
}

static json_t *read_setting(struct invocation *cli, const struct peering_setting *setting,
                            struct error *err)
{
    switch (setting->kind) {
    case SETTING_SWITCH:
        return json_boolean(flag_is_on(cli, setting->flag));
    case SETTING_LIST:
        return flag_json_list(cli, setting->flag);
    case SETTING_PATTERNS:
        return read_patterns(cli, setting->flag, err);
    case SETTING_DURATION:
        return read_duration(cli, setting->flag, err);
    case SETTING_PEM:
        return read_pem(cli, flag_text(cli, setting->flag), err);
    default:
        return json_string(flag_text(cli, setting->flag));
    }
}

bool add_setting_flags(struct invocation *cli, json_t *body, struct error *err)
{
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (!flag_is_given(cli, peering_settings[i].flag))
            continue;

        json_t *value = read_setting(cli, &peering_settings[i], err);
        if (value == NULL)
            return false;
        json_object_set_new(body, peering_settings[i].key, value);
    }
    return true;
}

static const char *setting_text(struct invocation *cli, const struct peering_setting *setting,
                                const json_t *settings)
{
    const char *key = setting->kind == SETTING_PEM
                          ? arena_printf(&cli->arena, "Has%s", setting->key)
                          : setting->key;
    const json_t *value = json_field(settings, key);

    if (json_is_boolean(value))
        return json_is_true(value) ? "yes" : "no";
    if (!json_is_array(value))
        return field_text(settings, key);

    const char *joined = joined_text(cli, value);
    if (setting->kind != SETTING_PATTERNS)
        return joined;
    if (is_empty(joined))
        return "none";
    return streq(joined, "*") ? "all" : joined;
}

void describe_settings(struct invocation *cli, struct grid *grid, const json_t *settings)
{
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const char *text = setting_text(cli, &peering_settings[i], settings);

        if (!is_empty(text))
            GRID_ROW(grid, peering_settings[i].label, text);
    }
}
