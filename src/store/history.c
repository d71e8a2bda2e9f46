#include "store/history.h"

#include "store/checksum.h"

enum {
    SLOTS = 4096
};

struct history {
    uint64_t anything, everything;
    uint64_t within_area[SLOTS], whole_area[SLOTS], item[SLOTS];
};

static size_t slot_of(const char *area, const char *item)
{
    uint64_t hash = checksum_add(CHECKSUM_START, bytes_of_string(area));

    return checksum_add(hash, bytes_of_string(item)) % SLOTS;
}

struct history *history_new(uint64_t index)
{
    struct history *history = NEW(struct history);

    history->anything = history->everything = index;
    return history;
}

void history_note(struct history *history, struct scope scope, uint64_t index)
{
    history->anything = index;
    if (scope.area == NULL) {
        history->everything = index;
        return;
    }
    history->within_area[slot_of(scope.area, "")] = index;
    if (scope.item == NULL)
        history->whole_area[slot_of(scope.area, "")] = index;
    else
        history->item[slot_of(scope.area, scope.item)] = index;
}

uint64_t history_last_change(const struct history *history, struct scope scope)
{
    if (scope.area == NULL)
        return history->anything;

    size_t area = slot_of(scope.area, "");
    if (scope.item == NULL)
        return MAX(history->everything, history->within_area[area]);

    uint64_t item = history->item[slot_of(scope.area, scope.item)];
    return MAX(MAX(history->everything, history->whole_area[area]), item);
}
