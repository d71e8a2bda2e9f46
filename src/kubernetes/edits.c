#include "kubernetes/edits.h"

#include <utlist.h>

#define ENDPOINTS_IN_A_SLICE 1000 /* The most that Kubernetes takes. */
/* How much is planned at once, counted in endpoints, so that the loop is not held. */
#define BUDGET 3000
#define COST_OF_AN_EDIT 30

struct kube_editor {
    const struct kube_site *site;
    const char *namespace, *name;
    struct kube_shape *shape;
    struct arena *arena;
    const struct kube_object *service; /* NULL unless it exists and is ours. */
    struct kube_edit *edits;
    size_t spent;
    unsigned last_number; /* In the name of a new slice. */
};

/* A slice as it is to be. */
struct kube_draft {
    const struct kube_object *slice; /* NULL for a new one. */
    struct kube_group *group;
    const struct kube_endpoint **endpoints;
    size_t count;
    bool differs;
    const struct kube_endpoint **lost; /* Those that it has, and its group has not. */
    size_t lost_count;
};

void kube_edit_free(struct kube_edit *edit)
{
    json_decref(edit->body);
    free(edit->name);
    free(edit);
}

static void add_edit(struct kube_editor *editor, enum kube_verb verb,
                     const struct kube_resource *resource, const char *name, json_t *body)
{
    struct kube_edit *edit = NEW(struct kube_edit);

    *edit = (struct kube_edit){
        .verb = verb, .resource = resource, .name = xstrdup(name), .body = allocated(body)
    };
    DL_APPEND(editor->edits, edit);
    editor->spent += COST_OF_AN_EDIT;
}

static void add_deletion(struct kube_editor *editor, const struct kube_object *object)
{
    if (!object->is_ending && editor->spent < BUDGET)
        add_edit(editor, KUBE_DELETE, object->resource, object->name,
                 json_pack("{s:{s:s, s:s}}", "preconditions", "uid", object->uid, "resourceVersion",
                           object->version));
}

/* Adds what every object of ours has to `body`, and creates it or, if `present`, patches that. */
static void add_write(struct kube_editor *editor, const struct kube_resource *resource,
                      const char *name, const struct kube_object *present, json_t *body)
{
    json_t *own = json_pack("{s:{s:s, s:s*, s:{s:s}, s:{s:s++}}}", "metadata", "name", name,
                            "resourceVersion", present != NULL ? present->version : NULL, "labels",
                            "app.kubernetes.io/managed-by", "peerstream", "annotations",
                            KUBE_MADE_BY, editor->site->datacenter, "/", name);

    json_object_update_recursive(allocated(body), allocated(own));
    json_decref(own);
    add_edit(editor, present != NULL ? KUBE_PATCH : KUBE_CREATE, resource, name, body);
}

static json_t *ports_json(const struct kube_port *ports, size_t count)
{
    json_t *list = allocated(json_array());

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_pack("{s:s, s:s, s:i}", "name", ports[i].name, "protocol",
                                              "TCP", "port", ports[i].number));
    return list;
}

/* While the instances disagree, clients go on finding the port where it has been. */
static int32_t number_of(const struct kube_front_port *port, const struct kube_object *service)
{
    for (size_t i = 0; port->varies && service != NULL && i < service->port_count; i++)
        if (streq(service->ports[i].name, port->name))
            return service->ports[i].number;
    return port->lowest;
}

static void add_service_port(const struct kube_editor *editor, const struct kube_front_port *port,
                             struct kube_port *ports, size_t *count)
{
    int32_t number = number_of(port, editor->service);

    for (size_t i = 0; i < *count; i++)
        if (ports[i].number == number)
            return; /* A Service has each number once. */
    ports[(*count)++] = (struct kube_port){ port->name, number };
}

/* Default ports come first. */
static struct kube_port *service_ports(const struct kube_editor *editor, size_t *count)
{
    struct kube_front_port **sorted = (struct kube_front_port **)map_sorted(&editor->shape->ports);
    struct kube_port *ports = ARENA_ARRAY(editor->arena, struct kube_port, KUBE_MAX_PORTS);

    *count = 0;
    for (int defaults = 1; defaults >= 0; defaults--)
        for (size_t i = 0; sorted[i] != NULL && *count < KUBE_MAX_PORTS; i++)
            if (sorted[i]->is_default == defaults)
                add_service_port(editor, sorted[i], ports, count);
    free(sorted);
    return ports;
}

