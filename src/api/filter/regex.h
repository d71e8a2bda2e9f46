/* Regular expressions, by PCRE2, with a bound on what they may cost. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct regex;

/* The work that a filter's patterns have done beyond what ordinary ones need. So one item cannot
 * hold the loop, and many cannot make a listing slow. Zeroed means none. */
struct regex_account {
    size_t debt;
    bool overdrawn; /* For good. Nothing matches any more. */
};

void regex_account_next_item(struct regex_account *account);

/* It is in `arena`. */
MUST_USE struct regex *regex_compile(struct arena *arena, const char *pattern, struct error *err);
/* Anywhere in the text, which is valid. */
bool regex_matches(const struct regex *regex, const char *text, struct regex_account *account);
