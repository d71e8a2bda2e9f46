/* The "Definition" of a check in the catalog's form: how a monitor outside the gateway runs it. */
#include "base/duration.h"
#include "config/fields.h"

/* Moves a key from `rest` to `kept`, spelt and typed as Consul's clients expect: a value that they
 * could not decode would fail the whole of a reply. Takes `value`. */
static void keep(json_t *kept, json_t *rest, const char *key, json_t *value)
{
    const char *name;
    json_t *member;
    void *next;

    json_object_foreach_safe(rest, next, name, member) {
        if (json_keys_match(name, key))
            json_object_del(rest, name);
    }
    if (!is_unset(value))
        json_object_set(kept, key, value);
    json_decref(value);
}

static bool keep_scalars(struct reader *reader, const json_t *block, json_t *kept, json_t *rest)
{
    static const char *const texts[] = { "HTTP", "Method", "Body", "TLSServerName", "TCP",
                                         "UDP",  "H2PING", "GRPC", "OSService" };
    static const char *const switches[] = { "TLSSkipVerify", "TCPUseTLS", "GRPCUseTLS",
                                            "H2PingUseTLS", "DisableRedirects" };

    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        char *text = "";

        if (!read_string(reader, block, texts[i], &text))
            return false;
        keep(kept, rest, texts[i], json_string(text));
    }
    for (size_t i = 0; i < ARRAY_LEN(switches); i++) {
        protobuf_c_boolean is_on = false;

        if (!read_bool(reader, block, switches[i], &is_on))
            return false;
        keep(kept, rest, switches[i], json_boolean(is_on));
    }
    return true;
}

static bool keep_durations(struct reader *reader, const json_t *block, json_t *kept, json_t *rest)
{
    static const char *const keys[] = { "Interval", "Timeout", "DeregisterCriticalServiceAfter",
                                        "TTL" };

    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        int64_t ms = 0;

        if (!read_duration(reader, block, keys[i], &ms))
            return false;
        keep(kept, rest, keys[i], json_string(ms > 0 ? duration_text(ms).text : ""));
    }
    return true;
}

static bool keep_headers(struct reader *reader, const json_t *block, json_t *kept, json_t *rest)
{
    struct members members = { 0 };
    json_t *headers = json_object();
    bool ok = read_members(reader, block, "Header", &members);

    for (size_t i = 0; ok && i < members.count; i++) {
        char **values;
        size_t count;

        reader_enter(reader, &members.items[i]);
        ok = read_value_strings(reader, members.items[i].value, &values, &count);
        json_object_set_new(headers, members.items[i].key, json_of_strings(values, count));
    }
    keep(kept, rest, "Header", headers);
    return ok;
}

bool read_monitor_definition(struct reader *reader, const json_t *object, char **text)
{
    const json_t *block = NULL;

    if (!read_block(reader, object, "Definition", &block))
        return false;
    if (is_unset(block))
        return true;
    json_t *kept = json_object(), *rest = json_copy((json_t *)block);
    bool ok = keep_scalars(reader, block, kept, rest) &&
              keep_durations(reader, block, kept, rest) && keep_headers(reader, block, kept, rest);

    json_object_update(kept, rest);
    if (!is_unset(kept)) {
        char *dumped = allocated(json_dumps(kept, JSON_COMPACT));

        *text = arena_strdup(reader->arena, dumped);
        free(dumped);
    }
    json_decref(rest);
    json_decref(kept);
    return ok;
}
