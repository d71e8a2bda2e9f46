#include "peerstream/report.h"

#include "base/json.h"
#include "base/text.h"
#include "peerstream/dial/dialer.h"
#include "peerstream/report/questions.h"
#include "peerstream/settings.h"
#include "peerstream/stream.h"
#include "peerstream/token.h"

json_t *question_text(const char *text)
{
    char printable[1024];

    return json_string(text_printable(printable, sizeof(printable), text));
}

const char *question_field(const json_t *request, const char *key)
{
    const char *text = json_string_value(json_object_get(request, key));

    return text ? text : "";
}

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
    const struct source *source = catalog_source(peering->ps->catalog, peering->name);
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

static void note_item(const struct item *item, json_t *unacknowledged, json_t *rejected)
{
    if (item != NULL && item->state == ITEM_SENT)
        json_array_append_new(unacknowledged, json_string(item->name));
    if (item != NULL && item->rejection != NULL)
        json_object_set_new(rejected, item->name, json_string(item->rejection));
}

static void put_exports(json_t *status, const struct peering *peering, bool brief)
{
    static const struct ledger none;
    const struct ledger *ledger = peering->stream ? &peering->stream->session.ledger : &none;
    json_t *names = json_array(), *unacknowledged = json_array(), *rejected = json_object();
    void **sorted = map_sorted(&ledger->services);
    json_int_t count = 0;

    for (size_t type = 0; type < ARRAY_LEN(ledger->singles); type++)
        note_item(ledger->singles[type], unacknowledged, rejected);
    for (void **each = sorted; *each != NULL; each++) {
        const struct item *item = *each;

        note_item(item, unacknowledged, rejected);
        count += item->feed != NULL;
        if (item->feed != NULL && !brief)
            json_array_append_new(names, json_string(item->name));
    }
    if (brief)
        json_object_set_new(status, "ExportedCount", json_integer(count));
    else
        json_object_set(status, "ExportedServices", names);
    json_object_set_new(status, "Unacknowledged", unacknowledged);
    json_object_set_new(status, "Rejected", rejected);
    json_decref(names);
    free(sorted);
}

static void put_acceptor_status(json_t *status, const struct peering *peering)
{
    const struct refusal *refused = &peering->refused;

    json_object_set_new(status, "PeerVersion", text_or_empty(peering->peer_version));
    json_object_set_new(status, "LastRefused",
                        refused->time == 0
                            ? json_null()
                            : json_pack("{so ss ss}", "Time", json_of_date(refused->time), "Source",
                                        refused->source, "Reason", refused->reason));
    json_object_set_new(status, "Replaced", json_integer((json_int_t)peering->replaced));
}

