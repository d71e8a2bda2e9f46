#include "peerstream/admin.h"

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "peerstream/credentials.h"
#include "peerstream/termination.h"
#include "peerstream/token.h"

#define DEFAULT_TOKEN_TTL (7 * DAY)

struct order {
    struct peerstream *ps;
    char *name;
    json_t *request;
    const char *outcome; /* For the log. */
    cluster_answer_fn *done;
    void *arg;
    char *token;
    bool reserved;
};

static void on_done(void *arg, const struct error *err)
{
    struct order *order = arg;
    json_t *answer = order->token ? json_pack("{ss}", "PeeringToken", order->token) : json_object();

    if (err == NULL)
        log_throttled(LOG_LEVEL_INFO, "peering %s: %s", order->name, order->outcome);
    peering_release(order->ps, order->reserved);
    order->done(order->arg, err ? NULL : answer, err);
    json_decref(answer);
    json_decref(order->request);
    free(order->token);
    free(order->name);
    free(order);
}

static void submit(const struct order *form, const char *name, const json_t *request,
                   const struct write_ops *ops)
{
    struct error err;

    if (!peering_name_check(name, &err)) {
        form->done(form->arg, NULL, &err);
        return;
    }
    struct order *order = NEW(struct order);
    *order = *form;
    order->name = xstrdup(name);
    order->request = json_deep_copy(request);
    peering_submit(order->ps, name, NULL, ops, order);
}

static void stage_revocation(struct batch *batch, const struct peering *peering,
                             Stored__Peering *stored)
{
    peering_remove_imports(batch, peering);
    stored->accepting->active = stored->accepting->pending = NULL;
    stored->n_roots = stored->n_draft_sent = 0;
    stored->has_streamed = false;
    stored->link_lost_at_ms = 0;
    /* A draft peer has no secret to lose, only its ID. */
    if (stored->settings->draft) {
        peering_remove(batch, peering);
        stored->id = peering_draft(batch, stored->name)->id;
    }
}

/* The record that the token will belong to: the live one of that name, or a new one. */
static Stored__Peering *accepting_record(struct order *order, struct batch *batch, bool *is_new,
                                         struct error *err)
{
    const struct peering *existing = map_get(&order->ps->by_name, order->name);

    *is_new = existing == NULL || !peering_is_live(existing);
    if (!*is_new && existing->stored->accepting != NULL)
        return peering_edit(batch, existing);
    if (!*is_new) {
        error_set(err, ERR_CONFLICT,
                  "this side dials %s, so its tokens are made at the other side; delete the "
                  "peering first, or choose another name",
                  order->name);
        return NULL;
    }
    if (existing != NULL)
        peering_remove(batch, existing);
    else if (!peering_reserve(order->ps, &order->reserved, err))
        return NULL;

    Stored__Peering *stored = peering_draft(batch, order->name);
    stored->accepting = ARENA_NEW(batch_arena(batch), Stored__Accepting);
    stored__accepting__init(stored->accepting);
    return stored;
}

static void describe_cluster(const struct peerstream *ps, struct arena *arena, struct token *token)
{
    const struct authority *authority = cluster_authority(ps->cluster);

    token->roots = (char **)authority_roots(authority, &token->root_count);
    token->addresses = own_addresses(ps, arena, &token->address_count);
    token->server_name = (char *)authority_server_name(authority);
    token->datacenter = (char *)cluster_datacenter(ps->cluster);
    token->partition = "";
}

static bool read_token_request(const json_t *request, struct arena *arena, struct token *token,
                               int64_t *ttl, bool *revoking, struct error *err)
{
    static const char *const keys[] = { "PeerName", "Partition", "ServerExternalAddresses",
                                        "TTL",      "Revoke",    NULL };

    if (!settings_check_keys(request, keys, err) || !json_get_duration(request, "TTL", ttl, err) ||
        !json_get_bool(request, "Revoke", revoking, err) ||
        !json_get_strings(request, "ServerExternalAddresses", arena, &token->manual_addresses,
                          &token->manual_address_count, err))
        return false;
    if (*ttl == 0)
        return failure(err, ERR_INVALID, "the token's TTL must be above zero");
    return addresses_check(token->manual_addresses, token->manual_address_count, err);
}

