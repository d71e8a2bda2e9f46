/* What users write, in request bodies and files alike, as the messages that the catalog stores.
 *
 *   struct reader reader = { .arena = &arena, .err = &err };
 *   if (!service_definition_read(&reader, body, &definition)) ...
 *
 * Everything that can be judged without the catalog is judged here: unknown keys, types, ports,
 * statuses, the limits on metadata, kinds of check. Maps come out sorted. Origins are left zero. */
#pragma once

#include "catalog_records.pb-c.h"
#include "config/reader.h"
#include "tunnel_records.pb-c.h"

/* The agent's form. The service has a name, an ID and weights. Each check has an ID, a name, a
 * type, a probe with its defaults filled in, and its service's ID and name, but no node. Its status
 * is "" unless one was given. */
struct service_definition {
    Wire__Service *service;
    Stored__Check **checks;
    size_t check_count;
};

/* PUT /v1/agent/service/register */
MUST_USE bool service_definition_read(struct reader *reader, const json_t *object,
                                      struct service_definition *definition);

/* PUT /v1/agent/check/register. As above, but service_id is as given and service_name is "". */
MUST_USE bool check_definition_read(struct reader *reader, const json_t *object,
                                    Stored__Check **check);

/* The catalog's form. The node has a name, and an address unless `skip_node_update` is set; its
 * datacenter is as given, or "". Each check has its node, an ID, a name and a status, no probe, and
 * service_id as given. */
struct registration_definition {
    Wire__Node *node;
    bool skip_node_update;
    Wire__Service *service; /* May be NULL. */
    Stored__Check **checks;
    size_t check_count;
};

/* PUT /v1/catalog/register */
MUST_USE bool registration_definition_read(struct reader *reader, const json_t *object,
                                           struct registration_definition *definition);

/* A `listener` block, which has passed listener_check(). */
MUST_USE bool listener_definition_read(struct reader *reader, const json_t *object,
                                       Stored__Listener **listener);

/* The exported-services entry: PUT /v1/config. The order of its services is kept. A consumer is
 * {"Peer": NAME}, and a service that is passed on from a peer has "FromPeer". */
MUST_USE bool exports_definition_read(struct reader *reader, const json_t *object,
                                      Stored__Exports **exports);

/* The inverse, without indexes: {"Kind", "Name", "Services", "Meta"}. A new reference. */
json_t *exports_definition_json(const Stored__Exports *exports);
