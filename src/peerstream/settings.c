#include "peerstream/settings.h"

#include "base/duration.h"
#include "base/json.h"
#include "base/text.h"
#include "catalog/pairs.h"
#include "peerstream/token.h"

#define SIDECAR_SUFFIX "-sidecar-proxy"
#define MOST_IMPORT_PATTERNS 1024
#define MOST_META_PAIRS 64
#define LONGEST_META_TEXT 512

static bool read_client_ca(struct arena *arena, const json_t *request, Stored__Settings *settings,
                           struct error *err)
{
    char *pem = NULL;

    if (!json_get_string(request, "ClientCA", &pem, err))
        return false;
    if (pem == NULL)
        return true;
    if (strstr(pem, "PRIVATE KEY") != NULL)
        return failure(err, ERR_INVALID, "ClientCA holds a private key; give certificates only");
    settings->client_cas = arena_copy(arena, &pem, sizeof(pem));
    settings->n_client_cas = is_empty(pem) ? 0 : 1;
    return roots_check(settings->client_cas, settings->n_client_cas, err) ||
           failure_in(err, "ClientCA");
}

static bool read_dialect(const json_t *request, Stored__Settings *settings, struct error *err)
{
    char *dialect = settings->draft ? "draft" : "released";

    if (!json_get_string(request, "Dialect", &dialect, err))
        return false;
    settings->draft = streq(dialect, "draft");
    if (!settings->draft && !streq(dialect, "released"))
        return failure(err, ERR_INVALID, "there is no dialect \"%.40s\"; use released or draft",
                       dialect);
    return true;
}

static bool read_addresses(struct arena *arena, const json_t *request, bool dialer,
                           Stored__Settings *settings, struct error *err)
{
    if (!json_get_strings(request, "Addresses", arena, &settings->addresses, &settings->n_addresses,
                          err))
        return false;
    if (!dialer && settings->n_addresses > 0)
        return failure(err, ERR_INVALID,
                       "--addresses is for the side that dials, and this side accepts; to put "
                       "other addresses in a token, use --server-external-addresses");
    return addresses_check(settings->addresses, settings->n_addresses, err);
}

static bool read_imports(struct arena *arena, const json_t *request, Stored__Settings *settings,
                         struct error *err)
{
    if (json_field(request, "Import") == NULL)
        return true;
    if (!json_get_strings(request, "Import", arena, &settings->imports, &settings->n_imports, err))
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

static bool read_stale_after(const json_t *request, Stored__Settings *settings, struct error *err)
{
    const char *text = json_string_value(json_field(request, "StaleAfter"));

    if (text == NULL || !streq(text, "never"))
        return json_get_duration(request, "StaleAfter", &settings->stale_after_ms, err);
    settings->stale_after_ms = 0;
    return true;
}

static bool read_flag(const json_t *request, const char *key, protobuf_c_boolean *flag,
                      struct error *err)
{
    bool value = *flag;
    bool ok = json_get_bool(request, key, &value, err);

    *flag = value;
    return ok;
}

static bool read_settings(struct arena *arena, const json_t *request, bool dialer,
                          Stored__Settings *settings, struct error *err)
{
    if (!read_client_ca(arena, request, settings, err) || !read_dialect(request, settings, err) ||
        !read_addresses(arena, request, dialer, settings, err) ||
        !read_imports(arena, request, settings, err) || !read_stale_after(request, settings, err) ||
        !read_flag(request, "RequireMTLS", &settings->require_mtls, err) ||
        !read_flag(request, "UseWANAddresses", &settings->use_wan_addresses, err))
        return false;
    if (settings->draft && !dialer && settings->n_client_cas == 0)
        return failure(err, ERR_INVALID,
                       "the draft dialect has no secrets, so it needs --client-ca with the roots "
                       "of the peer's certificate");
    return true;
}

static bool read_meta(struct arena *arena, const json_t *request, Stored__Peering *peering,
                      struct error *err)
{
    json_t *meta = json_field(request, "Meta"), *value;
    const char *key;

    if (meta == NULL)
        return true;
    if (!json_is_object(meta) || json_object_size(meta) > MOST_META_PAIRS)
        return failure(err, ERR_INVALID, "Meta must be an object of at most %d strings",
                       MOST_META_PAIRS);
    peering->n_meta = 0;
    json_object_foreach(meta, key, value) {
        if (!json_is_string(value) ||
            MAX(strlen(key), json_string_length(value)) > LONGEST_META_TEXT)
            return failure(err, ERR_INVALID, "Meta \"%.80s\" must be a string of at most %d bytes",
                           key, LONGEST_META_TEXT);
        pairs_set(arena, &peering->meta, &peering->n_meta, key, json_string_value(value));
    }
    return true;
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

bool settings_apply(struct arena *arena, const json_t *request, bool is_new,
                    Stored__Peering *peering, struct error *err)
{
    bool was_draft = peering->settings->draft;

    if (!check_partition(request, err) || !read_meta(arena, request, peering, err) ||
        !read_settings(arena, request, peering->dialing != NULL, peering->settings, err))
        return false;
    if (!is_new && was_draft != (bool)peering->settings->draft)
        return failure(err, ERR_CONFLICT,
                       "a peering keeps the dialect that it was made in; delete %s and pair again",
                       peering->name);
    return true;
}

json_t *settings_json(const Stored__Settings *settings)
{
    json_t *imports = settings->filter_imports
                          ? json_of_strings(settings->imports, settings->n_imports)
                          : json_pack("[s]", "*");

    return json_pack(
        "{sb sb ss so so ss sb}", "HasClientCA", settings->n_client_cas > 0, "RequireMTLS",
        settings->require_mtls, "Dialect", settings->draft ? "draft" : "released", "Addresses",
        json_of_strings(settings->addresses, settings->n_addresses), "Import", imports,
        "StaleAfter",
        settings->stale_after_ms > 0 ? duration_text(settings->stale_after_ms).text : "never",
        "UseWANAddresses", settings->use_wan_addresses);
}

char *sidecar_owner(const char *service)
{
    if (!text_has_suffix(service, SIDECAR_SUFFIX))
        return NULL;
    return xstrndup(service, strlen(service) - strlen(SIDECAR_SUFFIX));
}

bool settings_admit(const Stored__Settings *settings, const char *service)
{
    char *owner = sidecar_owner(service);
    bool admitted = !settings->filter_imports;

    for (size_t i = 0; !admitted && i < settings->n_imports; i++)
        admitted = pattern_matches(settings->imports[i], service) ||
                   (owner != NULL && pattern_matches(settings->imports[i], owner));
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

bool settings_need_new_stream(const Stored__Settings *a, const Stored__Settings *b)
{
    return a->draft != b->draft || a->require_mtls != b->require_mtls ||
           a->filter_imports != b->filter_imports ||
           !strings_equal(a->imports, a->n_imports, b->imports, b->n_imports) ||
           !strings_equal(a->client_cas, a->n_client_cas, b->client_cas, b->n_client_cas) ||
           !strings_equal(a->addresses, a->n_addresses, b->addresses, b->n_addresses);
}
