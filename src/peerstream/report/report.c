#include "peerstream/report.h"

#include "base/text.h"
#include "peerstream/dial/peer_flag.h"
#include "peerstream/report/leader_topics.h"
#include "peerstream/report/status.h"
#include "peerstream/surroundings.h"
#include "peerstream/token.h"

#define MICROSECONDS_PER_ANSWER 2000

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

/* For as many of the IDs as there is time for, and null for one that is no more. */
static json_t *links_by_id(const struct peerstream *ps, const json_t *ids, bool brief)
{
    int64_t stop_at = clock_now_us() + MICROSECONDS_PER_ANSWER;
    json_t *links = json_object();

    for (size_t i = 0; i < json_array_size(ids) && (i == 0 || clock_now_us() < stop_at); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        const struct peering *peering = id ? peering_with_id(ps, id) : NULL;
        bool exists = peering != NULL && !peering_is_tombstone(peering);

        json_object_set_new(links, id, exists ? status_of_link(peering, brief) : json_null());
    }
    return links;
}

struct status_rows {
    json_t *list;
    bool brief;
};

static void add_row(void *arg, const struct peering *peering)
{
    struct status_rows *rows = arg;

    json_array_append_new(rows->list, status_of_peering(peering, rows->brief));
}

static json_t *answer_here(const struct peerstream *ps, const json_t *request, struct error *err)
{
    bool brief = json_is_true(json_object_get(request, "Brief"));

    if (json_object_get(request, "Page") != NULL)
        return status_page(ps, json_object_get(request, "Page"));
    if (json_object_get(request, "Links") != NULL)
        return links_by_id(ps, json_object_get(request, "Links"), brief);
    if (json_object_get(request, "Name") != NULL) {
        const struct peering *peering = peering_shown(ps, question_field(request, "Name"), err);

        return peering ? status_of_peering(peering, brief) : NULL;
    }

    struct status_rows rows = { json_array(), brief };
    if (json_object_get(request, "Attempts") != NULL) {
        peering_each_attempt(ps, add_row, &rows);
        return json_pack("{so}", "Attempts", rows.list);
    }
    /* A member of release 0.1 asks for all at once. */
    void **sorted = map_sorted(peerings_by_name(ps));
    for (void **peering = sorted; *peering != NULL; peering++)
        add_row(&rows, *peering);
    free(sorted);
    return rows.list;
}

void answer_status(void *arg, const json_t *request, struct question *question)
{
    struct error err;
    json_t *answer = answer_here(arg, request, &err);

    cluster_answer(question, answer, answer ? NULL : &err);
}

struct status_inquiry {
    struct peerstream *ps;
    json_t *request;
    cluster_answer_fn *done;
    void *arg;
};

static void on_leader_answered(void *arg, json_t *answer, const struct error *leader_err)
{
    struct status_inquiry *inquiry = arg;
    struct error err;

    if (answer != NULL || leader_err->kind != ERR_UNAVAILABLE) {
        inquiry->done(inquiry->arg, answer, leader_err);
    } else {
        json_t *own = answer_here(inquiry->ps, inquiry->request, &err);

        inquiry->done(inquiry->arg, own, own ? NULL : &err);
        json_decref(own);
    }
    json_decref(inquiry->request);
    free(inquiry);
}

static void inquire(struct peerstream *ps, json_t *request, cluster_answer_fn *done, void *arg)
{
    struct status_inquiry *inquiry = NEW(struct status_inquiry);

    *inquiry = (struct status_inquiry){ ps, json_incref(request), done, arg };
    cluster_ask(peerstream_cluster(ps), QUESTION_STATUS, request, on_leader_answered, inquiry);
}

void peering_read(struct peerstream *ps, const char *name, cluster_answer_fn *done, void *arg)
{
    inquire(ps, json_pack("{so}", "Name", question_text(name)), done, arg);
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

json_t *peering_inspect_token(const char *text, struct error *err)
{
    struct arena arena = { 0 };
    struct token token;
    json_t *json = NULL;

    if (token_decode(&arena, text, &token, err))
        json = json_pack(
            "{ss ss ss so so so sb ss*}", "PeerID", token.peer_id, "Datacenter", token.datacenter,
            "ServerName", token.server_name, "ServerAddresses",
            json_of_strings(token.addresses, token.address_count), "ManualServerAddresses",
            json_of_strings(token.manual_addresses, token.manual_address_count), "CA",
            json_of_strings(token.roots, token.root_count), "HasSecret", !is_empty(token.secret),
            "Enrolment", is_empty(token.enrolment) ? NULL : token.enrolment);
    arena_fini(&arena);
    return json;
}
