#include "kubernetes/mirror.h"

#include "base/json_splitter.h"
#include "base/loop.h"
#include "base/map.h"
#include "base/slices.h"
#include "net/backoff.h"

#define FIRST_PAUSE 100
#define LONGEST_PAUSE (5 * SECOND)
#define SOUND_WATCH SECOND /* One that lasted this long may be resumed at once. */
#define MAX_BACKLOG MIB
#define MAX_OBJECT (8 * MIB) /* etcd takes 1.5 MiB, which JSON may swell. */

struct kube_mirror {
    struct kube_server *server;
    const struct kube_mirror_handler *handler;
    void *arg;
    struct map objects; /* By key. */
    uint64_t listing;
    bool is_whole;

    struct kube_request request; /* The one in progress, or the next. It owns `from`. */
    struct kube_call *call;
    struct json_splitter splitter;
    int64_t answered_at; /* Zero until the headers of a success have come. */
    bool has_ended;
    struct kube_failure failure; /* What it ended with, if its error has a kind. */
    struct sliced_work *reading;

    struct timer *retry;
    struct backoff backoff;
    struct kube_trouble trouble;
};

static void on_data(void *arg, struct bytes data)
{
    struct kube_mirror *mirror = arg;

    if (mirror->answered_at == 0)
        mirror->answered_at = clock_now();
    if (mirror->request.verb == KUBE_WATCH)
        kube_trouble_set(&mirror->trouble, NULL);
    json_splitter_add(&mirror->splitter, data);
    if (json_splitter_backlog(&mirror->splitter) > MAX_BACKLOG)
        kube_call_pause(mirror->call, true);
    sliced_work_wake(mirror->reading);
}

static void on_done(void *arg, const struct kube_failure *failure)
{
    struct kube_mirror *mirror = arg;

    mirror->has_ended = true;
    if (failure != NULL)
        mirror->failure = *failure;
    sliced_work_wake(mirror->reading);
}

static void ask(void *arg)
{
    static const struct kube_call_handler handler = { on_data, on_done };
    struct kube_mirror *mirror = arg;

    mirror->splitter.layout = mirror->request.verb == KUBE_LIST ? SPLIT_ITEMS : SPLIT_RUN;
    mirror->splitter.max_object = MAX_OBJECT;
    if (mirror->request.verb == KUBE_LIST && mirror->request.from == NULL)
        mirror->listing++;
    mirror->call = kube_call_start(mirror->server, &mirror->request, &handler, mirror);
}

static void hang_up(struct kube_mirror *mirror)
{
    kube_call_free(mirror->call);
    json_splitter_fini(&mirror->splitter);
    mirror->call = NULL;
    mirror->answered_at = 0;
    mirror->has_ended = false;
    mirror->failure = (struct kube_failure){ 0 };
}

static void set_next(struct kube_mirror *mirror, enum kube_verb verb, const char *from)
{
    mirror->request.verb = verb;
    replace_string((char **)&mirror->request.from, from);
}

static void ask_after(struct kube_mirror *mirror, int64_t pause_ms)
{
    hang_up(mirror);
    timer_start(mirror->retry, pause_ms);
}

static int64_t next_pause(struct kube_mirror *mirror)
{
    if (mirror->request.verb != KUBE_WATCH || mirror->answered_at == 0 ||
        clock_now() - mirror->answered_at < SOUND_WATCH)
        return backoff_next(&mirror->backoff, FIRST_PAUSE, LONGEST_PAUSE);
    mirror->backoff = (struct backoff){ 0 };
    return 0;
}

static void recover(struct kube_mirror *mirror)
{
    const struct kube_failure *failure = &mirror->failure;
    int64_t pause = next_pause(mirror);
    bool was_cut =
        mirror->request.verb == KUBE_WATCH && mirror->answered_at != 0 && failure->status == 0;

    /* A version that has expired is routine, and so is a lost watch, unless they recur. */
    if ((failure->status != 410 && !was_cut) || pause > SECOND)
        kube_trouble_set(&mirror->trouble, &failure->err);
    /* A server that was away may be back with older data, and would never reach our version. */
    if (failure->status != 429 && !was_cut)
        set_next(mirror, KUBE_LIST, NULL);
    ask_after(mirror, MAX(pause, failure->pause_ms));
}

/* What we cannot read may have been a change, so only a new listing will do. */
static void give_up(struct kube_mirror *mirror, const char *cause)
{
    mirror->failure = (struct kube_failure){ .status = 200 };
    error_set(&mirror->failure.err, ERR_INVALID, "cannot read the %s that %s sent: %s",
              mirror->request.resource->plural, kube_server_url(mirror->server), cause);
    recover(mirror);
}

static void forget(struct kube_mirror *mirror, const char *key)
{
    struct kube_object *old = map_remove(&mirror->objects, key);

    if (old != NULL)
        mirror->handler->changed(mirror->arg, old, NULL);
    kube_object_free(old);
}

/* Takes `now`. */
static void remember(struct kube_mirror *mirror, struct kube_object *now)
{
    struct kube_object *old = map_put(&mirror->objects, now->key, now);

    now->listing = mirror->listing;
    mirror->handler->changed(mirror->arg, old, now);
    kube_object_free(old);
}

