/* /v1/peering and /v1/peerings */
#include "api/blocking.h"
#include "api/routes.h"
#include "base/text.h"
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
    const char *pattern = request_argument(request, 0);
    uint64_t up_to = UINT64_MAX;
    struct error err;

    if (request_number(request, "up-to", &up_to, &err))
        peering_delete(peerstream_of(request), pattern, up_to,
                       pattern_is_wild(pattern) ? request_on_answer : on_deleted, request);
    else
        request_fail(request, &err);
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

struct peerings_reply {
    const char *pattern;
    bool brief, begun;
    struct peering_listing *listing;
};

static enum reply_progress write_next_peering(void *arg, struct writer *out,
                                              struct error *err UNUSED)
{
    struct peerings_reply *reply = arg;
    bool ended;
    json_t *peering = peering_listing_next(reply->listing, &ended);

    if (!reply->begun)
        write_list(out, NULL);
    reply->begun = true;
    if (ended)
        write_list_end(out);
    if (peering == NULL)
        return ended ? REPLY_END : REPLY_WAIT;
    write_json(out, NULL, peering);
    json_decref(peering);
    return REPLY_MORE;
}

static void free_peerings(void *arg)
{
    peering_listing_free(((struct peerings_reply *)arg)->listing);
}

static void resume(void *request)
{
    request_resume(request);
}

static void answer_peerings(struct request *request, void *arg)
{
    static const struct reply_steps steps = { write_next_peering, free_peerings };
    struct peerstream *ps = peerstream_of(request);
    struct peerings_reply *reply = arg;
    struct error err;

    if (!request_charge(request, peering_listing_cost(ps), &err)) {
        request_fail(request, &err);
        return;
    }
    reply->listing = peering_listing_new(ps, reply->pattern, reply->brief, resume, request);
    request_reply_sliced(request, "application/json", &steps, reply);
}

static void get_peerings(struct request *request)
{
    static const struct interest interest = { .peering = EVERY_PEERING, .streams = true };
    struct peerings_reply *reply = ARENA_NEW(request_arena(request), struct peerings_reply);
    const char *pattern = request_param(request, "name");
    struct error err;

    reply->pattern = is_empty(pattern) ? "*" : pattern;
    if (request_flag(request, "brief", &reply->brief, &err) &&
        peering_pattern_check(reply->pattern, &err))
        blocking_read(request, interest, answer_peerings, reply);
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
