/* /v1/enrolments */
#include "peerstream/enrolments.h"

#include "api/routes.h"

static void post_enrolment(struct request *request)
{
    struct error err;
    const json_t *body = request_json(request, &err);

    if (body != NULL)
        enrolment_create(request_api(request)->peerstream, body, request_on_answer, request);
    else
        request_fail(request, &err);
}

static void get_enrolments(struct request *request)
{
    request_reply_json(request, enrolment_list(request_api(request)->peerstream));
}

static void delete_enrolment(struct request *request)
{
    enrolment_revoke(request_api(request)->peerstream, request_argument(request, 0),
                     request_on_answer, request);
}

const struct route enrolments_routes[] = {
    { .method = "POST", .path = "/v1/enrolments", .handle = post_enrolment },
    { .method = "GET", .path = "/v1/enrolments", .handle = get_enrolments, .needs_admin = true },
    { .method = "DELETE", .path = "/v1/enrolments/*", .handle = delete_enrolment },
    { 0 },
};
