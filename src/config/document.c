#include "config/document.h"

#include <ctype.h>
#include <errno.h>

#include "base/text.h"
#include "config/lexer.h"

#define DEEPEST 64

struct parser {
    struct lexer lexer;
    struct document *document;
    int depth, key_line;
    struct error *err;
};

static json_t *parse_value(struct parser *parser);
static json_t *parse_block(struct parser *parser);

/* The caller frees it. */
static char *place_of(const json_t *object, const char *key)
{
    return xasprintf("%p%s%s", (const void *)object, key ? " " : "", key ? key : "");
}

static void remember(struct parser *parser, const json_t *object, const char *key, int line)
{
    char *place = place_of(object, key);

    map_put(&parser->document->lines, place,
            arena_copy(&parser->document->arena, &line, sizeof(line)));
    free(place);
}

static int recall(const struct document *document, const json_t *object, const char *key)
{
    char *place = place_of(object, key);
    const int *line = map_get(&document->lines, place);

    free(place);
    return line != NULL ? *line : 0;
}

int document_line(const struct document *document, const json_t *object, const char *key)
{
    int line = key != NULL ? recall(document, object, key) : 0;
    const char *name;
    json_t *value;

    if (line == 0 && key != NULL) {
        json_object_foreach((json_t *)object, name, value) {
            if (json_keys_match(name, key))
                return recall(document, object, name);
        }
    }
    return line != 0 ? line : recall(document, object, NULL);
}

static bool advance(struct parser *parser)
{
    return lexer_advance(&parser->lexer, parser->err);
}

static const char *token_text(const struct parser *parser)
{
    return (const char *)parser->lexer.text.data;
}

static bool at_key(const struct parser *parser)
{
    return parser->lexer.kind == LEXEME_WORD || parser->lexer.kind == LEXEME_STRING;
}

/* Never quotes a word or text, which may be a secret. */
static bool expected(struct parser *parser, const char *what)
{
    if (parser->lexer.kind == LEXEME_END)
        return failure(parser->err, ERR_INVALID, "the file ends where %s should be", what);
    if (at_key(parser))
        return failure(parser->err, ERR_INVALID, "expected %s", what);
    return failure(parser->err, ERR_INVALID, "expected %s, not '%c'", what, parser->lexer.kind);
}

/* Passes on `value` if all went well, and otherwise frees it. */
static json_t *kept_if(bool ok, json_t *value)
{
    if (ok)
        return value;
    json_decref(value);
    return NULL;
}

static bool descend(struct parser *parser)
{
    return ++parser->depth <= DEEPEST ||
           failure(parser->err, ERR_LIMIT, "nested over the limit of %d levels", DEEPEST);
}

/* NULL for 010, which HCL takes for 8 and its author for 10. */
static json_t *number_of(const char *word)
{
    const char *digits = word + (word[0] == '-');
    char *end;

    if (!isdigit((unsigned char)digits[0]) ||
        (digits[0] == '0' && isdigit((unsigned char)digits[1])))
        return NULL;
    errno = 0;
    long long whole = strtoll(word, &end, 0);
    if (*end == '\0' && errno == 0)
        return json_integer(whole);
    double real = strtod(word, &end);
    return *end == '\0' ? json_real(real) : NULL;
}

static json_t *parse_word(struct parser *parser)
{
    const char *word = token_text(parser);
    json_t *value = streq(word, "true")    ? json_true()
                    : streq(word, "false") ? json_false()
                    : streq(word, "null")  ? json_null()
                                           : number_of(word);

    if (value == NULL)
        error_set(parser->err, ERR_INVALID,
                  "this value is not a number, true or false; put it in double quotes");
    return value;
}

static bool skip_comma(struct parser *parser)
{
    return parser->lexer.kind != ',' || advance(parser);
}

/* Each parse_ function of a value begins at its first token and ends at its last. */
static json_t *parse_list(struct parser *parser)
{
    json_t *list = json_array();
    bool ok = descend(parser) && advance(parser);

    while (ok && parser->lexer.kind != ']')
        ok = json_array_append_new(list, parse_value(parser)) == 0 && advance(parser) &&
             skip_comma(parser);
    parser->depth--;
    return kept_if(ok, list);
}

static bool holds_blocks(const json_t *value)
{
    return json_is_object(json_is_array(value) ? json_array_get(value, 0) : value);
}

/* Takes `value`. Blocks under one key gather in a list. */
static bool add_member(struct parser *parser, json_t *object, const char *key, json_t *value,
                       int line)
{
    json_t *earlier = json_object_get(object, key);

    if (earlier == NULL) {
        remember(parser, object, key, line);
        return json_object_set_new(object, key, value) == 0;
    }
    if (!holds_blocks(earlier) || !holds_blocks(value)) {
        json_decref(value);
        parser->lexer.kind_line = line;
        return failure(parser->err, ERR_INVALID, "\"%.80s\" is given twice; keep one", key);
    }
    if (json_is_object(earlier)) {
        earlier = json_pack("[O]", earlier);
        json_object_set_new(object, key, earlier);
    }
    (json_is_array(value) ? json_array_extend : json_array_append)(earlier, value);
    json_decref(value);
    return true;
}

