#include "cli/flags.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/duration.h"
#include "base/text.h"
#include "config/spelling.h"

#define LONGEST_ECHO 40 /* A longer word may be part of a token. */

struct flag_value {
    char **items;
    size_t count;
    int64_t number; /* Of a switch, a duration or a number. */
};

const struct flag *flag_after(const struct command *command, const struct flag *previous)
{
    bool passed = previous == NULL;

    for (size_t i = 0; i < ARRAY_LEN(command->flags); i++) {
        for (const struct flag *flag = command->flags[i]; flag && flag->name; flag++) {
            if (passed)
                return flag;
            passed = flag == previous;
        }
    }
    return NULL;
}

static const struct flag *find_flag(const struct command *command, const char *name)
{
    const struct flag *flag = flag_after(command, NULL);

    while (flag != NULL && !streq(flag->name, name))
        flag = flag_after(command, flag);
    return flag;
}

const struct flag *flag_misspelt_as(const struct command *command, const char *written)
{
    const struct flag *flag = flag_after(command, NULL);

    while (flag != NULL && !is_misspelling(written, flag->name))
        flag = flag_after(command, flag);
    return flag;
}

bool flag_has_choices(const struct flag *flag)
{
    return flag->value != NULL && strchr(flag->value, '|') != NULL &&
           flag->value[strspn(flag->value, "abcdefghijklmnopqrstuvwxyz-|")] == '\0';
}

static bool is_choice(const char *choices, const char *text)
{
    for (size_t len; *choices != '\0'; choices += len + (choices[len] == '|')) {
        len = strcspn(choices, "|");
        if (strlen(text) == len && strncmp(choices, text, len) == 0)
            return true;
    }
    return false;
}

static bool parse_switch(const char *text, int64_t *on, struct error *err)
{
    *on = strcasecmp(text, "true") == 0 || streq(text, "1");
    return *on || strcasecmp(text, "false") == 0 || streq(text, "0") ||
           failure(err, ERR_INVALID, "\"%.40s\" is neither true nor false", text);
}

static bool parse_number(const char *text, int64_t *number, struct error *err)
{
    static const char *const units[] = { "", "KiB", "MiB", "GiB" };
    char digits[24];
    int len = (int)strspn(text, "0123456789");
    uint64_t value;

    snprintf(digits, sizeof(digits), "%.*s", len, text);
    for (unsigned i = 0; i < ARRAY_LEN(units); i++) {
        if (strcasecmp(text + len, units[i]) == 0 &&
            text_to_uint(digits, (uint64_t)INT64_MAX >> 10 * i, &value)) {
            *number = (int64_t)(value << 10 * i);
            return true;
        }
    }
    return failure(err, ERR_INVALID, "\"%.40s\" is not a whole number, such as 500 or 32MiB", text);
}

bool flag_parse_duration(const char *text, int64_t *ms, struct error *err)
{
    if (!is_empty(text) && !streq(text, "0") && text[strspn(text, "0123456789.")] == '\0')
        return failure(err, ERR_INVALID, "\"%.20s\" needs a unit, as in %.20ss", text, text);
    return duration_parse(text, ms, err);
}

static bool parse_value(const struct flag *flag, const char *text, int64_t *number,
                        struct error *err)
{
    switch (flag->kind) {
    case FLAG_SWITCH:
        return parse_switch(text, number, err);
    case FLAG_DURATION:
        return flag_parse_duration(text, number, err);
    case FLAG_NUMBER:
        return parse_number(text, number, err);
    default:
        return !flag_has_choices(flag) || is_choice(flag->value, text) ||
               (flag->kind == FLAG_OPTIONAL && is_empty(text)) ||
               failure(err, ERR_INVALID, "\"%.40s\" is not one of %s", text, flag->value);
    }
}

static void append(struct arena *arena, struct flag_value *value, const char *text)
{
    value->items = arena_grow(arena, value->items, value->count, sizeof(char *));
    value->items[value->count++] = (char *)text;
}

static void store(struct arena *arena, const struct flag *flag, struct flag_value *value,
                  const char *text)
{
    char *rest = arena_strdup(arena, text), *item;

    if (flag->kind != FLAG_LIST && flag->kind != FLAG_REPEATED)
        value->count = 0;
    if (flag->kind != FLAG_LIST)
        append(arena, value, text);
    while (flag->kind == FLAG_LIST && (item = strsep(&rest, ",")) != NULL) {
        item += strspn(item, " ");
        for (size_t len = strlen(item); len > 0 && item[len - 1] == ' '; len--)
            item[len - 1] = '\0';
        if (!is_empty(item))
            append(arena, value, item);
    }
}

bool flag_add(struct invocation *cli, const struct flag *flag, const char *text, struct error *err)
{
    struct flag_value *value = map_get(&cli->values, flag->name);

    if (!text_is_valid(bytes_of_string(text)))
        return failure(err, ERR_INVALID, "this is not UTF-8 text");
    if (value == NULL) {
        value = ARENA_NEW(&cli->arena, struct flag_value);
        map_put(&cli->values, flag->name, value);
    }
    store(&cli->arena, flag, value, text);
    return parse_value(flag, text, &value->number, err);
}

static bool refuse_flag(const struct command *command, const char *name, struct error *err)
{
    const struct flag *meant = flag_misspelt_as(command, name);

    if (meant != NULL)
        return failure(err, ERR_INVALID, "unknown flag --%s; did you mean --%s?", name,
                       meant->name);
    if (command->operands != NULL && text_has_prefix(command->operands, "-- "))
        return failure(err, ERR_INVALID,
                       "unknown flag --%.40s; put -- before the command and its flags", name);
    return failure(err, ERR_INVALID, "unknown flag --%.40s", name);
}

