#include "peerstream/settings.h"

#include <inttypes.h>
#include <strings.h>

#include "base/duration.h"
#include "base/id.h"
#include "base/network.h"
#include "base/text.h"
#include "catalog/pairs.h"
#include "peerstream/token.h"

#define SIDECAR_SUFFIX "-sidecar-proxy"
#define MOST_IMPORT_PATTERNS 1024
#define MOST_NETWORKS 256
#define MOST_META_PAIRS 64
#define LONGEST_META_TEXT 512

static bool read_imports(struct arena *arena, const json_t *request, const char *key,
                         Stored__Settings *settings, struct error *err)
{
    if (!json_get_strings(request, key, arena, &settings->imports, &settings->n_imports, err))
        return false;
    if (settings->n_imports > MOST_IMPORT_PATTERNS)
        return failure(err, ERR_LIMIT, "Import is over the limit of %d names; use PREFIX* patterns",
                       MOST_IMPORT_PATTERNS);

    settings->filter_imports = true;
    for (size_t i = 0; i < settings->n_imports; i++) {
        const char *pattern = settings->imports[i];

        if (is_empty(pattern) || strcspn(pattern, "*") + 1 < strlen(pattern))
            return failure(err, ERR_INVALID, "Import takes NAME or PREFIX*, not \"%.80s\"",
                           pattern);
        if (streq(pattern, "*"))
            settings->filter_imports = false;
    }
    if (!settings->filter_imports)
        settings->n_imports = 0;
    return true;
}

static json_t *show_imports(const Stored__Settings *settings)
{
    return settings->filter_imports ? json_of_strings(settings->imports, settings->n_imports)
                                    : json_pack("[s]", "*");
}

static bool read_stale_after(struct arena *arena UNUSED, const json_t *request, const char *key,
                             Stored__Settings *settings, struct error *err)
{
    const char *text = json_string_value(json_field(request, key));

    if (text == NULL || !streq(text, "never"))
        return json_get_duration(request, key, &settings->stale_after_ms, err);
    settings->stale_after_ms = 0;
    return true;
}

static json_t *show_stale_after(const Stored__Settings *settings)
{
    return json_string(settings->stale_after_ms > 0 ? duration_text(settings->stale_after_ms).text
                                                    : "never");
}

static bool read_networks(struct arena *arena, const json_t *request, const char *key,
                          Stored__Settings *settings, struct error *err)
{
    struct network parsed;

    if (!json_get_strings(request, key, arena, &settings->reachable_networks,
                          &settings->n_reachable_networks, err))
        return false;
    if (settings->n_reachable_networks > MOST_NETWORKS)
        return failure(err, ERR_LIMIT, "%s is over the limit of %d networks; use wider ones", key,
                       MOST_NETWORKS);
    for (size_t i = 0; i < settings->n_reachable_networks; i++) {
        if (!network_parse(settings->reachable_networks[i], &parsed, err))
            return failure_in(err, "%s", key);
    }
    return true;
}

static json_t *show_networks(const Stored__Settings *settings)
{
    return json_of_strings(settings->reachable_networks, settings->n_reachable_networks);
}

static bool read_addresses(struct arena *arena, const json_t *request, const char *key,
                           Stored__Settings *settings, struct error *err)
{
    return json_get_strings(request, key, arena, &settings->addresses, &settings->n_addresses,
                            err) &&
           addresses_check(settings->addresses, settings->n_addresses, err);
}

static json_t *show_addresses(const Stored__Settings *settings)
{
    return json_of_strings(settings->addresses, settings->n_addresses);
}

static bool read_client_ca(struct arena *arena, const json_t *request, const char *key,
                           Stored__Settings *settings, struct error *err)
{
    char *pem = "";

    if (!json_get_string(request, key, &pem, err))
        return false;
    if (strstr(pem, "PRIVATE KEY") != NULL)
        return failure(err, ERR_INVALID, "%s holds a private key; give certificates only", key);
    settings->client_cas = ARENA_NEW(arena, char *);
    settings->client_cas[0] = pem;
    settings->n_client_cas = is_empty(pem) ? 0 : 1;
    return roots_check(settings->client_cas, settings->n_client_cas, err) ||
           failure_in(err, "%s", key);
}

static json_t *show_client_ca(const Stored__Settings *settings)
{
    return json_of_strings(settings->client_cas, settings->n_client_cas);
}

static bool read_dialect(struct arena *arena UNUSED, const json_t *request, const char *key,
                         Stored__Settings *settings, struct error *err)
{
    char *dialect = "";

    if (!json_get_string(request, key, &dialect, err))
        return false;
    settings->draft = streq(dialect, "draft");
    if (!settings->draft && !streq(dialect, "released"))
        return failure(err, ERR_INVALID, "there is no dialect \"%.40s\"; use released or draft",
                       dialect);
    return true;
}

static json_t *show_dialect(const Stored__Settings *settings)
{
    return json_string(settings->draft ? "draft" : "released");
}

