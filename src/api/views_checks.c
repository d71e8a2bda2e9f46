#include "api/views.h"
#include "base/duration.h"
#include "base/json.h"

#define STALE_OUTPUT "The link to this peer has been down for longer than its --stale-after."
/* Each check repeats its instance's tags. Thousands of both must not make a reply of their product,
 * so once the repetitions take this much, the remaining checks go without. */
#define MOST_REPEATED_TAGS (256 * KIB)

static int compare_checks(const void *a, const void *b)
{
    const Wire__Check *left = *(void *const *)a, *right = *(void *const *)b;
    int order = is_empty(right->service_id) - is_empty(left->service_id);

    return order != 0 ? order : strcmp(left->id, right->id);
}

/* Clients judge an instance by its checks, so a stale one needs one to fail. */
static Wire__Check *stand_in_check(void)
{
    static Wire__Check check = WIRE__CHECK__INIT;

    check.id = check.name = "peering-stale";
    return &check;
}

static void show_imported_checks(struct shown_row *shown)
{
    const Wire__Entry *entry =
        ((const Stored__Import *)record_message(shown->row->instance))->entry;

    shown->check_count = entry->n_checks;
    shown->imported_checks = entry->checks;
    if (entry->n_checks > MOST_SORTED_CHECKS)
        return;
    for (size_t i = 0; i < entry->n_checks; i++)
        shown->sorted_checks[i] = entry->checks[i];
    if (entry->n_checks == 0 && shown->row->group->source.settings.stale)
        shown->sorted_checks[shown->check_count++] = stand_in_check();
    qsort(shown->sorted_checks, shown->check_count, sizeof(void *), compare_checks);
    shown->imported_checks = shown->sorted_checks;
}

static size_t size_of_tags(const Wire__Service *service)
{
    size_t size = 1;

    for (size_t i = 0; service != NULL && i < service->n_tags; i++)
        size += strlen(service->tags[i]) + strlen("\"\",");
    return size;
}

void show_checks(struct shown_row *shown)
{
    const struct row *row = shown->row;

    shown->imported_checks = NULL;
    shown->check_count = row->node_checks.count + row->checks.count;
    shown->first_own_check = shown->service != NULL ? row->node_checks.count : 0;
    if (shown->service != NULL && row->group->source.peer != NULL)
        show_imported_checks(shown);
    shown->checks_with_tags = 1 + MOST_REPEATED_TAGS / size_of_tags(shown->service);
}

struct check_parts {
    const Wire__Check *message;
    const struct record *record;
    const Stored__Check *stored; /* NULL for an import's. */
};

static struct check_parts parts_of(const struct shown_check *check)
{
    const struct row *row = check->owner->row;

    if (check->owner->imported_checks != NULL)
        return (struct check_parts){ check->owner->imported_checks[check->nth],
                                     .record = row->instance };

    const struct record *record = check->nth < row->node_checks.count
                                      ? row->node_checks.records[check->nth]
                                      : row->checks.records[check->nth - row->node_checks.count];
    const Stored__Check *stored = record_message(record);
    return (struct check_parts){ stored->check, record, stored };
}

static enum health health_of(const struct source *source, const Wire__Check *message)
{
    return source->settings.stale ? HEALTH_CRITICAL : health_parse(message->status);
}

enum health shown_health(const struct shown_check *check)
{
    return health_of(&check->owner->row->group->source, parts_of(check).message);
}

static void write_owner(struct writer *w, const struct shown_check *check)
{
    static const Wire__Service none = WIRE__SERVICE__INIT;
    const struct shown_row *owner = check->owner;
    bool is_instances = owner->service != NULL && check->nth >= owner->first_own_check;
    const Wire__Service *service = is_instances ? owner->service : &none;
    bool has_tags = check->nth < owner->first_own_check + owner->checks_with_tags;

    write_string(w, "ServiceID", service->id);
    write_string(w, "ServiceName", service->name);
    write_strings(w, "ServiceTags", service->tags, has_tags ? service->n_tags : 0);
}

/* The rest of a probe is not shown: its URL and headers may hold credentials. */
static void write_schedule(struct writer *w, const Stored__Probe *probe)
{
    bool runs = probe != NULL && probe->kind != STORED__PROBE__KIND__KIND_TTL;

    write_string(w, "Interval", runs ? duration_text(probe->interval_ms).text : "");
    write_string(w, "Timeout", runs ? duration_text(probe->timeout_ms).text : "");
    write_number(w, "ExposedPort", 0);
}

static void write_definition(struct writer *w, const char *text)
{
    struct error err;
    json_t *definition = is_empty(text) ? NULL : json_parse(bytes_of_string(text), &err);

    if (json_is_object(definition)) {
        write_json(w, "Definition", definition);
    } else {
        write_object(w, "Definition");
        write_object_end(w);
    }
    json_decref(definition);
}

void write_check(struct writer *w, const char *key, const void *item)
{
    const struct shown_check *check = item;
    const struct source *source = &check->owner->row->group->source;
    struct check_parts parts = parts_of(check);
    const Wire__Check *message = parts.message;

    write_object(w, key);
    write_string(w, "Node", check->owner->node->name);
    write_string(w, "CheckID", message->id);
    write_string(w, "Name", message->name);
    write_string(w, "Status", health_name(health_of(source, message)));
    write_string(w, "Notes", message->notes);
    write_string(w, "Output", source->settings.stale ? STALE_OUTPUT : message->output);
    write_owner(w, check);
    write_string(w, "Type", message->type);
    write_schedule(w, parts.stored ? parts.stored->probe : NULL);
    write_definition(w, parts.stored ? parts.stored->definition : NULL);
    write_unless_empty(w, "PeerName", source->peer);
    write_indexes(w, parts.record);
    write_object_end(w);
}

json_t *view_check(const struct check *check, const struct instance *instance, size_t *tags_spent)
{
    static const struct row_group local = { .service = "" };
    const struct record *record = check->record;
    const struct row row = { .group = &local,
                             .bare_name = check_stored(check)->check->node,
                             .checks = { &record, 1 } };
    struct shown_row shown;

    /* The instance comes in afterwards, or its tags would be measured for every check. */
    show_row(&shown, &row);
    shown.service = instance != NULL ? instance_service(instance) : NULL;
    shown.checks_with_tags = *tags_spent <= MOST_REPEATED_TAGS ? 1 : 0;
    if (instance != NULL && shown.checks_with_tags > 0)
        *tags_spent += size_of_tags(shown.service);
    return written_tree(write_check, &(struct shown_check){ &shown, 0 });
}
