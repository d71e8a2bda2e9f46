#include "config/document.h"

#include <ctype.h>
#include <errno.h>

#include "base/text.h"
#include "config/lexer.h"

#define DEEPEST 64

/* An object or a list that is still open, or the label of a block. */
struct open_value {
    json_t *value; /* NULL for a label. */
    char *key;     /* Of the member that is being read; or the label. */
    int line, key_line;
};

/* It keeps its own stack, so that it can stop anywhere. */
struct document_parser {
    struct lexer lexer;
    struct document *document;
    char *text;
    struct open_value open[1 + DEEPEST];
    size_t depth;
    struct error *err;
};

/* The caller frees it. */
static char *place_of(const json_t *object, const char *key)
{
    return xasprintf("%p%s%s", (const void *)object, key ? " " : "", key ? key : "");
}

static void remember(struct document_parser *parser, const json_t *object, const char *key,
                     int line)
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

static bool advance(struct document_parser *parser)
{
    return lexer_advance(&parser->lexer, parser->err);
}

static const char *token_text(const struct document_parser *parser)
{
    return (const char *)parser->lexer.text.data;
}

static bool at_key(const struct document_parser *parser)
{
    return parser->lexer.kind == LEXEME_WORD || parser->lexer.kind == LEXEME_STRING;
}

/* Never quotes a word or text, which may be a secret. */
static bool expected(struct document_parser *parser, const char *what)
{
    if (parser->lexer.kind == LEXEME_END)
        return failure(parser->err, ERR_INVALID, "the file ends where %s should be", what);
    if (at_key(parser))
        return failure(parser->err, ERR_INVALID, "expected %s", what);
    return failure(parser->err, ERR_INVALID, "expected %s, not '%c'", what, parser->lexer.kind);
}

/* As 010 has, which HCL takes for 8 and its author for 10. */
static bool has_leading_zero(const char *word)
{
    const char *digits = word + (word[0] == '-');

    return digits[0] == '0' && isdigit((unsigned char)digits[1]);
}

static json_t *number_of(const char *word)
{
    const char *digits = word + (word[0] == '-');
    char *end;

    if (!isdigit((unsigned char)digits[0]) || has_leading_zero(word))
        return NULL;
    errno = 0;
    long long whole = strtoll(word, &end, 0);
    if (*end == '\0' && errno == 0)
        return json_integer(whole);
    double real = strtod(word, &end);
    return *end == '\0' ? json_real(real) : NULL;
}

static json_t *parse_word(struct document_parser *parser)
{
    const char *word = token_text(parser);
    json_t *value = streq(word, "true")    ? json_true()
                    : streq(word, "false") ? json_false()
                    : streq(word, "null")  ? json_null()
                                           : number_of(word);

    if (value == NULL)
        error_set(parser->err, ERR_INVALID,
                  "this value is not a number, true or false; %sput it in double quotes",
                  has_leading_zero(word) ? "drop its leading zero, or " : "");
    return value;
}

static bool skip_comma(struct document_parser *parser)
{
    return parser->lexer.kind != ',' || advance(parser);
}

static bool holds_blocks(const json_t *value)
{
    return json_is_object(json_is_array(value) ? json_array_get(value, 0) : value);
}

/* Takes `value`. Blocks under one key gather in a list. */
static bool add_member(struct document_parser *parser, json_t *object, const char *key,
                       json_t *value, int line)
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

static json_t *new_object(struct document_parser *parser, int line)
{
    json_t *object = json_object();

    remember(parser, object, NULL, line);
    return object;
}

/* A file in HCL is an object without braces. */
static bool is_at_top(const struct document_parser *parser)
{
    return parser->depth == 1 && !parser->lexer.json;
}

/* Takes `value`, or with NULL opens the label that is the present token. */
static bool descend(struct document_parser *parser, json_t *value)
{
    if (parser->depth == DEEPEST + (size_t)!parser->lexer.json) {
        json_decref(value);
        return failure(parser->err, ERR_LIMIT, "nested over the limit of %d levels", DEEPEST);
    }
    parser->open[parser->depth++] = (struct open_value){
        .value = value,
        .key = value == NULL ? xstrdup(token_text(parser)) : NULL,
        .line = parser->lexer.kind_line,
    };
    return advance(parser);
}

/* Takes the block, and returns what it is with the innermost label. */
static json_t *apply_label(struct document_parser *parser, json_t *block)
{
    struct open_value label = parser->open[--parser->depth];

    if (is_at_top(parser) && json_field(block, "name") == NULL) {
        json_object_set_new(block, "name", json_string(label.key));
    } else {
        json_t *outer = new_object(parser, label.line);

        add_member(parser, outer, label.key, block, label.line);
        block = outer;
    }
    free(label.key);
    return block;
}

/* Takes a value, of which the present token is the last, and goes on to what follows it. */
static bool end_value(struct document_parser *parser, json_t *value)
{
    while (parser->depth > 0 && parser->open[parser->depth - 1].value == NULL)
        value = apply_label(parser, value);
    if (parser->depth == 0) {
        parser->document->root = value;
        return advance(parser) &&
               (parser->lexer.kind == LEXEME_END || expected(parser, "the end of the file"));
    }
    const struct open_value *outer = &parser->open[parser->depth - 1];
    bool ok = json_is_array(outer->value)
                  ? json_array_append_new(outer->value, value) == 0
                  : add_member(parser, outer->value, outer->key, value, outer->key_line);
    return ok && advance(parser) && skip_comma(parser);
}