#define SWITCH(field) SETTING_SWITCH, .offset = offsetof(Stored__Settings, field)

const struct peering_setting peering_settings[] = {
    { "Import", "import", "NAME,PREFIX*", "Takes",
      "Take only these services from the peer; also none, or all (the default)", SETTING_PATTERNS,
      .read = read_imports, .show = show_imports, .restarts_stream = true },
    { "StaleAfter", "stale-after", "DURATION", "Stale after",
      "Turn imports critical after this long without a link; also never (the default)",
      SETTING_DURATION, .read = read_stale_after, .show = show_stale_after },
    { "UseWANAddresses", "use-wan-addresses", NULL, "WAN addresses",
      "Give out the peer's instances by their wan addresses", SWITCH(use_wan_addresses) },
    { "Addresses", "addresses", "A,B", "Manual addresses",
      "Only on the side that dials: dial these, not the peer's own; \"\" clears them", SETTING_LIST,
      .read = read_addresses, .show = show_addresses, .restarts_stream = true },
    { "RequireMTLS", "require-mtls", NULL, "Requires mTLS",
      "Refuse the peer if it has no client certificate", SWITCH(require_mtls),
      .restarts_stream = true },
    { "ClientCA", "client-ca", "FILE", "Has client CA",
      "The roots that the peer's certificate must lead to; \"\" clears them", SETTING_PEM,
      .read = read_client_ca, .show = show_client_ca, .restarts_stream = true },
    { "Dialect", "dialect", "released|draft", "Dialect",
      "The form of the protocol that the peer speaks (default: released)", SETTING_TEXT,
      .read = read_dialect, .show = show_dialect, .restarts_stream = true },
    { "UseTunnels", "use-tunnels", NULL, "Tunnel ports",
      "Give out each instance that the peer tunnels by a local port that leads to it",
      SWITCH(use_tunnels) },
    { "ReachableNetworks", "reachable-networks", "CIDR,CIDR", "Reachable networks",
      "Where we may connect to the peer's instances for other peers; \"\" clears them",
      SETTING_LIST, .read = read_networks, .show = show_networks },
};

static bool read_setting(const struct peering_setting *setting, struct arena *arena,
                         const json_t *request, Stored__Settings *settings, struct error *err)
{
    bool on;

    if (json_field(request, setting->key) == NULL)
        return true;
    if (setting->kind != SETTING_SWITCH)
        return setting->read(arena, request, setting->key, settings, err);
    if (!json_get_bool(request, setting->key, &on, err))
        return false;
    *(protobuf_c_boolean *)((char *)settings + setting->offset) = on;
    return true;
}

static json_t *show_setting(const struct peering_setting *setting, const Stored__Settings *settings)
{
    if (setting->kind != SETTING_SWITCH)
        return setting->show(settings);
    return json_boolean(*(const protobuf_c_boolean *)((const char *)settings + setting->offset));
}

bool settings_check_keys(const json_t *request, const char *const *others, struct error *err)
{
    size_t count = 0;

    while (others != NULL && others[count] != NULL)
        count++;

    const char **keys = xcalloc(count + SETTING_COUNT + 2, sizeof(*keys));
    for (size_t i = 0; i < count; i++)
        keys[i] = others[i];
    keys[count++] = "Meta";
    for (size_t i = 0; i < SETTING_COUNT; i++)
        keys[count++] = peering_settings[i].key;

    bool ok = json_only_keys(request, keys, err);
    free(keys);
    return ok;
}

static void remove_meta(Stored__Peering *peering, const char *key)
{
    size_t kept = 0;

    for (size_t i = 0; i < peering->n_meta; i++) {
        if (!streq(peering->meta[i]->key, key))
            peering->meta[kept++] = peering->meta[i];
    }
    peering->n_meta = kept;
}

/* Meta replaces all pairs. MetaChanges sets some, and removes those that are null. */
static bool read_meta(struct arena *arena, const json_t *request, const char *field,
                      Stored__Peering *peering, struct error *err)
{
    json_t *meta = json_field(request, field), *value;
    bool replaces = streq(field, "Meta");
    const char *key;

    if (meta == NULL)
        return true;
    if (!json_is_object(meta) || json_object_size(meta) > MOST_META_PAIRS)
        return failure(err, ERR_INVALID, "%s must be an object of at most %d strings", field,
                       MOST_META_PAIRS);
    if (replaces)
        peering->n_meta = 0;
    json_object_foreach(meta, key, value) {
        if (json_is_null(value) && !replaces)
            remove_meta(peering, key);
        else if (json_is_string(value) &&
                 MAX(strlen(key), json_string_length(value)) <= LONGEST_META_TEXT)
            pairs_set(arena, &peering->meta, &peering->n_meta, key, json_string_value(value));
        else
            return failure(err, ERR_INVALID, "Meta \"%.80s\" must be a string of at most %d bytes",
                           key, LONGEST_META_TEXT);
    }
    return peering->n_meta <= MOST_META_PAIRS ||
           failure(err, ERR_LIMIT, "Meta would be over the limit of %d pairs; remove some",
                   MOST_META_PAIRS);
}

