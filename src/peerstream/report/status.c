#include "peerstream/report/status.h"

#include "catalog/catalog.h"
#include "peerstream/dial/peer_flag.h"
#include "peerstream/links/last_alive.h"
#include "peerstream/report.h"
#include "peerstream/settings.h"
#include "peerstream/stream.h"
#include "peerstream/surroundings.h"

static json_t *text_or_empty(const char *text)
{
    return json_string(text ? text : "");
}

static json_t *moment_json(int64_t moment)
{
    return json_of_date(moment != 0 ? clock_wall_of(moment) : 0);
}

static void put_imports(json_t *status, const struct peering *peering, bool brief)
{
    static const struct map none;
    const struct source *source = catalog_source(peerstream_catalog(peering->ps), peering->name);
    const struct map *services = source ? &source->services : &none;

    if (brief) {
        json_object_set_new(status, "ImportedCount", json_integer((json_int_t)map_count(services)));
        return;
    }
    json_t *names = json_array();
    void **sorted = map_sorted(services);
    for (void **service = sorted; *service != NULL; service++)
        json_array_append_new(names, json_string(((const struct service *)*service)->name));
    json_object_set_new(status, "ImportedServices", names);
    free(sorted);
}

static void note_trouble(void *status, const char *name, bool unacknowledged, const char *rejection)
{
    if (unacknowledged)
        json_array_append_new(json_object_get(status, "Unacknowledged"), json_string(name));
    if (rejection != NULL)
        json_object_set_new(json_object_get(status, "Rejected"), name, json_string(rejection));
}

static json_t *exported_names(const struct ledger *ledger)
{
    const char **names = ledger != NULL ? ledger_names(ledger, false) : NULL;
    json_t *list = json_array();

    for (size_t i = 0; names != NULL && names[i] != NULL; i++)
        json_array_append_new(list, json_string(names[i]));
    free(names);
    return list;
}

static void put_exports(json_t *status, const struct ledger *ledger, bool brief)
{
    if (brief)
        json_object_set_new(status, "ExportedCount",
                            json_integer(ledger ? (json_int_t)ledger_export_count(ledger) : 0));
    else
        json_object_set_new(status, "ExportedServices", exported_names(ledger));
    json_object_set_new(status, "Unacknowledged", json_array());
    json_object_set_new(status, "Rejected", json_object());
    if (ledger != NULL)
        ledger_each_trouble(ledger, note_trouble, status);
}

static void put_acceptor_status(json_t *status, const struct peering *peering)
{
    const struct turned_away *refused = &peering->refused;

    json_object_set_new(status, "PeerVersion", text_or_empty(peering->peer_version));
    json_object_set_new(status, "LastRefused",
                        refused->time == 0
                            ? json_null()
                            : json_pack("{so ss ss}", "Time", json_of_date(refused->time), "Source",
                                        refused->source, "Reason", refused->reason));
    json_object_set_new(status, "Replaced", json_integer((json_int_t)peering->link_state.replaced));
}

const char *status_error(const struct peering *peering)
{
    const struct peering *attempt = peer_flag_attempt(peering->ps, peering->name);

    if (attempt != NULL && attempt->link_state.error != NULL && !peering_is_linked(peering))
        return attempt->link_state.error;
    return peering_state(peering) == PEERING_FAILING ? peering_trouble(peering) : NULL;
}

/* A member answers for itself only when there is no leader, and so no link. */
static int64_t stale_since(const struct peering *peering)
{
    int64_t date = peering_unlinked_at(peering);

    if (date == 0 && !peerstream_leads(peering->ps) && peering_is_live(peering) &&
        peering->stored->has_streamed)
        return last_alive_date(peering->ps);
    return date;
}

static json_t *stream_status(const struct peering *peering, bool brief)
{
    const struct stream *stream = peering_is_linked(peering) ? peering->stream : NULL;
    json_t *status = json_object();

    put_imports(status, peering, brief);
    put_exports(status, peering->ledger, brief);
    json_object_set_new(status, "LastHeartbeat", moment_json(peering->last_heartbeat));
    json_object_set_new(status, "LastReceive", moment_json(peering->last_receive));
    json_object_set_new(status, "LastSend", moment_json(peering->last_send));
    json_object_set_new(status, "MutualTLS", json_boolean(stream && stream->mutual));
    json_object_set_new(status, "Extension", json_boolean(stream && stream->link.extended));
    json_object_set_new(status, "Tunnels", json_boolean(stream && stream->link.tunnels));
    json_object_set_new(status, "Address", text_or_empty(stream ? stream->address : NULL));
    json_object_set_new(status, "LastError", text_or_empty(status_error(peering)));
    json_object_set_new(status, "NextRetry", moment_json(peering->next_round));
    json_object_set_new(status, "ConnectedSince",
                        moment_json(stream ? peering->link_state.up_since : 0));
    json_object_set_new(status, "StaleSince", json_of_date(stale_since(peering)));
    if (peering->stored->accepting != NULL)
        put_acceptor_status(status, peering);
    return status;
}

