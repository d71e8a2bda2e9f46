/* The unit of work is a name in the catalog, which at most one Service holds. Any change only marks
 * names as due. One write at a time then compares each with the present state of both sides, so no
 * missed or repeated event can do lasting harm. */
#include "kubernetes/outbound.h"

#include "base/loop.h"
#include "base/text.h"
#include "base/turns.h"
#include "catalog/write.h"
#include "kubernetes/registrar.h"
#include "net/backoff.h"

#define NAMES_IN_A_WRITE 128

#define BAD_ANNOTATION "BadAnnotation"
#define NOT_REGISTERED "NotRegistered"
#define NOT_EXPORTED "NotExported"

struct kube_name {
    char *name;
    struct map claimants; /* The keys of the Services that ask for it. */
    bool withholds_export;
};

struct kube_write {
    struct kube_outbound *outbound; /* NULL once that is freed. */
    char *names[NAMES_IN_A_WRITE];
    size_t count, next;
    bool has_begun;
    struct kube_registrar registrar; /* Of the name before `next`. */
};

struct kube_outbound {
    const struct kube_site *site;
    struct map names;   /* Those that are asked for. */
    struct map claims;  /* From a Service's key to its kube_name. */
    struct map due;     /* Names, as a set. */
    struct map waiting; /* The same, but for a listing to finish. */
    char *own_keys;     /* What the keys of our instances begin with. */

    struct kube_write *write;
    struct timer *next_write;
    struct backoff backoff;
    struct kube_trouble trouble;
};

static void add_to_set(struct map *set, const char *key)
{
    map_put(set, key, set);
}

static void mark_due(void *arg, const char *name)
{
    struct kube_outbound *outbound = arg;

    add_to_set(&outbound->due, name);
}

static void wake(struct kube_outbound *outbound)
{
    if (outbound->write == NULL && map_count(&outbound->due) > 0 &&
        !timer_is_pending(outbound->next_write))
        timer_start(outbound->next_write, 0);
}

static void name_free(void *value)
{
    struct kube_name *name = value;

    map_fini(&name->claimants, NULL);
    free(name->name);
    free(name);
}

static void drop_claim(struct kube_outbound *outbound, const char *key)
{
    struct kube_name *name = map_remove(&outbound->claims, key);

    mark_due(outbound, name->name);
    map_remove(&name->claimants, key);
    if (map_count(&name->claimants) == 0)
        name_free(map_remove(&outbound->names, name->name));
    kube_problem_set(outbound->site->problems, key, NOT_REGISTERED, NULL, NULL);
    kube_problem_set(outbound->site->problems, key, NOT_EXPORTED, NULL, NULL);
}

static void add_claim(struct kube_outbound *outbound, const char *key, const char *text)
{
    struct kube_name *name = map_get(&outbound->names, text);

    if (name == NULL) {
        name = NEW(struct kube_name);
        name->name = xstrdup(text);
        map_put(&outbound->names, text, name);
    }
    add_to_set(&name->claimants, key);
    map_put(&outbound->claims, key, name);
}

static void reread_claim(struct kube_outbound *outbound, const char *key)
{
    const struct kube_object *service = kube_cache_get(outbound->site->cache, &kube_services, key);
    const struct kube_name *before = map_get(&outbound->claims, key);
    struct arena arena = { 0 };
    struct kube_offer offer = { 0 };

    if (service != NULL)
        offer = kube_offer_read(&arena, service);
    kube_problem_set(outbound->site->problems, key, BAD_ANNOTATION, service, offer.complaint);
    if (before != NULL && (offer.name == NULL || !streq(offer.name, before->name)))
        drop_claim(outbound, key);
    if (offer.name != NULL)
        add_claim(outbound, key, offer.name);
    arena_fini(&arena);
}

void kube_outbound_object_changed(struct kube_outbound *outbound, const struct kube_object *object)
{
    if (object->resource == &kube_services)
        reread_claim(outbound, object->key);

    const struct kube_name *name = map_get(&outbound->claims, object->service_key);
    if (name != NULL)
        mark_due(outbound, name->name);
}