static void edit_service(struct kube_editor *editor)
{
    const struct kube_object *present = editor->service;
    const char *import =
        arena_printf(editor->arena, "%s/%s", editor->shape->peer, editor->shape->service);
    const char *present_import = present != NULL ? kube_annotation(present, KUBE_IMPORT_OF) : NULL;
    size_t count;
    const struct kube_port *ports = service_ports(editor, &count);

    if (present_import != NULL && streq(present_import, import) && !present->has_selector &&
        streq(kube_group_key(editor->arena, "", ports, count),
              kube_group_key(editor->arena, "", present->ports, present->port_count)))
        return;
    add_write(editor, &kube_services, editor->name, present,
              json_pack("{s:{s:{s:s}}, s:{s:n, s:o}}", "metadata", "annotations", KUBE_IMPORT_OF,
                        import, "spec", "selector", "ports", ports_json(ports, count)));
}

static const char *unused_slice_name(struct kube_editor *editor)
{
    const char *key;

    do
        key = arena_printf(editor->arena, "%s/%s-%u", editor->namespace, editor->name,
                           ++editor->last_number);
    while (kube_cache_get(editor->site->cache, &kube_slices, key) != NULL);
    return strchr(key, '/') + 1;
}

static void write_slice(struct kube_editor *editor, const struct kube_draft *draft)
{
    json_t *endpoints = allocated(json_array());

    for (size_t i = 0; i < draft->count; i++)
        json_array_append_new(endpoints, json_pack("{s:[s], s:{s:b}}", "addresses",
                                                   draft->endpoints[i]->address, "conditions",
                                                   "ready", draft->endpoints[i]->ready));
    editor->spent += draft->count;
    add_write(editor, &kube_slices, draft->slice ? draft->slice->name : unused_slice_name(editor),
              draft->slice,
              json_pack("{s:{s:{s:s, s:s}, s:[{s:s, s:s, s:s, s:s}]}, s:s, s:o, s:o}", "metadata",
                        "labels", KUBE_SERVICE_LABEL, editor->name,
                        "endpointslice.kubernetes.io/managed-by", "peerstream", "ownerReferences",
                        "apiVersion", "v1", "kind", kube_services.kind, "name", editor->name, "uid",
                        editor->service->uid, "addressType", draft->group->family, "ports",
                        ports_json(draft->group->ports, draft->group->port_count), "endpoints",
                        endpoints));
}

/* Takes from the group the endpoints that the slice has. None moves from one slice to another,
 * since it would be in neither between the two writes. */
static struct kube_draft draft_of(struct kube_editor *editor, const struct kube_object *slice)
{
    struct arena *arena = editor->arena;
    const struct kube_group empty = { slice->type, slice->ports, slice->port_count, { 0 } };
    struct kube_draft draft = {
        .slice = slice,
        .group = map_get(&editor->shape->groups,
                         kube_group_key(arena, slice->type, slice->ports, slice->port_count)),
        .differs = !streq(slice->owner_uid, editor->service->uid),
        .lost = ARENA_ARRAY(arena, const struct kube_endpoint *, slice->endpoint_count),
    };

    if (draft.group == NULL)
        draft.group = arena_copy(arena, &empty, sizeof(empty));

    size_t most = MIN(map_count(&draft.group->endpoints), ENDPOINTS_IN_A_SLICE);
    draft.endpoints =
        ARENA_ARRAY(arena, const struct kube_endpoint *, slice->endpoint_count + most);
    for (size_t i = 0; i < slice->endpoint_count; i++) {
        const struct kube_endpoint *present = &slice->endpoints[i];
        const struct kube_endpoint *wanted = map_remove(&draft.group->endpoints, present->address);

        if (wanted == NULL) {
            draft.lost[draft.lost_count++] = present;
        } else {
            draft.endpoints[draft.count++] = wanted;
            draft.differs |= wanted->ready != present->ready;
        }
    }
    return draft;
}

/* Takes from the group those that no slice has, as far as there is room. */
static void fill(struct kube_draft *draft)
{
    const struct kube_endpoint *endpoint;

    while (draft->count < ENDPOINTS_IN_A_SLICE &&
           (endpoint = map_first(&draft->group->endpoints)) != NULL) {
        draft->endpoints[draft->count++] = endpoint;
        draft->differs = true;
        map_remove(&draft->group->endpoints, endpoint->address);
    }
}

