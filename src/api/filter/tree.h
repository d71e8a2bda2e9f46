/* What filter_parse.c makes and filter_match.c walks. */
#pragma once

#include "api/filter/filter.h"

enum filter_kind {
    FILTER_AND,
    FILTER_OR,
    FILTER_NOT,
    FILTER_EQUALS,
    FILTER_CONTAINS,
    FILTER_IS_EMPTY,
};

/* One field of a selector. */
struct step {
    const char *name;
    bool into_list; /* It holds a list of objects, and the next step is into each of them. */
    struct step *next;
};

struct filter {
    enum filter_kind kind;
    struct filter *left, *right; /* Of AND and OR; NOT has only the left. */

    struct step *selector;
    bool negated;
    const char *text;     /* What is compared with, */
    json_int_t number;    /* and the same as a number, or as 0 or 1, for such a field. */
    bool absent_is_equal; /* Views leave out some fields that are empty, zero or false. */
};
