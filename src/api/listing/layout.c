#include "api/listing/layout.h"

#define CHECKS_IN_A_STEP 256

static bool wants_any_state(const struct selection *selection)
{
    return selection->layout->subject != NAMES_STATE || streq(selection->topic.name, "any");
}

static bool shows_check(const struct selection *selection, const struct shown_check *check)
{
    return (wants_any_state(selection) ||
            streq(selection->topic.name, health_name(shown_health(check)))) &&
           filter_admits(selection->filter, write_check, check);
}

bool layout_shows_every_row(const struct selection *selection)
{
    return selection->filter == NULL && wants_any_state(selection);
}

bool layout_shows(const struct selection *selection, const struct shown_row *shown)
{
    if (selection->layout->filtered != NULL)
        return filter_admits(selection->filter, selection->layout->filtered, shown);
    if (shown->check_count - shown->first_own_check > CHECKS_IN_A_STEP)
        return true; /* They are judged as they are written. */
    for (size_t i = shown->first_own_check; i < shown->check_count; i++) {
        if (shows_check(selection, &(struct shown_check){ shown, i }))
            return true;
    }
    return false;
}

/* Returns whether the row's checks are done. */
static bool write_some_checks(const struct selection *selection, const struct shown_row *shown,
                              struct layout_cursor *cursor, struct writer *out)
{
    size_t end = MIN(cursor->check + CHECKS_IN_A_STEP, shown->check_count);

    for (; cursor->check < end; cursor->check++) {
        const struct shown_check check = { shown, cursor->check };

        if (selection->layout->filtered != NULL || shows_check(selection, &check))
            write_check(out, NULL, &check);
    }
    return end == shown->check_count;
}

static bool write_own_checks(const struct selection *selection, const struct rows *rows,
                             struct layout_cursor *cursor, struct writer *out)
{
    struct shown_row shown;

    show_row(&shown, rows->items[cursor->row]);
    cursor->check = MAX(cursor->check, shown.first_own_check);
    return write_some_checks(selection, &shown, cursor, out);
}

static bool write_health(const struct selection *selection, const struct rows *rows,
                         struct layout_cursor *cursor, struct writer *out)
{
    struct shown_row shown;

    show_row(&shown, rows->items[cursor->row]);
    if (cursor->check == 0)
        begin_health_entry(out, NULL, &shown);
    if (!write_some_checks(selection, &shown, cursor, out))
        return false;
    end_health_entry(out);
    return true;
}

static bool write_flat_entry(const struct selection *selection UNUSED, const struct rows *rows,
                             struct layout_cursor *cursor, struct writer *out)
{
    struct shown_row shown;

    show_row(&shown, rows->items[cursor->row]);
    write_catalog_entry(out, NULL, &shown);
    return true;
}

/* Where imports are merged, a peer's node is known only by the rows of its instances. */
static bool write_node_once(const struct selection *selection UNUSED, const struct rows *rows,
                            struct layout_cursor *cursor, struct writer *out)
{
    struct shown_row shown;

    if (cursor->row == 0 ||
        !rows_share_node(rows->items[cursor->row - 1], rows->items[cursor->row])) {
        show_row(&shown, rows->items[cursor->row]);
        write_node(out, NULL, &shown);
    }
    return true;
}

/* Of several peers' nodes with that name, this shows the first. */
static bool write_within_node(const struct selection *selection, const struct rows *rows,
                              struct layout_cursor *cursor, struct writer *out)
{
    const struct row *row = rows->items[cursor->row];
    bool by_id = selection->layout == &node_by_id_layout;
    struct shown_row shown;

    show_row(&shown, row);
    if (cursor->row == 0) {
        write_node(out, "Node", &shown);
        (by_id ? write_object : write_list)(out, "Services");
    }
    if (shown.service != NULL && rows_share_node(rows->items[0], row))
        write_service(out, by_id ? shown.service->id : NULL, &shown);
    if (cursor->row + 1 == rows->count)
        (by_id ? write_object_end : write_list_end)(out);
    return true;
}

static const Wire__Service *service_in(const struct rows *rows, size_t nth)
{
    struct shown_row shown;

    show_row(&shown, rows->items[nth]);
    return shown.service;
}