static bool close_value(struct document_parser *parser)
{
    struct open_value *innermost = &parser->open[--parser->depth];

    free(innermost->key);
    return end_value(parser, innermost->value);
}

static bool begin_value(struct document_parser *parser)
{
    json_t *word;

    switch (parser->lexer.kind) {
    case '{':
        return descend(parser, new_object(parser, parser->lexer.kind_line));
    case '[':
        return descend(parser, json_array());
    case LEXEME_STRING:
        return end_value(parser, json_string(token_text(parser)));
    case LEXEME_WORD:
        word = parse_word(parser);
        return word != NULL && end_value(parser, word);
    default:
        return expected(parser, "a value");
    }
}

static bool begin_member(struct document_parser *parser, struct open_value *object)
{
    int line = object->key_line = parser->lexer.kind_line;

    replace_string(&object->key, token_text(parser));
    if (!advance(parser))
        return false;
    if (parser->lexer.kind == '=' || parser->lexer.kind == ':')
        return advance(parser) && begin_value(parser);
    while (at_key(parser) && parser->lexer.kind_line == line) {
        if (!descend(parser, NULL))
            return false;
    }
    if (parser->lexer.kind == '{')
        return begin_value(parser);
    parser->lexer.kind_line = line;
    return failure(parser->err, ERR_INVALID, "expected %s after the key",
                   parser->lexer.json ? "':'" : "'=' or '{'");
}

static bool begin_root(struct document_parser *parser)
{
    if (!advance(parser))
        return false;
    parser->lexer.json = parser->lexer.kind == '{' || parser->lexer.kind == '[';
    if (parser->lexer.json)
        return begin_value(parser);
    parser->open[parser->depth++].value = new_object(parser, parser->lexer.kind_line);
    return true;
}

static bool step(struct document_parser *parser)
{
    if (parser->depth == 0)
        return begin_root(parser);

    struct open_value *innermost = &parser->open[parser->depth - 1];
    if (json_is_array(innermost->value))
        return parser->lexer.kind == ']' ? close_value(parser) : begin_value(parser);
    if (at_key(parser))
        return begin_member(parser, innermost);
    if (parser->lexer.kind == (is_at_top(parser) ? LEXEME_END : '}'))
        return close_value(parser);
    if (parser->lexer.kind != LEXEME_END)
        return expected(parser, "a key");
    parser->lexer.kind_line = innermost->line;
    return failure(parser->err, ERR_INVALID, "this '{' is never closed");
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

struct document *document_open(const char *name, struct bytes text, struct error *err)
{
    int damaged = damaged_line(text);

    if (damaged != 0) {
        error_set(err, ERR_INVALID, "%s:%d: this is not UTF-8 text; save the file as UTF-8", name,
                  damaged);
        return NULL;
    }
    struct document *document = NEW(struct document);
    struct document_parser *parser = document->parser = NEW(struct document_parser);

    document->name = xstrdup(name);
    parser->document = document;
    parser->text = xstrndup(text.len > 0 ? (const char *)text.data : "", text.len);
    parser->lexer.rest = parser->text + (text_has_prefix(parser->text, "\xef\xbb\xbf") ? 3 : 0);
    parser->lexer.line = 1;
    return document;
}

static void end_parsing(struct document *document)
{
    struct document_parser *parser = document->parser;

    if (parser == NULL)
        return;
    for (size_t i = 0; i < parser->depth; i++) {
        json_decref(parser->open[i].value);
        free(parser->open[i].key);
    }
    lexer_fini(&parser->lexer);
    free(parser->text);
    free(parser);
    document->parser = NULL;
}

bool document_step(struct document *document, struct error *err)
{
    struct document_parser *parser = document->parser;

    parser->err = err;
    if (!step(parser)) {
        if (text_has_suffix(document->name, ".yaml") || text_has_suffix(document->name, ".yml"))
            error_set(err, ERR_INVALID, "YAML is not read; write the file in JSON or HCL");
        return failure_in(err, "%s:%d", document->name, parser->lexer.kind_line);
    }
    if (document->root != NULL)
        end_parsing(document);
    return true;
}

bool document_shed(struct document *document)
{
    json_t *root = document->root;
    void *member = json_object_iter(root);
    json_t *list = member != NULL ? json_object_iter_value(member) : root;
    const int *line;

    MAP_FOREACH(&document->lines, line)
        return map_remove(&document->lines, MAP_KEY(line)) != NULL;
    if (json_array_size(list) > 0)
        return json_array_remove(list, json_array_size(list) - 1) == 0;
    return member != NULL && json_object_del(root, json_object_iter_key(member)) == 0;
}

void document_free(struct document *document)
{
    if (document == NULL)
        return;
    end_parsing(document);
    json_decref(document->root);
    map_fini(&document->lines, NULL);
    arena_fini(&document->arena);
    free(document->name);
    free(document);
}
