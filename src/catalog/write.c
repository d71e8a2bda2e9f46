#include "catalog/write.h"

#include <utlist.h>

#include "base/text.h"
#include "catalog/internal.h"
#include "catalog/pairs.h"
#include "catalog/validate.h"

#define LONGEST_OUTPUT (4 * KIB)

struct scope node_scope(struct arena *arena, const char *node, const char *instance_id)
{
    /* Names that differ only in case are rivals, so they must wait for each other. */
    return (struct scope){ text_lower(arena_printf(arena, "node/%s", node)), instance_id };
}

static const char *id_of(const Wire__Service *service)
{
    return is_empty(service->id) ? service->name : service->id;
}

static char *owner_of(const struct registration *registration)
{
    return registration->owner ? (char *)registration->owner : "";
}

/* Whether the ID is made from its service's, so that no other service would choose it too. */
static bool is_own_check(const Wire__Check *check, const char *service_id)
{
    const char *rest =
        check->id + (text_has_prefix(check->id, "service:") ? strlen("service:") : 0);

    return streq(check->service_id, service_id) && text_has_prefix(rest, service_id) &&
           strchr(":", rest[strlen(service_id)]) != NULL;
}

struct scope registration_scope(struct arena *arena, const struct registration *registration)
{
    const char *id = registration->service ? id_of(registration->service) : NULL;

    for (size_t i = 0; i < registration->check_count && id != NULL; i++) {
        if (!is_own_check(registration->checks[i]->check, id))
            id = NULL;
    }
    return node_scope(arena, registration->node->name, id);
}

static Wire__Pair **sorted_pairs(struct arena *arena, Wire__Pair *const *pairs, size_t *count)
{
    Wire__Pair **copy = arena_copy(arena, pairs, *count * sizeof(void *));

    pairs_normalise(copy, count);
    return copy;
}

static char *node_id(struct arena *arena, const Wire__Node *given, const struct node *present)
{
    if (is_empty(given->id) && present != NULL)
        return node_message(present)->id;
    if (is_empty(given->id)) {
        char *derived = arena_alloc(arena, UUID_SIZE);

        uuid_derive(derived, "node", given->name);
        return derived;
    }
    return text_lower(arena_strdup(arena, given->id));
}

/* Consul takes two nodes for one if they share an ID, or a name but for its letter case. */
static bool node_is_distinct(const struct catalog *catalog, const Wire__Node *node,
                             struct error *err)
{
    const struct node *same_name = catalog_node_any_case(catalog, NULL, node->name);
    const struct node *same_id = map_get(&catalog->nodes_by_id, node->id);

    if (same_name != NULL && !streq(same_name->name, node->name))
        return failure(err, ERR_CONFLICT,
                       "node \"%.80s\" differs from \"%.80s\" only in letter case; use that name",
                       node->name, same_name->name);
    if (same_id != NULL && !streq(same_id->name, node->name))
        return failure(err, ERR_CONFLICT,
                       "node ID %s belongs to \"%.80s\"; deregister that node, or use another ID",
                       node->id, same_id->name);
    return true;
}

static bool put_node(const struct catalog *catalog, struct batch *batch,
                     const struct registration *registration, struct error *err)
{
    struct arena *arena = batch_arena(batch);
    Wire__Node node = *registration->node;
    const struct node *present = catalog_node(catalog, NULL, node.name);

    if (present != NULL && present->record == NULL)
        present = NULL;
    if (present != NULL && registration->keep_node)
        return true;
    node.id = node_id(arena, &node, present);
    node.meta = sorted_pairs(arena, node.meta, &node.n_meta);
    node.tagged_addresses = sorted_pairs(arena, node.tagged_addresses, &node.n_tagged_addresses);
    if (!node_validate(&node, err) ||
        (!registration->respells_node && !node_is_distinct(catalog, &node, err)))
        return false;
    batch_put(batch, DB_KEY(node_table.name, node.name), &node);
    return true;
}

/* Under enable_tag_override, tags that come through the catalog outlast what registered the rest,
 * and the instance stays that one's. */
