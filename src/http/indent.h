/* Indents compact JSON as it passes, a piece at a time. */
#pragma once

#include "base/bytes.h"

/* Zeroed at the start of a text. */
struct indentation {
    size_t depth;
    bool in_string, after_backslash, just_opened;
};

/* Takes the next piece, and returns it indented. */
NEVER_NULL struct blob *indent_json(struct indentation *state, struct blob *piece);
