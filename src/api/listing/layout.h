/* Which rows a catalog or health read is made of, and how they are written. */
#pragma once

#include "api/listing/rows.h"
#include "api/listing/selection.h"

/* How far the text has come. Zeroed at its start. Right after a step that wrote something, a copy
 * can go on by itself. */
struct layout_cursor {
    bool has_begun;
    size_t row, check;
    struct map tags;   /* Of the present service so far, */
    size_t naming_row; /* and the row whose spelling of its name is shown. */
};

enum path_subject {
    NAMES_NOTHING,
    NAMES_SERVICE,
    NAMES_NODE,
    NAMES_STATE,
};

struct layout {
    enum topic_kind topic;
    enum path_subject subject;
    bool by_node; /* It has rows of nodes too, each before those of its instances. */
    bool only_nodes;
    bool frames_a_node; /* The first row's node is shown whatever is selected. */
    bool shows_checks;
    bool is_object;
    write_fn *filtered; /* What a filter judges. NULL if that is each check. */
    /* Writes some of the cursor's row. Returns whether that was the last of it. */
    bool (*write_row)(const struct selection *selection, const struct rows *rows,
                      struct layout_cursor *cursor, struct writer *out);
};

extern const struct layout service_tags_layout, catalog_entries_layout, nodes_layout,
    node_by_id_layout, node_as_list_layout, health_of_service_layout, health_of_all_layout,
    checks_of_service_layout, checks_of_node_layout, checks_in_state_layout;

bool layout_shows_every_row(const struct selection *selection);
/* Whether the filter, and the state in the path, leave anything of it. */
bool layout_shows(const struct selection *selection, const struct shown_row *shown);

/* Takes one small step, and returns whether there is more. */
bool layout_write_some(const struct selection *selection, const struct rows *rows,
                       struct layout_cursor *cursor, struct writer *out);
void layout_cursor_fini(struct layout_cursor *cursor);