static void add_slices(struct kube_editor *editor)
{
    const struct kube_endpoint *room[ENDPOINTS_IN_A_SLICE];
    struct kube_group *group;

    MAP_FOREACH(&editor->shape->groups, group) {
        while (map_count(&group->endpoints) > 0 && editor->spent < BUDGET) {
            struct kube_draft draft = { .group = group, .endpoints = room };

            fill(&draft);
            write_slice(editor, &draft);
        }
    }
}

/* Fills a set with "ADDRESS PORT" of the ready endpoints that no slice has yet. */
static void find_unplaced(struct kube_editor *editor, struct map *unplaced)
{
    const struct kube_endpoint *endpoint;
    const struct kube_group *group;

    MAP_FOREACH(&editor->shape->groups, group) {
        MAP_FOREACH(&group->endpoints, endpoint) {
            for (size_t i = 0; endpoint->ready && i < group->port_count; i++)
                map_put(
                    unplaced,
                    arena_printf(editor->arena, "%s %d", endpoint->address, group->ports[i].number),
                    editor);
        }
    }
}

/* An instance that gains or loses a port does belong in another slice. It stays in this one until
 * it has arrived there. */
static void keep_movers(struct kube_editor *editor, struct kube_draft *draft,
                        const struct map *unplaced)
{
    const struct kube_object *slice = draft->slice;

    for (size_t i = 0; i < draft->lost_count; i++) {
        bool is_moving = false;

        for (size_t j = 0; j < slice->port_count && map_count(unplaced) > 0; j++)
            is_moving |=
                map_get(unplaced, arena_printf(editor->arena, "%s %d", draft->lost[i]->address,
                                               slice->ports[j].number)) != NULL;
        if (is_moving)
            draft->endpoints[draft->count++] = draft->lost[i];
        else
            draft->differs = true;
    }
}

/* Slices that exist come first, since theirs is the news of deaths. */
static void edit_slices(struct kube_editor *editor, const struct kube_object *slices)
{
    const struct kube_object *slice;
    struct kube_draft *drafts = NULL;
    struct map unplaced = { 0 };
    size_t count = 0;
    bool any_loses = false;

    DL_FOREACH(slices, slice) {
        if (!kube_is_made_by(slice, editor->site->datacenter))
            continue;
        drafts = arena_grow(editor->arena, drafts, count, sizeof(*drafts));
        drafts[count] = draft_of(editor, slice);
        any_loses |= drafts[count++].lost_count > 0;
    }
    if (any_loses)
        find_unplaced(editor, &unplaced);
    for (size_t i = 0; i < count; i++) {
        keep_movers(editor, &drafts[i], &unplaced);
        fill(&drafts[i]);
        if (drafts[i].count == 0)
            add_deletion(editor, drafts[i].slice);
        else if (drafts[i].differs && editor->spent < BUDGET)
            write_slice(editor, &drafts[i]);
    }
    map_fini(&unplaced, NULL);
    add_slices(editor);
}

static void delete_all(struct kube_editor *editor, const struct kube_object *slices)
{
    const struct kube_object *slice;

    DL_FOREACH(slices, slice) {
        if (kube_is_made_by(slice, editor->site->datacenter))
            add_deletion(editor, slice);
    }
    if (editor->service != NULL)
        add_deletion(editor, editor->service);
}

struct kube_edit *kube_edits(const struct kube_site *site, const char *namespace, const char *name,
                             struct kube_shape *shape)
{
    const char *key = arena_printf(&shape->arena, "%s/%s", namespace, name);
    const struct kube_object *present = kube_cache_get(site->cache, &kube_services, key);
    const struct kube_object *slices = kube_cache_slices(site->cache, key);
    struct kube_editor editor = {
        .site = site,
        .namespace = namespace,
        .name = name,
        .shape = shape,
        .arena = &shape->arena,
        .service = present != NULL && kube_is_made_by(present, site->datacenter) ? present : NULL,
    };

    if (map_count(&shape->ports) == 0 || editor.service != present) {
        delete_all(&editor, slices);
        return editor.edits;
    }
    edit_service(&editor);
    if (present != NULL) /* A slice names its Service by an ID that the server gives. */
        edit_slices(&editor, slices);
    return editor.edits;
}
