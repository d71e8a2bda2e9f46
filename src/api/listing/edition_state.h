/* What edition.c, which makes editions, shares with readers.c, which hands out their text. */
#pragma once

#include "api/listing/edition.h"
#include "api/listing/layout.h"

enum edition_state {
    EDITION_TAKING, /* Its version is still to come. */
    EDITION_ORDERING,
    EDITION_READY,
    EDITION_FAILED,
};

/* Editions are gathered one at a time, so that a change costs the same however many wait. Small
 * ones have a lane of their own, and so do not wait for large ones. */
struct gathering_lane {
    struct sliced_work *work;
    struct edition *line;
    struct gathering *gathering; /* Of the first in line. */
    bool has_room;
};

struct spent_rows {
    struct rows rows;
    struct spent_rows *next;
};

struct editions {
    const struct api *api;
    struct http_server *http;
    struct map newest; /* By selection_key(). */
    struct edition *all;
    struct gathering_lane quick, slow;
    struct unsettled *unsettled;
    struct gathering_lane aside; /* Nothing is gathered in it: these wait for a source to settle. */
    struct spent_rows *spent;
    struct sliced_work *releasing;
    size_t row_bytes, text_bytes;
    struct edition_figures figures;
};

struct edition {
    struct editions *editions;
    struct arena arena;
    const char *key;
    struct selection selection;
    enum edition_state state;
    struct error err;
    struct gathering_lane *own_lane, *lane; /* The second while it is in line. */
    struct rows rows;
    size_t row_bytes;
    uint64_t index, db_index;
    int64_t unlinked_at_ms;

    struct edition_reader *readers;
    bool is_polled;
    struct timer *lingering;

    /* The start of its text, which goes on at `cursor`. */
    struct blob **parts;
    size_t part_count, text_bytes;
    bool is_within_part, is_whole;
    struct writer out;
    struct layout_cursor cursor;

    struct edition *prev, *next, *prev_in_line, *next_in_line;
};

/* In its request's arena. */
struct edition_reader {
    struct edition *edition;
    struct request *request;
    bool has_begun, writes_own_text;
    size_t parts_sent;
    struct layout_cursor cursor;
    struct edition_reader *prev, *next;
};

/* The present one for that request, or a new one. */
NEVER_NULL struct edition *edition_obtain(struct editions *editions, const struct request *request,
                                          const struct asked_listing *asked);
/* It has no reader any more. */
void edition_abandon(struct edition *edition);
