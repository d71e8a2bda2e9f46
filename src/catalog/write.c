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

struct scope registration_scope(struct arena *arena, const struct registration *registration)
{
    const char *id = registration->service ? id_of(registration->service) : NULL;

    for (size_t i = 0; i < registration->check_count && id != NULL; i++) {
        if (!streq(registration->checks[i]->check->service_id, id))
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
    if (!node_validate(&node, err) || !node_is_distinct(catalog, &node, err))
        return false;
    batch_put(batch, DB_KEY(node_table.name, node.name), &node);
    return true;
}

static bool put_instance(struct batch *batch, const struct registration *registration,
                         struct error *err)
{
    struct arena *arena = batch_arena(batch);
    Stored__Instance instance = STORED__INSTANCE__INIT;
    Wire__Service service = *registration->service;
    Wire__Weights equal_weights = WIRE__WEIGHTS__INIT;

    equal_weights.passing = equal_weights.warning = 1;
    if (service.weights == NULL)
        service.weights = &equal_weights;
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

static const Wire__Check *message_of(const struct check *check)
{
    return ((const Stored__Check *)check->record->message)->check;
}

static bool put_check(const struct catalog *catalog, struct batch *batch,
                      const struct registration *registration, const Stored__Check *given,
                      struct error *err)
{
    Stored__Check stored = *given;
    Wire__Check check = *given->check;

    stored.check = &check;
    stored.origin = registration->origin;
    check.node = registration->node->name;
    if (is_empty(check.status)) {
        const struct check *present = catalog_check(catalog, check.node, check.id);

        check.status = present ? message_of(present)->status : (char *)health_name(HEALTH_CRITICAL);
        check.output = present ? message_of(present)->output : check.output;
    }
    if (!name_service(catalog, registration, &check, err) || !check_validate(&check, err))
        return false;
    batch_put(batch, DB_KEY(check_table.name, check.node, check.id), &stored);
    return true;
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

    if (!put_node(catalog, batch, registration, err))
        return false;
    if (service != NULL && !put_instance(batch, registration, err))
        return false;
    if (service != NULL && registration->replace_checks) {
        const struct instance *present =
            catalog_instance(catalog, registration->node->name, id_of(service));

        remove_checks(batch, present ? present->checks : NULL); /* The puts below undo this. */
    }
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

void catalog_remove_node(struct batch *batch, const struct node *node)
{
    const struct instance *instance;

    if (node == NULL)
        return;
    DL_FOREACH(node->instances, instance)
        catalog_remove_instance(batch, instance);
    remove_checks(batch, node->checks);
    batch_remove(batch, DB_KEY(node_table.name, node->name));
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
static char *clean_output(struct arena *arena, const char *output)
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
    Stored__Check stored = *(const Stored__Check *)check->record->message;
    Wire__Check message = *stored.check;

    stored.check = &message;
    message.status = (char *)health_name(health);
    message.output = clean_output(batch_arena(batch), output ? output : "");
    batch_put(batch, xstrdup(check->record->key), &stored);
}