static json_t *stream_status(const struct peering *peering, bool brief)
{
    const struct stream *stream = peering_is_linked(peering) ? peering->stream : NULL;
    bool failing = peering_state(peering) == PEERING_FAILING;
    json_t *status = json_object();

    put_imports(status, peering, brief);
    put_exports(status, peering, brief);
    json_object_set_new(status, "LastHeartbeat", moment_json(peering->last_heartbeat));
    json_object_set_new(status, "LastReceive", moment_json(peering->last_receive));
    json_object_set_new(status, "LastSend", moment_json(peering->last_send));
    json_object_set_new(status, "MutualTLS", json_boolean(stream && stream->mutual));
    json_object_set_new(status, "Extension", json_boolean(stream && stream->link.extended));
    json_object_set_new(status, "Tunnels", json_boolean(stream && stream->link.tunnels));
    json_object_set_new(status, "Address", text_or_empty(stream ? stream->address : NULL));
    json_object_set_new(status, "LastError",
                        text_or_empty(failing ? peering_trouble(peering) : NULL));
    json_object_set_new(status, "NextRetry",
                        moment_json(peering->dialer ? peering->dialer->next_round : 0));
    json_object_set_new(status, "ConnectedSince", moment_json(stream ? stream->linked_at : 0));
    json_object_set_new(status, "StaleSince", json_of_date(peering_unlinked_at(peering)));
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

static json_t *peering_json(const struct peering *peering, bool brief)
{
    const Stored__Peering *stored = peering->stored;
    json_t *json = json_pack("{ss ss ss ss}", "ID", stored->id, "Name", stored->name, "State",
                             peering_state_name(peering_state(peering)), "Role",
                             stored->dialing ? "dialer" : "acceptor");

    if (stored->n_meta > 0)
        json_object_set_new(json, "Meta", json_object());
    for (size_t i = 0; i < stored->n_meta; i++)
        json_object_set_new(json_object_get(json, "Meta"), stored->meta[i]->key,
                            json_string(stored->meta[i]->value));
    if (stored->dialing != NULL)
        put_dialing(json, stored);
    if (stored->n_roots > 0 && !brief)
        json_object_set_new(json, "PeerCAPems", json_of_strings(stored->roots, stored->n_roots));
    json_object_set_new(json, "Settings", settings_json(stored->settings));
    json_object_set_new(json, "StreamStatus", stream_status(peering, brief));
    json_object_set_new(json, "CreateIndex",
                        json_integer((json_int_t)peering->record->create_index));
    json_object_set_new(json, "ModifyIndex",
                        json_integer((json_int_t)peering->record->modify_index));
    json_object_set_new(json, "Remote",
                        json_pack("{ss ss}", "Partition", stored->remote_partition, "Datacenter",
                                  stored->remote_datacenter));
    return json;
}

static bool holds(const char *text, const char *search)
{
    return text != NULL && strcasestr(text, search) != NULL;
}

static bool is_found_by(const struct peering *peering, const char *search)
{
    enum peering_state state = peering_state(peering);

    return holds(peering->name, search) || holds(peering_state_name(state), search) ||
           (peering_is_linked(peering) && holds(peering->stream->address, search)) ||
           (state == PEERING_FAILING && holds(peering_trouble(peering), search)) ||
           holds(peering->refused.reason, search);
}

struct match {
    int rank;
    const char *name;
    const struct peering *peering;
};

static int compare_matches(const void *a, const void *b)
{
    const struct match *left = a, *right = b;

    return left->rank != right->rank ? left->rank - right->rank : strcmp(left->name, right->name);
}

static json_t *rows_of(struct match *matches, size_t count, const json_t *query)
{
    size_t offset = (size_t)json_integer_value(json_object_get(query, "Offset"));
    size_t limit = (size_t)json_integer_value(json_object_get(query, "Limit"));
    json_t *rows = json_array();

    qsort(matches, count, sizeof(*matches), compare_matches);
    for (size_t i = offset; i < count && i - offset < limit; i++)
        json_array_append_new(rows, peering_json(matches[i].peering, true));
    return rows;
}

static json_t *page_of(const struct peerstream *ps, const json_t *query)
{
    static const int ranks[] = { [PEERING_FAILING] = 0,
                                 [PEERING_ESTABLISHING] = 1,
                                 [PEERING_TERMINATED] = 2,
                                 [PEERING_PENDING] = 3,
                                 [PEERING_ACTIVE] = 4 };
    const char *search = question_field(query, "Search"), *only = question_field(query, "State");
    struct match *matches = xcalloc(map_count(&ps->by_name) + 1, sizeof(*matches));
    json_int_t in_state[ARRAY_LEN(ranks)] = { 0 };
    json_t *states = json_object();
    const struct peering *peering;
    size_t count = 0;

    MAP_FOREACH(&ps->by_name, peering) {
        enum peering_state state = peering_state(peering);

        in_state[state]++;
        if ((is_empty(only) || streq(only, peering_state_name(state))) &&
            is_found_by(peering, search))
            matches[count++] = (struct match){ ranks[state], peering->name, peering };
    }
    for (enum peering_state state = 0; state < ARRAY_LEN(ranks); state++)
        json_object_set_new(states, peering_state_name(state), json_integer(in_state[state]));
    json_t *rows = rows_of(matches, count, query);
    free(matches);
    return json_pack("{sI so so}", "Total", (json_int_t)count, "Rows", rows, "States", states);
}

static json_t *status_of(const struct peerstream *ps, const json_t *request, struct error *err)
{
    bool brief = json_is_true(json_object_get(request, "Brief"));

    if (json_object_get(request, "Page") != NULL)
        return page_of(ps, json_object_get(request, "Page"));
    if (json_object_get(request, "Name") != NULL) {
        const struct peering *peering = peering_named(ps, question_field(request, "Name"), err);

        return peering ? peering_json(peering, brief) : NULL;
    }
    json_t *list = json_array();
    void **sorted = map_sorted(&ps->by_name);
    for (void **peering = sorted; *peering != NULL; peering++)
        json_array_append_new(list, peering_json(*peering, brief));
    free(sorted);
    return list;
}

void answer_status(void *arg, const json_t *request, struct question *question)
{
    struct error err;
    json_t *answer = status_of(arg, request, &err);

    cluster_answer(question, answer, answer ? NULL : &err);
}

struct inquiry {
    struct peerstream *ps;
    json_t *request;
    cluster_answer_fn *done;
    void *arg;
};

static void on_leader_answered(void *arg, json_t *answer, const struct error *leader_err)
{
    struct inquiry *inquiry = arg;
    struct error err;

    if (answer != NULL || leader_err->kind != ERR_UNAVAILABLE) {
        inquiry->done(inquiry->arg, answer, leader_err);
    } else {
        json_t *own = status_of(inquiry->ps, inquiry->request, &err);

        inquiry->done(inquiry->arg, own, own ? NULL : &err);
        json_decref(own);
    }
    json_decref(inquiry->request);
    free(inquiry);
}

static void inquire(struct peerstream *ps, json_t *request, cluster_answer_fn *done, void *arg)
{
    struct inquiry *inquiry = NEW(struct inquiry);

    *inquiry = (struct inquiry){ ps, json_incref(request), done, arg };
    cluster_ask(ps->cluster, QUESTION_STATUS, request, on_leader_answered, inquiry);
}

void peering_read(struct peerstream *ps, const char *name, cluster_answer_fn *done, void *arg)
{
    inquire(ps, json_pack("{so}", "Name", question_text(name)), done, arg);
}

void peering_list(struct peerstream *ps, bool brief, cluster_answer_fn *done, void *arg)
{
    inquire(ps, json_pack("{sb}", "Brief", brief), done, arg);
}

void peering_page(struct peerstream *ps, const struct page_query *query, cluster_answer_fn *done,
                  void *arg)
{
    json_t *request =
        json_pack("{s{so so sI sI}}", "Page", "Search", question_text(query->search), "State",
                  question_text(query->state), "Offset", (json_int_t)MIN(query->offset, INT32_MAX),
                  "Limit", (json_int_t)MIN(query->limit, INT32_MAX));

    inquire(ps, request, done, arg);
}

uint64_t peering_index(const struct peerstream *ps)
{
    return MAX(ps->index, 1);
}

json_t *peering_inspect_token(const char *text, struct error *err)
{
    struct arena arena = { 0 };
    struct token token;
    json_t *json = NULL;

    if (token_decode(&arena, text, &token, err))
        json = json_pack(
            "{ss ss ss so so so sb}", "PeerID", token.peer_id, "Datacenter", token.datacenter,
            "ServerName", token.server_name, "ServerAddresses",
            json_of_strings(token.addresses, token.address_count), "ManualServerAddresses",
            json_of_strings(token.manual_addresses, token.manual_address_count), "CA",
            json_of_strings(token.roots, token.root_count), "HasSecret", !is_empty(token.secret));
    arena_fini(&arena);
    return json;
}

static struct peering_figures figures_of(const struct peering *peering)
{
    const struct source *source = catalog_source(peering->ps->catalog, peering->name);
    const struct stream *stream = peering->stream;
    const struct traffic *traffic = &peering->traffic;
    struct peering_figures figures = {
        .name = peering->name,
        .state = peering_state_name(peering_state(peering)),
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
    if (stream != NULL && stream->linked && stream->call != NULL) {
        const struct ledger *ledger = &stream->session.ledger;

        figures.heartbeat_age_ms = clock_now() - MAX(peering->last_heartbeat, stream->linked_at);
        figures.backlog_bytes = grpc_call_backlog(stream->call);
        figures.pending_resources = ledger->queued_count + ledger->sent_count;
    }
    return figures;
}

void peering_each(const struct peerstream *ps,
                  void (*visit)(void *arg, const struct peering_figures *figures), void *arg)
{
    const struct peering *peering;

    MAP_FOREACH(&ps->by_name, peering) {
        struct peering_figures figures = figures_of(peering);

        visit(arg, &figures);
    }
}
