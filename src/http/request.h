/* One request, as its handler sees it.
 *
 * The handler replies exactly once, now or later. Until then the request and all that is borrowed
 * from it stay valid, even if its client or the server has gone. After request_fail(), or any other
 * reply, the handler must not touch it again. */
#pragma once

#include "base/json.h"
#include "http/status.h"
#include "http/target.h"
#include "http/writer.h"

struct request;

/* Memory that lasts as long as the request. */
struct arena *request_arena(struct request *request);
/* The handler's own: see struct http_handler. */
void request_set_context(struct request *request, void *context);
void *request_context(const struct request *request);

const char *request_client(const struct request *request); /* An IP address. */
const char *request_method(const struct request *request); /* HEAD reads as "GET". */
const struct url_target *request_target(const struct request *request);
/* The first of that name, or NULL. */
const char *request_header(const struct request *request, const char *name);

/* A query parameter's first value, decoded and valid text; "" if it has none, NULL if absent. */
const char *request_param(const struct request *request, const char *name);
/* Its nth value, from 0, or NULL. */
const char *request_nth_param(const struct request *request, const char *name, size_t nth);
/* Both leave the result alone if it is absent. A flag without a value is true. */
MUST_USE bool request_flag(const struct request *request, const char *name, bool *value,
                           struct error *err);
MUST_USE bool request_number(const struct request *request, const char *name, uint64_t *value,
                             struct error *err);

struct bytes request_body(const struct request *request);
/* The body, which must be a JSON object. Borrowed from the request; NULL on failure. */
MUST_USE json_t *request_json(struct request *request, struct error *err);

/* Counts memory that is kept for this request, such as the rows of a sliced reply, against the
 * budget of all clients. Fails with ERR_UNAVAILABLE if that is spent. */
MUST_USE bool request_charge(struct request *request, size_t len, struct error *err);

bool request_has_client(const struct request *request);
/* For a long wait: the client's leaving is noticed, and `hurry` is called if it sends more. */
void request_watch_client(struct request *request, void (*hurry)(void *arg), void *arg);
void request_unwatch_client(struct request *request);
/* Resets the client's connection. It may be called after the reply too, until the request ends. */
void request_cut(struct request *request);

/* Adds a header to the reply to come, unless it has one of that name. Both strings are copied. */
void request_add_header(struct request *request, const char *name, const char *value);

/* Replies 200. Takes `value`, which must not change any more: a long one is written in slices. */
void request_reply_json(struct request *request, json_t *value);
/* The body is copied. */
void request_reply(struct request *request, int status, const char *content_type,
                   struct bytes body);

/* The error's text, with the status for its kind. */
void request_fail(struct request *request, const struct error *err);
void request_refuse(struct request *request, enum error_kind kind, const char *format, ...)
    PRINTF_LIKE(3, 4);
void request_reply_refusal(struct request *request, const struct http_refusal *refusal);

/* Callbacks whose `arg` is the request, and which reply to it: with the answer, or with no body. */
void request_on_answer(void *arg, json_t *answer, const struct error *err);
void request_on_done(void *arg, const struct error *err);

/* A sliced reply leaves in parts, each once it is longer than this. */
#define REPLY_PART_SIZE (64 * KIB)

enum reply_progress {
    REPLY_MORE,
    REPLY_WAIT, /* No step follows until request_resume(). */
    REPLY_END,
    REPLY_FAILED, /* `err` is the reply, or if some of that has left, the connection is cut. */
};

struct reply_steps {
    /* Does one small unit, such as one row, and may add to the body: JSON through the writer, or
     * any bytes to its `text`, which is emptied as it is sent. Anything may have changed since the
     * last step. Headers may be added until the first part leaves. */
    enum reply_progress (*step)(void *arg, struct writer *out, struct error *err);
    /* Once, when the reply is whole, has failed or has lost its reader. May be NULL. */
    void (*free)(void *arg);
};

/* Replies 200 with a body that grows with the data. Its steps are taken in slices of the loop, and
 * only as fast as the client reads. They may use the request, which lasts until `free` returns. */
void request_reply_sliced(struct request *request, const char *content_type,
                          const struct reply_steps *steps, void *arg);
void request_resume(struct request *request);
/* For a step that writes nothing itself, with nothing left over from earlier ones: the next part,
 * which other replies may share. It gets a reference of its own. */
void request_send_part(struct request *request, struct blob *part);
