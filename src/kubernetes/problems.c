#include "kubernetes/problems.h"

#include "base/duration.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/map.h"
#include "net/backoff.h"

#define OWN_SUBJECT "events"
#define OWN_REASON "NotReported"

struct kube_problem {
    char *subject;
    const char *reason;
    struct error what;
    char name[UUID_SIZE]; /* Follows from what it says, and of which object. */
};

struct kube_problems {
    struct kube_server *server;
    struct map all;    /* By REASON/SUBJECT. */
    struct map unsent; /* Events, under the same keys. */

    /* One Event at a time: is it there from before a restart? If not, make it. */
    char *sending_key;
    json_t *sending;
    struct kube_call *call;
    struct timer *next;
    struct backoff backoff;
};

static void problem_free(void *value)
{
    struct kube_problem *problem = value;

    if (problem != NULL)
        free(problem->subject);
    free(problem);
}

static void event_free(void *event)
{
    json_decref(event);
}

static void call_about_event(struct kube_problems *problems, enum kube_verb verb,
                             const struct kube_call_handler *handler)
{
    const json_t *metadata = json_object_get(problems->sending, "metadata");
    const struct kube_request request = {
        .verb = verb,
        .resource = &kube_events,
        .namespace = kube_text(metadata, "namespace"),
        .name = verb == KUBE_GET ? kube_text(metadata, "name") : NULL,
        .body = verb == KUBE_CREATE ? problems->sending : NULL,
    };

    kube_call_free(problems->call);
    problems->call = kube_call_start(problems->server, &request, handler, problems);
}

static void stop_sending(struct kube_problems *problems)
{
    kube_call_free(problems->call);
    json_decref(problems->sending);
    free(problems->sending_key);
    problems->call = NULL;
    problems->sending = NULL;
    problems->sending_key = NULL;
}

static void on_sent(void *arg, const struct kube_failure *failure)
{
    struct kube_problems *problems = arg;
    bool is_done = failure == NULL || failure->status == 409;
    int64_t pause = 0;

    if (map_get(&problems->unsent, problems->sending_key) == problems->sending) {
        json_t *event = map_remove(&problems->unsent, problems->sending_key);

        if (is_done)
            json_decref(event);
        else
            map_put(&problems->unsent, problems->sending_key, event); /* Behind the others. */
    }
    if (is_done) {
        problems->backoff = (struct backoff){ 0 };
    } else {
        pause = backoff_next(&problems->backoff, SECOND, MINUTE);
        pause = MAX(pause, failure->pause_ms);
        kube_problem_set(problems, OWN_SUBJECT, OWN_REASON, NULL, failure->err.text);
    }
    stop_sending(problems);
    timer_start(problems->next, pause);
}

static void on_looked_up(void *arg, const struct kube_failure *failure)
{
    static const struct kube_call_handler handler = { .done = on_sent };

    /* Looking only saves a write, so a role may do without it. */
    if (failure != NULL && (failure->status == 404 || failure->status == 403))
        call_about_event(arg, KUBE_CREATE, &handler);
    else
        on_sent(arg, failure);
}

static void send_next(void *arg)
{
    static const struct kube_call_handler handler = { .done = on_looked_up };
    struct kube_problems *problems = arg;
    json_t *event;

    MAP_FOREACH(&problems->unsent, event) {
        problems->sending_key = xstrdup(MAP_KEY(event));
        problems->sending = json_incref(event);
        call_about_event(problems, KUBE_GET, &handler);
        return;
    }
    kube_problem_set(problems, OWN_SUBJECT, OWN_REASON, NULL, NULL);
}

static json_t *event_of(const struct kube_problem *problem, const struct kube_object *service)
{
    struct time_text now = date_text(clock_wall());

    return allocated(json_pack(
        "{s:{s:s++, s:s}, s:{s:s, s:s, s:s, s:s, s:s}, s:s, s:s, s:s, s:{s:s}, s:s, s:s, s:i}",
        "metadata", "name", service->name, ".", problem->name, "namespace", service->namespace,
        "involvedObject", "apiVersion", "v1", "kind", kube_services.kind, "namespace",
        service->namespace, "name", service->name, "uid", service->uid, "type", "Warning", "reason",
        problem->reason, "message", problem->what.text, "source", "component", "peerstream",
        "firstTimestamp", now.text, "lastTimestamp", now.text, "count", 1));
}

static void replace_problem(struct kube_problems *problems, const char *key,
                            struct kube_problem *problem, const struct kube_object *service)
{
    log_throttled(LOG_LEVEL_WARN, "Kubernetes: %s: %s", problem->subject, problem->what.text);
    problem_free(map_put(&problems->all, key, problem));
    json_decref(map_remove(&problems->unsent, key));
    if (service == NULL)
        return;
    map_put(&problems->unsent, key, event_of(problem, service));
    if (problems->call == NULL && !timer_is_pending(problems->next))
        timer_start(problems->next, 0);
}

void kube_problem_set(struct kube_problems *problems, const char *subject, const char *reason,
                      const struct kube_object *service, const char *message)
{
    char *key = xasprintf("%s/%s", reason, subject);
    const struct kube_problem *old = map_get(&problems->all, key);
    struct kube_problem now = { .reason = reason };

    if (message == NULL) {
        problem_free(map_remove(&problems->all, key));
        json_decref(map_remove(&problems->unsent, key));
    } else {
        error_set(&now.what, ERR_INVALID, "%s", message);
        uuid_derive(now.name, service != NULL ? service->uid : "", now.what.text);
    }
    if (message != NULL && (old == NULL || !streq(old->name, now.name))) {
        struct kube_problem *problem = NEW(struct kube_problem);

        *problem = now;
        problem->subject = xstrdup(subject);
        replace_problem(problems, key, problem, service);
    }
    free(key);
}

size_t kube_problem_count(const struct kube_problems *problems)
{
    return map_count(&problems->all);
}

json_t *kube_problems_list(const struct kube_problems *problems, size_t most)
{
    json_t *list = allocated(json_array());
    const struct kube_problem *problem;

    MAP_FOREACH(&problems->all, problem) {
        if (json_array_size(list) == most)
            break;
        json_array_append_new(list,
                              json_pack("{s:s, s:s, s:s}", "Object", problem->subject, "Reason",
                                        problem->reason, "Message", problem->what.text));
    }
    return list;
}

struct kube_problems *kube_problems_new(struct kube_server *server)
{
    struct kube_problems *problems = NEW(struct kube_problems);

    problems->server = server;
    problems->next = timer_new(send_next, problems);
    return problems;
}

void kube_problems_free(struct kube_problems *problems)
{
    if (problems == NULL)
        return;
    stop_sending(problems);
    timer_free(problems->next);
    map_fini(&problems->all, problem_free);
    map_fini(&problems->unsent, event_free);
    free(problems);
}
