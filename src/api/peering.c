/* /v1/peering and /v1/peerings */
#include "api/blocking.h"
#include "api/routes.h"
#include "peerstream/admin.h"
#include "peerstream/report.h"

static struct peerstream *peerstream_of(const struct request *request)
{
    return request_api(request)->peerstream;
}

/* NULL if it has refused the request. */
static const json_t *body_of(struct request *request)
{
    struct error err;
    const json_t *body = request_json(request, &err);

    if (body == NULL)
        request_fail(request, &err);
    return body;
}

static void post_token(struct request *request)
{
    const json_t *body = body_of(request);

    if (body != NULL)
        peering_generate_token(peerstream_of(request), body, request_on_answer, request);
}

static void post_establish(struct request *request)
{
    const json_t *body = body_of(request);

    if (body != NULL)
        peering_establish(peerstream_of(request), body, request_on_answer, request);
}

static void put_settings(struct request *request)
{
    const json_t *body = body_of(request);

    if (body != NULL)
        peering_update(peerstream_of(request), request_argument(request, 0), body,
                       request_on_answer, request);
}

static void on_deleted(void *request, json_t *answer UNUSED, const struct error *err)
{
    request_on_done(request, err);
}

static void delete_peering(struct request *request)
{
    peering_delete(peerstream_of(request), request_argument(request, 0), on_deleted, request);
}

static void answer_peering(struct request *request, void *arg UNUSED)
{
    peering_read(peerstream_of(request), request_argument(request, 0), request_on_answer, request);
}

static void get_peering(struct request *request)
{
    struct interest interest = { .peering = request_argument(request, 0), .streams = true };

    blocking_read(request, interest, answer_peering, NULL);
}

static void answer_peerings(struct request *request, void *arg)
{
    const bool *brief = arg;

    peering_list(peerstream_of(request), *brief, request_on_answer, request);
}

static void get_peerings(struct request *request)
{
    static const struct interest interest = { .peering = EVERY_PEERING, .streams = true };
    bool *brief = ARENA_NEW(request_arena(request), bool);
    struct error err;

    if (request_flag(request, "brief", brief, &err))
        blocking_read(request, interest, answer_peerings, brief);
    else
        request_fail(request, &err);
}

static void get_diagnosis(struct request *request)
{
    peering_diagnose(peerstream_of(request), request_argument(request, 0), request_on_answer,
                     request);
}

static void get_explanation(struct request *request)
{
    peering_explain(peerstream_of(request), request_argument(request, 0),
                    request_argument(request, 1), request_on_answer, request);
}

const struct route peering_routes[] = {
    { .method = "POST", .path = "/v1/peering/token", .handle = post_token },
    { .method = "POST", .path = "/v1/peering/establish", .handle = post_establish },
    { .method = "GET", .path = "/v1/peering/*", .handle = get_peering },
    { .method = "DELETE", .path = "/v1/peering/*", .handle = delete_peering },
    { .method = "PUT", .path = "/v1/peering/*/settings", .handle = put_settings },
    { .method = "GET", .path = "/v1/peering/*/diagnose", .handle = get_diagnosis },
    { .method = "GET", .path = "/v1/peering/*/explain/**", .handle = get_explanation },
    { .method = "GET", .path = "/v1/peerings", .handle = get_peerings },
    { 0 },
};
