#include "grpc/status.h"

static const struct {
    const char *name;
    enum error_kind kind;
} codes[] = {
    [GRPC_OK] = { "OK", ERR_INTERNAL },
    [GRPC_CANCELLED] = { "CANCELLED", ERR_UNAVAILABLE },
    [GRPC_UNKNOWN] = { "UNKNOWN", ERR_INTERNAL },
    [GRPC_INVALID_ARGUMENT] = { "INVALID_ARGUMENT", ERR_INVALID },
    [GRPC_DEADLINE_EXCEEDED] = { "DEADLINE_EXCEEDED", ERR_UNAVAILABLE },
    [GRPC_NOT_FOUND] = { "NOT_FOUND", ERR_NOT_FOUND },
    [GRPC_ALREADY_EXISTS] = { "ALREADY_EXISTS", ERR_CONFLICT },
    [GRPC_PERMISSION_DENIED] = { "PERMISSION_DENIED", ERR_DENIED },
    [GRPC_RESOURCE_EXHAUSTED] = { "RESOURCE_EXHAUSTED", ERR_LIMIT },
    [GRPC_FAILED_PRECONDITION] = { "FAILED_PRECONDITION", ERR_CONFLICT },
    [GRPC_ABORTED] = { "ABORTED", ERR_CONFLICT },
    [GRPC_OUT_OF_RANGE] = { "OUT_OF_RANGE", ERR_INVALID },
    [GRPC_UNIMPLEMENTED] = { "UNIMPLEMENTED", ERR_INVALID },
    [GRPC_INTERNAL] = { "INTERNAL", ERR_INTERNAL },
    [GRPC_UNAVAILABLE] = { "UNAVAILABLE", ERR_UNAVAILABLE },
    [GRPC_DATA_LOSS] = { "DATA_LOSS", ERR_INTERNAL },
    [GRPC_UNAUTHENTICATED] = { "UNAUTHENTICATED", ERR_DENIED },
};

static enum grpc_code known(enum grpc_code code)
{
    return (size_t)code < ARRAY_LEN(codes) ? code : GRPC_UNKNOWN;
}

const char *grpc_code_name(enum grpc_code code)
{
    return codes[known(code)].name;
}

struct grpc_status grpc_status_of(const struct error *err)
{
    /* A conflict is never FAILED_PRECONDITION, which tells a peer to look for the leader. */
    static const enum grpc_code by_kind[] = {
        [0] = GRPC_UNKNOWN,
        [ERR_INVALID] = GRPC_INVALID_ARGUMENT,
        [ERR_NOT_FOUND] = GRPC_NOT_FOUND,
        [ERR_CONFLICT] = GRPC_ABORTED,
        [ERR_DENIED] = GRPC_PERMISSION_DENIED,
        [ERR_LIMIT] = GRPC_RESOURCE_EXHAUSTED,
        [ERR_UNAVAILABLE] = GRPC_UNAVAILABLE,
        [ERR_INTERNAL] = GRPC_INTERNAL,
    };

    return (struct grpc_status){ .code = by_kind[err->kind], .message = err->text };
}

void grpc_status_to_error(const struct grpc_status *status, struct error *err)
{
    error_set(err, codes[known(status->code)].kind, "%s",
              is_empty(status->message) ? grpc_code_name(status->code) : status->message);
}