static void put_dialing(json_t *json, const Stored__Peering *stored)
{
    const Stored__Dialing *dialing = stored->dialing;
    const Stored__Settings *settings = stored->settings;

    json_object_set_new(json, "PeerID", json_string(dialing->peer_id));
    json_object_set_new(json, "PeerServerName", json_string(dialing->server_name));
    json_object_set_new(json, "PeerServerAddresses",
                        json_of_strings(dialing->addresses, dialing->n_addresses));
    if (settings->n_addresses > 0)
        json_object_set_new(json, "ManualServerAddresses",
                            json_of_strings(settings->addresses, settings->n_addresses));
    else if (dialing->n_token_manual_addresses > 0)
        json_object_set_new(
            json, "ManualServerAddresses",
            json_of_strings(dialing->token_manual_addresses, dialing->n_token_manual_addresses));
}

json_t *status_of_link(const struct peering *peering, bool brief)
{
    return json_pack("{ss so}", "State", peering_state_name(peering_state(peering)), "StreamStatus",
                     stream_status(peering, brief));
}

json_t *status_of_record(const Stored__Peering *stored, const struct record *record,
                         const json_t *link, bool brief)
{
    json_t *json =
        json_pack("{ss ss sO? ss}", "ID", stored->id, "Name", stored->name, "State",
                  json_object_get(link, "State"), "Role", stored->dialing ? "dialer" : "acceptor");

    if (stored->n_meta > 0)
        json_object_set_new(json, "Meta", meta_json(stored->meta, stored->n_meta));
    if (!is_empty(stored->enrolment))
        json_object_set_new(json, "Enrolment", json_string(stored->enrolment));
    if (stored->accepting != NULL && stored->accepting->establishment_hash.len > 0)
        json_object_set_new(json, "TokenExpiresAt",
                            json_of_date(stored->accepting->establishment_expires_at_ms));
    if (stored->dialing != NULL)
        put_dialing(json, stored);
    if (stored->n_roots > 0 && !brief)
        json_object_set_new(json, "PeerCAPems", json_of_strings(stored->roots, stored->n_roots));
    json_object_set_new(json, "Settings", settings_json(stored->settings));
    json_object_set(json, "StreamStatus", json_object_get(link, "StreamStatus"));
    json_object_set_new(json, "CreateIndex",
                        json_integer(record ? (json_int_t)record->create_index : 0));
    json_object_set_new(json, "ModifyIndex",
                        json_integer(record ? (json_int_t)record->modify_index : 0));
    json_object_set_new(json, "Remote",
                        json_pack("{ss ss}", "Partition", stored->remote_partition, "Datacenter",
                                  stored->remote_datacenter));
    return json;
}

json_t *status_of_peering(const struct peering *peering, bool brief)
{
    json_t *link = status_of_link(peering, brief);
    json_t *json = status_of_record(peering->stored, peering->record, link, brief);

    json_decref(link);
    return json;
}

static struct peering_figures figures_of(const struct peering *peering)
{
    const struct source *source = catalog_source(peerstream_catalog(peering->ps), peering->name);
    const struct stream *stream = peering->stream;
    const struct traffic *traffic = &peering->traffic;
    struct peering_figures figures = {
        .name = peering->name,
        .state = peering_state_name(peering_state(peering)),
        .is_attempt = peering->record == NULL,
        .heartbeat_age_ms = -1,
        .imported_instances = source ? source->instance_count : 0,
        .bytes_sent = traffic->bytes_sent,
        .bytes_received = traffic->bytes_received,
        .nacks_sent = traffic->nacks_sent,
        .nacks_received = traffic->nacks_received,
        .streams = peering->streams,
        .acks_received = traffic->acks_received,
        .ack_time_total_ms = traffic->ack_time_total_ms,
    };

    if (figures.imported_instances > 0 && peering_unlinked_at(peering) != 0)
        figures.stale_ms = MAX(clock_wall() - peering_unlinked_at(peering), 0);
    if (peering_is_linked(peering) && stream->call != NULL) {
        const struct ledger *ledger = &stream->session.ledger;

        figures.heartbeat_age_ms =
            clock_now() - MAX(peering->last_heartbeat, peering->link_state.up_since);
        figures.backlog_bytes = grpc_call_backlog(stream->call);
        figures.pending_resources = ledger->queued_count + ledger->sent_count;
    }
    return figures;
}

struct figures_visitor {
    void (*visit)(void *arg, const struct peering_figures *figures);
    void *arg;
};

static void visit_figures(void *arg, const struct peering *peering)
{
    const struct figures_visitor *visitor = arg;
    struct peering_figures figures = figures_of(peering);

    visitor->visit(visitor->arg, &figures);
}

void peering_each(const struct peerstream *ps,
                  void (*visit)(void *arg, const struct peering_figures *figures), void *arg)
{
    peering_each_shown(ps, visit_figures, &(struct figures_visitor){ visit, arg });
}
