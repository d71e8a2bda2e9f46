/* A request's first line and headers. libevent reads a whole body before it shows us a request, so
 * we read the head ourselves as it passes, and a stranger or a mistake cannot make us hold a body.
 * All that is decided about a request is decided on this one reading. */
#pragma once

#include "http/status.h"
#include "http/target.h"

#define LARGEST_HEAD (32 * KIB)

/* Zeroed means empty. */
struct head_scanner {
    struct buffer text; /* The caller appends what arrives, up to LARGEST_HEAD in all. */
    size_t scanned, lines;
    bool whole;
};

/* Looks for the head's end in what was appended. Fails if it is too large, or is no text. */
MUST_USE bool head_scan(struct head_scanner *scanner, struct http_refusal *refusal);
void head_scanner_fini(struct head_scanner *scanner);

struct head_field {
    const char *name, *value;
};

struct http_head {
    const char *method;
    struct url_target target;
    const struct error *bad_target; /* Or NULL. */
    struct head_field *fields;
    size_t field_count;
    bool is_chunked;
    uint64_t length; /* Of the body, unless it is chunked. */
};

/* Reads a whole head into `arena`. A bad target is no failure, since the connection can go on. */
MUST_USE bool head_parse(struct arena *arena, const struct head_scanner *scanner,
                         struct http_head *head, struct http_refusal *refusal);
/* The first of that name, in any letter case, or NULL. */
const char *head_field(const struct http_head *head, const char *name);
