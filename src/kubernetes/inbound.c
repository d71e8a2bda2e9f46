/* The unit of work is a Service's name. One that is due is shaped from the catalog, compared with
 * the cache, and has its edits sent one by one. It is not looked at again until the cache shows
 * their results, or it would be compared with versions that we have replaced. */
#include "kubernetes/inbound.h"

#include <utlist.h>

#include "base/loop.h"
#include "base/slices.h"
#include "base/text.h"
#include "kubernetes/edits.h"
#include "net/backoff.h"

#define MAX_SENDERS 4
#define MAX_IMPORTS_OF_A_PEER 5000 /* Each takes one of the cluster's Service addresses. */
#define ECHO_PATIENCE (5 * SECOND)

#define NOT_IMPORTED "NotImported"
#define NOT_WRITTEN "NotWritten"

struct kube_import {
    struct kube_inbound *inbound;
    char *key;            /* NAMESPACE/NAME */
    const char *name;     /* Within the key. */
    struct map claimants; /* From PEER/SERVICE to a copy of that. */

    struct kube_edit *edits; /* The first is being sent. */
    struct kube_call *call;
    struct map awaited; /* KIND/NAME of what was sent, and has not changed in the cache since. */
    bool is_unsettled;  /* From its first edit until it has been found to need none. */
    bool has_failed;
    bool has_news; /* Since it was last shaped. That is worth a try even so. */
    struct timer *retry;
    struct backoff backoff;
};

struct kube_inbound {
    const struct kube_site *site;
    const char *namespace;
    struct map imports, due; /* By name. */
    size_t senders, unsettled;
    struct sliced_work *work;

    struct map unscanned; /* Peers whose imports we have not yet been through, to copies of that. */
    struct map_walk scan;
    struct map crowded; /* Peers with too many imports, as a set. */
    struct kube_import *shaping;
    struct kube_shape shape;

    /* What would befall any other request too holds them all up. */
    struct timer *pause;
    struct backoff backoff;
    struct kube_trouble trouble;
};

static bool is_in_flight(const struct kube_import *import)
{
    return import->edits != NULL || map_count(&import->awaited) > 0;
}

static void mark_due(struct kube_import *import)
{
    if (is_in_flight(import))
        return; /* It will be when it lands. */
    timer_stop(import->retry);
    map_put(&import->inbound->due, import->name, import);
    sliced_work_wake(import->inbound->work);
}

static void on_retry(void *arg)
{
    struct kube_import *import = arg;

    map_fini(&import->awaited, NULL);
    mark_due(import);
}

static struct kube_import *import_named(struct kube_inbound *inbound, const char *name)
{
    struct kube_import *import = map_get(&inbound->imports, name);

    if (import == NULL) {
        import = NEW(struct kube_import);
        import->inbound = inbound;
        import->key = xasprintf("%s/%s", inbound->namespace, name);
        import->name = strchr(import->key, '/') + 1;
        import->retry = timer_new(on_retry, import);
        map_put(&inbound->imports, name, import);
    }
    return import;
}

static void drop_edit(struct kube_import *import)
{
    struct kube_edit *edit = import->edits;

    kube_call_free(import->call);
    import->call = NULL;
    DL_DELETE(import->edits, edit);
    kube_edit_free(edit);
}

static void import_free(void *value)
{
    struct kube_import *import = value;

    while (import->edits != NULL)
        drop_edit(import);
    map_fini(&import->claimants, free);
    map_fini(&import->awaited, NULL);
    timer_free(import->retry);
    free(import->key);
    free(import);
}

static void await(struct kube_import *import, const struct kube_resource *resource,
                  const char *name, bool is_awaited)
{
    char *key = xasprintf("%s/%s", resource->kind, name);

    if (is_awaited)
        map_put(&import->awaited, key, import);
    else
        map_remove(&import->awaited, key);
    free(key);
}

void kube_inbound_cache_settled(struct kube_inbound *inbound)
{
    sliced_work_wake(inbound->work);
}

