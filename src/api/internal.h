/* What the API's own machinery shares. Routes need none of it. */
#pragma once

#include "api/routes.h"
#include "api/server.h"
#include "http/server.h"

struct api_server {
    struct api_options options;
    struct api api;
    struct http_server *http;
    struct parking *parking;
    struct editions *editions;
};

/* A request's context, in its arena. */
struct api_call {
    struct api api;
    struct api_server *server; /* NULL once the client has gone. */
    struct request *request;
    const struct route *route;
    const char *arguments[2];
    struct filter *filter;
    uint64_t index;

    struct actor *actor;
    struct token_watch *token_watch;
    struct parked *parked;
};

static inline struct api_call *call_of(const struct request *request)
{
    return request_context(request);
}

/* call.c */
extern const struct http_handler api_handler; /* Its argument is the server. */

/* router.c */
/* Finds the call's route, and refuses what no handler should have to. */
MUST_USE bool router_admit(struct api_call *call, struct http_refusal *refusal);
bool router_admit_body(void *server, const struct request *request, size_t *limit,
                       struct http_refusal *refusal);

/* guard.c */
/* The caller, with one reference. `route` may be NULL. */
MUST_USE struct actor *guard_tokens(const struct api_server *server, const struct route *route,
                                    const struct request *request, struct http_refusal *refusal);
MUST_USE bool guard_browsers(const struct api_server *server, const struct request *request,
                             struct http_refusal *refusal);