/* Moves *words past the flag and its value. */
static bool parse_flag(struct invocation *cli, char ***words, struct error *err)
{
    const char *word = *(*words)++;
    char *name = arena_strdup(&cli->arena, word + (word[1] == '-' ? 2 : 1)), *text = name;

    strsep(&text, "=");
    const struct flag *flag = find_flag(cli->command, name);
    const char *value = text;
    if (flag == NULL)
        return refuse_flag(cli->command, name, err);
    if (value == NULL && flag->kind == FLAG_SWITCH)
        value = "true";
    else if (value == NULL && flag->kind == FLAG_OPTIONAL)
        value = "";
    else if (value == NULL && **words != NULL && !text_has_prefix(**words, "--"))
        value = *(*words)++;
    if (value == NULL)
        return failure(err, ERR_INVALID, "--%s needs a value: %s", name, flag->value);
    return flag_add(cli, flag, value, err) || failure_in(err, "--%s", name);
}

static const char *variable_of(struct invocation *cli, const struct flag *flag)
{
    if (flag->variable != NULL || !cli->command->from_environment)
        return flag->variable;

    char *name = arena_printf(&cli->arena, "PEERSTREAM_%s", flag->name);
    for (char *c = name; *c != '\0'; c++)
        *c = (char)(*c == '-' ? '_' : toupper(*c));
    return name;
}

static bool complete_flag(struct invocation *cli, const struct flag *flag, struct error *err)
{
    const char *variable = variable_of(cli, flag);
    const char *text = variable != NULL ? getenv(variable) : NULL;

    if (!flag_is_given(cli, flag->name) && !is_empty(text) && !flag_add(cli, flag, text, err))
        return failure_in(err, "%s", variable);
    return !flag->required || !is_empty(flag_text(cli, flag->name)) ||
           failure(err, ERR_INVALID, "--%s %s is required", flag->name, flag->value);
}

/* The shell splits a token that was pasted with spaces in it, into words of any length. */
static bool may_echo(const struct invocation *cli, const char *word)
{
    for (const struct flag *flag = NULL; (flag = flag_after(cli->command, flag)) != NULL;) {
        if (flag_is_given(cli, flag->name) && flag->value && text_has_prefix(flag->value, "TOKEN"))
            return false;
    }
    return strlen(word) <= LONGEST_ECHO;
}

static bool check_operands(const struct invocation *cli, struct error *err)
{
    if (cli->operand_count < cli->command->min_operands ||
        (cli->command->min_operands > 0 && is_empty(cli->operands[0])))
        return failure(err, ERR_INVALID, "missing %s", cli->command->operands);
    if (cli->operand_count <= cli->command->max_operands)
        return true;

    const char *extra = cli->operands[cli->command->max_operands];
    if (streq(extra, "true") || streq(extra, "false"))
        return failure(err, ERR_INVALID, "a switch takes its value after '=', as in --SWITCH=%s",
                       extra);
    if (!may_echo(cli, extra))
        return failure(err, ERR_INVALID, "too many arguments; quote a value that holds spaces");
    return failure(err, ERR_INVALID, "unexpected argument \"%s\"", extra);
}

bool flags_parse(struct invocation *cli, char **words, struct error *err)
{
    size_t count = 0;

    while (words[count] != NULL)
        count++;
    cli->operands = ARENA_ARRAY(&cli->arena, char *, count + 1);
    while (*words != NULL && !streq(*words, "--")) {
        if (words[0][0] != '-' || streq(*words, "-"))
            cli->operands[cli->operand_count++] = *words++;
        else if (!parse_flag(cli, &words, err))
            return false;
    }
    while (*words != NULL && *++words != NULL)
        cli->operands[cli->operand_count++] = *words;
    for (const struct flag *flag = NULL; (flag = flag_after(cli->command, flag)) != NULL;) {
        if (!complete_flag(cli, flag, err))
            return false;
    }
    return check_operands(cli, err);
}

static struct flag_value value_of(const struct invocation *cli, const char *name)
{
    const struct flag *flag = find_flag(cli->command, name);
    const struct flag_value *given = map_get(&cli->values, name);
    struct flag_value fallback = { 0 };
    struct error unused;

    assert(flag != NULL);
    if (given != NULL)
        return *given;
    if (flag->fallback != NULL && parse_value(flag, flag->fallback, &fallback.number, &unused))
        store((struct arena *)&cli->arena, flag, &fallback, flag->fallback);
    return fallback;
}

const char *flag_text(const struct invocation *cli, const char *name)
{
    struct flag_value value = value_of(cli, name);

    return value.count > 0 ? value.items[value.count - 1] : NULL;
}

bool flag_is_on(const struct invocation *cli, const char *name)
{
    return value_of(cli, name).number != 0;
}

int64_t flag_duration(const struct invocation *cli, const char *name)
{
    return value_of(cli, name).number;
}

uint64_t flag_number(const struct invocation *cli, const char *name)
{
    return (uint64_t)value_of(cli, name).number;
}

char **flag_list(const struct invocation *cli, const char *name, size_t *count)
{
    struct flag_value value = value_of(cli, name);

    *count = value.count;
    return value.items;
}

bool flag_is_given(const struct invocation *cli, const char *name)
{
    return map_get(&cli->values, name) != NULL;
}
