#include "jobs/terraform.h"

#include <ctype.h>
#include <time.h>

#include "base/clock.h"
#include "base/json.h"
#include "provision/list.h"

#define MAX_EVENT MIB
#define MAX_FIELD KIB

/* The events that name a resource, and the key under which they do. */
static const struct {
    const char *type, *key;
    Peerstream__V1__StateUpdate__Status status;
} resource_events[] = {
    { "planned_change", "change", UPDATE_PLANNED }, { "apply_start", "hook", UPDATE_APPLYING },
    { "apply_progress", "hook", UPDATE_APPLYING },  { "apply_complete", "hook", UPDATE_COMPLETE },
    { "apply_errored", "hook", UPDATE_ERRORED },
};

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text != NULL ? text : "";
}

/* Terraform writes local time, with its offset. Zero if it cannot be read. */
static int64_t read_time(const char *text)
{
    struct tm date = { 0 }, offset = { 0 };
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &date);
    int64_t ms = 0;

    if (rest == NULL)
        return 0;
    if (*rest == '.') {
        for (int64_t weight = 100; isdigit((unsigned char)*++rest); weight /= 10)
            ms += (*rest - '0') * weight;
    }
    /* Not every C library's strptime() knows %z. */
    bool has_offset =
        (*rest == '+' || *rest == '-') && strptime(rest + 1, "%H:%M", &offset) != NULL;
    if (!has_offset && *rest != 'Z')
        return 0;
    int64_t ahead = (offset.tm_hour * HOUR + offset.tm_min * MINUTE) * (*rest == '-' ? -1 : 1);
    return timegm(&date) * SECOND + ms - ahead;
}

static void read_resource(struct arena *arena, const json_t *body,
                          Peerstream__V1__StateUpdate *update)
{
    update->id = text_cut(arena, text_at(json_object_get(body, "resource"), "addr"), MAX_FIELD);
    update->action = text_cut(arena, text_at(body, "action"), MAX_FIELD);
    update->provider_id = text_cut(arena, text_at(body, "id_value"), MAX_FIELD);
}

static char *with_detail(struct arena *arena, const char *summary, const char *detail)
{
    const char *whole = is_empty(detail) ? summary : arena_printf(arena, "%s: %s", summary, detail);

    return text_cut(arena, whole, MAX_LOG_TEXT);
}

/* apply_errored gives no cause. It follows in a diagnostic, which names the resource. */
static void read_diagnostic(struct arena *arena, const json_t *diagnostic,
                            struct terraform_event *event)
{
    const char *detail = text_at(diagnostic, "detail");

    event->line.text = with_detail(arena, event->line.text, detail);
    if (!streq(text_at(diagnostic, "severity"), "error"))
        return;
    event->update.id = text_cut(arena, text_at(diagnostic, "address"), MAX_FIELD);
    event->update.status = UPDATE_ERRORED;
    event->update.error = with_detail(arena, text_at(diagnostic, "summary"), detail);
}

static void read_event(struct arena *arena, const json_t *object, struct terraform_event *event)
{
    const char *type = text_at(object, "type");

    event->line.level = text_cut(arena, text_at(object, "@level"), MAX_SHORT_TEXT);
    event->line.text = text_cut(arena, text_at(object, "@message"), MAX_LOG_TEXT);
    event->line.time_ms = read_time(text_at(object, "@timestamp"));
    if (streq(type, "diagnostic"))
        read_diagnostic(arena, json_object_get(object, "diagnostic"), event);
    for (size_t i = 0; i < ARRAY_LEN(resource_events); i++) {
        if (streq(type, resource_events[i].type)) {
            event->update.status = resource_events[i].status;
            read_resource(arena, json_object_get(object, resource_events[i].key), &event->update);
        }
    }
    event->has_update = !is_empty(event->update.id);
}

bool terraform_read(struct arena *arena, const char *text, struct terraform_event *event)
{
    struct bytes bytes = bytes_of_string(text);
    struct error unused;
    json_t *object = text[0] == '{' && bytes.len <= MAX_EVENT ? json_parse(bytes, &unused) : NULL;
    bool is_event = !is_empty(text_at(object, "type")) && !is_empty(text_at(object, "@message"));

    *event = (struct terraform_event){ .line = PEERSTREAM__V1__LOG_LINE__INIT,
                                       .update = PEERSTREAM__V1__STATE_UPDATE__INIT };
    event->line.source = "terraform";
    if (is_event)
        read_event(arena, object, event);
    else
        event->line.text = text_cut(arena, text, MAX_LOG_TEXT);
    json_decref(object);
    return is_event;
}