static void scan_later(struct kube_inbound *inbound, const char *peer)
{
    free(map_put(&inbound->unscanned, peer, xstrdup(peer)));
    sliced_work_wake(inbound->work);
}

static bool is_crowded(struct kube_inbound *inbound, const char *peer)
{
    const struct source *source = catalog_source(inbound->site->catalog, peer);
    bool is = source != NULL && map_count(&source->services) > MAX_IMPORTS_OF_A_PEER;
    struct error why;

    if (is && map_put(&inbound->crowded, peer, inbound) == NULL) {
        error_set(&why, ERR_LIMIT,
                  "this peer has over %d imports, so no more become Services; narrow them with "
                  "\"peerstream peering update --import\"",
                  MAX_IMPORTS_OF_A_PEER);
        kube_problem_set(inbound->site->problems, peer, NOT_IMPORTED, NULL, why.text);
    } else if (!is && map_remove(&inbound->crowded, peer) != NULL) {
        kube_problem_set(inbound->site->problems, peer, NOT_IMPORTED, NULL, NULL);
        scan_later(inbound, peer);
    }
    return is;
}

void kube_inbound_import_changed(struct kube_inbound *inbound, const char *peer,
                                 const char *service)
{
    char *claimant = text_lower(xasprintf("%s/%s", peer, service)), name[KUBE_NAME_SIZE];

    kube_import_name(peer, strchr(claimant, '/') + 1, name);

    struct kube_import *import =
        is_crowded(inbound, peer) ? map_get(&inbound->imports, name) : import_named(inbound, name);
    if (import == NULL) {
        free(claimant);
        return;
    }
    free(map_put(&import->claimants, claimant, claimant));
    import->has_news = true;
    mark_due(import);
}

/* A crowded peer's imports were passed over, but those that have a Service keep it. */
static void claim_for_crowded(struct kube_inbound *inbound, const char *claimant)
{
    size_t len = strcspn(claimant, "/");
    char *peer = xstrndup(claimant, len);

    if (claimant[len] == '/' && is_crowded(inbound, peer))
        kube_inbound_import_changed(inbound, peer, claimant + len + 1);
    free(peer);
}

void kube_inbound_object_changed(struct kube_inbound *inbound, const struct kube_object *object)
{
    const char *name = strchr(object->service_key, '/') + 1;
    const char *claimant = kube_annotation(object, KUBE_IMPORT_OF);
    struct kube_import *import = kube_is_made_by(object, inbound->site->datacenter)
                                     ? import_named(inbound, name)
                                     : map_get(&inbound->imports, name);

    if (import == NULL)
        return;
    if (claimant != NULL && map_count(&import->claimants) == 0)
        claim_for_crowded(inbound, claimant);
    await(import, object->resource, object->name, false);
    mark_due(import);
}

static void take_failure(struct kube_import *import, const struct kube_failure *failure)
{
    struct kube_inbound *inbound = import->inbound;
    const struct kube_site *site = inbound->site;
    const struct kube_edit *edit = import->edits;
    int status = failure->status;

    /* The cache was behind, and is about to say so. */
    if (status == 409 || (status == 404 && edit->verb != KUBE_CREATE))
        return;
    import->has_failed = true;
    await(import, edit->resource, edit->name, false);
    if (status != 0 && status != 401 && status != 429) {
        kube_problem_set(site->problems, import->key, NOT_WRITTEN,
                         kube_cache_get(site->cache, &kube_services, import->key),
                         failure->err.text);
        return;
    }

    int64_t pause = backoff_next(&inbound->backoff, 100, 5 * SECOND);
    timer_start(inbound->pause, MAX(pause, failure->pause_ms));
    kube_trouble_set(&inbound->trouble, &failure->err);
}

static void send_edit(struct kube_import *import);

