/* Every test follows the pieces of an item as they pass, and then the results are combined. */
#include <utlist.h>

#include "api/filter/tree.h"

static bool text_passes(struct filter *filter, const struct condition *test, const char *text)
{
    switch (test->kind) {
    case FILTER_EQUALS:
        return streq(text, test->text);
    case FILTER_CONTAINS:
        return strstr(text, test->text) != NULL;
    case FILTER_MATCHES:
        return regex_matches(test->regex, text, &filter->account);
    default:
        return is_empty(text);
    }
}

/* Through a list, a test is true if it is true of any element. That goes for a negated one too. */
static void conclude(struct condition *test, bool passes)
{
    test->progress.holds |= passes != test->negated;
}

/* The field of step `missing` is absent or null. A list that is absent has no element to pass. */
static void conclude_absent(struct filter *filter, struct condition *test, size_t missing)
{
    for (size_t i = missing; i < test->step_count; i++) {
        if (test->steps[i] == EACH_ELEMENT)
            return;
    }
    if (test->kind == FILTER_EQUALS)
        conclude(test, test->absent_is_empty && test->number == 0);
    else if (test->kind == FILTER_MATCHES)
        conclude(test, test->absent_is_empty && text_passes(filter, test, ""));
    else
        conclude(test, test->kind == FILTER_IS_EMPTY);
}

static void meet_member(struct filter *filter, struct condition *test,
                        const struct json_piece *piece)
{
    const char *member =
        piece->kind == PIECE_STRING && piece->key == NULL ? piece->text : piece->key;

    test->progress.has_members = true;
    if (member == NULL || test->kind == FILTER_IS_EMPTY || test->progress.has_wanted_member)
        return;
    test->progress.has_wanted_member = test->kind == FILTER_MATCHES
                                           ? text_passes(filter, test, member)
                                           : streq(member, test->text);
}

static void meet_field(struct filter *filter, struct condition *test,
                       const struct json_piece *piece)
{
    struct test_progress *progress = &test->progress;
    const char *wanted = test->steps[progress->steps_taken];

    if (wanted != EACH_ELEMENT && (piece->key == NULL || !streq(piece->key, wanted)))
        return;
    progress->met_next = true;
    if (piece->kind == PIECE_OBJECT || piece->kind == PIECE_LIST)
        *progress = (struct test_progress){ progress->steps_taken + 1, .holds = progress->holds };
    else if (piece->kind == PIECE_LITERAL || progress->steps_taken + 1 < test->step_count)
        conclude_absent(filter, test, progress->steps_taken + 1);
    else if (piece->kind == PIECE_STRING)
        conclude(test, text_passes(filter, test, piece->text));
    else
        conclude(test, test->kind == FILTER_EQUALS && piece->number == test->number);
}

static void meet_end(struct filter *filter, struct condition *test)
{
    struct test_progress *progress = &test->progress;

    if (progress->steps_taken == test->step_count)
        conclude(test, test->kind == FILTER_IS_EMPTY ? !progress->has_members
                                                     : progress->has_wanted_member);
    else if (!progress->met_next)
        conclude_absent(filter, test, progress->steps_taken);
    progress->steps_taken -= progress->steps_taken > 0;
    progress->met_next = true;
}

static void listen(void *arg, const struct json_piece *piece)
{
    struct filter *filter = arg;
    bool ends = piece->kind == PIECE_OBJECT_END || piece->kind == PIECE_LIST_END;
    struct condition *test;

    LL_FOREACH(filter->tests, test) {
        if (filter->depth != test->progress.steps_taken + 1) /* Off its path. */
            continue;
        if (ends)
            meet_end(filter, test);
        else if (test->progress.steps_taken == test->step_count)
            meet_member(filter, test, piece);
        else
            meet_field(filter, test, piece);
    }
    filter->depth += piece->kind == PIECE_OBJECT || piece->kind == PIECE_LIST;
    filter->depth -= ends;
}

static bool holds(const struct condition *condition)
{
    switch (condition->kind) {
    case FILTER_AND:
        return holds(condition->left) && holds(condition->right);
    case FILTER_OR:
        return holds(condition->left) || holds(condition->right);
    case FILTER_NOT:
        return !holds(condition->left);
    default:
        return condition->progress.holds;
    }
}

bool filter_admits(struct filter *filter, write_fn *write, const void *item)
{
    struct writer writer = { .listen = listen, .arg = filter };
    struct condition *test;

    if (filter == NULL)
        return true;
    LL_FOREACH(filter->tests, test)
        test->progress = (struct test_progress){ 0 };
    regex_account_next_item(&filter->account);
    write(&writer, NULL, item);
    return holds(filter->condition);
}

static void write_tree(struct writer *writer, const char *key, const void *value)
{
    write_json(writer, key, value);
}

bool filter_admits_json(struct filter *filter, const json_t *value)
{
    return filter_admits(filter, write_tree, value);
}

bool filter_check(const struct filter *filter, struct error *err)
{
    return filter == NULL || !filter->account.overdrawn ||
           failure(err, ERR_LIMIT,
                   "filter: a pattern is over the limit on its cost; anchor it with ^, nest no "
                   "repetitions, or use \"contains\"");
}
