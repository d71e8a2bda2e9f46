/* Changes to the exports, one for each exported name. */
#include "base/text.h"
#include "catalog/pairs.h"
#include "catalog/views.h"
#include "catalog/write.h"
#include "provision/ownership.h"

/* The peers whose grants come or go, and those whose grants get other rights. */
struct named_peers {
    bool *granted, *redefined;
};

/* All that concerns one exported name. */
struct export_subject {
    const char *service, *from_peer;
    struct grant_fate **fates;
    size_t n_fates;
    size_t present; /* Grants of it in the entry, whoever's they are. */

    struct named_peers named;
    /* For EVERY_SERVICE: the sources, NULL for our own, whose services are yet to be awaited. */
    char **origins;
    size_t n_origins;
};

struct exports_draft {
    struct plan *plan;
    struct grant_edit *edits;
    size_t count;
};

static const char *subject_key(struct arena *arena, const char *service, const char *from_peer)
{
    return text_lower(arena_printf(arena, "%s/%s", from_peer, service));
}

static bool is_change(const struct grant_fate *fate)
{
    if (fate->before == NULL || fate->after == NULL)
        return fate->before != fate->after;
    return fate->before->tunnel != fate->after->tunnel ||
           fate->before->proxy_protocol != fate->after->proxy_protocol;
}

static const struct grant *grant_in(const struct grant_fate *fate)
{
    return fate->after != NULL ? fate->after : fate->before;
}

static void note_fate(void *arg, const struct grant_fate *fate)
{
    struct exports_draft *draft = arg;
    struct arena *arena = &draft->plan->arena;
    const struct grant *grant = grant_in(fate);

    if (fate->desired == NULL && !is_change(fate))
        return;
    const char *key = subject_key(arena, grant->service, grant->from_peer);
    struct export_subject *subject = map_get(&draft->plan->subjects, key);

    if (subject == NULL) {
        subject = ARENA_NEW(arena, struct export_subject);
        subject->service = grant->service;
        subject->from_peer = grant->from_peer;
        map_put(&draft->plan->subjects, key, subject);
    }
    LIST_ADD(arena, subject, fates, arena_copy(arena, fate, sizeof(*fate)));
    if (is_change(fate)) {
        draft->edits = arena_grow(arena, draft->edits, draft->count, sizeof(*draft->edits));
        draft->edits[draft->count++] = (struct grant_edit){ *grant, fate->after == NULL };
    }
}

