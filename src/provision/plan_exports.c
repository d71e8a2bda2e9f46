/* Apply shares the one exports entry with the API, so it owns grants and not the entry: a grant is
 * one service for one consumer. It adds those that are missing, and removes only those it added. */
#include "base/text.h"
#include "catalog/pairs.h"
#include "catalog/write.h"
#include "provision/plan.h"

/* All that concerns one exported name. The maps hold consumers, by themselves. */
struct subject {
    char *service, *from_peer;
    struct map present, desired, owned;
    struct map added, removed;
    bool is_written; /* An export with its additions is in the new entry. */
};

struct exports_plan {
    struct plan *plan;
    struct arena *arena;
    struct map subjects;
    Stored__Grants grants;
};

static struct subject *subject_of(struct exports_plan *work, char *service, char *from_peer)
{
    const char *key = arena_printf(work->arena, "%s/%s", from_peer, service);
    struct subject *subject = map_get(&work->subjects, key);

    if (subject == NULL) {
        subject = ARENA_NEW(work->arena, struct subject);
        subject->service = service;
        subject->from_peer = from_peer;
        map_put(&work->subjects, key, subject);
    }
    return subject;
}

static void subject_fini(void *value)
{
    struct subject *subject = value;

    map_fini(&subject->present, NULL);
    map_fini(&subject->desired, NULL);
    map_fini(&subject->owned, NULL);
    map_fini(&subject->added, NULL);
    map_fini(&subject->removed, NULL);
}

static void put_consumers(struct map *consumers, const Stored__Export *export)
{
    for (size_t i = 0; i < export->n_consumers; i++)
        map_put(consumers, export->consumers[i], export->consumers[i]);
}

static void gather(struct exports_plan *work)
{
    const Stored__Exports *desired = work->plan->desired->exports;
    const Stored__Exports *present = work->plan->exports_before;
    const Stored__Grants *owned = stored_message(work->plan->provisioner->db, DB_KEY(GRANTS_TABLE));

    for (size_t i = 0; desired != NULL && i < desired->n_exports; i++) {
        const Stored__Export *export = desired->exports[i];

        put_consumers(&subject_of(work, export->name, export->from_peer)->desired, export);
    }
    for (size_t i = 0; i < present->n_exports; i++) {
        const Stored__Export *export = present->exports[i];

        put_consumers(&subject_of(work, export->name, export->from_peer)->present, export);
    }
    for (size_t i = 0; owned != NULL && i < owned->n_grants; i++) {
        const Stored__Grant *grant = owned->grants[i];

        map_put(&subject_of(work, grant->service, grant->from_peer)->owned, grant->consumer,
                grant->consumer);
    }
}

static void own(struct exports_plan *work, const struct subject *subject, char *consumer)
{
    Stored__Grant *grant = ARENA_NEW(work->arena, Stored__Grant);

    stored__grant__init(grant);
    grant->service = subject->service;
    grant->from_peer = subject->from_peer;
    grant->consumer = consumer;
    LIST_ADD(work->arena, &work->grants, grants, grant);
}

static void decide(struct exports_plan *work, struct subject *subject)
{
    char *consumer;

    MAP_FOREACH(&subject->desired, consumer) {
        bool is_missing = map_get(&subject->present, consumer) == NULL;

        if (is_missing)
            map_put(&subject->added, consumer, consumer);
        if (is_missing || map_get(&subject->owned, consumer) != NULL)
            own(work, subject, consumer);
    }
    MAP_FOREACH(&subject->owned, consumer) {
        if (map_get(&subject->desired, consumer) == NULL &&
            map_get(&subject->present, consumer) != NULL)
            map_put(&subject->removed, consumer, consumer);
    }
}

/* `old` without what is removed and with what is added, unless that leaves it no consumer. */
static void write_export(struct exports_plan *work, Stored__Exports *entry,
                         const Stored__Export *old)
{
    struct subject *subject = subject_of(work, old->name, old->from_peer);
    Stored__Export *export = arena_copy(work->arena, old, sizeof(*old));
    char *consumer;

    export->n_consumers = 0;
    for (size_t i = 0; i < old->n_consumers; i++) {
        if (map_get(&subject->removed, old->consumers[i]) == NULL)
            LIST_ADD(work->arena, export, consumers, old->consumers[i]);
    }
    if (!subject->is_written) {
        MAP_FOREACH(&subject->added, consumer)
            LIST_ADD(work->arena, export, consumers, consumer);
    }
    subject->is_written = true;
    if (export->n_consumers > 0 || old->n_consumers == 0)
        LIST_ADD(work->arena, entry, exports, export);
}

static Stored__Exports *new_entry(struct exports_plan *work)
{
    const Stored__Exports *before = work->plan->exports_before;
    Stored__Exports *entry = arena_copy(work->arena, before, sizeof(*before));
    struct subject *subject;

    entry->n_exports = 0;
    for (size_t i = 0; i < before->n_exports; i++)
        write_export(work, entry, before->exports[i]);
    MAP_FOREACH(&work->subjects, subject) {
        Stored__Export fresh = STORED__EXPORT__INIT;

        fresh.name = subject->service;
        fresh.from_peer = subject->from_peer;
        if (!subject->is_written && map_count(&subject->added) > 0)
            write_export(work, entry, &fresh);
    }
    return entry;
}