static bool prepare_token(void *arg, struct batch *batch, struct error *err)
{
    struct order *order = arg;
    struct arena *arena = batch_arena(batch);
    char secret[UUID_SIZE] = "";
    struct token token = { .secret = secret };
    int64_t ttl = DEFAULT_TOKEN_TTL;
    bool revoking = false, is_new;

    if (!read_token_request(order->request, arena, &token, &ttl, &revoking, err))
        return false;
    Stored__Peering *stored = accepting_record(order, batch, &is_new, err);
    if (stored == NULL || !settings_apply(arena, order->request, is_new, stored, err))
        return false;

    if (revoking && !is_new)
        stage_revocation(batch, map_get(&order->ps->by_name, order->name), stored);
    if (!stored->settings->draft) {
        uuid_random(secret);
        stored->accepting->establishment_hash = secret_hash(arena, secret);
        stored->accepting->establishment_expires_at_ms = clock_wall() + ttl;
    }
    peering_put_with_settings(batch, order->ps, stored);

    token.peer_id = stored->id;
    describe_cluster(order->ps, arena, &token);
    free(order->token);
    order->token = token_encode(&token);
    order->outcome = revoking ? "credentials revoked, and a token issued" : "token issued";
    return true;
}

void peering_generate_token(struct peerstream *ps, const json_t *request, cluster_answer_fn *done,
                            void *arg)
{
    static const struct write_ops ops = { prepare_token, on_done };

    submit(&(struct order){ .ps = ps, .done = done, .arg = arg },
           json_string_value(json_field(request, "PeerName")), request, &ops);
}

bool peering_stage_settings(struct peerstream *ps, struct batch *batch, const char *name,
                            const json_t *settings, bool changed[SETTING_COUNT], struct error *err)
{
    const struct peering *peering = peering_live(ps, name, err);

    if (peering == NULL || !settings_check_keys(settings, NULL, err))
        return false;

    Stored__Peering *stored = peering_edit(batch, peering);
    if (!settings_apply(batch_arena(batch), settings, false, stored, err))
        return false;
    for (size_t i = 0; changed != NULL && i < SETTING_COUNT; i++)
        changed[i] =
            setting_differs(&peering_settings[i], peering->stored->settings, stored->settings);
    peering_put_with_settings(batch, ps, stored);
    return true;
}

static bool prepare_update(void *arg, struct batch *batch, struct error *err)
{
    const struct order *order = arg;

    return peering_stage_settings(order->ps, batch, order->name, order->request, NULL, err);
}

void peering_update(struct peerstream *ps, const char *name, const json_t *settings,
                    cluster_answer_fn *done, void *arg)
{
    static const struct write_ops ops = { prepare_update, on_done };

    submit(&(struct order){ .ps = ps, .outcome = "settings updated", .done = done, .arg = arg },
           name, settings, &ops);
}

/* Deleting nothing succeeds, as in Consul, so that a request whose answer was lost can be repeated.
 */
static bool prepare_delete(void *arg, struct batch *batch, struct error *err UNUSED)
{
    const struct order *order = arg;
    const struct peering *peering = map_get(&order->ps->by_name, order->name);

    if (peering != NULL)
        termination_stage_delete(batch, peering);
    return true;
}

void peering_delete(struct peerstream *ps, const char *name, cluster_answer_fn *done, void *arg)
{
    static const struct write_ops ops = { prepare_delete, on_done };

    submit(&(struct order){ .ps = ps, .outcome = "deleted", .done = done, .arg = arg }, name, NULL,
           &ops);
}