static void keep_overridden_tags(Stored__Instance *instance, const Stored__Instance *present)
{
    Wire__Service *service = instance->service;
    const Wire__Service *old = present->service;
    bool was_catalogs = present->origin == STORED__ORIGIN__ORIGIN_CATALOG;

    if (instance->origin != STORED__ORIGIN__ORIGIN_CATALOG) {
        if (!service->enable_tag_override || !(present->tags_overridden || was_catalogs))
            return;
        service->tags = old->tags;
        service->n_tags = old->n_tags;
        instance->tags_overridden = true;
    } else if (old->enable_tag_override && !was_catalogs &&
               present->origin != STORED__ORIGIN__ORIGIN_KUBERNETES) {
        instance->origin = present->origin;
        instance->owner = present->owner;
        instance->tags_overridden = present->tags_overridden || service->n_tags != old->n_tags;
        for (size_t i = 0; i < old->n_tags && !instance->tags_overridden; i++)
            instance->tags_overridden = !streq(service->tags[i], old->tags[i]);
    }
}

static bool put_instance(struct batch *batch, const struct registration *registration,
                         const struct instance *present, struct error *err)
{
    struct arena *arena = batch_arena(batch);
    Stored__Instance instance = STORED__INSTANCE__INIT;
    Wire__Service service = *registration->service;
    Wire__Weights equal_weights = WIRE__WEIGHTS__INIT;

    equal_weights.passing = equal_weights.warning = 1;
    if (service.weights == NULL)
        service.weights = &equal_weights;
    if (service.port == 0 && service.n_ports > 0)
        service.port = service_default_port(&service)->port;
    service.id = (char *)id_of(&service);
    service.meta = sorted_pairs(arena, service.meta, &service.n_meta);
    service.tagged_addresses =
        arena_copy(arena, service.tagged_addresses, service.n_tagged_addresses * sizeof(void *));
    tagged_addresses_normalise(service.tagged_addresses, &service.n_tagged_addresses);
    if (!service_validate(&service, err))
        return false;
    instance.node = registration->node->name;
    instance.service = &service;
    instance.origin = registration->origin;
    instance.owner = owner_of(registration);
    if (present != NULL)
        keep_overridden_tags(&instance, instance_stored(present));
    batch_put(batch, DB_KEY(instance_table.name, instance.node, service.id), &instance);
    return true;
}

static bool name_service(const struct catalog *catalog, const struct registration *registration,
                         Wire__Check *check, struct error *err)
{
    const Wire__Service *service = registration->service;

    if (is_empty(check->service_id)) {
        check->service_name = "";
        return true;
    }
    if (service == NULL || !streq(id_of(service), check->service_id)) {
        const struct instance *instance = catalog_instance(catalog, check->node, check->service_id);

        if (instance == NULL)
            return failure(err, ERR_INVALID,
                           "check \"%.80s\" is for service ID \"%.80s\", which node \"%.80s\" does "
                           "not have; register the service first",
                           check->id, check->service_id, check->node);
        service = instance_service(instance);
    }
    check->service_name = service->name;
    return true;
}

static char *stand_in_id(struct arena *arena, const char *service_id)
{
    return arena_printf(arena, "_check_taken:%s", service_id);
}

/* Files and Kubernetes give all that is theirs at once, so they move a check on purpose. */
static bool is_moved_by_its_owner(const Stored__Check *present, const Stored__Check *now)
{
    return now->origin != STORED__ORIGIN__ORIGIN_CATALOG &&
           now->origin != STORED__ORIGIN__ORIGIN_AGENT && now->origin == present->origin &&
           streq(now->owner, present->owner);
}

/* A check of the node that is registered again, alone, with the ServiceID that it lacked. */
static bool is_corrected(const struct registration *registration, const Stored__Check *present)
{
    return registration->service == NULL && is_empty(present->check->service_id) &&
           registration->origin == STORED__ORIGIN__ORIGIN_AGENT &&
           present->origin == STORED__ORIGIN__ORIGIN_AGENT;
}

