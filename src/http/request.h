/* One request, as a route's handler sees it.
 *
 * The handler replies exactly once, now or later, and the reply frees the request. Until then the
 * request and all that is borrowed from it stay valid, even if its client or the server has gone.
 * After request_fail(), or any other reply, the handler must not touch it again. */
#pragma once

#include "base/json.h"
#include "http/server.h"
#include "http/writer.h"
#include "store/db.h"

struct request;

const struct api *request_api(const struct request *request);
/* Memory that lasts until the reply. */
struct arena *request_arena(struct request *request);

/* What the route's nth wildcard matched, from 0: decoded, valid text, and never empty. */
const char *request_argument(const struct request *request, size_t nth);

/* A query parameter's first value, decoded and valid text; "" if it has none, NULL if absent. */
const char *request_param(const struct request *request, const char *name);
/* Its nth value, from 0, or NULL. */
const char *request_nth_param(const struct request *request, const char *name, size_t nth);
/* Both leave the result alone if it is absent. A flag without a value is true. */
MUST_USE bool request_flag(const struct request *request, const char *name, bool *value,
                           struct error *err);
MUST_USE bool request_number(const struct request *request, const char *name, uint64_t *value,
                             struct error *err);

struct bytes request_body(struct request *request);
/* The body, which must be a JSON object. Borrowed from the request; NULL on failure. */
MUST_USE json_t *request_json(struct request *request, struct error *err);

/* Whether `value` passes the request's `filter`, if it has one. See struct route. */
bool request_admits(const struct request *request, const json_t *value);

/* Adds a header to the reply to come. Both strings are copied. */
void request_add_header(struct request *request, const char *name, const char *value);

/* Replies 200. Takes `value`. */
void request_reply_json(struct request *request, json_t *value);
/* Replies 200 with no body. */
void request_reply_empty(struct request *request);
/* The body is copied. */
void request_reply(struct request *request, int status, const char *content_type,
                   struct bytes body);
/* Replies 200 with a body that may be large, and takes that reference. */
void request_reply_blob(struct request *request, const char *content_type, struct blob *body);

enum reply_progress {
    REPLY_MORE,
    REPLY_WAIT, /* No step follows until request_resume(). */
    REPLY_END,
    REPLY_FAILED, /* `err` is the reply, or if some of that has left, the connection is cut. */
};

struct reply_steps {
    /* Does one small unit, such as one row, and may add to the body: JSON through the writer, or
     * any bytes to its `text`, which is emptied as it is sent. Anything may have changed since the
     * last step. Headers may be added until the first 64 KiB are written. */
    enum reply_progress (*step)(void *arg, struct writer *out, struct error *err);
    /* Once, when the reply is whole, has failed or has lost its reader. May be NULL. */
    void (*free)(void *arg);
};

/* Replies 200 with a body that grows with the data. Its steps are taken in slices of the loop, and
 * only as fast as the client reads. They may use the request, which lasts until `free` returns. */
void request_reply_sliced(struct request *request, const char *content_type,
                          const struct reply_steps *steps, void *arg);
void request_resume(struct request *request);
/* Counts memory that is kept for this request, such as the rows of a sliced reply, against the
 * budget of all clients. Fails with ERR_UNAVAILABLE if that is spent. */
MUST_USE bool request_charge(struct request *request, size_t len, struct error *err);

/* The error's text, with the status for its kind: 400 (ERR_INVALID and ERR_LIMIT), 404, 409, 403,
 * 503 or 500. */
void request_fail(struct request *request, const struct error *err);
void request_refuse(struct request *request, enum error_kind kind, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Callbacks whose `arg` is the request, and which reply to it. The first is a cluster_answer_fn;
 * the second is a write's `done`, and replies with no body. */
void request_on_answer(void *arg, json_t *answer, const struct error *err);
void request_on_done(void *arg, const struct error *err);