void kube_outbound_cache_settled(struct kube_outbound *outbound)
{
    const void *each;

    MAP_FOREACH(&outbound->waiting, each)
        mark_due(outbound, MAP_KEY(each));
    map_fini(&outbound->waiting, NULL);
    wake(outbound);
}

void kube_outbound_catalog_changed(struct kube_outbound *outbound, const char *service,
                                   const char *key)
{
    char *text = text_lower(xstrdup(service));
    const struct kube_name *name = map_get(&outbound->names, text);
    bool concerns_us;

    /* While our write holds the node, what changes there is our own doing. Otherwise it is a
     * restore, a deregistration by hand, or a leader that has not yet heard that it is none. */
    bool is_ours = outbound->write != NULL && outbound->write->has_begun;
    if (key == NULL)
        concerns_us = !is_ours && (name || kube_holder_of(outbound->site->catalog, text));
    else if (text_has_prefix(key, outbound->own_keys))
        concerns_us = !is_ours;
    else
        concerns_us = name != NULL && name->withholds_export;
    if (concerns_us) {
        mark_due(outbound, text);
        wake(outbound);
    }
    free(text);
}

/* Whoever has the name keeps it. A free one goes to the oldest. */
static const struct kube_object *choose_holder(const struct kube_site *site,
                                               const struct kube_name *name, const char *incumbent)
{
    const struct kube_object *oldest = NULL;
    const void *each;

    if (name == NULL)
        return NULL;
    MAP_FOREACH(&name->claimants, each) {
        const struct kube_object *service =
            kube_cache_get(site->cache, &kube_services, MAP_KEY(each));
        int order = oldest != NULL ? strcmp(service->created, oldest->created) : -1;

        if (incumbent != NULL && streq(service->key, incumbent))
            return service;
        if (order < 0 || (order == 0 && strcmp(service->key, oldest->key) < 0))
            oldest = service;
    }
    return oldest;
}

static bool begin_name(struct kube_write *write, struct batch *batch, struct error *err)
{
    struct kube_outbound *outbound = write->outbound;
    const struct kube_site *site = outbound->site;
    const char *text = write->names[write->next++];
    const char *incumbent = kube_holder_of(site->catalog, text);
    const struct kube_object *holder =
        choose_holder(site, map_get(&outbound->names, text), incumbent);
    const char *successor = holder != NULL ? holder->key : incumbent;

    if (kube_cache_is_whole(site->cache, successor) &&
        (incumbent == NULL || kube_cache_is_whole(site->cache, incumbent)))
        return kube_registrar_begin(&write->registrar, site, batch, text, holder, err);
    add_to_set(&outbound->waiting, text);
    return true;
}

/* Tells each claimant how it fared. */
static void end_name(struct kube_write *write)
{
    const struct kube_site *site = write->outbound->site;
    struct kube_registrar *result = &write->registrar;
    struct kube_name *name =
        result->holder ? map_get(&write->outbound->names, write->names[write->next - 1]) : NULL;
    const void *each;

    if (name == NULL)
        return;
    name->withholds_export = result->withholds_export;
    MAP_FOREACH(&name->claimants, each) {
        const char *key = MAP_KEY(each), *unregistered = NULL, *unexported = NULL;
        const struct kube_object *service = kube_cache_get(site->cache, &kube_services, key);

        if (!streq(key, result->holder))
            unregistered = arena_printf(&result->arena,
                                        "the Service %s has the name %s; choose another with "
                                        "peerstream/name",
                                        result->holder, name->name);
        else if (result->refusal.kind != 0)
            unregistered = result->refusal.text;
        if (streq(key, result->holder) && result->withholds_export)
            unexported =
                arena_printf(&result->arena,
                             "%s also has instances from outside Kubernetes; choose "
                             "another peerstream/name, or leave peerstream/export-to empty "
                             "and export them all with \"peerstream services export\"",
                             name->name);
        kube_problem_set(site->problems, key, NOT_REGISTERED, service, unregistered);
        kube_problem_set(site->problems, key, NOT_EXPORTED, service, unexported);
    }
}

