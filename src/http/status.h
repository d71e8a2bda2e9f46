/* What a reply can say, and how a request is refused. */
#pragma once

#include "base/error.h"

#define JSON_TYPE "application/json"
#define TEXT_TYPE "text/plain; charset=utf-8"

enum http_status {
    STATUS_OK = 200,
    STATUS_BAD_REQUEST = 400,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_WRONG_METHOD = 405,
    STATUS_TIMEOUT = 408,
    STATUS_CONFLICT = 409,
    STATUS_BODY_TOO_LARGE = 413,
    STATUS_TOO_MANY = 429,
    STATUS_HEAD_TOO_LARGE = 431,
    STATUS_INTERNAL = 500,
    STATUS_NOT_IMPLEMENTED = 501,
    STATUS_UNAVAILABLE = 503,
};

struct http_refusal {
    enum http_status status;
    struct error err;
};

/* False, like failure(). */
#define http_refuse(refusal, code, ...)                                                            \
    ((refusal)->status = (code), failure(&(refusal)->err, ERR_INVALID, __VA_ARGS__))

/* 400 (ERR_INVALID and ERR_LIMIT), 404, 409, 403, 503 or 500. */
enum http_status http_status_of(enum error_kind kind);
