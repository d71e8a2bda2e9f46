/* What is allowed in a desired state, but is more likely a mistake. */
#include "base/address.h"
#include "base/text.h"
#include "peerstream/delivery.h"
#include "provision/plan.h"

enum {
    MAX_WARNINGS = 20
};

static void warn_about_peer(struct plan *plan, struct map *told, char *peer)
{
    if (plan->n_warnings == MAX_WARNINGS || is_empty(peer) || pattern_is_wild(peer) ||
        plan_find_peer(plan, peer) != NULL || map_put(told, peer, peer) != NULL)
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
    if (plan->n_warnings == MAX_WARNINGS || !host_is_loopback(host) ||
        service_wan_endpoint(service) != NULL || !is_exported(plan->exports_after, service->name))
        return;
    LIST_ADD(&plan->arena, plan, warnings,
             arena_printf(&plan->arena,
                          "%s is at the loopback address %s, which other machines cannot reach",
                          service->id, address_text(host, (unsigned)service->port).text));
}
