#include <utlist.h>

#include "api/views.h"
#include "base/duration.h"

#define STALE_OUTPUT "The link to this peer has been down for longer than its --stale-after."

static int compare_checks(const void *a, const void *b)
{
    const Wire__Check *left = ((const struct shown_check *)a)->message;
    const Wire__Check *right = ((const struct shown_check *)b)->message;
    int order = is_empty(right->service_id) - is_empty(left->service_id);

    return order != 0 ? order : strcmp(left->id, right->id);
}

static struct shown_checks sorted(struct shown_checks checks)
{
    qsort(checks.items, checks.count, sizeof(*checks.items), compare_checks);
    return checks;
}

static void collect(void *arg, const Wire__Check *message, const struct record *record)
{
    struct shown_checks *checks = arg;

    checks->items[checks->count++] = (struct shown_check){ .message = message, .record = record };
}

/* Clients judge an instance by its checks, so a stale one needs one to fail. */
static const Wire__Check *stand_in_check(void)
{
    static Wire__Check check = WIRE__CHECK__INIT;

    check.id = check.name = "peering-stale";
    return &check;
}

struct shown_checks checks_of_instance(const struct instance *instance)
{
    const struct source *source = instance->service->source;
    struct shown_checks checks = { 0 };

    checks.items = xcalloc(instance_check_count(instance) + 1, sizeof(*checks.items));
    instance_each_check(instance, collect, &checks);
    if (checks.count == 0 && source->settings.stale)
        collect(&checks, stand_in_check(), instance->record);
    for (size_t i = 0; i < checks.count; i++) {
        if (source->peer != NULL || !is_empty(checks.items[i].message->service_id))
            checks.items[i].instance = instance;
    }
    return sorted(checks);
}

struct shown_checks checks_of_node(const struct node *node)
{
    struct shown_checks checks = { 0 };
    const struct check *check;
    size_t count;

    DL_COUNT(node->checks, check, count);
    checks.items = xcalloc(count + 1, sizeof(*checks.items));
    DL_FOREACH(node->checks, check)
        collect(&checks, ((const Stored__Check *)check->record->message)->check, check->record);
    return sorted(checks);
}

static const struct source *source_of(const struct shown_check *check)
{
    static const struct source local;

    return check->instance ? check->instance->service->source : &local;
}

enum health shown_health(const struct shown_check *check)
{
    return source_of(check)->settings.stale ? HEALTH_CRITICAL
                                            : health_parse(check->message->status);
}

static void write_owner(struct writer *w, const struct shown_check *check)
{
    static const Wire__Service none = WIRE__SERVICE__INIT;
    const Wire__Service *service = check->instance ? instance_service(check->instance) : &none;

    write_string(w, "ServiceID", service->id);
    write_string(w, "ServiceName", check->instance ? check->instance->service->name : "");
    write_strings(w, "ServiceTags", service->tags, service->n_tags);
}

/* The rest of a probe is not shown: its URL and headers may hold credentials. */
static void write_schedule(struct writer *w, const struct shown_check *check)
{
    const Stored__Check *stored = source_of(check)->peer ? NULL : check->record->message;
    const Stored__Probe *probe = stored ? stored->probe : NULL;
    bool runs = probe != NULL && probe->kind != STORED__PROBE__KIND__KIND_TTL;

    write_string(w, "Interval", runs ? duration_text(probe->interval_ms).text : "");
    write_string(w, "Timeout", runs ? duration_text(probe->timeout_ms).text : "");
    write_number(w, "ExposedPort", 0);
    write_object(w, "Definition");
    write_object_end(w);
}

void write_check(struct writer *w, const char *key, const void *item)
{
    const struct shown_check *check = item;
    const Wire__Check *message = check->message;
    const struct source *source = source_of(check);

    write_object(w, key);
    write_string(w, "Node", check->instance ? check->instance->node->name : message->node);
    write_string(w, "CheckID", message->id);
    write_string(w, "Name", message->name);
    write_string(w, "Status", health_name(shown_health(check)));
    write_string(w, "Notes", message->notes);
    write_string(w, "Output", source->settings.stale ? STALE_OUTPUT : message->output);
    write_owner(w, check);
    write_string(w, "Type", message->type);
    write_schedule(w, check);
    write_unless_empty(w, "PeerName", source->peer);
    write_indexes(w, check->record);
    write_object_end(w);
}

json_t *view_check(const struct check *check, const struct instance *instance)
{
    const Stored__Check *stored = check->record->message;

    return written_tree(write_check,
                        &(struct shown_check){ stored->check, check->record, instance });
}
