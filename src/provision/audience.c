/* Which peers a change affects. A set of peers is a bool for each of the plan's, so that a hub's
 * many peers are not looked up again for each of many exports. */
#include "base/text.h"
#include "catalog/exports.h"
#include "provision/plan.h"

enum {
    MAX_NAMED_PEERS = 100
};

bool *audience_new(const struct plan *plan)
{
    return xcalloc(plan->n_peers + 1, sizeof(bool));
}

void audience_add(const struct plan *plan, bool *audience, const char *consumer)
{
    if (pattern_is_wild(consumer)) {
        for (size_t i = 0; i < plan->n_peers; i++)
            audience[i] = audience[i] || pattern_matches(consumer, plan->peers[i]);
    } else {
        char **found = plan_find_peer(plan, consumer);

        if (found != NULL)
            audience[found - plan->peers] = true;
    }
}

struct export_list {
    const Stored__Export *export;
    const struct export_list *next;
};

void consumer_index_fill(struct plan *plan, struct consumer_index *index,
                         const Stored__Exports *exports)
{
    for (size_t i = 0; i < exports->n_exports; i++) {
        const Stored__Export *export = exports->exports[i];
        struct export_list *list = ARENA_NEW(&plan->arena, struct export_list);

        list->export = export;
        if (is_empty(export->from_peer))
            list->next = map_put(&index->services,
                                 text_lower(arena_strdup(&plan->arena, export->name)), list);
    }
}

static void add_consumers(const struct plan *plan, bool *audience, const struct export_list *list,
                          const char *service)
{
    for (; list != NULL; list = list->next) {
        for (size_t i = 0; i < list->export->n_consumers; i++) {
            struct grant grant = grant_of(list->export, i);

            if (grant_covers(&grant, "", service))
                audience_add(plan, audience, grant.consumer);
        }
    }
}

bool *audience_of(const struct plan *plan, const struct consumer_index *index, const char *service)
{
    bool *audience = audience_new(plan);
    char *key = text_lower(xstrdup(service));

    add_consumers(plan, audience, map_get(&index->services, key), service);
    add_consumers(plan, audience, map_get(&index->services, EVERY_SERVICE), service);
    free(key);
    return audience;
}

void audience_await(struct plan *plan, const bool *audience, const char *service, bool *affected)
{
    bool *awaited = map_get(&plan->awaited, service);

    for (size_t i = 0; i < plan->n_peers; i++) {
        if (!audience[i])
            continue;
        if (awaited == NULL) {
            awaited = ARENA_ARRAY(&plan->arena, bool, plan->n_peers);
            map_put(&plan->awaited, service, awaited);
        }
        awaited[i] = true;
        if (affected != NULL)
            affected[i] = true;
    }
}

void audience_name(struct plan *plan, const bool *audience, Peerstream__V1__Change *change)
{
    for (size_t i = 0; i < plan->n_peers; i++) {
        if (audience[i] && change->peer_count++ < MAX_NAMED_PEERS)
            LIST_ADD(&plan->arena, change, peers, plan->peers[i]);
    }
}
