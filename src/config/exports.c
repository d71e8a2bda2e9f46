/* The exported-services entry. */
#include "base/text.h"
#include "catalog/validate.h"
#include "config/fields.h"

static bool read_consumer(struct reader *reader, const json_t *object, char **peer)
{
    static const char *const keys[] = { "Peer", "PeerName", "Partition", "SamenessGroup", NULL };

    *peer = NULL;
    if (!read_only_keys(reader, object, keys) ||
        !read_name(reader, object, "Peer", "PeerName", peer))
        return false;
    if (*peer == NULL)
        return reader_refuse(
            reader, object, NULL,
            "a consumer needs \"Peer\"; there are no partitions or sameness groups");
    return is_peer_pattern(*peer) ||
           failure(reader->err, ERR_INVALID,
                   "the consumer \"%.80s\" is not a peer's name (lower-case letters, digits and "
                   "hyphens), \"*\", or a prefix such as \"edge-*\"",
                   *peer);
}

static bool read_subject(struct reader *reader, const json_t *object, Stored__Export *export)
{
    if (!read_name(reader, object, "Name", NULL, &export->name))
        return false;
    if (is_empty(export->name))
        return reader_refuse(reader, object, NULL, "an exported service has no \"Name\"");
    if (pattern_is_wild(export->name) && !streq(export->name, "*"))
        return failure(reader->err, ERR_INVALID,
                       "cannot export \"%.80s\": name one service, or \"*\" for all", export->name);
    if (!read_name(reader, object, "FromPeer", NULL, &export->from_peer))
        return false;
    return is_empty(export->from_peer) || is_peer_pattern(export->from_peer) ||
           failure(reader->err, ERR_INVALID,
                   "\"%s\" must be a peer's name, or a prefix such as \"edge-*\", not \"%.80s\"",
                   reader->key, export->from_peer);
}

static bool read_rights(struct reader *reader, const json_t *object, Stored__Export *export)
{
    if (!read_bool(reader, object, "Tunnel", &export->tunnel) ||
        !read_bool(reader, object, "ProxyProtocol", &export->proxy_protocol))
        return false;
    return export->tunnel || !export->proxy_protocol ||
           failure(reader->err, ERR_INVALID, "\"%s\" needs \"Tunnel\", which sends that header",
                   reader->key);
}

static bool read_export(struct reader *reader, const json_t *object, Stored__Export *export)
{
    static const char *const keys[] = { "Name",          "Consumers", "FromPeer", "Tunnel",
                                        "ProxyProtocol", COMMON_KEYS, NULL };
    struct blocks consumers = { 0 };

    stored__export__init(export);
    if (!read_only_keys(reader, object, keys) || !read_tenancy(reader, object) ||
        !read_subject(reader, object, export) || !read_rights(reader, object, export) ||
        !read_blocks(reader, object, "Consumers", &consumers))
        return false;
    export->consumers = ARENA_ARRAY(reader->arena, char *, consumers.count);
    export->n_consumers = consumers.count;
    for (size_t i = 0; i < consumers.count; i++) {
        if (!read_consumer(reader, consumers.items[i], &export->consumers[i]))
            return false;
    }
    return true;
}

static bool read_heading(struct reader *reader, const json_t *object)
{
    static const char *const keys[] = { "Kind", "Name",      "Services", "Meta",
                                        "Hash", COMMON_KEYS, NULL };
    char *kind = "", *name = "default";

    if (!read_string(reader, object, "Kind", &kind))
        return false;
    if (!streq(kind, "exported-services"))
        return reader_refuse(
            reader, object, "Kind",
            "\"Kind\" is \"%.80s\", but the only kind of entry is \"exported-services\"", kind);
    if (!read_only_keys(reader, object, keys) || !read_tenancy(reader, object) ||
        !read_name(reader, object, "Name", NULL, &name))
        return false;
    return streq(name, "default") ||
           failure(reader->err, ERR_INVALID,
                   "the entry's \"%s\" must be \"default\", not \"%.80s\"", reader->key, name);
}

bool exports_definition_read(struct reader *reader, const json_t *object, Stored__Exports **result)
{
    Stored__Exports *exports = *result = ARENA_NEW(reader->arena, Stored__Exports);
    struct blocks services = { 0 };

    stored__exports__init(exports);
    if (!read_heading(reader, object) || !read_blocks(reader, object, "Services", &services) ||
        !read_meta(reader, object, "Meta", &exports->meta, &exports->n_meta))
        return false;
    exports->exports = ARENA_ARRAY(reader->arena, Stored__Export *, services.count);
    exports->n_exports = services.count;
    for (size_t i = 0; i < services.count; i++) {
        exports->exports[i] = ARENA_NEW(reader->arena, Stored__Export);
        if (!read_export(reader, services.items[i], exports->exports[i]))
            return false;
    }
    return true;
}

static json_t *export_json(const Stored__Export *export)
{
    json_t *consumers = json_array();

    for (size_t i = 0; i < export->n_consumers; i++)
        json_array_append_new(consumers, json_pack("{ss}", "Peer", export->consumers[i]));
    return json_pack("{ss ss* so* so* so}", "Name", export->name, "FromPeer",
                     is_empty(export->from_peer) ? NULL : export->from_peer, "Tunnel",
                     export->tunnel ? json_true() : NULL, "ProxyProtocol",
                     export->proxy_protocol ? json_true() : NULL, "Consumers", consumers);
}

json_t *exports_definition_json(const Stored__Exports *exports)
{
    json_t *services = json_array(), *meta = exports->n_meta > 0 ? json_object() : NULL;

    for (size_t i = 0; i < exports->n_exports; i++)
        json_array_append_new(services, export_json(exports->exports[i]));
    for (size_t i = 0; i < exports->n_meta; i++)
        json_object_set_new(meta, exports->meta[i]->key, json_string(exports->meta[i]->value));
    return json_pack("{ss ss so so*}", "Kind", "exported-services", "Name", "default", "Services",
                     services, "Meta", meta);
}
