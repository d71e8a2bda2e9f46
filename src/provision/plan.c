#include "provision/plan.h"

#include "base/text.h"
#include "peerstream/report.h"

bool plan_blame(const struct config_item *item, struct error *err)
{
    return failure_in(err, "%s:%d", item->file, item->line);
}

static bool refuse_any(const struct config_items *items, const char *why, struct error *err)
{
    if (items->count == 0)
        return true;
    error_set(err, ERR_INVALID, "%s", why);
    return plan_blame(&items->items[0], err);
}

static size_t count_definitions(const struct config *config)
{
    return config->services.count + config->entries.count + config->peerings.count;
}

static bool is_named_block(const json_t *value)
{
    return json_field(json_is_array(value) ? json_array_get(value, 0) : value, "name") != NULL;
}

/* An agent's settings beside a definition are skipped. A misspelt block must not pass for one,
 * since what it was meant to define would be removed. */
static bool read_file(struct config *desired, const Peerstream__V1__File *file, struct error *err)
{
    size_t first_setting = desired->settings.count, before = count_definitions(desired);

    if (!config_parse(desired, is_empty(file->name) ? "(unnamed)" : file->name,
                      bytes_of_string(file->text), err))
        return false;
    for (size_t i = first_setting; i < desired->settings.count; i++) {
        const struct config_item *setting = &desired->settings.items[i];

        if (count_definitions(desired) == before || is_named_block(setting->value)) {
            error_set(err, ERR_INVALID,
                      "unknown key \"%.80s\"; apply takes services, the exported-services entry "
                      "and peering blocks",
                      setting->key);
            return plan_blame(setting, err);
        }
    }
    return true;
}

bool desired_read(struct config *desired, const Peerstream__V1__DesiredState *request,
                  struct error *err)
{
    if (request->n_files == 0)
        return failure(err, ERR_INVALID,
                       "no files were given; to remove all that was applied, give an empty one");
    for (size_t i = 0; i < request->n_files; i++) {
        if (!read_file(desired, request->files[i], err))
            return false;
    }
    return refuse_any(&desired->tasks, "a task belongs in the gateway's --config", err) &&
           refuse_any(&desired->checks, "apply takes a check only inside its service", err);
}

Peerstream__V1__Resource *plan_resource(struct plan *plan, Peerstream__V1__Resource__Kind kind,
                                        const char *id, const char *summary)
{
    Peerstream__V1__Resource *resource = ARENA_NEW(&plan->arena, Peerstream__V1__Resource);

    peerstream__v1__resource__init(resource);
    resource->kind = kind;
    resource->id = arena_strdup(&plan->arena, id);
    resource->summary = arena_strdup(&plan->arena, summary);
    return resource;
}

Peerstream__V1__Change *plan_change(struct plan *plan, Peerstream__V1__Change__Action action,
                                    Peerstream__V1__Resource *resource)
{
    Peerstream__V1__Change *change = ARENA_NEW(&plan->arena, Peerstream__V1__Change);

    peerstream__v1__change__init(change);
    change->action = action;
    change->resource = resource;
    LIST_ADD(&plan->arena, plan, changes, change);
    return change;
}

static void add_peer(void *arg, const struct peering_figures *peering)
{
    struct plan *plan = arg;

    if (!streq(peering->state, "TERMINATED"))
        LIST_ADD(&plan->arena, plan, peers, arena_strdup(&plan->arena, peering->name));
}

char **plan_find_peer(const struct plan *plan, const char *name)
{
    if (plan->n_peers == 0)
        return NULL;
    return bsearch(&name, plan->peers, plan->n_peers, sizeof(char *), compare_strings);
}

bool plan_make(struct plan *plan, const struct provisioner *provisioner,
               const struct config *desired, struct batch *batch, struct error *err)
{
    plan_fini(plan);
    plan->provisioner = provisioner;
    plan->desired = desired;
    plan->batch = batch;
    plan->exports_before = catalog_exports(provisioner->catalog);
    peering_each(provisioner->peerstream, add_peer, plan);
    if (plan->n_peers > 0)
        qsort(plan->peers, plan->n_peers, sizeof(char *), compare_strings);
    plan_warn_about_peers(plan);
    return plan_exports(plan, err) && plan_services(plan, err) && plan_peerings(plan, err);
}

void plan_fini(struct plan *plan)
{
    map_fini(&plan->awaited, NULL);
    arena_fini(&plan->arena);
    *plan = (struct plan){ 0 };
}
