/* Jobs, for reading. They are driven through the Provisioner service. */
#include "api/routes.h"
#include "provision/provision.h"

static void list_jobs(struct request *request)
{
    request_reply_json(request, provision_jobs_json(request_api(request)->provisioner));
}

static void read_job(struct request *request)
{
    const char *id = request_argument(request, 0);
    json_t *job = provision_job_json(request_api(request)->provisioner, id);

    if (job != NULL)
        request_reply_json(request, job);
    else
        request_refuse(request, ERR_NOT_FOUND, "there is no job \"%.80s\"; see /v1/jobs", id);
}

const struct route jobs_routes[] = {
    { .method = "GET", .path = "/v1/jobs", .handle = list_jobs },
    { .method = "GET", .path = "/v1/job/*", .handle = read_job },
    { 0 },
};
