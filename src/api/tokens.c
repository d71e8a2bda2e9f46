/* Tokens with rights, and the audit trail. */
#include "auth/tokens.h"

#include "api/routes.h"
#include "auth/audit.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/id.h"

static json_t *token_json(const void *message)
{
    const Stored__Token *token = message;
    struct arena arena = { 0 };
    json_t *json = json_pack(
        "{ss so so sb ss sb so so so sb ss ss}", "Name", token->name, "CreatedAt",
        json_of_date(token->created_at_ms), "ExpiresAt", json_of_date(token->expires_at_ms),
        "Expired", token_has_expired(token), "Rights", token_rights_text(&arena, token), "Admin",
        token->admin, "Register", json_of_strings(token->services, token->n_services), "Export",
        json_of_strings(token->exports, token->n_exports), "To",
        json_of_strings(token->consumers, token->n_consumers), "Tunnel", token->tunnel, "Node",
        token->node, "NodeAddress", token->node_address);

    arena_fini(&arena);
    return json;
}

/* Records that a reply holds, so that it is of one moment. */
struct held_rows {
    struct held_records held;
    json_t *(*row)(const void *message);
};

static enum reply_progress write_row(void *arg, struct writer *out, struct error *err UNUSED)
{
    struct held_rows *rows = arg;

    if (rows->held.taken == 0)
        write_list(out, NULL);

    const struct record *record = held_records_next(&rows->held);
    if (record == NULL) {
        write_list_end(out);
        return REPLY_END;
    }
    json_t *row = rows->row(record_message(record));
    write_json(out, NULL, row);
    json_decref(row);
    return REPLY_MORE;
}

static void rows_free(void *arg)
{
    held_records_fini(&((struct held_rows *)arg)->held);
    free(arg);
}

/* Takes the records. */
static void reply_rows(struct request *request, struct held_records held,
                       json_t *(*row)(const void *message))
{
    static const struct reply_steps steps = { write_row, rows_free };
    struct held_rows *rows = NEW(struct held_rows);

    *rows = (struct held_rows){ held, row };
    request_reply_sliced(request, "application/json", &steps, rows);
}

static void list_tokens(struct request *request)
{
    reply_rows(request, tokens_hold(request_api(request)->auth), token_json);
}

struct token_request {
    struct request *request;
    Stored__Token token;
    char secret[UUID_SIZE];
};

static bool read_patterns(struct request *request, const json_t *body, const char *key,
                          char ***patterns, size_t *count, struct error *err)
{
    if (!json_get_strings(body, key, request_arena(request), patterns, count, err))
        return false;
    for (size_t i = 0; i < *count; i++)
        (*patterns)[i] = arena_strdup(request_arena(request), (*patterns)[i]);
    return true;
}

static bool read_token(struct request *request, Stored__Token *token, struct error *err)
{
    static const char *const keys[] = { "Name", "TTL",    "Admin", "Register",    "Export",
                                        "To",   "Tunnel", "Node",  "NodeAddress", NULL };
    const json_t *body = request_json(request, err);
    bool admin = false, tunnel = false;
    int64_t ttl_ms = -1;

    if (body == NULL || !json_only_keys(body, keys, err) ||
        !json_get_string(body, "Name", &token->name, err) ||
        !json_get_duration(body, "TTL", &ttl_ms, err) ||
        !json_get_bool(body, "Admin", &admin, err) ||
        !json_get_bool(body, "Tunnel", &tunnel, err) ||
        !json_get_string(body, "Node", &token->node, err) ||
        !json_get_string(body, "NodeAddress", &token->node_address, err) ||
        !read_patterns(request, body, "Register", &token->services, &token->n_services, err) ||
        !read_patterns(request, body, "Export", &token->exports, &token->n_exports, err) ||
        !read_patterns(request, body, "To", &token->consumers, &token->n_consumers, err))
        return false;
    if (ttl_ms >= 0 && ttl_ms < SECOND)
        return failure(err, ERR_INVALID,
                       "TTL is under a second; give one such as \"720h\", or none for a token that "
                       "does not expire");
    token->admin = admin;
    token->tunnel = tunnel;
    token->created_at_ms = clock_wall();
    token->expires_at_ms = ttl_ms > 0 ? token->created_at_ms + ttl_ms : 0;
    return token_validate(token, err);
}

static bool prepare_creation(void *arg, struct batch *batch, struct error *err)
{
    const struct token_request *made = arg;

    return token_create(request_api(made->request)->auth, batch, &made->token, made->secret, err);
}

static void on_created(void *arg, const struct error *err)
{
    struct token_request *made = arg;

    if (err != NULL) {
        request_fail(made->request, err);
        return;
    }
    json_t *reply = token_json(&made->token);
    json_object_set_new(reply, "Secret", json_string(made->secret));
    request_add_header(made->request, "Cache-Control", "no-store");
    request_reply_json(made->request, reply);
}

static void create_token(struct request *request)
{
    static const struct write_ops ops = { prepare_creation, on_created };
    struct token_request *made = ARENA_NEW(request_arena(request), struct token_request);
    struct error err;

    made->request = request;
    stored__token__init(&made->token);
    uuid_random(made->secret);
    if (read_token(request, &made->token, &err))
        db_submit(request_api(request)->db, TOKENS_SCOPE, &ops, made);
    else
        request_fail(request, &err);
}

static bool prepare_revocation(void *request, struct batch *batch, struct error *err)
{
    return token_revoke(request_api(request)->auth, batch, request_argument(request, 0), err);
}

static void revoke_token(struct request *request)
{
    static const struct write_ops ops = { prepare_revocation, request_on_done };

    db_submit(request_api(request)->db, TOKENS_SCOPE, &ops, request);
}

static json_t *entry_json(const void *message)
{
    const Stored__AuditEntry *entry = message;

    return json_pack("{so ss ss ss ss ss ss}", "Time", json_of_date(entry->at_ms), "Token",
                     entry->actor, "Address", entry->address, "Kind", entry->kind, "Name",
                     entry->name, "Before", entry->before, "After", entry->after);
}

static bool read_since(const struct request *request, int64_t *since_ms, struct error *err)
{
    const char *text = request_param(request, "since");
    int64_t age_ms;

    if (is_empty(text) || date_parse(text, since_ms))
        return true;
    if (text[strspn(text, "0123456789")] == '\0' || !duration_parse(text, &age_ms, err))
        return failure(
            err, ERR_INVALID,
            "since takes a duration such as 24h, or a date such as 2026-01-02T03:04:05Z");
    *since_ms = clock_wall() - age_ms;
    return true;
}

static void list_audit(struct request *request)
{
    uint64_t limit = AUDIT_KEPT;
    int64_t since_ms = 0;
    struct error err;

    if (read_since(request, &since_ms, &err) && request_number(request, "limit", &limit, &err))
        reply_rows(request, audit_hold(request_api(request)->auth, since_ms, limit), entry_json);
    else
        request_fail(request, &err);
}

const struct route tokens_routes[] = {
    { .method = "GET",
      .path = "/v1/tokens",
      .handle = list_tokens,
      .needs_admin = true,
      .own_only = true },
    { .method = "POST", .path = "/v1/tokens", .handle = create_token },
    { .method = "DELETE", .path = "/v1/tokens/*", .handle = revoke_token },
    { .method = "GET",
      .path = "/v1/audit",
      .handle = list_audit,
      .needs_admin = true,
      .own_only = true },
    { 0 },
};
