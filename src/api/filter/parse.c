/*   either   = both { "or" both }
 *   both     = unary { "and" unary }
 *   unary    = "not" unary | "(" either ")" | test
 *   test     = SELECTOR ( "==" | "!=" | [ "not" ] ( "contains" | "matches" ) ) VALUE
 *            | SELECTOR "is" [ "not" ] "empty"
 *            | VALUE [ "not" ] "in" SELECTOR
 *   SELECTOR = NAME { "." NAME | "[" QUOTED "]" }
 *   VALUE    = QUOTED | a bare word */
#include <ctype.h>
#include <errno.h>
#include <utlist.h>

#include "api/filter/tree.h"
#include "base/text.h"

enum {
    DEEPEST = 64,
    MOST_TESTS = 256,
    MOST_PATTERNS = 16,
};

struct filter_parser {
    const char *text, *at;
    const json_t *shape;
    struct filter *filter;
    struct arena *arena;
    struct error *err;
    unsigned depth, tests, patterns;
};

static bool expected(struct filter_parser *p, const char *what)
{
    if (*p->at == '\0')
        return failure(p->err, ERR_INVALID, "expected %s at the end", what);
    return failure(p->err, ERR_INVALID, "expected %s at column %td, before \"%.20s\"", what,
                   p->at - p->text + 1, p->at);
}

static void skip_space(struct filter_parser *p)
{
    p->at += strspn(p->at, " \t\r\n");
}

static bool is_name_char(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '/';
}

/* Takes an operator, or a keyword that no more letters follow. */
static bool take(struct filter_parser *p, const char *token)
{
    size_t len = strlen(token);

    skip_space(p);
    if (!text_has_prefix(p->at, token) || (is_name_char(token[0]) && is_name_char(p->at[len])))
        return false;
    p->at += len;
    return true;
}

static const char *take_span(struct filter_parser *p, size_t len)
{
    const char *span = arena_printf(p->arena, "%.*s", (int)len, p->at);

    p->at += len;
    return span;
}

static bool parse_escaped(struct filter_parser *p, size_t len, const char **value)
{
    json_t *string = json_loadb(p->at, len, JSON_DECODE_ANY, NULL);

    if (string == NULL)
        return expected(p, "a string with JSON's escapes");
    *value = arena_strdup(p->arena, json_string_value(string));
    json_decref(string);
    p->at += len;
    return true;
}

static bool parse_quoted(struct filter_parser *p, const char **value)
{
    char quote = *p->at;
    size_t end = 1;

    if (quote != '"' && quote != '`')
        return expected(p, "a quoted string");
    while (p->at[end] != quote && p->at[end] != '\0')
        end += quote == '"' && p->at[end] == '\\' && p->at[end + 1] != '\0' ? 2 : 1;
    if (p->at[end] == '\0')
        return expected(p, "a closing quote for the string");
    if (quote == '"')
        return parse_escaped(p, end + 1, value);
    p->at++;
    *value = take_span(p, end - 1);
    p->at++;
    return true;
}

static bool parse_value(struct filter_parser *p, const char **value)
{
    size_t len = 0;

    skip_space(p);
    if (*p->at == '"' || *p->at == '`')
        return parse_quoted(p, value);
    while (is_name_char(p->at[len]) || p->at[len] == '.')
        len++;
    if (len == 0)
        return expected(p, "a value");
    *value = take_span(p, len);
    return true;
}

static bool parse_step(struct filter_parser *p, bool first, const char **name)
{
    size_t len = 0;

    if (!first && *p->at++ == '[') {
        skip_space(p);
        return parse_quoted(p, name) && (take(p, "]") || expected(p, "\"]\""));
    }
    while (is_name_char(p->at[len]))
        len++;
    if (len == 0)
        return expected(p, "a field's name");
    *name = take_span(p, len);
    return true;
}