static void take_item(struct kube_mirror *mirror, const json_t *item)
{
    struct kube_object *object = kube_object_read(mirror->request.resource, item);

    if (object == NULL) {
        give_up(mirror, "one has no name or version");
        return;
    }
    mirror->is_whole = false;
    remember(mirror, object);
}

static void take_event(struct kube_mirror *mirror, const json_t *event)
{
    const char *type = kube_text(event, "type");
    const json_t *body = json_object_get(event, "object");
    const char *version = kube_text(json_object_get(body, "metadata"), "resourceVersion");
    json_int_t code = json_integer_value(json_object_get(body, "code"));
    struct kube_object *object = kube_object_read(mirror->request.resource, body);

    if (streq(type, "ERROR")) {
        kube_failure_read(&mirror->request, code >= 400 && code < 600 ? (int)code : 500, body,
                          &mirror->failure);
        recover(mirror);
    } else if (streq(type, "BOOKMARK") && !is_empty(version)) {
        set_next(mirror, KUBE_WATCH, version);
    } else if (object != NULL && streq(type, "DELETED")) {
        set_next(mirror, KUBE_WATCH, version);
        forget(mirror, object->key);
    } else if (object != NULL && (streq(type, "ADDED") || streq(type, "MODIFIED"))) {
        set_next(mirror, KUBE_WATCH, version);
        remember(mirror, object);
        return;
    } else {
        give_up(mirror, "an event has no known type, or no name or version");
    }
    kube_object_free(object);
}

static void finish_listing(struct kube_mirror *mirror)
{
    struct kube_object *object;

    MAP_FOREACH(&mirror->objects, object) {
        if (object->listing != mirror->listing)
            forget(mirror, object->key);
    }
    mirror->is_whole = true;
}

static void finish_page(struct kube_mirror *mirror)
{
    struct error err;
    json_t *page = json_parse(buffer_bytes(&mirror->splitter.envelope), &err);
    const json_t *metadata = json_object_get(page, "metadata");
    const char *next = kube_text(metadata, "continue");
    const char *version = kube_text(metadata, "resourceVersion");

    if (is_empty(version) || json_object_get(page, "items") == NULL) {
        give_up(mirror, page == NULL ? err.text : "it is no list; check the server's address");
    } else if (!is_empty(next)) {
        set_next(mirror, KUBE_LIST, next);
        ask_after(mirror, 0);
    } else {
        set_next(mirror, KUBE_WATCH, version);
        ask_after(mirror, 0);
        finish_listing(mirror);
    }
    json_decref(page);
}

/* All that has arrived is taken in. */
static void catch_up(struct kube_mirror *mirror)
{
    if (!mirror->has_ended)
        kube_call_pause(mirror->call, false);
    else if (mirror->failure.err.kind != 0)
        recover(mirror);
    else if (mirror->request.verb == KUBE_LIST)
        finish_page(mirror);
    else
        ask_after(mirror, next_pause(mirror));
}

static bool read_next(void *arg)
{
    struct kube_mirror *mirror = arg;
    struct error err;
    json_t *next = NULL;

    if (mirror->call == NULL)
        return false;
    if (!json_splitter_next(&mirror->splitter, &next, &err))
        give_up(mirror, err.text);
    else if (next == NULL)
        catch_up(mirror);
    else if (mirror->request.verb == KUBE_LIST)
        take_item(mirror, next);
    else
        take_event(mirror, next);

    bool has_more = next != NULL && mirror->call != NULL;
    json_decref(next);
    if (!has_more && mirror->is_whole)
        mirror->handler->settled(mirror->arg);
    return has_more;
}

struct kube_mirror *kube_mirror_new(struct kube_server *server,
                                    const struct kube_resource *resource, const char *namespace,
                                    const struct kube_mirror_handler *handler, void *arg)
{
    struct kube_mirror *mirror = NEW(struct kube_mirror);

    *mirror = (struct kube_mirror){
        .server = server,
        .handler = handler,
        .arg = arg,
        .request = { .verb = KUBE_LIST, .resource = resource, .namespace = namespace },
        .reading = sliced_work_new("reading from Kubernetes", read_next, mirror),
        .retry = timer_new(ask, mirror),
    };
    ask(mirror);
    return mirror;
}

static void free_object(void *object)
{
    kube_object_free(object);
}

void kube_mirror_free(struct kube_mirror *mirror)
{
    hang_up(mirror);
    set_next(mirror, KUBE_LIST, NULL);
    sliced_work_free(mirror->reading);
    timer_free(mirror->retry);
    map_fini(&mirror->objects, free_object);
    free(mirror);
}

const struct kube_object *kube_mirror_get(const struct kube_mirror *mirror, const char *key)
{
    return map_get(&mirror->objects, key);
}

bool kube_mirror_is_whole(const struct kube_mirror *mirror)
{
    return mirror->is_whole;
}

const struct kube_trouble *kube_mirror_trouble(const struct kube_mirror *mirror)
{
    return &mirror->trouble;
}
