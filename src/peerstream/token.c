#include "peerstream/token.h"

#include "base/address.h"
#include "base/id.h"
#include "base/json.h"
#include "base/text.h"
#include "tls/roots.h"

#define LONGEST_TOKEN (512 * KIB)
#define MOST_ADDRESSES 256
#define MOST_ROOT_BYTES (256 * KIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define COPY_IT_AGAIN "copy the whole output of `peering generate-token`"

char *token_encode(const struct token *token)
{
    json_t *manual = token->manual_address_count > 0
                         ? json_of_strings(token->manual_addresses, token->manual_address_count)
                         : json_null();
    json_t *fields = json_object();

    json_object_set_new(fields, "CA", json_of_strings(token->roots, token->root_count));
    json_object_set_new(fields, "ManualServerAddresses", manual);
    json_object_set_new(fields, "ServerAddresses",
                        json_of_strings(token->addresses, token->address_count));
    json_object_set_new(fields, "ServerName", json_string(token->server_name));
    json_object_set_new(fields, "PeerID", json_string(token->peer_id));
    json_object_set_new(fields, "EstablishmentSecret", json_string(token->secret));
    json_object_set_new(
        fields, "Remote",
        json_pack("{ss ss}", "Partition", token->partition, "Datacenter", token->datacenter));
    if (!is_empty(token->enrolment))
        json_object_set_new(fields, "Enrolment", json_string(token->enrolment));

    char *json = allocated(json_dumps(fields, JSON_COMPACT));
    char *text = base64_encode(bytes_of_string(json), true);
    free(json);
    json_decref(fields);
    return text;
}

bool addresses_check(char *const *addresses, size_t count, struct error *err)
{
    struct address parsed;

    if (count > MOST_ADDRESSES)
        return failure(err, ERR_LIMIT, "%zu addresses are over the limit of %d", count,
                       MOST_ADDRESSES);
    for (size_t i = 0; i < count; i++) {
        if (!address_parse(addresses[i], &parsed, err))
            return false;
    }
    return true;
}

bool roots_check(char *const *pems, size_t count, struct error *err)
{
    size_t total = 0;

    for (size_t i = 0; i < count; i++)
        total += strlen(pems[i]) + 1;
    if (total > MOST_ROOT_BYTES)
        return failure(err, ERR_LIMIT, "the root certificates are over the limit of %zu KiB",
                       MOST_ROOT_BYTES / KIB);
    if (count == 0)
        return true;

    struct tls_roots *roots = tls_roots_parse(pems, count, err);
    bool ok = roots != NULL;
    tls_roots_unref(roots);
    return ok;
}

static bool parse(const char *text, json_t **fields, struct error *err)
{
    struct buffer json = { 0 };

    if (text_has_prefix(text, BYTE_ORDER_MARK))
        text += strlen(BYTE_ORDER_MARK);
    if (text[strspn(text, " \t\r\n")] == '\0')
        return failure(err, ERR_INVALID, "the token is empty; " COPY_IT_AGAIN);
    if (strlen(text) > LONGEST_TOKEN)
        return failure(err, ERR_LIMIT, "the token is over the limit of %zu KiB",
                       LONGEST_TOKEN / KIB);

    *fields = base64_decode(text, &json) ? json_parse(buffer_bytes(&json), err) : NULL;
    bool begins_well = json.len > 0 && json.data[0] == '{';
    buffer_fini(&json);
    if (*fields != NULL)
        return true;
    return failure(err, ERR_INVALID, "%s; " COPY_IT_AGAIN,
                   begins_well ? "the token is cut off or damaged"
                               : "this is not a peering token, which is base64 of JSON");
}

static bool read_string(struct arena *arena, const json_t *fields, const char *key, char **value,
                        struct error *err)
{
    *value = "";
    if (!json_get_string(fields, key, value, err))
        return false;
    *value = arena_strdup(arena, *value);
    return true;
}

static bool read_strings(struct arena *arena, const json_t *fields, const char *key, char ***values,
                         size_t *count, struct error *err)
{
    if (!json_get_strings(fields, key, arena, values, count, err))
        return false;
    for (size_t i = 0; i < *count; i++)
        (*values)[i] = arena_strdup(arena, (*values)[i]);
    return true;
}

static bool read_fields(struct arena *arena, const json_t *fields, struct token *t,
                        struct error *err)
{
    const json_t *remote = json_field(fields, "Remote");

    return read_strings(arena, fields, "CA", &t->roots, &t->root_count, err) &&
           read_strings(arena, fields, "ServerAddresses", &t->addresses, &t->address_count, err) &&
           read_strings(arena, fields, "ManualServerAddresses", &t->manual_addresses,
                        &t->manual_address_count, err) &&
           read_string(arena, fields, "ServerName", &t->server_name, err) &&
           read_string(arena, fields, "PeerID", &t->peer_id, err) &&
           read_string(arena, fields, "EstablishmentSecret", &t->secret, err) &&
           read_string(arena, fields, "Enrolment", &t->enrolment, err) &&
           read_string(arena, remote, "Datacenter", &t->datacenter, err) &&
           read_string(arena, remote, "Partition", &t->partition, err);
}

static bool check_fields(const struct token *token, struct error *err)
{
    if (!uuid_is_valid(token->peer_id))
        return failure(err, ERR_INVALID, "it has no valid PeerID");
    if (token->address_count + token->manual_address_count == 0)
        return failure(err, ERR_INVALID, "it has no server addresses");
    if (is_empty(token->server_name) || strlen(token->server_name) > 253)
        return failure(err, ERR_INVALID, "it has no valid ServerName");
    if (!roots_check(token->roots, token->root_count, err))
        return failure_in(err, "CA");
    return addresses_check(token->addresses, token->address_count, err) &&
           addresses_check(token->manual_addresses, token->manual_address_count, err);
}

bool token_decode(struct arena *arena, const char *text, struct token *token, struct error *err)
{
    json_t *fields;

    *token = (struct token){ 0 };
    if (!parse(text, &fields, err))
        return false;
    bool ok = read_fields(arena, fields, token, err) && check_fields(token, err);
    json_decref(fields);
    return ok || failure_in(err, "this is not a usable peering token");
}