/* Without its check, the loser would pass whatever became of it. */
static void put_stand_in(struct batch *batch, const Stored__Check *lost, const Wire__Check *taker)
{
    struct arena *arena = batch_arena(batch);
    Stored__Check stored = STORED__CHECK__INIT;
    Wire__Check check = WIRE__CHECK__INIT;

    check.node = lost->check->node;
    check.service_id = lost->check->service_id;
    check.service_name = lost->check->service_name;
    check.id = stand_in_id(arena, check.service_id);
    check.name = "Check taken";
    check.status = (char *)health_name(HEALTH_CRITICAL);
    check.output = arena_printf(
        arena,
        "its check \"%s\" was taken by %s; register that check again, with an ID of its own, "
        "or deregister the check \"%s\"",
        taker->id, is_empty(taker->service_id) ? "the node" : taker->service_id, check.id);
    stored.check = &check;
    stored.origin = lost->origin;
    stored.owner = lost->owner;
    batch_put(batch, DB_KEY(check_table.name, check.node, check.id), &stored);
}

static bool put_check(const struct catalog *catalog, struct batch *batch,
                      const struct registration *registration, const Stored__Check *given,
                      struct error *err)
{
    Stored__Check stored = *given;
    Wire__Check check = *given->check;

    stored.check = &check;
    stored.origin = registration->origin;
    stored.owner = owner_of(registration);
    check.node = registration->node->name;

    const struct check *found = catalog_check(catalog, check.node, check.id);
    const Stored__Check *present = found ? check_stored(found) : NULL;
    if (present != NULL && !streq(present->check->service_id, check.service_id)) {
        if (!is_moved_by_its_owner(present, &stored) && !is_corrected(registration, present))
            put_stand_in(batch, present, &check);
        present = NULL; /* Its status says nothing of the taker. */
    }
    if (is_empty(check.status)) {
        check.status = present ? present->check->status : (char *)health_name(HEALTH_CRITICAL);
        check.output = present ? present->check->output : check.output;
    }
    if (!name_service(catalog, registration, &check, err) || !check_validate(&check, err))
        return false;
    batch_put(batch, DB_KEY(check_table.name, check.node, check.id), &stored);
    return true;
}

static void remove_stand_in(const struct catalog *catalog, struct batch *batch, const char *node,
                            const Wire__Check *registered)
{
    const char *id = stand_in_id(batch_arena(batch), registered->service_id);

    if (registered->id[0] != '_') /* Such as maintenance, which checks nothing. */
        catalog_remove_check(batch, catalog_check(catalog, node, id));
}

static void remove_checks(struct batch *batch, const struct check *list)
{
    const struct check *check;

    DL_FOREACH(list, check)
        catalog_remove_check(batch, check);
}

bool catalog_register(const struct catalog *catalog, struct batch *batch,
                      const struct registration *registration, struct error *err)
{
    const Wire__Service *service = registration->service;
    const char *node = registration->node->name;
    const struct instance *present =
        service ? catalog_instance(catalog, node, id_of(service)) : NULL;

    if (!put_node(catalog, batch, registration, err))
        return false;
    if (service != NULL &&
        (!spelling_check(catalog_service(catalog, NULL, service->name), service->name, err) ||
         !put_instance(batch, registration, present, err)))
        return false;
    /* The puts below undo these removals. */
    if (present != NULL && registration->replace_checks)
        remove_checks(batch, present->checks);
    for (size_t i = 0; i < registration->check_count; i++)
        remove_stand_in(catalog, batch, node, registration->checks[i]->check);
    for (size_t i = 0; i < registration->check_count; i++) {
        if (!put_check(catalog, batch, registration, registration->checks[i], err))
            return false;
    }
    return true;
}

void catalog_remove_check(struct batch *batch, const struct check *check)
{
    if (check != NULL)
        batch_remove(batch, xstrdup(check->record->key));
}

void catalog_remove_instance(struct batch *batch, const struct instance *instance)
{
    if (instance == NULL)
        return;
    remove_checks(batch, instance->checks);
    batch_remove(batch, xstrdup(instance->record->key));
}

