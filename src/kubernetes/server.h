/* Calls to the API server: their paths, our credentials, and what a refusal means. */
#pragma once

#include "kubernetes/objects.h"

struct kube_server;

/* `source` is as for kube_config_load(). It connects at the first call. */
MUST_USE struct kube_server *kube_server_new(const char *source, struct error *err);
/* Once its calls are freed. Accepts NULL. */
void kube_server_free(struct kube_server *server);
const char *kube_server_url(const struct kube_server *server);

enum kube_verb {
    KUBE_GET,
    KUBE_LIST,
    KUBE_WATCH,
    KUBE_CREATE,
    KUBE_PATCH,
    KUBE_DELETE,
    KUBE_VERBS,
};

const char *kube_verb_name(enum kube_verb verb);
/* How many have been started. */
uint64_t kube_server_calls(const struct kube_server *server, enum kube_verb verb);

/* The server is asked to end each watch after this long, so that a longer silence gives it away. */
#define KUBE_WATCH_SECONDS 30

struct kube_request {
    enum kube_verb verb;
    const struct kube_resource *resource;
    const char *namespace; /* NULL for all. */
    const char *name;      /* For get, patch and delete. */
    /* Of a list, where its last page ended, or NULL. Of a watch, the version to begin after. */
    const char *from;
    const json_t *body; /* May be NULL. A patch is a merge patch. */
};

struct kube_failure {
    int status;       /* Zero if no whole answer came. */
    int64_t pause_ms; /* What the server asks for before the next try, or zero. */
    struct error err;
};

/* Reads a Status object, which may be NULL, such as a watch sends as its last event. */
void kube_failure_read(const struct kube_request *request, int status, const json_t *details,
                       struct kube_failure *failure);

/* Both come from the loop, and may free the call. */
struct kube_call_handler {
    /* The body of a success as it comes, first with its headers. May be NULL. */
    void (*data)(void *arg, struct bytes data);
    /* Once. `failure` is NULL if all went well. */
    void (*done)(void *arg, const struct kube_failure *failure);
};

struct kube_call;

/* The request is copied. */
NEVER_NULL struct kube_call *kube_call_start(struct kube_server *server,
                                             const struct kube_request *request,
                                             const struct kube_call_handler *handler, void *arg);
void kube_call_pause(struct kube_call *call, bool paused);
void kube_call_free(struct kube_call *call); /* Accepts NULL. */
