/* Some of the peerings, for a page or a summary: those that need attention first. */
#include "base/search.h"
#include "peerstream/dial/peer_flag.h"
#include "peerstream/report/leader_topics.h"
#include "peerstream/report/status.h"
#include "peerstream/stream.h"

static const int ranks[] = {
    [PEERING_FAILING] = 0, [PEERING_ESTABLISHING] = 1, [PEERING_TERMINATED] = 2,
    [PEERING_PENDING] = 3, [PEERING_ACTIVE] = 4,
};

struct found_peering {
    int rank;
    const char *name;
    const struct peering *peering;
};

struct peering_search {
    const char *phrase, *state;
    json_int_t in_state[ARRAY_LEN(ranks)];
    struct arena arena;
    struct found_peering *found;
    size_t count;
};

static bool holds(const char *text, const char *phrase)
{
    return text != NULL && text_mentions(text, phrase);
}

static bool is_found_by(const struct peering *peering, const char *phrase)
{
    return holds(peering->name, phrase) ||
           holds(peering_state_name(peering_state(peering)), phrase) ||
           (peering_is_linked(peering) && holds(peering->stream->address, phrase)) ||
           holds(status_error(peering), phrase) || holds(peering->refused.reason, phrase);
}

static void consider(void *arg, const struct peering *peering)
{
    struct peering_search *search = arg;
    enum peering_state state = peering_state(peering);

    search->in_state[state]++;
    if ((!is_empty(search->state) && !streq(search->state, peering_state_name(state))) ||
        !is_found_by(peering, search->phrase))
        return;
    search->found =
        arena_grow(&search->arena, search->found, search->count, sizeof(*search->found));
    search->found[search->count++] = (struct found_peering){ ranks[state], peering->name, peering };
}

static int compare_found(const void *a, const void *b)
{
    const struct found_peering *left = a, *right = b;

    return left->rank != right->rank ? left->rank - right->rank : strcmp(left->name, right->name);
}

static json_t *rows_of(struct peering_search *search, const json_t *query)
{
    size_t offset = (size_t)json_integer_value(json_object_get(query, "Offset"));
    size_t limit = (size_t)json_integer_value(json_object_get(query, "Limit"));
    json_t *rows = json_array();

    if (search->count > 0)
        qsort(search->found, search->count, sizeof(*search->found), compare_found);
    for (size_t i = offset; i < search->count && i - offset < limit; i++)
        json_array_append_new(rows, status_of_peering(search->found[i].peering, true));
    return rows;
}

json_t *status_page(const struct peerstream *ps, const json_t *query)
{
    struct peering_search search = { .phrase = question_field(query, "Search"),
                                     .state = question_field(query, "State") };
    json_t *states = json_object();

    peering_each_shown(ps, consider, &search);
    for (enum peering_state state = 0; state < ARRAY_LEN(ranks); state++)
        json_object_set_new(states, peering_state_name(state),
                            json_integer(search.in_state[state]));

    json_t *rows = rows_of(&search, query);
    arena_fini(&search.arena);
    return json_pack("{sI so so}", "Total", (json_int_t)search.count, "Rows", rows, "States",
                     states);
}
