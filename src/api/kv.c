/* /v1/kv, as an empty store that takes no writes. Clients such as Fabio watch keys for optional
 * settings, and start only once they have heard that there are none. */
#include "api/blocking.h"
#include "api/routes.h"

static void answer_nothing(struct request *request, void *arg UNUSED)
{
    bool lists_root = request_argument(request, 0) == NULL && request_param(request, "keys");

    if (lists_root)
        request_reply_json(request, json_array());
    else
        request_reply(request, STATUS_NOT_FOUND, NULL, bytes_of(NULL, 0));
}

static void get_keys(struct request *request)
{
    blocking_read(request, (struct interest){ 0 }, answer_nothing, NULL);
}

static void refuse(struct request *request)
{
    struct http_refusal refusal;

    (void)http_refuse(&refusal, STATUS_NOT_IMPLEMENTED,
                      "this gateway keeps no keys, sessions or locks; store them elsewhere");
    request_reply_refusal(request, &refusal);
}

const struct route kv_routes[] = {
    { .method = "GET", .path = "/v1/kv/", .handle = get_keys },
    { .method = "GET", .path = "/v1/kv/**", .handle = get_keys },
    { "PUT", "/v1/kv/", refuse, .for_limited_tokens = true },
    { "PUT", "/v1/kv/**", refuse, .for_limited_tokens = true },
    { "DELETE", "/v1/kv/", refuse, .for_limited_tokens = true },
    { "DELETE", "/v1/kv/**", refuse, .for_limited_tokens = true },
    { "PUT", "/v1/txn", refuse, .for_limited_tokens = true },
    { .method = "GET", .path = "/v1/session/**", .handle = refuse },
    { "PUT", "/v1/session/**", refuse, .for_limited_tokens = true },
    { "POST", "/v1/session/**", refuse, .for_limited_tokens = true },
    { "PATCH", "/v1/session/**", refuse, .for_limited_tokens = true },
    { "DELETE", "/v1/session/**", refuse, .for_limited_tokens = true },
    { "OPTIONS", "/v1/session/**", refuse, .for_limited_tokens = true },
    { 0 },
};