static bool no_such_field(struct filter_parser *p, const json_t *shape, const char *name)
{
    struct buffer known = { 0 };
    const char *key;
    json_t *field;

    json_object_foreach((json_t *)shape, key, field)
        buffer_printf(&known, "%s %s", known.len == 0 ? "; there are" : ",", key);
    error_set(p->err, ERR_INVALID, "there is no field \"%.60s\" at that place%s", name,
              known.len > 0 ? (const char *)known.data : "");
    buffer_fini(&known);
    return false;
}

struct selected_field {
    const json_t *shape;
    bool in_map;
};

static void add_step(struct filter_parser *p, struct condition *test, const char *name)
{
    test->steps = arena_grow(p->arena, test->steps, test->step_count, sizeof(*test->steps));
    test->steps[test->step_count++] = name;
}

static bool parse_selector(struct filter_parser *p, struct condition *test,
                           struct selected_field *field)
{
    skip_space(p);
    *field = (struct selected_field){ .shape = p->shape };
    do {
        const json_t *parent = field->shape;
        const char *name = "";

        if (!parse_step(p, test->step_count == 0, &name))
            return false;
        if (json_is_array(parent)) {
            add_step(p, test, EACH_ELEMENT);
            parent = json_array_get(parent, 0);
        }
        const json_t *of_any_key = json_object_get(parent, "*");
        field->in_map |= of_any_key != NULL;
        field->shape = of_any_key ? of_any_key : json_object_get(parent, name);
        if (field->shape == NULL)
            return no_such_field(p, parent, name);
        add_step(p, test, name);
    } while (*p->at == '.' || *p->at == '[');
    return true;
}

static bool read_pattern(struct filter_parser *p, struct condition *test,
                         struct selected_field field)
{
    if (!json_is_string(field.shape) && !json_is_string(json_array_get(field.shape, 0)))
        return failure(p->err, ERR_INVALID, "\"matches\" needs text, or a list of text");
    if (++p->patterns > MOST_PATTERNS)
        return failure(p->err, ERR_LIMIT, "it is over the limit of %d patterns", MOST_PATTERNS);
    test->absent_is_empty = json_is_string(field.shape) && !field.in_map;
    test->regex = regex_compile(p->arena, test->text, p->err);
    return test->regex != NULL;
}

static bool read_comparand(struct filter_parser *p, struct condition *test,
                           struct selected_field field)
{
    char *end;

    if (json_is_string(field.shape)) {
        test->number = !is_empty(test->text);
    } else if (json_is_integer(field.shape)) {
        errno = 0;
        test->number = strtoll(test->text, &end, 10);
        if (errno != 0 || end == test->text || *end != '\0')
            return failure(p->err, ERR_INVALID, "\"%.60s\" is compared with a number", test->text);
    } else if (json_is_boolean(field.shape)) {
        test->number = streq(test->text, "true");
        if (!streq(test->text, "true") && !streq(test->text, "false"))
            return failure(p->err, ERR_INVALID, "\"%.60s\" is neither true nor false", test->text);
    } else {
        return failure(
            p->err, ERR_INVALID,
            "== and != do not apply to a list or an object; use \"in\", or name a field");
    }
    test->absent_is_empty = !field.in_map;
    return true;
}

static bool check_types(struct filter_parser *p, struct condition *test,
                        struct selected_field field)
{
    bool holds_text = json_is_string(field.shape) ||
                      json_is_string(json_array_get(field.shape, 0)) ||
                      json_object_get(field.shape, "*") != NULL;

    if (test->kind == FILTER_EQUALS)
        return read_comparand(p, test, field);
    if (test->kind == FILTER_MATCHES)
        return read_pattern(p, test, field);
    if (holds_text || (test->kind == FILTER_IS_EMPTY && json_is_array(field.shape)))
        return true;
    return failure(p->err, ERR_INVALID,
                   "\"in\", \"contains\" and \"is empty\" need text, a list of text or a map");
}

