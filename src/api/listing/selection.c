#include "api/listing/selection.h"

#include <strings.h>

#include "api/listing/layout.h"

static const char *kept(struct arena *arena, const char *text)
{
    return text != NULL ? arena_strdup(arena, text) : NULL;
}

/* A parameter's values but the empty ones, ending with NULL. */
static const char **values_of(struct arena *arena, const struct request *request, const char *name)
{
    const struct url_target *target = request_target(request);
    const char **values = ARENA_ARRAY(arena, const char *, target->param_count + 1);

    for (size_t i = 0, count = 0; i < target->param_count; i++) {
        if (streq(target->params[i].name, name) && !is_empty(target->params[i].value))
            values[count++] = kept(arena, target->params[i].value);
    }
    return values;
}

void selection_init(struct selection *selection, struct arena *arena, const struct request *request,
                    const struct asked_listing *asked)
{
    const char *filter = request_param(request, "filter");
    struct error err;

    *selection = (struct selection){
        .layout = asked->layout,
        .topic = { asked->topic.kind, kept(arena, asked->topic.peer),
                   kept(arena, asked->topic.name) },
        .passing = asked->passing,
        .tags = values_of(arena, request, "tag"),
        .node_meta = values_of(arena, request, "node-meta"),
    };
    if (!is_empty(filter)) /* The router has refused one that does not parse. */
        selection->filter = allocated(filter_parse(arena, filter, asked->filter_shape, &err));
}

static bool selects(const char *param)
{
    static const char *const selecting[] = { "peer",      "dc",      "merge-imports", "tag",
                                             "node-meta", "passing", "filter" };

    for (size_t i = 0; i < ARRAY_LEN(selecting); i++) {
        if (streq(param, selecting[i]))
            return true;
    }
    return false;
}

char *selection_key(const struct request *request)
{
    const struct url_target *target = request_target(request);
    struct buffer key = { 0 };

    buffer_printf(&key, "%s?", target->path);
    for (size_t i = 0; i < target->param_count; i++) {
        const char *name = target->params[i].name, *value = target->params[i].value;

        if (selects(name))
            buffer_printf(&key, "%s=%zu:%s", name, strlen(value), value);
    }
    return buffer_release(&key);
}

/* `wanted` is KEY:VALUE, or a KEY whose value is empty. */
static bool has_meta(const Wire__Node *node, const char *wanted)
{
    size_t key_len = strcspn(wanted, ":");
    const char *value = wanted + key_len + (wanted[key_len] == ':');

    for (size_t i = 0; i < node->n_meta; i++) {
        const Wire__Pair *pair = node->meta[i];

        if (strlen(pair->key) == key_len && memcmp(pair->key, wanted, key_len) == 0)
            return streq(pair->value, value);
    }
    return false;
}

static bool has_tag(const Wire__Service *service, const char *tag)
{
    for (size_t i = 0; i < service->n_tags; i++) {
        if (strcasecmp(service->tags[i], tag) == 0)
            return true;
    }
    return false;
}

bool selection_wants(const struct selection *selection, const struct row *row)
{
    struct shown_row shown;

    if (selection->tags[0] == NULL && selection->node_meta[0] == NULL &&
        layout_shows_every_row(selection))
        return true; /* With nothing unpacked. */
    if (row->instance == NULL && selection->layout->frames_a_node)
        return true;
    show_row(&shown, row);
    for (const char **tag = selection->tags; *tag != NULL && shown.service != NULL; tag++) {
        if (!has_tag(shown.service, *tag))
            return false;
    }
    for (const char **wanted = selection->node_meta; *wanted != NULL; wanted++) {
        if (!has_meta(shown.node, *wanted))
            return false;
    }
    return layout_shows(selection, &shown);
}
