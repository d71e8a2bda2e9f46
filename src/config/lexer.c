#include "config/lexer.h"

#include <ctype.h>

#include "base/text.h"

static void skip(struct lexer *lexer, size_t len)
{
    for (; len > 0; len--)
        lexer->line += *lexer->rest++ == '\n';
}

static bool skip_space_and_comments(struct lexer *lexer, struct error *err)
{
    for (;;) {
        skip(lexer, strspn(lexer->rest, " \t\r\n"));
        lexer->kind_line = lexer->line;
        if (lexer->rest[0] == '#' || text_has_prefix(lexer->rest, "//")) {
            skip(lexer, strcspn(lexer->rest, "\r\n"));
        } else if (text_has_prefix(lexer->rest, "/*")) {
            const char *end = strstr(lexer->rest + 2, "*/");

            if (end == NULL)
                return failure(err, ERR_INVALID, "this comment is never closed with */");
            skip(lexer, (size_t)(end + 2 - lexer->rest));
        } else {
            return true;
        }
    }
}

static void append_byte(struct lexer *lexer, uint32_t byte)
{
    *buffer_extend(&lexer->text, 1) = (uint8_t)byte;
}

static void append_utf8(struct lexer *lexer, uint32_t code)
{
    static const uint8_t leads[] = { 0x00, 0xc0, 0xe0, 0xf0 };
    int tails = (code > 0x7f) + (code > 0x7ff) + (code > 0xffff);

    append_byte(lexer, leads[tails] | code >> 6 * tails);
    while (tails-- > 0)
        append_byte(lexer, 0x80 | (code >> 6 * tails & 0x3f));
}

static bool take_digits(struct lexer *lexer, int count, uint32_t base, uint32_t *value)
{
    static const char digits[] = "0123456789abcdef";

    for (*value = 0; count > 0; count--, lexer->rest++) {
        const char *digit = memchr(digits, tolower((unsigned char)*lexer->rest), base);

        if (digit == NULL)
            return false;
        *value = *value * base + (uint32_t)(digit - digits);
    }
    return true;
}

/* After \u or \U. JSON writes what is beyond 16 bits as a pair of surrogates. */
static bool take_code_point(struct lexer *lexer, int digits)
{
    uint32_t code, low;

    if (!take_digits(lexer, digits, 16, &code) || code > 0x10ffff)
        return false;
    if (code >> 10 == 0xd800 >> 10 && text_has_prefix(lexer->rest, "\\u")) {
        lexer->rest += 2;
        if (!take_digits(lexer, 4, 16, &low) || low >> 10 != 0xdc00 >> 10)
            return false;
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    }
    append_utf8(lexer, code);
    return true;
}

/* After the backslash. */
static bool take_escape(struct lexer *lexer)
{
    static const char names[] = "abfnrtv\\\"/", meanings[] = "\a\b\f\n\r\t\v\\\"/";
    char letter = *lexer->rest;
    const char *name = memchr(names, letter, sizeof(names) - 1);
    uint32_t byte;

    if (name != NULL || letter == 'u' || letter == 'U' || letter == 'x')
        lexer->rest++;
    if (letter == 'u' || letter == 'U')
        return take_code_point(lexer, letter == 'u' ? 4 : 8);
    if (name != NULL)
        byte = (uint8_t)meanings[name - names];
    else if (!(letter == 'x' ? take_digits(lexer, 2, 16, &byte) : take_digits(lexer, 3, 8, &byte)))
        return false;
    append_byte(lexer, byte);
    return byte <= UINT8_MAX;
}

/* HCL leaves ${...} as it is, and a quote within it does not end the string. */
static size_t interpolation_length(const char *text)
{
    size_t len = 1;
    int depth = 0;

    do {
        if (text[len] == '\0')
            return 0;
        depth += (text[len] == '{') - (text[len] == '}');
        len++;
    } while (depth > 0);
    return len;
}