/* What follows a selector. */
static bool parse_predicate(struct filter_parser *p, struct condition *test)
{
    test->negated = take(p, "!=");
    if (test->negated || take(p, "==")) {
        test->kind = FILTER_EQUALS;
        return parse_value(p, &test->text);
    }
    if (take(p, "is")) {
        test->kind = FILTER_IS_EMPTY;
        test->negated = take(p, "not");
        return take(p, "empty") || expected(p, "\"empty\"");
    }
    test->negated = take(p, "not");
    test->kind = take(p, "matches") ? FILTER_MATCHES : FILTER_CONTAINS;
    if (test->kind == FILTER_MATCHES || take(p, "contains"))
        return parse_value(p, &test->text);
    return expected(p, "==, !=, \"in\", \"contains\", \"matches\" or \"is\"");
}

/* Takes VALUE [ "not" ] "in", if that is what comes. */
static bool take_membership(struct filter_parser *p, struct condition *test)
{
    const char *start = p->at;

    if (parse_value(p, &test->text)) {
        test->kind = FILTER_CONTAINS;
        test->negated = take(p, "not");
        if (take(p, "in"))
            return true;
    }
    p->at = start;
    return false;
}

static struct condition *parse_test(struct filter_parser *p)
{
    struct condition *test = ARENA_NEW(p->arena, struct condition);
    struct selected_field field;

    if (++p->tests > MOST_TESTS) {
        error_set(p->err, ERR_LIMIT, "it is over the limit of %d comparisons", MOST_TESTS);
        return NULL;
    }
    LL_PREPEND(p->filter->tests, test);

    bool has_predicate = take_membership(p, test);
    bool ok = parse_selector(p, test, &field) && (has_predicate || parse_predicate(p, test)) &&
              check_types(p, test, field);
    return ok ? test : NULL;
}

static struct condition *combine(struct filter_parser *p, enum filter_kind kind,
                                 struct condition *left, struct condition *right)
{
    if (left == NULL || (right == NULL && kind != FILTER_NOT))
        return NULL;
    struct condition *node = ARENA_NEW(p->arena, struct condition);
    *node = (struct condition){ .kind = kind, .left = left, .right = right };
    return node;
}

static struct condition *parse_either(struct filter_parser *p);

static struct condition *parse_unary(struct filter_parser *p)
{
    struct condition *node = NULL;

    if (p->depth++ > DEEPEST) {
        error_set(p->err, ERR_LIMIT, "it is nested over the limit of %d levels", DEEPEST);
    } else if (take(p, "not")) {
        node = combine(p, FILTER_NOT, parse_unary(p), NULL);
    } else if (take(p, "(")) {
        node = parse_either(p);
        if (node != NULL && !take(p, ")") && !expected(p, "\")\""))
            node = NULL;
    } else {
        node = parse_test(p);
    }
    p->depth--;
    return node;
}

static struct condition *parse_both(struct filter_parser *p)
{
    struct condition *node = parse_unary(p);

    while (node != NULL && take(p, "and"))
        node = combine(p, FILTER_AND, node, parse_unary(p));
    return node;
}

static struct condition *parse_either(struct filter_parser *p)
{
    struct condition *node = parse_both(p);

    while (node != NULL && take(p, "or"))
        node = combine(p, FILTER_OR, node, parse_both(p));
    return node;
}

struct filter *filter_parse(struct arena *arena, const char *text, const char *shape,
                            struct error *err)
{
    json_t *sample = allocated(json_loads(shape, 0, NULL));
    struct filter *filter = ARENA_NEW(arena, struct filter);
    struct filter_parser p = {
        .text = text, .at = text, .shape = sample, .filter = filter, .arena = arena, .err = err
    };

    filter->condition = parse_either(&p);
    skip_space(&p);
    if (filter->condition == NULL || (*p.at != '\0' && !expected(&p, "\"and\" or \"or\""))) {
        error_prefix(err, "filter");
        filter = NULL;
    }
    json_decref(sample);
    return filter;
}