json_t *meta_json(Wire__Pair *const *pairs, size_t count)
{
    json_t *json = json_object();

    for (size_t i = 0; i < count; i++)
        json_object_set_new(json, pairs[i]->key, json_string(pairs[i]->value));
    return json;
}

static bool check_partition(const json_t *request, struct error *err)
{
    char *partition = "";

    if (!json_get_string(request, "Partition", &partition, err))
        return false;
    if (!is_empty(partition) && !streq(partition, "default"))
        return failure(err, ERR_INVALID, "peerstream has no partitions; leave Partition out");
    return true;
}

static bool check_role(const Stored__Settings *settings, bool dialer, struct error *err)
{
    if (!dialer && settings->n_addresses > 0)
        return failure(err, ERR_INVALID,
                       "--addresses is for the side that dials, and this side accepts; to put "
                       "other addresses in a token, use --server-external-addresses");
    if (!dialer && settings->draft && settings->n_client_cas == 0)
        return failure(err, ERR_INVALID,
                       "the draft dialect has no secrets, so it needs --client-ca with the roots "
                       "of the peer's certificate");
    return true;
}

bool settings_apply(struct arena *arena, const json_t *request, bool is_new,
                    Stored__Peering *peering, struct error *err)
{
    bool was_draft = peering->settings->draft;

    if (!check_partition(request, err) || !read_meta(arena, request, "Meta", peering, err) ||
        !read_meta(arena, request, "MetaChanges", peering, err))
        return false;
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (!read_setting(&peering_settings[i], arena, request, peering->settings, err))
            return false;
    }
    if (!check_role(peering->settings, peering->dialing != NULL, err))
        return false;
    if (!is_new && was_draft != (bool)peering->settings->draft)
        return failure(err, ERR_CONFLICT,
                       "a peering keeps the dialect that it was made in; delete %s and pair again",
                       peering->name);
    return true;
}

json_t *settings_json(const Stored__Settings *settings)
{
    json_t *json = json_object();

    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const struct peering_setting *setting = &peering_settings[i];
        json_t *value = show_setting(setting, settings);

        if (setting->kind == SETTING_PEM) {
            char *key = xasprintf("Has%s", setting->key);

            json_object_set_new(json, key, json_boolean(json_array_size(value) > 0));
            json_decref(value);
            free(key);
        } else {
            json_object_set_new(json, setting->key, value);
        }
    }
    return json;
}

bool setting_differs(const struct peering_setting *setting, const Stored__Settings *a,
                     const Stored__Settings *b)
{
    json_t *left = show_setting(setting, a), *right = show_setting(setting, b);
    bool same = json_equal(left, right);

    json_decref(left);
    json_decref(right);
    return !same;
}

static void describe_value(struct buffer *out, const struct peering_setting *setting,
                           const json_t *value)
{
    char *text = allocated(json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT));

    if (setting->kind == SETTING_PEM)
        buffer_printf(out, " (digest %016" PRIx64 ")", digest_of(bytes_of_string(text)).low);
    else if (setting->kind != SETTING_SWITCH)
        buffer_printf(out, " %s", text);
    free(text);
}

void settings_describe(struct buffer *out, const Stored__Settings *settings)
{
    static const Stored__Settings defaults = STORED__SETTINGS__INIT;

    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const struct peering_setting *setting = &peering_settings[i];

        if (!setting_differs(setting, settings, &defaults))
            continue;

        json_t *value = show_setting(setting, settings);
        buffer_printf(out, ", --%s", setting->flag);
        describe_value(out, setting, value);
        json_decref(value);
    }
}

bool settings_need_new_stream(const Stored__Settings *a, const Stored__Settings *b)
{
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (peering_settings[i].restarts_stream && setting_differs(&peering_settings[i], a, b))
            return true;
    }
    return false;
}

char *sidecar_owner(const char *service)
{
    if (!text_has_suffix(service, SIDECAR_SUFFIX))
        return NULL;
    return xstrndup(service, strlen(service) - strlen(SIDECAR_SUFFIX));
}

/* A service is one in any letter case. */
static bool takes(const char *pattern, const char *service)
{
    if (pattern_is_wild(pattern))
        return strncasecmp(pattern, service, strlen(pattern) - 1) == 0;
    return strcasecmp(pattern, service) == 0;
}

bool settings_admit(const Stored__Settings *settings, const char *service)
{
    char *owner = sidecar_owner(service);
    bool admitted = !settings->filter_imports;

    for (size_t i = 0; !admitted && i < settings->n_imports; i++)
        admitted = takes(settings->imports[i], service) ||
                   (owner != NULL && takes(settings->imports[i], owner));
    free(owner);
    return admitted;
}

bool strings_equal(char *const *a, size_t a_count, char *const *b, size_t b_count)
{
    for (size_t i = 0; a_count == b_count && i < a_count; i++) {
        if (!streq(a[i], b[i]))
            return false;
    }
    return a_count == b_count;
}
