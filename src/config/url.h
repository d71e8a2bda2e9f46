/* The URLs that an HTTP check asks for, and those that it is redirected to. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* The strings are in the arena. */
struct url {
    bool tls;
    const char *host; /* Without brackets. */
    uint16_t port;
    const char *authority;   /* For the Host header. */
    const char *target;      /* The path and query, with nothing that could end a request line. */
    const char *credentials; /* USER:PASSWORD, decoded, or NULL. */
};

/* With a `base`, which may be `url` itself, `text` may be relative to it. An error does not quote
 * the text, which may hold a password. */
MUST_USE bool url_parse(struct arena *arena, const char *text, const struct url *base,
                        struct url *url, struct error *err);

bool url_same_origin(const struct url *a, const struct url *b);
