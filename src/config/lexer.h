/* The tokens of HCL 1, which include those of JSON. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Punctuation stands for itself: { } [ ] , = : */
enum lexeme_kind {
    LEXEME_END = 0,
    LEXEME_WORD = 'w', /* Unquoted: a key, a number, true, false or null. */
    LEXEME_STRING = 's',
};

/* Set `rest` to valid text and `line` to 1, and zero the others. */
struct lexer {
    const char *rest;
    int line;
    bool json; /* "${" is then ordinary text. */

    /* The present token. */
    int kind, kind_line;
    struct buffer text; /* Of a word, or of a string with its escapes resolved. */
};

/* Moves to the next token. An error is at `kind_line`. */
MUST_USE bool lexer_advance(struct lexer *lexer, struct error *err);
void lexer_fini(struct lexer *lexer);