static bool take_string(struct lexer *lexer, struct error *err)
{
    for (lexer->rest++; *lexer->rest != '"';) {
        size_t len = *lexer->rest != '\0' && *lexer->rest != '\n';

        if (!lexer->json && lexer->rest[0] == '$' && lexer->rest[1] == '{')
            len = interpolation_length(lexer->rest);
        if (len == 0)
            return failure(err, ERR_INVALID, "this text is never closed with a quote");
        if (*lexer->rest != '\\') {
            buffer_append(&lexer->text, lexer->rest, len);
            skip(lexer, len);
            continue;
        }
        lexer->rest++;
        if (!take_escape(lexer))
            return failure(err, ERR_INVALID, "bad escape in text; write a backslash as \\\\");
    }
    lexer->rest++;
    return text_is_valid(buffer_bytes(&lexer->text)) ||
           failure(err, ERR_INVALID, "an escape in this text gives a NUL or invalid UTF-8");
}

/* Without its end, which may be CRLF. */
static struct bytes take_line(struct lexer *lexer)
{
    struct bytes line = bytes_of(lexer->rest, strcspn(lexer->rest, "\n"));

    skip(lexer, line.len + (lexer->rest[line.len] == '\n'));
    if (line.len > 0 && line.data[line.len - 1] == '\r')
        line.len--;
    return line;
}

static struct bytes unindented(struct bytes line, size_t most)
{
    size_t indent = MIN(strspn((const char *)line.data, " \t"), most);

    return bytes_of(line.data + indent, line.len - indent);
}

/* <<MARK keeps its lines as they are. <<-MARK takes the closing mark's indent off each. */
static bool take_heredoc(struct lexer *lexer, struct error *err)
{
    bool indented = lexer->rest[2] == '-';

    lexer->rest += indented ? 3 : 2;
    struct bytes mark = take_line(lexer), line;
    struct lexer ahead = *lexer;
    size_t lines = 0;
    for (;; lines++) {
        if (mark.len == 0 || *ahead.rest == '\0')
            return failure(err, ERR_INVALID, "this heredoc needs a mark, and a last line with it");
        line = take_line(&ahead);
        if (bytes_equal(unindented(line, SIZE_MAX), mark))
            break;
    }
    for (size_t indent = indented ? line.len - mark.len : 0; lines > 0; lines--) {
        line = unindented(take_line(lexer), indent);
        buffer_append(&lexer->text, line.data, line.len);
        append_byte(lexer, '\n');
    }
    take_line(lexer);
    return true;
}

static bool take_word(struct lexer *lexer, struct error *err)
{
    size_t len = strspn(lexer->rest, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                     "0123456789_-+.");

    if (len == 0 && !isascii(*lexer->rest))
        return failure(err, ERR_INVALID,
                       "unexpected character outside quotes; is it a curly quote or an odd space?");
    if (len == 0)
        return failure(err, ERR_INVALID, "unexpected %c; text goes in double quotes", *lexer->rest);
    buffer_append(&lexer->text, lexer->rest, len);
    lexer->rest += len;
    return true;
}

bool lexer_advance(struct lexer *lexer, struct error *err)
{
    lexer->text.len = 0;
    buffer_append(&lexer->text, "", 0);
    if (!skip_space_and_comments(lexer, err))
        return false;
    if (*lexer->rest == '\0' || strchr("{}[],=:", *lexer->rest) != NULL) {
        lexer->kind = (unsigned char)*lexer->rest;
        lexer->rest += lexer->kind != LEXEME_END;
        return true;
    }
    lexer->kind = LEXEME_STRING;
    if (*lexer->rest == '"')
        return take_string(lexer, err);
    if (text_has_prefix(lexer->rest, "<<"))
        return take_heredoc(lexer, err);
    lexer->kind = LEXEME_WORD;
    return take_word(lexer, err);
}

void lexer_fini(struct lexer *lexer)
{
    buffer_fini(&lexer->text);
}