static void set_meta(struct plan *plan, Stored__Exports *entry)
{
    const Stored__Exports *desired = plan->desired->exports;
    Peerstream__V1__Change *change = NULL;

    for (size_t i = 0; desired != NULL && i < desired->n_meta; i++) {
        const Wire__Pair *pair = desired->meta[i];
        const char *present = pairs_get(entry->meta, entry->n_meta, pair->key);

        if (present != NULL && streq(present, pair->value))
            continue;
        pairs_set(&plan->arena, &entry->meta, &entry->n_meta, pair->key, pair->value);
        if (change == NULL)
            change = plan_change(plan, CHANGE_UPDATE,
                                 plan_resource(plan, RESOURCE_EXPORT, "default", "the entry"));
        LIST_ADD(&plan->arena, change, details,
                 arena_printf(&plan->arena, "meta %s = %s", pair->key, pair->value));
    }
}

/* Awaits those of the `named` peers for whom this service comes or goes. */
static void await_service(struct plan *plan, const struct subject *subject, const char *service,
                          const bool *named, bool *affected)
{
    bool *before = audience_of(plan, plan->exports_before, service);
    bool *after = audience_of(plan, plan->exports_after, service);
    bool *audience = audience_new(plan);

    for (size_t i = 0; i < plan->n_peers; i++)
        audience[i] =
            named[i] && (is_empty(subject->from_peer) ? before[i] != after[i]
                                                      : !streq(plan->peers[i], subject->from_peer));
    audience_await(plan, audience, service, affected);
    free(audience);
    free(after);
    free(before);
}

static void find_audience(struct plan *plan, const struct subject *subject,
                          Peerstream__V1__Change *change)
{
    const char *from_peer = is_empty(subject->from_peer) ? NULL : subject->from_peer;
    const struct source *source = catalog_source(plan->provisioner->catalog, from_peer);
    bool *named = audience_new(plan), *affected = audience_new(plan);
    bool is_wild = pattern_is_wild(subject->service);
    const struct service *service;
    const char *consumer;

    MAP_FOREACH(&subject->added, consumer)
        audience_add(plan, named, consumer);
    MAP_FOREACH(&subject->removed, consumer)
        audience_add(plan, named, consumer);
    if (!is_wild) {
        await_service(plan, subject, subject->service, named, affected);
    } else if (source != NULL) {
        MAP_FOREACH(&source->services, service)
            await_service(plan, subject, service->name, named, affected);
    }
    audience_name(plan, is_wild ? named : affected, change);
    free(affected);
    free(named);
}

static Peerstream__V1__Resource *describe(struct plan *plan, const struct subject *subject,
                                          const struct map *consumers)
{
    struct buffer text = { 0 };
    const char *consumer, *separator = "to ";

    if (!is_empty(subject->from_peer))
        buffer_printf(&text, "from %s ", subject->from_peer);
    MAP_FOREACH(consumers, consumer) {
        buffer_printf(&text, "%s%s", separator, consumer);
        separator = ", ";
    }
    char *summary = buffer_release(&text);
    Peerstream__V1__Resource *resource =
        plan_resource(plan, RESOURCE_EXPORT, subject->service, summary);
    free(summary);
    return resource;
}

static void list_consumers(struct plan *plan, Peerstream__V1__Change *change,
                           const struct map *consumers, const char *verb)
{
    const char *consumer;

    MAP_FOREACH(consumers, consumer)
        LIST_ADD(&plan->arena, change, details,
                 arena_printf(&plan->arena, "consumer %s: %s", consumer, verb));
}

static void report(struct plan *plan, const struct subject *subject)
{
    size_t present = map_count(&subject->present), removed = map_count(&subject->removed);
    size_t added = map_count(&subject->added);
    bool is_desired = map_count(&subject->desired) > 0;

    if (!is_desired && removed == 0)
        return;
    Peerstream__V1__Resource *resource =
        describe(plan, subject, is_desired ? &subject->desired : &subject->removed);
    if (is_desired)
        LIST_ADD(&plan->arena, plan, resources, resource);
    if (added + removed == 0)
        return;

    Peerstream__V1__Change *change = plan_change(plan, CHANGE_UPDATE, resource);
    if (present == 0) {
        change->action = CHANGE_CREATE;
    } else if (present + added == removed) {
        change->action = CHANGE_REMOVE;
    } else {
        list_consumers(plan, change, &subject->added, "added");
        list_consumers(plan, change, &subject->removed, "removed");
    }
    find_audience(plan, subject, change);
}

bool plan_exports(struct plan *plan, struct error *err)
{
    struct exports_plan work = { .plan = plan,
                                 .arena = &plan->arena,
                                 .grants = STORED__GRANTS__INIT };
    size_t changes_before = plan->n_changes;
    struct subject *subject;

    gather(&work);
    MAP_FOREACH(&work.subjects, subject)
        decide(&work, subject);
    Stored__Exports *entry = new_entry(&work);
    plan->exports_after = entry;
    MAP_FOREACH(&work.subjects, subject)
        report(plan, subject);
    set_meta(plan, entry);
    map_fini(&work.subjects, subject_fini);

    if (work.grants.n_grants > 0)
        batch_put(plan->batch, DB_KEY(GRANTS_TABLE), &work.grants);
    else
        batch_remove(plan->batch, DB_KEY(GRANTS_TABLE));
    return plan->n_changes == changes_before ||
           catalog_set_exports(plan->provisioner->catalog, plan->batch,
                               entry->n_exports + entry->n_meta > 0 ? entry : NULL,
                               STORED__ORIGIN__ORIGIN_APPLY, err);
}
