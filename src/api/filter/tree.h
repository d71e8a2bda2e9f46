/* What parse.c makes and match.c judges by. */
#pragma once

#include "api/filter/filter.h"
#include "api/filter/regex.h"

enum filter_kind {
    FILTER_AND,
    FILTER_OR,
    FILTER_NOT,
    FILTER_EQUALS,
    FILTER_CONTAINS,
    FILTER_MATCHES,
    FILTER_IS_EMPTY,
};

#define EACH_ELEMENT NULL

/* How far a test has come in the item that is being judged. */
struct test_progress {
    size_t steps_taken; /* Into lists and objects that are open. */
    bool met_next;      /* The innermost of those has had the field of the next step. */
    /* Within the selected field, if that is a list or a map. */
    bool has_members, has_wanted_member;
    bool holds;
};

struct condition {
    enum filter_kind kind;
    struct condition *left, *right; /* Of AND and OR; NOT has only the left. */

    /* The other kinds are tests of one field. */
    const char **steps; /* Each is a field's name, or EACH_ELEMENT. */
    size_t step_count;
    bool negated;
    const char *text;  /* What is compared with, */
    json_int_t number; /* and the same as a number, or as 0 or 1, for such a field. */
    struct regex *regex;
    bool absent_is_empty; /* Views leave out some fields that are empty, zero or false. */
    struct test_progress progress;
    struct condition *next;
};

struct filter {
    struct condition *condition;
    struct condition *tests;
    size_t depth; /* Lists and objects of the item that are open. */
    struct regex_account account;
};
