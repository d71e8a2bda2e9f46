#include "api/filter/tree.h"

static bool equals(const struct filter *test, const json_t *value)
{
    if (json_is_string(value))
        return streq(json_string_value(value), test->text);
    if (json_is_integer(value))
        return json_integer_value(value) == test->number;
    if (json_is_boolean(value))
        return json_is_true(value) == (test->number != 0);
    return test->absent_is_equal;
}

static bool contains(const struct filter *test, const json_t *value)
{
    const json_t *item;
    size_t i;

    if (json_is_string(value))
        return strstr(json_string_value(value), test->text) != NULL;
    json_array_foreach(value, i, item) {
        if (json_is_string(item) && streq(json_string_value(item), test->text))
            return true;
    }
    return json_object_get(value, test->text) != NULL;
}

static bool holds(const struct filter *test, const json_t *value)
{
    if (test->kind == FILTER_EQUALS)
        return equals(test, value);
    if (test->kind == FILTER_CONTAINS)
        return contains(test, value);
    return json_string_length(value) + json_array_size(value) + json_object_size(value) == 0;
}

/* Through a list, a test is true if it is true of any element. That goes for a negated one too. */
static bool holds_at(const struct filter *test, const struct step *step, const json_t *value)
{
    const json_t *item;
    size_t i;

    if (step == NULL)
        return holds(test, value) != test->negated;
    value = json_object_get(value, step->name);
    if (!step->into_list)
        return holds_at(test, step->next, value);
    json_array_foreach(value, i, item) {
        if (holds_at(test, step->next, item))
            return true;
    }
    return false;
}

bool filter_matches(const struct filter *filter, const json_t *value)
{
    switch (filter->kind) {
    case FILTER_AND:
        return filter_matches(filter->left, value) && filter_matches(filter->right, value);
    case FILTER_OR:
        return filter_matches(filter->left, value) || filter_matches(filter->right, value);
    case FILTER_NOT:
        return !filter_matches(filter->left, value);
    default:
        return holds_at(filter, filter->selector, value);
    }
}
