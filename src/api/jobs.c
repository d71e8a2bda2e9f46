/* Jobs, for reading. They are driven through the Provisioner service. */
#include "jobs/jobs.h"

#include "api/routes.h"

static void list_jobs(struct request *request)
{
    request_reply_json(request, jobs_all_json(request_api(request)->jobs));
}

static void read_job(struct request *request)
{
    const char *id = request_argument(request, 0);
    uint64_t after = JOB_LAST_LINES;
    struct error err;
    json_t *job;

    if (!request_number(request, "after", &after, &err))
        request_fail(request, &err);
    else if ((job = jobs_one_json(request_api(request)->jobs, id, after)) != NULL)
        request_reply_json(request, job);
    else
        request_refuse(request, ERR_NOT_FOUND, "there is no job \"%.80s\"; see /v1/jobs", id);
}

const struct route jobs_routes[] = {
    { .method = "GET", .path = "/v1/jobs", .handle = list_jobs },
    { .method = "GET", .path = "/v1/job/*", .handle = read_job },
    { 0 },
};