/* Collects the tags that a service's rows have between them, and writes them after the last. */
static bool write_tags(const struct selection *selection UNUSED, const struct rows *rows,
                       struct layout_cursor *cursor, struct writer *out)
{
    const Wire__Service *service = service_in(rows, cursor->row);
    size_t next = cursor->row + 1;

    for (size_t i = 0; i < service->n_tags; i++) {
        if (map_get(&cursor->tags, service->tags[i]) == NULL)
            map_put(&cursor->tags, service->tags[i], xstrdup(service->tags[i]));
    }
    if (strcmp(service->name, service_in(rows, cursor->naming_row)->name) >= 0)
        cursor->naming_row = cursor->row;
    if (next < rows->count &&
        streq(rows->items[next]->group->service, rows->items[cursor->row]->group->service))
        return true;

    char **sorted = (char **)map_sorted(&cursor->tags);
    write_strings(out, service_in(rows, cursor->naming_row)->name, sorted,
                  map_count(&cursor->tags));
    free(sorted);
    layout_cursor_fini(cursor);
    cursor->naming_row = next;
    return true;
}

void layout_cursor_fini(struct layout_cursor *cursor)
{
    map_fini(&cursor->tags, free);
}

bool layout_write_some(const struct selection *selection, const struct rows *rows,
                       struct layout_cursor *cursor, struct writer *out)
{
    const struct layout *layout = selection->layout;

    if (layout->frames_a_node && rows->count == 0) {
        write_null(out, NULL);
        return false;
    }
    if (!cursor->has_begun)
        (layout->is_object ? write_object : write_list)(out, NULL);
    cursor->has_begun = true;
    if (cursor->row < rows->count && layout->write_row(selection, rows, cursor, out)) {
        cursor->row++;
        cursor->check = 0;
    }
    if (cursor->row < rows->count)
        return true;
    (layout->is_object ? write_object_end : write_list_end)(out);
    return false;
}

const struct layout service_tags_layout = {
    .topic = TOPIC_SERVICES,
    .subject = NAMES_NOTHING,
    .is_object = true,
    .filtered = write_catalog_entry,
    .write_row = write_tags,
};

const struct layout catalog_entries_layout = {
    .topic = TOPIC_SERVICE,
    .subject = NAMES_SERVICE,
    .filtered = write_catalog_entry,
    .write_row = write_flat_entry,
};

const struct layout nodes_layout = {
    .topic = TOPIC_NODES,
    .subject = NAMES_NOTHING,
    .by_node = true,
    .only_nodes = true,
    .filtered = write_node,
    .write_row = write_node_once,
};

const struct layout node_by_id_layout = {
    .topic = TOPIC_NODE,
    .subject = NAMES_NODE,
    .by_node = true,
    .frames_a_node = true,
    .is_object = true,
    .filtered = write_service,
    .write_row = write_within_node,
};

const struct layout node_as_list_layout = {
    .topic = TOPIC_NODE,
    .subject = NAMES_NODE,
    .by_node = true,
    .frames_a_node = true,
    .is_object = true,
    .filtered = write_service,
    .write_row = write_within_node,
};

const struct layout health_of_service_layout = {
    .topic = TOPIC_SERVICE_HEALTH,
    .subject = NAMES_SERVICE,
    .shows_checks = true,
    .filtered = write_health_entry,
    .write_row = write_health,
};

const struct layout health_of_all_layout = {
    .topic = TOPIC_HEALTH,
    .subject = NAMES_NOTHING,
    .shows_checks = true,
    .filtered = write_health_entry,
    .write_row = write_health,
};

const struct layout checks_of_service_layout = {
    .topic = TOPIC_SERVICE_HEALTH,
    .subject = NAMES_SERVICE,
    .shows_checks = true,
    .write_row = write_own_checks,
};

const struct layout checks_of_node_layout = {
    .topic = TOPIC_NODE_HEALTH,
    .subject = NAMES_NODE,
    .by_node = true,
    .shows_checks = true,
    .write_row = write_own_checks,
};

const struct layout checks_in_state_layout = {
    .topic = TOPIC_HEALTH,
    .subject = NAMES_STATE,
    .by_node = true,
    .shows_checks = true,
    .write_row = write_own_checks,
};
