/* What is allowed in a desired state, but is more likely a mistake. */
#include "base/address.h"
#include "base/text.h"
#include "peerstream/delivery.h"
#include "provision/plan.h"

enum {
    MAX_WARNINGS = 20
};

static bool is_peer(const struct plan *plan, const char *name)
{
    return plan->n_peers > 0 &&
           bsearch(&name, plan->peers, plan->n_peers, sizeof(char *), compare_strings) != NULL;
}

static void warn_about_peer(struct plan *plan, struct map *told, char *peer)
{
    if (plan->n_warnings == MAX_WARNINGS || is_empty(peer) || pattern_is_wild(peer) ||
        is_peer(plan, peer) || map_put(told, peer, peer) != NULL)
        return;
    LIST_ADD(&plan->arena, plan, warnings,
             arena_printf(&plan->arena,
                          "there is no peer named %s yet; the export takes effect once there is",
                          peer));
}

void plan_warn_about_peers(struct plan *plan)
{
    const Stored__Exports *exports = plan->desired->exports;
    struct map told = { 0 };

    for (size_t i = 0; exports != NULL && i < exports->n_exports; i++) {
        warn_about_peer(plan, &told, exports->exports[i]->from_peer);
        for (size_t j = 0; j < exports->exports[i]->n_consumers; j++)
            warn_about_peer(plan, &told, exports->exports[i]->consumers[j]);
    }
    map_fini(&told, NULL);
}

static bool has_wan_address(const Wire__Service *service)
{
    for (size_t i = 0; i < service->n_tagged_addresses; i++) {
        if (streq(service->tagged_addresses[i]->key, "wan"))
            return true;
    }
    return false;
}

static bool is_exported(const Stored__Exports *exports, const char *service)
{
    for (size_t i = 0; i < exports->n_exports; i++) {
        if (export_covers(exports->exports[i], service))
            return true;
    }
    return false;
}

void plan_warn_about_address(struct plan *plan, const Wire__Service *service, const char *host)
{
    if (plan->n_warnings == MAX_WARNINGS || !host_is_loopback(host) || has_wan_address(service) ||
        !is_exported(plan->exports_after, service->name))
        return;
    LIST_ADD(&plan->arena, plan, warnings,
             arena_printf(&plan->arena,
                          "%s is at the loopback address %s, which other machines cannot reach",
                          service->id, address_text(host, (unsigned)service->port).text));
}
