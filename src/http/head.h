/* libevent reads a whole body before it shows us a request. So that a stranger or a mistake cannot
 * make us hold one, the few lines that decide are read here first. libevent still parses them. */
#pragma once

#include "http/internal.h"

#define LARGEST_HEAD (32 * KIB)

/* Zeroed means empty. */
struct head {
    struct buffer text; /* The caller appends what arrives, up to LARGEST_HEAD in all. */
    size_t scanned, lines;
    bool whole;
};

/* Looks for the head's end in what was appended. Fails if it is too large. */
MUST_USE bool head_scan(struct head *head, struct refusal *refusal);
void head_fini(struct head *head);

struct body_limits {
    size_t expected; /* What the head announces, or the most that may come if it does not say. */
    size_t most;
};

/* Judges a request by its whole head, which it cuts up. */
MUST_USE bool head_admit(const struct http_server *server, struct head *head,
                         struct body_limits *limits, struct refusal *refusal);
