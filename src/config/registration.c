/* The catalog's definitions: a node, with a service and checks whose health someone else reports.
 */
#include "base/text.h"
#include "config/fields.h"

/* From "Token" on they are skipped. */
static const char *const registration_keys[] = {
    "ID",       "Node",     "Address",        "Datacenter", "TaggedAddresses",
    "NodeMeta", "Locality", "SkipNodeUpdate", "Service",    "Check",
    "Checks",   "Token",    "WriteRequest",   COMMON_KEYS,  NULL,
};

/* From "ServiceName" on they are skipped. */
static const char *const check_keys[] = {
    "Node",     "CheckID",   "ID",          "Name",       "Status",      "Notes",
    "Output",   "ServiceID", "Type",        "Definition", "ServiceName", "ServiceTags",
    "Interval", "Timeout",   "ExposedPort", "PeerName",   COMMON_KEYS,   NULL,
};

static bool read_node(struct reader *reader, const json_t *object,
                      struct registration_definition *definition)
{
    Wire__Node *node = definition->node = ARENA_NEW(reader->arena, Wire__Node);
    protobuf_c_boolean skip = false;

    wire__node__init(node);
    if (!read_name(reader, object, "Node", NULL, &node->name) ||
        !read_name(reader, object, "Address", NULL, &node->address) ||
        !read_bool(reader, object, "SkipNodeUpdate", &skip))
        return false;
    definition->skip_node_update = skip;
    if (is_empty(node->name))
        return reader_refuse(reader, object, NULL, "the registration has no node; add \"Node\"");
    if (is_empty(node->address) && !skip)
        return reader_refuse(reader, object, NULL, "the node has no address; add \"Address\"");
    if (!read_name(reader, object, "Datacenter", NULL, &node->datacenter))
        return false;
    node->datacenter = text_lower(arena_strdup(reader->arena, node->datacenter));
    return read_name(reader, object, "ID", NULL, &node->id) &&
           read_pairs(reader, object, "TaggedAddresses", &node->tagged_addresses,
                      &node->n_tagged_addresses) &&
           read_meta(reader, object, "NodeMeta", &node->meta, &node->n_meta) &&
           read_locality(reader, object, &node->locality);
}

static bool read_reported_check(struct reader *reader, const json_t *object, char *node,
                                Stored__Check *stored)
{
    Wire__Check *check = stored->check;

    check->node = node;
    check->status = "critical";
    if (!read_only_keys(reader, object, check_keys) || !read_tenancy(reader, object) ||
        !read_name(reader, object, "Node", NULL, &check->node) ||
        !read_name(reader, object, "CheckID", "ID", &check->id) ||
        !read_name(reader, object, "Name", NULL, &check->name))
        return false;
    if (!streq(check->node, node))
        return reader_refuse(
            reader, object, "Node",
            "the check is for node \"%.80s\", but the registration is for \"%.80s\"", check->node,
            node);
    if (is_empty(check->id))
        check->id = check->name;
    if (is_empty(check->name))
        check->name = check->id;
    if (is_empty(check->id))
        return reader_refuse(reader, object, NULL, "the check has no ID; add \"CheckID\"");
    return read_status(reader, object, &check->status) &&
           read_name(reader, object, "ServiceID", NULL, &check->service_id) &&
           read_string(reader, object, "Notes", &check->notes) &&
           read_string(reader, object, "Output", &check->output) &&
           read_string(reader, object, "Type", &check->type) &&
           read_monitor_definition(reader, object, &stored->definition);
}

static bool read_registered_service(struct reader *reader, const json_t *object,
                                    Wire__Service **service)
{
    const json_t *block = NULL;

    if (!read_block(reader, object, "Service", &block))
        return false;
    if (block == NULL)
        return true;
    if (!is_unset(json_field(block, "Check")) || !is_unset(json_field(block, "Checks")))
        return reader_refuse(reader, block, NULL,
                             "in a catalog registration, checks go beside \"Service\", not in it");
    return read_service(reader, block, service);
}

bool registration_definition_read(struct reader *reader, const json_t *object,
                                  struct registration_definition *definition)
{
    struct blocks blocks = { 0 };

    *definition = (struct registration_definition){ 0 };
    if (!read_only_keys(reader, object, registration_keys) || !read_tenancy(reader, object) ||
        !read_node(reader, object, definition) ||
        !read_registered_service(reader, object, &definition->service) ||
        !read_check_blocks(reader, object, &blocks))
        return false;
    definition->checks = ARENA_ARRAY(reader->arena, Stored__Check *, blocks.count);
    definition->check_count = blocks.count;
    for (size_t i = 0; i < blocks.count; i++) {
        definition->checks[i] = new_check(reader);
        if (!read_reported_check(reader, blocks.items[i], definition->node->name,
                                 definition->checks[i]))
            return false;
    }
    return check_ids_differ(reader, &blocks, definition->checks);
}
