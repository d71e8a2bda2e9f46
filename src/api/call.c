/* The life of one request to the API. */
#include <inttypes.h>

#include "api/blocking.h"
#include "api/filter/filter.h"
#include "api/internal.h"
#include "auth/auth.h"
#include "base/text.h"
#include "base/turns.h"
#include "cluster/cluster.h"

static bool is_read(const struct api_call *call)
{
    return streq(request_method(call->request), "GET");
}

static void on_token_ended(void *arg, const struct error *why)
{
    struct api_call *call = arg;

    if (call->parked != NULL)
        parked_end(call->parked, why);
    else
        request_cut(call->request);
}

static void serve(void *arg, struct request *request)
{
    struct api_call *call = ARENA_NEW(request_arena(request), struct api_call);
    struct api_server *server = arg;
    struct http_refusal refusal;

    *call = (struct api_call){ .api = server->api, .server = server, .request = request };
    request_set_context(request, call);
    if (!router_admit(call, &refusal)) {
        request_reply_refusal(request, &refusal);
        return;
    }
    turn_note_work(call->route->path);
    /* A write is judged when it is prepared, and one that revokes its own token gets its answer. */
    if (is_read(call))
        call->token_watch = token_watch_new(call->api.auth, call->actor, on_token_ended, call);

    struct actor *actor = actor_hold(call->actor), *outer = actor_enter(actor);
    call->route->handle(request);
    actor_enter(outer);
    actor_release(actor);
}

static void add_number(struct request *request, const char *name, uint64_t value)
{
    request_add_header(request, name, arena_printf(request_arena(request), "%" PRIu64, value));
}

static void add_headers(void *context, int status)
{
    const struct api_call *call = context;
    const struct cluster *cluster = call->api.cluster;

    if (!is_read(call))
        return;
    /* Not the db's on an error: it may be above the one that this path shows next. */
    if (call->index != 0 || status == STATUS_OK)
        add_number(call->request, "X-Consul-Index",
                   call->index != 0 ? call->index : db_index(call->api.db));
    request_add_header(call->request, "X-Consul-KnownLeader",
                       is_empty(cluster_leader_address(cluster)) ? "false" : "true");
    add_number(call->request, "X-Consul-LastContact", (uint64_t)cluster_last_contact(cluster));
}

static void on_client_lost(void *context)
{
    struct api_call *call = context;

    call->server = NULL;
    token_watch_free(call->token_watch);
    call->token_watch = NULL;
    if (call->parked != NULL)
        parked_end(call->parked, NULL);
}

static void on_ended(void *context)
{
    const struct api_call *call = context;

    token_watch_free(call->token_watch);
    actor_release(call->actor);
}

const struct http_handler api_handler = {
    .admit_body = router_admit_body,
    .serve = serve,
    .add_headers = add_headers,
    .client_lost = on_client_lost,
    .ended = on_ended,
};

const struct api *request_api(const struct request *request)
{
    return &call_of(request)->api;
}

const char *request_argument(const struct request *request, size_t nth)
{
    return call_of(request)->arguments[nth];
}

const char *request_place(struct request *request, const char *name)
{
    const char *value = request_param(request, name);

    return is_empty(value) ? NULL : text_lower(arena_strdup(request_arena(request), value));
}

void request_set_index(struct request *request, uint64_t index)
{
    call_of(request)->index = index;
}

bool request_admits(const struct request *request, const json_t *value)
{
    return filter_admits_json(call_of(request)->filter, value);
}

bool request_check_filter(const struct request *request, struct error *err)
{
    return filter_check(call_of(request)->filter, err);
}