static void count_present(struct plan *plan, const Stored__Exports *present)
{
    for (size_t i = 0; i < present->n_exports; i++) {
        const Stored__Export *export = present->exports[i];
        struct export_subject *subject =
            map_get(&plan->subjects, subject_key(&plan->arena, export->name, export->from_peer));

        if (subject != NULL)
            subject->present += export->n_consumers;
    }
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

static void warn_if_unknown(void *arg, const char *peer)
{
    struct plan *plan = arg;

    if (plan_takes_warnings(plan) && plan_find_peer(plan, peer) == NULL)
        plan_warn(plan, warning_of_no_peer(&plan->arena, peer));
}

bool plan_exports(struct plan *plan, struct error *err)
{
    const struct catalog *catalog = plan->provisioner->catalog;
    const Stored__Exports *present = pb_copy(&plan->arena, catalog_exports(catalog));
    struct exports_draft draft = { .plan = plan };

    if (plan->desired->exports != NULL)
        exports_each_named_peer(plan->desired->exports, warn_if_unknown, plan);
    ownership_decide(plan, present, note_fate, &draft);
    count_present(plan, present);

    Stored__Exports *entry = exports_edit(&plan->arena, present, draft.edits, draft.count);
    set_meta(plan, entry);
    plan->exports_after = entry;
    consumer_index_fill(plan, &plan->before, present);
    consumer_index_fill(plan, &plan->after, entry);
    map_walk_start(&plan->walk, &plan->subjects);
    plan_end_stage(plan);
    return draft.count + plan->n_changes == 0 ||
           catalog_set_exports(catalog, plan->batch,
                               entry->n_exports + entry->n_meta > 0 ? entry : NULL,
                               STORED__ORIGIN__ORIGIN_APPLY, err);
}

static void await_service(struct plan *plan, const char *from_peer, const char *service,
                          const struct named_peers *named, bool *affected)
{
    bool *before = audience_of(plan, &plan->before, service);
    bool *after = audience_of(plan, &plan->after, service);
    bool *audience = audience_new(plan);

    for (size_t i = 0; i < plan->n_peers; i++) {
        if (is_empty(from_peer))
            audience[i] =
                (named->granted[i] && before[i] != after[i]) || (named->redefined[i] && after[i]);
        else
            audience[i] =
                (named->granted[i] || named->redefined[i]) && !streq(plan->peers[i], from_peer);
    }
    audience_await(plan, audience, service, affected);
    free(audience);
    free(after);
    free(before);
}

static void list_origins(struct plan *plan, struct export_subject *subject)
{
    const struct source **sources = view_sources(
        plan->provisioner->catalog, is_empty(subject->from_peer) ? NULL : subject->from_peer);

    for (size_t i = 0; sources[i] != NULL; i++)
        LIST_ADD(&plan->arena, subject, origins,
                 sources[i]->peer != NULL ? arena_strdup(&plan->arena, sources[i]->peer) : NULL);
    free(sources);
}

static void find_audience(struct plan *plan, struct export_subject *subject,
                          Peerstream__V1__Change *change)
{
    struct named_peers *named = &subject->named;
    bool *affected = audience_new(plan);

    named->granted = ARENA_ARRAY(&plan->arena, bool, plan->n_peers);
    named->redefined = ARENA_ARRAY(&plan->arena, bool, plan->n_peers);
    for (size_t i = 0; i < subject->n_fates; i++) {
        const struct grant_fate *fate = subject->fates[i];
        bool stays = fate->before != NULL && fate->after != NULL;

        if (is_change(fate))
            audience_add(plan, stays ? named->redefined : named->granted, grant_in(fate)->consumer);
    }
    if (streq(subject->service, EVERY_SERVICE)) {
        list_origins(plan, subject);
        for (size_t i = 0; i < plan->n_peers; i++)
            affected[i] = named->granted[i] || named->redefined[i];
    } else {
        await_service(plan, subject->from_peer, subject->service, named, affected);
    }
    audience_name(plan, affected, change);
    free(affected);
}

static const char *rights_text(const struct grant *grant)
{
    if (grant == NULL || !grant->tunnel)
        return "";
    return grant->proxy_protocol ? " with a tunnel and the PROXY protocol" : " with a tunnel";
}

/* By the consumers that are desired, if any is. */
static Peerstream__V1__Resource *describe(struct plan *plan, const struct export_subject *subject,
                                          bool is_desired)
{
    struct buffer text = { 0 };
    const char *separator = "to ";

    if (!is_empty(subject->from_peer))
        buffer_printf(&text, "from %s ", subject->from_peer);
    for (size_t i = 0; i < subject->n_fates; i++) {
        const struct grant_fate *fate = subject->fates[i];

        if (is_desired && fate->desired == NULL)
            continue;
        buffer_printf(&text, "%s%s%s", separator, grant_in(fate)->consumer,
                      rights_text(grant_in(fate)));
        separator = ", ";
    }
    char *summary = buffer_release(&text);
    Peerstream__V1__Resource *resource =
        plan_resource(plan, RESOURCE_EXPORT, subject->service, summary);
    free(summary);
    return resource;
}

static void list_consumers(struct plan *plan, const struct export_subject *subject,
                           Peerstream__V1__Change *change)
{
    for (size_t i = 0; i < subject->n_fates; i++) {
        const struct grant_fate *fate = subject->fates[i];
        const char *verb = fate->before == NULL  ? "added"
                           : fate->after == NULL ? "removed"
                           : fate->after->tunnel ? "now"
                                                 : "now without a tunnel";

        if (is_change(fate))
            LIST_ADD(&plan->arena, change, details,
                     arena_printf(&plan->arena, "consumer %s: %s%s", grant_in(fate)->consumer, verb,
                                  rights_text(fate->after)));
    }
}

static void report(struct plan *plan, struct export_subject *subject)
{
    size_t desired = 0, changed = 0, removed = 0;

    for (size_t i = 0; i < subject->n_fates; i++) {
        desired += subject->fates[i]->desired != NULL;
        changed += is_change(subject->fates[i]);
        removed += subject->fates[i]->after == NULL;
    }
    Peerstream__V1__Resource *resource = describe(plan, subject, desired > 0);
    if (desired > 0)
        LIST_ADD(&plan->arena, plan, resources, resource);
    if (changed == 0)
        return;

    Peerstream__V1__Change *change = plan_change(plan, CHANGE_UPDATE, resource);
    if (subject->present == 0)
        change->action = CHANGE_CREATE;
    else if (desired == 0 && removed == subject->present)
        change->action = CHANGE_REMOVE;
    else
        list_consumers(plan, subject, change);
    find_audience(plan, subject, change);
}

/* False once the subject has no more services to be awaited. */
static bool await_next_service(struct plan *plan, struct export_subject *subject)
{
    const struct service *service = map_walk_next(&plan->inner_walk);

    if (service != NULL) {
        await_service(plan, service->source->peer, service->name, &subject->named, NULL);
        return true;
    }
    if (subject->n_origins == 0)
        return false;
    const struct source *source =
        catalog_source(plan->provisioner->catalog, subject->origins[--subject->n_origins]);
    if (source != NULL)
        map_walk_start(&plan->inner_walk, &source->services);
    return true;
}

bool plan_export_changes(struct plan *plan, struct error *err UNUSED)
{
    if (plan->subject != NULL && await_next_service(plan, plan->subject))
        return true;
    plan->subject = map_walk_next(&plan->walk);
    if (plan->subject != NULL)
        report(plan, plan->subject);
    else
        plan_end_stage(plan);
    return true;
}