static void on_sent(void *arg, const struct kube_failure *failure)
{
    struct kube_import *import = arg;
    struct kube_inbound *inbound = import->inbound;

    if (failure != NULL)
        take_failure(import, failure);
    drop_edit(import);
    if (timer_is_pending(inbound->pause)) {
        while (import->edits != NULL)
            drop_edit(import);
    } else {
        inbound->backoff = (struct backoff){ 0 };
        kube_trouble_set(&inbound->trouble, NULL);
    }
    if (import->edits != NULL) {
        send_edit(import);
        return;
    }
    inbound->senders--;
    sliced_work_wake(inbound->work);
    if (is_in_flight(import))
        timer_start(import->retry, ECHO_PATIENCE);
    else if (import->has_failed && !import->has_news && !timer_is_pending(inbound->pause))
        timer_start(import->retry, backoff_next(&import->backoff, 250, 30 * SECOND));
    else
        mark_due(import);
}

static void send_edit(struct kube_import *import)
{
    static const struct kube_call_handler handler = { .done = on_sent };
    const struct kube_edit *edit = import->edits;
    const struct kube_request request = {
        .verb = edit->verb,
        .resource = edit->resource,
        .namespace = import->inbound->namespace,
        .name = edit->verb != KUBE_CREATE ? edit->name : NULL,
        .body = edit->body,
    };

    await(import, edit->resource, edit->name, true); /* The watch may be quicker than the reply. */
    import->call = kube_call_start(import->inbound->site->server, &request, &handler, import);
}

/* Whichever import has the Service keeps it. Otherwise the first in byte order gets it. */
static void begin_shape(struct kube_inbound *inbound, struct kube_import *import)
{
    const struct kube_site *site = inbound->site;
    const struct kube_object *present = kube_cache_get(site->cache, &kube_services, import->key);
    const char *incumbent = present != NULL ? kube_annotation(present, KUBE_IMPORT_OF) : NULL;
    struct arena *arena = &inbound->shape.arena;
    const char *peer = NULL, *service = NULL;
    char **claimants = (char **)map_sorted(&import->claimants);

    for (char **each = claimants; *each != NULL; each++) {
        const char *its_service = strchr(*each, '/') + 1;
        const char *its_peer = arena_printf(arena, "%.*s", (int)(its_service - 1 - *each), *each);

        if (catalog_service(site->catalog, its_peer, its_service) == NULL) {
            free(map_remove(&import->claimants, *each));
        } else if (peer == NULL || (incumbent != NULL && streq(*each, incumbent))) {
            peer = its_peer;
            service = its_service;
        }
    }
    free(claimants);
    inbound->shaping = import;
    import->has_news = false;
    if (peer != NULL)
        kube_shape_begin(&inbound->shape, peer, service);
}

static const char *complaint_of(struct kube_shape *shape, const struct kube_import *import,
                                const struct kube_object *present)
{
    if (shape->peer == NULL)
        return NULL;
    if (present != NULL && !kube_is_made_by(present, import->inbound->site->datacenter))
        return arena_printf(
            &shape->arena,
            "%.80s from %s gets no Service, since this one has its name and was not "
            "made by this gateway; rename or delete it",
            shape->service, shape->peer);

    const char *holder = arena_printf(&shape->arena, "%s/%s", shape->peer, shape->service);
    char **claimants = (char **)map_sorted(&import->claimants);
    const char *loser = claimants[streq(claimants[0], holder)];
    free(claimants);
    if (loser != NULL)
        return arena_printf(
            &shape->arena,
            "the import %.140s gets no Service, since %.140s has this name too; have "
            "one of them renamed",
            loser, holder);
    return shape->omission.kind != 0 ? shape->omission.text : NULL;
}

static void set_unsettled(struct kube_import *import, bool is_unsettled)
{
    import->inbound->unsettled += (size_t)is_unsettled - (size_t)import->is_unsettled;
    import->is_unsettled = is_unsettled;
}