static json_t *new_object(struct parser *parser, int line)
{
    json_t *object = json_object();

    remember(parser, object, NULL, line);
    return object;
}

static json_t *parse_labelled(struct parser *parser)
{
    char *label = xstrdup(token_text(parser));
    int line = parser->lexer.kind_line;
    bool at_top = parser->depth == 0;
    json_t *block = NULL;

    if (descend(parser) && advance(parser))
        block = parse_block(parser);
    parser->depth--;
    if (block != NULL && at_top && json_field(block, "name") == NULL) {
        json_object_set_new(block, "name", json_string(label));
    } else if (block != NULL) {
        json_t *outer = new_object(parser, line);

        block = kept_if(add_member(parser, outer, label, block, line), outer);
    }
    free(label);
    return block;
}

/* What follows a key that has no '='. */
static json_t *parse_block(struct parser *parser)
{
    if (parser->lexer.kind == '{')
        return parse_value(parser);
    if (at_key(parser) && parser->lexer.kind_line == parser->key_line)
        return parse_labelled(parser);
    parser->lexer.kind_line = parser->key_line;
    error_set(parser->err, ERR_INVALID, "expected %s after the key",
              parser->lexer.json ? "':'" : "'=' or '{'");
    return NULL;
}

static bool parse_member(struct parser *parser, json_t *object)
{
    char *key = xstrdup(token_text(parser));
    int line = parser->key_line = parser->lexer.kind_line;
    json_t *value = NULL;

    if (advance(parser)) {
        if (parser->lexer.kind != '=' && parser->lexer.kind != ':')
            value = parse_block(parser);
        else if (advance(parser))
            value = parse_value(parser);
    }
    bool ok = value != NULL && add_member(parser, object, key, value, line);
    free(key);
    return ok && advance(parser) && skip_comma(parser);
}

static json_t *parse_members(struct parser *parser, int line, int closer)
{
    json_t *object = new_object(parser, line);
    bool ok = true;

    while (ok && at_key(parser))
        ok = parse_member(parser, object);
    if (ok && parser->lexer.kind == LEXEME_END && closer != LEXEME_END) {
        parser->lexer.kind_line = line;
        ok = failure(parser->err, ERR_INVALID, "this '{' is never closed");
    }
    return kept_if(ok && (parser->lexer.kind == closer || expected(parser, "a key")), object);
}

static json_t *parse_object(struct parser *parser)
{
    int line = parser->lexer.kind_line;
    json_t *object = descend(parser) && advance(parser) ? parse_members(parser, line, '}') : NULL;

    parser->depth--;
    return object;
}

static json_t *parse_value(struct parser *parser)
{
    switch (parser->lexer.kind) {
    case '{':
        return parse_object(parser);
    case '[':
        return parse_list(parser);
    case LEXEME_STRING:
        return json_string(token_text(parser));
    case LEXEME_WORD:
        return parse_word(parser);
    default:
        expected(parser, "a value");
        return NULL;
    }
}

static json_t *parse_root(struct parser *parser)
{
    if (!advance(parser))
        return NULL;
    parser->lexer.json = parser->lexer.kind == '{' || parser->lexer.kind == '[';
    if (!parser->lexer.json)
        return parse_members(parser, parser->lexer.kind_line, LEXEME_END);

    json_t *root = parse_value(parser);
    return kept_if(
        root != NULL && advance(parser) &&
            (parser->lexer.kind == LEXEME_END || expected(parser, "the end of the file")),
        root);
}

/* The first line that is not valid text, or zero. */
static int damaged_line(struct bytes text)
{
    struct bytes line;

    for (int number = 1; text.len > 0; number++) {
        const uint8_t *end = memchr(text.data, '\n', text.len);

        if (!take_bytes(&text, end ? (size_t)(end + 1 - text.data) : text.len, &line) ||
            !text_is_valid(line))
            return number;
    }
    return 0;
}

struct document *document_parse(const char *name, struct bytes text, struct error *err)
{
    int damaged = damaged_line(text);

    if (damaged != 0) {
        error_set(err, ERR_INVALID, "%s:%d: this is not UTF-8 text; save the file as UTF-8", name,
                  damaged);
        return NULL;
    }
    char *copy = xstrndup(text.len > 0 ? (const char *)text.data : "", text.len);
    struct parser parser = {
        .lexer = { .rest = copy + (text_has_prefix(copy, "\xef\xbb\xbf") ? 3 : 0), .line = 1 },
        .document = NEW(struct document),
        .err = err,
    };
    parser.document->name = xstrdup(name);
    parser.document->root = parse_root(&parser);
    if (parser.document->root == NULL) {
        if (text_has_suffix(name, ".yaml") || text_has_suffix(name, ".yml"))
            error_set(err, ERR_INVALID, "YAML is not read; write the file in JSON or HCL");
        error_prefix(err, "%s:%d", name, parser.lexer.kind_line);
        document_free(parser.document);
        parser.document = NULL;
    }
    lexer_fini(&parser.lexer);
    free(copy);
    return parser.document;
}

void document_free(struct document *document)
{
    if (document == NULL)
        return;
    json_decref(document->root);
    map_fini(&document->lines, NULL);
    arena_fini(&document->arena);
    free(document->name);
    free(document);
}