static bool prepare(void *arg, struct batch *batch, struct error *err)
{
    struct kube_write *write = arg;

    if (write->outbound == NULL)
        return failure(err, ERR_UNAVAILABLE, "this gateway no longer leads");
    if (batch_round(batch) == 0) {
        kube_registrar_fini(&write->registrar);
        write->next = 0;
        write->has_begun = true;
    }
    if (kube_registrar_step(&write->registrar, write->outbound->site->catalog, batch)) {
        batch_continue(batch);
        return true;
    }
    end_name(write);
    kube_registrar_fini(&write->registrar);
    if (write->next == write->count)
        return true;
    batch_continue(batch);
    return begin_name(write, batch, err);
}

static void finish_write(struct kube_outbound *outbound, const struct error *err)
{
    const struct kube_write *write = outbound->write;

    outbound->write = NULL;
    if (err == NULL) {
        outbound->backoff = (struct backoff){ 0 };
        kube_trouble_set(&outbound->trouble, NULL);
        wake(outbound);
        return;
    }

    struct error cause = *err;
    error_prefix(&cause, "cannot register Services");
    kube_trouble_set(&outbound->trouble, &cause);
    for (size_t i = 0; i < write->count; i++)
        mark_due(outbound, write->names[i]);
    timer_start(outbound->next_write, backoff_next(&outbound->backoff, 100, 5 * SECOND));
}

static void on_written(void *arg, const struct error *err)
{
    struct kube_write *write = arg;

    if (write->outbound != NULL)
        finish_write(write->outbound, err);
    for (size_t i = 0; i < write->count; i++)
        free(write->names[i]);
    kube_registrar_fini(&write->registrar);
    free(write);
}

static void start_write(void *arg)
{
    static const struct write_ops ops = { prepare, on_written };
    struct kube_outbound *outbound = arg;
    struct kube_write *write = outbound->write = NEW(struct kube_write);
    struct arena arena = { 0 };
    const void *each;

    turn_note_work("registering Kubernetes Services");
    write->outbound = outbound;
    MAP_FOREACH(&outbound->due, each) {
        if (write->count == NAMES_IN_A_WRITE)
            break;
        write->names[write->count] = xstrdup(MAP_KEY(each));
        map_remove(&outbound->due, write->names[write->count++]);
    }
    db_submit(outbound->site->db, node_scope(&arena, KUBE_NODE, NULL), &ops, write);
    arena_fini(&arena);
}

struct kube_outbound *kube_outbound_new(const struct kube_site *site)
{
    struct kube_outbound *outbound = NEW(struct kube_outbound);

    outbound->site = site;
    outbound->own_keys = instance_key(KUBE_NODE, "");
    outbound->next_write = timer_new(start_write, outbound);
    kube_each_registered(site->catalog, mark_due, outbound);
    wake(outbound);
    return outbound;
}

void kube_outbound_free(struct kube_outbound *outbound)
{
    if (outbound == NULL)
        return;
    if (outbound->write != NULL)
        outbound->write->outbound = NULL;
    timer_free(outbound->next_write);
    map_fini(&outbound->names, name_free);
    map_fini(&outbound->claims, NULL);
    map_fini(&outbound->due, NULL);
    map_fini(&outbound->waiting, NULL);
    free(outbound->own_keys);
    free(outbound);
}

size_t kube_outbound_count(const struct kube_outbound *outbound)
{
    return map_count(&outbound->claims);
}

bool kube_outbound_is_busy(const struct kube_outbound *outbound)
{
    return outbound->write != NULL || map_count(&outbound->due) > 0 ||
           map_count(&outbound->waiting) > 0;
}

const struct kube_trouble *kube_outbound_trouble(const struct kube_outbound *outbound)
{
    return &outbound->trouble;
}
