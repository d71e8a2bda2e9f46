#include "api/row.h"

#include <utlist.h>

struct row_group row_group_of(const struct source *source, const char *service)
{
    return (struct row_group){ .source = { .peer = source->peer, .settings = source->settings },
                               .service = service };
}

struct row row_of_instance(const struct row_group *group, const struct instance *instance)
{
    return (struct row){ .group = group,
                         .key = instance_own_key(instance),
                         .instance = instance->record,
                         .node = group->source.peer ? instance->record : instance->node->record,
                         .bare_name = instance->node->name };
}

struct row row_of_node(const struct row_group *group, const struct node *node, const char *key)
{
    return (struct row){
        .group = group, .key = key, .node = node_record(node), .bare_name = node->name
    };
}

size_t checks_count(const struct check *list)
{
    const struct check *check;
    size_t count;

    DL_COUNT(list, check, count);
    return count;
}

static int compare_keys(const void *a, const void *b)
{
    const struct record *left = *(void *const *)a, *right = *(void *const *)b;

    return strcmp(left->key, right->key);
}

struct check_records check_records_of(const struct check *list, const struct record **room)
{
    struct check_records checks = { .records = room };
    const struct check *check;

    DL_FOREACH(list, check)
        room[checks.count++] = check->record;
    if (checks.count > 1)
        qsort(room, checks.count, sizeof(void *), compare_keys);
    return checks;
}
