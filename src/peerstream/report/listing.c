/* The records are this member's, held as they were at one moment. What the leader knows of their
 * links is fetched a few at a time, as the rows are taken. */
#include "base/text.h"
#include "peerstream/report.h"
#include "peerstream/report/leader_topics.h"
#include "peerstream/report/status.h"
#include "peerstream/surroundings.h"

#define LINKS_PER_QUESTION 64
#define BYTES_PER_LINK (4 * KIB)

struct listed_peering {
    const char *name;
    const struct record *record; /* Held. NULL for an attempt, which the leader sends whole. */
    json_t *attempt;
};

struct peering_listing {
    struct peerstream *ps;
    char *pattern;
    bool brief;
    void (*resume)(void *arg); /* NULL once it is freed and only an answer is awaited. */
    void *arg;

    struct listed_peering *rows; /* NULL until they are chosen. */
    size_t next, count;
    json_t *attempts;
    json_t *links;     /* By ID. */
    bool asks_no_more; /* There is no leader, or it has told of all links at once. */
    bool waiting, owes_resume;
};

size_t peering_listing_cost(const struct peerstream *ps)
{
    size_t count = map_count(peerings_by_name(ps));

    return count * sizeof(struct listed_peering) + MIN(count, LINKS_PER_QUESTION) * BYTES_PER_LINK;
}

struct peering_listing *peering_listing_new(struct peerstream *ps, const char *pattern, bool brief,
                                            void (*resume)(void *arg), void *arg)
{
    struct peering_listing *listing = NEW(struct peering_listing);

    *listing = (struct peering_listing){ ps, xstrdup(pattern), brief, resume, .arg = arg };
    return listing;
}

void peering_listing_free(struct peering_listing *listing)
{
    listing->resume = NULL;
    if (listing->waiting)
        return;
    for (size_t i = 0; i < listing->count; i++)
        record_release(listing->rows[i].record);
    json_decref(listing->attempts);
    json_decref(listing->links);
    free(listing->rows);
    free(listing->pattern);
    free(listing);
}

static void stop_waiting(struct peering_listing *listing)
{
    listing->waiting = false;
    if (listing->resume == NULL) {
        peering_listing_free(listing);
    } else if (listing->owes_resume) {
        listing->owes_resume = false;
        listing->resume(listing->arg);
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct listed_peering *)a)->name,
                  ((const struct listed_peering *)b)->name);
}

/* If the barrier failed, this member's records are still the best that it has. */
static void choose_rows(void *arg, const struct error *barrier_err UNUSED)
{
    struct peering_listing *listing = arg;
    const struct map *peerings = peerings_by_name(listing->ps);
    const struct peering *peering;
    json_t *attempt;
    size_t index;

    listing->rows = xcalloc(map_count(peerings) + json_array_size(listing->attempts) + 1,
                            sizeof(*listing->rows));
    MAP_FOREACH(peerings, peering) {
        if (pattern_matches(listing->pattern, peering->name))
            listing->rows[listing->count++] =
                (struct listed_peering){ peering->stored->name,
                                         .record = record_hold(peering->record) };
    }
    json_array_foreach(listing->attempts, index, attempt) {
        const char *name = question_field(attempt, "Name");

        if (pattern_matches(listing->pattern, name) && map_get(peerings, name) == NULL)
            listing->rows[listing->count++] = (struct listed_peering){ name, .attempt = attempt };
    }
    qsort(listing->rows, listing->count, sizeof(*listing->rows), compare_names);
    stop_waiting(listing);
}

/* A leader of release 0.1 answers whatever is asked with the list of all its peerings. */
static void take_links(struct peering_listing *listing, json_t *answer)
{
    json_t *row;
    size_t index;

    json_decref(listing->links);
    listing->asks_no_more = !json_is_object(answer) || json_object_size(answer) == 0;
    listing->links = listing->asks_no_more ? json_object() : json_incref(answer);
    json_array_foreach(answer, index, row)
        json_object_set(listing->links, question_field(row, "ID"), row);
}

static void on_links(void *arg, json_t *answer, const struct error *err UNUSED)
{
    take_links(arg, answer);
    stop_waiting(arg);
}

static void on_attempts(void *arg, json_t *answer, const struct error *err UNUSED)
{
    struct peering_listing *listing = arg;

    listing->attempts = json_incref(json_object_get(answer, "Attempts"));
    if (listing->attempts == NULL)
        take_links(listing, answer);
    if (answer == NULL || peerstream_leads(listing->ps))
        choose_rows(listing, NULL);
    else
        db_barrier(peerstream_db(listing->ps), choose_rows, listing);
}

/* Takes `request`. Returns whether the answer is still to come. */
static bool ask(struct peering_listing *listing, json_t *request, cluster_answer_fn *done)
{
    json_object_set_new(request, "Brief", json_boolean(listing->brief));
    listing->waiting = true;
    cluster_ask(peerstream_cluster(listing->ps), QUESTION_STATUS, request, done, listing);
    listing->owes_resume = listing->waiting;
    return listing->waiting;
}

static const Stored__Peering *stored_of(const struct listed_peering *row)
{
    return row->record->message;
}

static bool ask_for_links(struct peering_listing *listing)
{
    json_t *ids = json_array();

    for (size_t i = listing->next; i < listing->count && json_array_size(ids) < LINKS_PER_QUESTION;
         i++) {
        if (listing->rows[i].record != NULL)
            json_array_append_new(ids, json_string(stored_of(&listing->rows[i])->id));
    }
    return ask(listing, json_pack("{so}", "Links", ids), on_links);
}

/* For a peering that the leader has said nothing of. */
static json_t *link_seen_here(const struct peering_listing *listing, const Stored__Peering *stored)
{
    const struct peering *peering = peering_with_id(listing->ps, stored->id);

    if (peering != NULL && !peering_is_tombstone(peering) && listing->asks_no_more)
        return status_of_link(peering, listing->brief);

    const struct peering gone = { .ps = listing->ps, .stored = stored, .name = stored->name };
    json_t *link = status_of_link(&gone, listing->brief);
    json_object_set_new(link, "State", json_string("DELETING"));
    return link;
}

static json_t *row_json(const struct peering_listing *listing, const struct listed_peering *row)
{
    if (row->record == NULL)
        return json_incref(row->attempt);

    json_t *told = json_object_get(listing->links, stored_of(row)->id);
    json_t *link =
        json_is_object(told) ? json_incref(told) : link_seen_here(listing, stored_of(row));
    json_t *json = status_of_record(stored_of(row), row->record, link, listing->brief);

    json_decref(link);
    return json;
}

json_t *peering_listing_next(struct peering_listing *listing, bool *ended)
{
    *ended = false;
    if (listing->waiting ||
        (listing->rows == NULL && ask(listing, json_pack("{sb}", "Attempts", true), on_attempts)))
        return NULL;
    *ended = listing->next == listing->count;
    if (*ended)
        return NULL;

    const struct listed_peering *row = &listing->rows[listing->next];
    if (row->record != NULL && !listing->asks_no_more &&
        json_object_get(listing->links, stored_of(row)->id) == NULL && ask_for_links(listing))
        return NULL;
    listing->next++;
    return row_json(listing, row);
}
