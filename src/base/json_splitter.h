/* Cuts a reply into its objects as it arrives, so that no more than one is ever parsed at once. */
#pragma once

#include "base/json.h"

/* Where the objects are. Each value is how deep they lie. */
enum json_layout {
    SPLIT_RUN,   /* {...} {...} */
    SPLIT_ARRAY, /* [{...}, {...}] */
    SPLIT_ITEMS, /* {"items": [{...}, {...}], ...} */
};

/* Set the first two fields, and leave the rest zeroed. */
struct json_splitter {
    enum json_layout layout;
    size_t max_object; /* In bytes. Zero means no limit. */
    /* What is around the objects, with the array left empty. At the end, parse it to know that the
     * reply was whole. */
    struct buffer envelope;

    struct buffer input;
    size_t start, scanned; /* Where the present object begins, and how far we have looked. */
    size_t depth;
    bool in_array, in_string, escaped;
};

void json_splitter_add(struct json_splitter *splitter, struct bytes data);
/* How many bytes have not been looked at. */
size_t json_splitter_backlog(const struct json_splitter *splitter);
/* Sets *object to a new reference, or to NULL until more has been added. */
MUST_USE bool json_splitter_next(struct json_splitter *splitter, json_t **object,
                                 struct error *err);
void json_splitter_fini(struct json_splitter *splitter); /* Leaves it zeroed. */