static void apply_shape(struct kube_inbound *inbound, struct kube_import *import)
{
    const struct kube_site *site = inbound->site;
    const struct kube_object *present = kube_cache_get(site->cache, &kube_services, import->key);

    kube_problem_set(site->problems, import->key, NOT_IMPORTED, present,
                     complaint_of(&inbound->shape, import, present));
    import->edits = kube_edits(site, inbound->namespace, import->name, &inbound->shape);
    import->has_failed = false;
    set_unsettled(import, import->edits != NULL);
    if (import->edits != NULL) {
        map_remove(&inbound->due, import->name);
        inbound->senders++;
        send_edit(import);
        return;
    }
    import->backoff = (struct backoff){ 0 };
    kube_problem_set(site->problems, import->key, NOT_WRITTEN, NULL, NULL);
    if (inbound->unsettled == 0)
        kube_trouble_set(&inbound->trouble, NULL);
    if (map_count(&import->claimants) == 0 && map_get(&inbound->due, import->name) == NULL)
        import_free(map_remove(&inbound->imports, import->name));
}

/* Goes through the imports that were there before we began. */
static bool scan(struct kube_inbound *inbound)
{
    const struct service *service = map_walk_next(&inbound->scan);
    char *peer = map_first(&inbound->unscanned);

    if (service != NULL) {
        kube_inbound_import_changed(inbound, service->source->peer, service->key);
        return true;
    }
    if (peer == NULL)
        return false;

    const struct source *source = catalog_source(inbound->site->catalog, peer);
    if (source != NULL)
        map_walk_start(&inbound->scan, &source->services);
    free(map_remove(&inbound->unscanned, peer));
    return true;
}

static bool step(void *arg)
{
    struct kube_inbound *inbound = arg;

    if (scan(inbound) || kube_shape_step(&inbound->shape, inbound->site->catalog))
        return true;

    struct kube_import *import = inbound->shaping;
    bool may_send = inbound->senders < MAX_SENDERS && !timer_is_pending(inbound->pause) &&
                    kube_cache_is_whole(inbound->site->cache, inbound->namespace);
    if (import != NULL) {
        if (may_send)
            apply_shape(inbound, import);
        else
            mark_due(import);
        inbound->shaping = NULL;
        kube_shape_fini(&inbound->shape);
        return true;
    }
    import = map_first(&inbound->due);
    if (import == NULL || !may_send)
        return false;
    map_remove(&inbound->due, import->name);
    begin_shape(inbound, import);
    return true;
}

static void on_pause_over(void *arg)
{
    kube_inbound_cache_settled(arg);
}

struct kube_inbound *kube_inbound_new(const struct kube_site *site, const char *namespace)
{
    struct kube_inbound *inbound = NEW(struct kube_inbound);
    const char **peers = catalog_peers(site->catalog);

    inbound->site = site;
    inbound->namespace = namespace;
    inbound->work = sliced_work_new("writing imports to Kubernetes", step, inbound);
    inbound->pause = timer_new(on_pause_over, inbound);
    for (const char **peer = peers; *peer != NULL; peer++)
        scan_later(inbound, *peer);
    free(peers);
    return inbound;
}

void kube_inbound_free(struct kube_inbound *inbound)
{
    if (inbound == NULL)
        return;
    map_walk_stop(&inbound->scan);
    kube_shape_fini(&inbound->shape);
    map_fini(&inbound->unscanned, free);
    map_fini(&inbound->crowded, NULL);
    map_fini(&inbound->due, NULL);
    map_fini(&inbound->imports, import_free);
    sliced_work_free(inbound->work);
    timer_free(inbound->pause);
    free(inbound);
}

size_t kube_inbound_count(const struct kube_inbound *inbound)
{
    return map_count(&inbound->imports);
}

bool kube_inbound_is_busy(const struct kube_inbound *inbound)
{
    return inbound->unsettled > 0 || map_count(&inbound->due) > 0 ||
           sliced_work_is_awake(inbound->work);
}

const struct kube_trouble *kube_inbound_trouble(const struct kube_inbound *inbound)
{
    return &inbound->trouble;
}
