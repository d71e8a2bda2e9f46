#include "catalog/exports.h"

#include <strings.h>

#include "base/address.h"
#include "base/text.h"

struct grant grant_of(const Stored__Export *export, size_t consumer)
{
    return (struct grant){
        .service = export->name,
        .from_peer = export->from_peer,
        .consumer = export->consumers[consumer],
        .tunnel = export->tunnel,
        .proxy_protocol = export->tunnel && export->proxy_protocol,
    };
}

char *grant_key(struct arena *arena, const struct grant *grant)
{
    return text_lower(
        arena_printf(arena, "%s/%s/%s", grant->consumer, grant->from_peer, grant->service));
}

bool grant_covers(const struct grant *grant, const char *from_peer, const char *service)
{
    if (is_empty(grant->from_peer) != is_empty(from_peer) ||
        !pattern_matches(grant->from_peer, from_peer))
        return false;
    return streq(grant->service, EVERY_SERVICE) ? strcasecmp(service, "consul") != 0
                                                : strcasecmp(grant->service, service) == 0;
}

void exports_grants(struct arena *arena, const Stored__Exports *exports, struct map *grants)
{
    for (size_t i = 0; exports != NULL && i < exports->n_exports; i++) {
        for (size_t j = 0; j < exports->exports[i]->n_consumers; j++) {
            struct grant given = grant_of(exports->exports[i], j);
            struct grant *grant = arena_copy(arena, &given, sizeof(given));
            const struct grant *twin = map_put(grants, grant_key(arena, grant), grant);

            grant->tunnel |= twin != NULL && twin->tunnel;
            grant->proxy_protocol |= twin != NULL && twin->proxy_protocol;
        }
    }
}

static bool same_rights(const struct grant *a, const struct grant *b)
{
    return a->tunnel == b->tunnel && a->proxy_protocol == b->proxy_protocol;
}

void exports_compare(const Stored__Exports *before, const Stored__Exports *after,
                     void (*visit)(void *arg, const struct grant *before,
                                   const struct grant *after),
                     void *arg)
{
    struct arena arena = { 0 };
    struct map old = { 0 }, now = { 0 };
    const struct grant *grant;

    exports_grants(&arena, before, &old);
    exports_grants(&arena, after, &now);
    MAP_FOREACH(&now, grant) {
        const struct grant *was = map_remove(&old, MAP_KEY(grant));

        if (was == NULL || !same_rights(was, grant))
            visit(arg, was, grant);
    }
    MAP_FOREACH(&old, grant)
        visit(arg, grant, NULL);
    map_fini(&old, NULL);
    map_fini(&now, NULL);
    arena_fini(&arena);
}

/* An entry while it is being rebuilt. */
struct draft {
    struct arena *arena;
    Stored__Exports *entry;
    struct map edits, satisfied; /* By grant_key(). */
    struct map homes;            /* The first export for each home_key(). */
};

/* Consumers share an export if they have the same service, with the same rights. */
static char *home_key(struct arena *arena, const struct grant *grant)
{
    return text_lower(arena_printf(arena, "%d%d/%s/%s", grant->tunnel, grant->proxy_protocol,
                                   grant->from_peer, grant->service));
}

static void add_consumer(struct arena *arena, Stored__Export *export, const char *consumer)
{
    export->consumers = arena_grow(arena, export->consumers, export->n_consumers, sizeof(char *));
    export->consumers[export->n_consumers++] = (char *)consumer;
}

static void add_export(struct draft *draft, Stored__Export *export)
{
    Stored__Exports *entry = draft->entry;
    struct grant terms = { export->name, export->from_peer, "", export->tunnel,
                           export->proxy_protocol };
    const char *key = home_key(draft->arena, &terms);

    entry->exports = arena_grow(draft->arena, entry->exports, entry->n_exports, sizeof(void *));
    entry->exports[entry->n_exports++] = export;
    if (map_get(&draft->homes, key) == NULL)
        map_put(&draft->homes, key, export);
}