/* Of a node with many instances. */
struct node_removal {
    struct map_walk instances;
    const struct catalog *catalog;
    char *name;
};

static void remove_bare_node(struct batch *batch, const struct node *node)
{
    remove_checks(batch, node->checks);
    batch_remove(batch, DB_KEY(node_table.name, node->name));
}

static bool remove_one_instance(void *arg, struct batch *batch)
{
    struct node_removal *removal = arg;
    const struct instance *instance = map_walk_next(&removal->instances);
    const struct node *node = instance ? NULL : catalog_node(removal->catalog, NULL, removal->name);

    if (instance != NULL && instance->record != NULL)
        catalog_remove_instance(batch, instance);
    if (node != NULL)
        remove_bare_node(batch, node);
    return instance != NULL;
}

static void node_removal_free(void *arg)
{
    struct node_removal *removal = arg;

    map_walk_stop(&removal->instances);
    free(removal->name);
    free(removal);
}

void catalog_remove_node(struct batch *batch, const struct node *node)
{
    const struct instance *instance;

    if (node == NULL)
        return;
    if (NODE_STATE(node)->is_crowded) {
        struct node_removal *removal = NEW(struct node_removal);

        removal->catalog = CONTAINER_OF(SOURCE_STATE(node->source), struct catalog, local);
        removal->name = xstrdup(node->name);
        map_walk_start(&removal->instances, &NODE_STATE(node)->by_key);
        batch_defer(batch, remove_one_instance, node_removal_free, removal);
        return;
    }
    DL_FOREACH(node->instances, instance)
        catalog_remove_instance(batch, instance);
    remove_bare_node(batch, node);
}

/* The length of the valid character at the start of `text`, or zero. */
static size_t character_length(const char *text)
{
    for (size_t len = 1; len <= 4 && text[len - 1] != '\0'; len++) {
        if (text_is_valid(bytes_of(text, len)))
            return len;
    }
    return 0;
}

/* Unlike text_printable(), this keeps line breaks. */
char *check_output_clean(struct arena *arena, const char *output)
{
    char *clean = arena_alloc(arena, strnlen(output, LONGEST_OUTPUT) + 1);

    for (size_t used = 0; output[used] != '\0';) {
        size_t len = character_length(output + used), taken = MAX(len, 1);

        if (used + taken > LONGEST_OUTPUT)
            break;
        memcpy(clean + used, len > 0 ? output + used : "?", taken);
        used += taken;
    }
    return clean;
}

void catalog_set_status(struct batch *batch, const struct check *check, enum health health,
                        const char *output)
{
    Stored__Check stored = *check_stored(check);
    Wire__Check message = *stored.check;

    stored.check = &message;
    message.status = (char *)health_name(health);
    message.output = check_output_clean(batch_arena(batch), output ? output : "");
    batch_put(batch, xstrdup(check->record->key), &stored);
}

bool catalog_set_exports(const struct catalog *catalog, struct batch *batch,
                         const Stored__Exports *exports, Stored__Origin origin, struct error *err)
{
    const Stored__Exports *present = catalog_exports(catalog);

    if (present->origin == STORED__ORIGIN__ORIGIN_CONFIG && origin != present->origin)
        return failure(err, ERR_CONFLICT,
                       "the exports are given in the --config of gateway \"%.80s\", and cannot be "
                       "changed through the API; edit that file and send it SIGHUP",
                       present->configured_by);
    return catalog_set_exports_part(batch, "", exports, origin, err);
}

bool catalog_set_exports_part(struct batch *batch, const char *owner,
                              const Stored__Exports *exports, Stored__Origin origin,
                              struct error *err)
{
    if (exports != NULL && !exports_validate(exports, err))
        return false;

    char *key = is_empty(owner) ? DB_KEY("exports") : DB_KEY(exports_part_table.name, owner);
    if (exports == NULL) {
        batch_remove(batch, key);
        return true;
    }
    Stored__Exports stored = *exports;
    stored.origin = origin;
    stored.owner = (char *)owner;
    batch_put(batch, key, &stored);
    return true;
}