static void carry_over(struct draft *draft, const Stored__Export *old)
{
    Stored__Export *export = arena_copy(draft->arena, old, sizeof(*old));

    export->n_consumers = 0;
    for (size_t i = 0; i < old->n_consumers; i++) {
        struct grant grant = grant_of(old, i);
        const char *key = grant_key(draft->arena, &grant);
        struct grant_edit *edit = map_get(&draft->edits, key);

        if (edit != NULL && (edit->remove || !same_rights(&edit->grant, &grant)))
            continue;
        if (edit != NULL)
            map_put(&draft->satisfied, key, edit);
        add_consumer(draft->arena, export, grant.consumer);
    }
    if (export->n_consumers > 0 || old->n_consumers == 0)
        add_export(draft, export);
}

static void add_grant(struct draft *draft, const struct grant *grant)
{
    Stored__Export *export = map_get(&draft->homes, home_key(draft->arena, grant));

    if (export == NULL) {
        export = ARENA_NEW(draft->arena, Stored__Export);
        stored__export__init(export);
        export->name = (char *)grant->service;
        export->from_peer = (char *)grant->from_peer;
        export->tunnel = grant->tunnel;
        export->proxy_protocol = grant->proxy_protocol;
        add_export(draft, export);
    }
    add_consumer(draft->arena, export, grant->consumer);
}

Stored__Exports *exports_edit(struct arena *arena, const Stored__Exports *exports,
                              const struct grant_edit *edits, size_t count)
{
    struct draft draft = { .arena = arena, .entry = arena_copy(arena, exports, sizeof(*exports)) };
    const struct grant_edit *edit;

    draft.entry->n_exports = 0;
    for (size_t i = 0; i < count; i++)
        map_put(&draft.edits, grant_key(arena, &edits[i].grant), (void *)&edits[i]);
    for (size_t i = 0; i < exports->n_exports; i++)
        carry_over(&draft, exports->exports[i]);
    MAP_FOREACH(&draft.edits, edit) {
        if (!edit->remove && map_get(&draft.satisfied, MAP_KEY(edit)) == NULL)
            add_grant(&draft, &edit->grant);
    }
    map_fini(&draft.edits, NULL);
    map_fini(&draft.satisfied, NULL);
    map_fini(&draft.homes, NULL);
    return draft.entry;
}

char *warning_of_no_peer(struct arena *arena, const char *peer)
{
    return arena_printf(
        arena, "there is no peer named %s yet; the export takes effect once there is", peer);
}

void exports_each_named_peer(const Stored__Exports *exports,
                             void (*visit)(void *arg, const char *peer), void *arg)
{
    struct map peers = { 0 };
    const char *peer;

    for (size_t i = 0; i < exports->n_exports; i++) {
        const Stored__Export *export = exports->exports[i];

        map_put(&peers, export->from_peer, export->from_peer);
        for (size_t j = 0; j < export->n_consumers; j++)
            map_put(&peers, export->consumers[j], export->consumers[j]);
    }
    MAP_FOREACH(&peers, peer) {
        if (!is_empty(peer) && !pattern_is_wild(peer))
            visit(arg, peer);
    }
    map_fini(&peers, NULL);
}

static bool is_seen_without_tunnel(const Stored__Exports *exports, const char *service)
{
    for (size_t i = 0; i < exports->n_exports; i++) {
        if (exports->exports[i]->n_consumers == 0)
            continue;

        struct grant grant = grant_of(exports->exports[i], 0);
        if (!grant.tunnel && grant_covers(&grant, "", service))
            return true;
    }
    return false;
}

char *warning_of_loopback(struct arena *arena, const Stored__Exports *exports, const char *service,
                          const char *id, const char *host, unsigned port)
{
    if (!host_is_loopback(host) || !is_seen_without_tunnel(exports, service))
        return NULL;
    return arena_printf(arena,
                        "%s is at the loopback address %s, which other machines cannot reach", id,
                        address_text(host, port).text);
}
