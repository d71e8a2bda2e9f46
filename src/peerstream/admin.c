#include "peerstream/admin.h"

#include "base/log.h"
#include "base/text.h"
#include "peerstream/dial/peer_flag.h"
#include "peerstream/invitation.h"
#include "peerstream/surroundings.h"
#include "peerstream/termination.h"

#define USUAL_TOKEN_TTL (7 * DAY)

struct order {
    struct peerstream *ps;
    char *name; /* Or a pattern. */
    json_t *request, *answer;
    uint64_t up_to;
    const char *outcome; /* For the log. */
    cluster_answer_fn *done;
    void *arg;
    bool reserved;
};

static void on_done(void *arg, const struct error *err)
{
    struct order *order = arg;

    if (err == NULL)
        log_throttled(LOG_LEVEL_INFO, "peering %s: %s", order->name, order->outcome);
    peering_release(order->ps, order->reserved);
    order->done(order->arg, err ? NULL : order->answer, err);
    json_decref(order->answer);
    json_decref(order->request);
    free(order->name);
    free(order);
}

static void submit(const struct order *form, const char *name, const json_t *request,
                   const struct write_ops *ops)
{
    struct order *order = NEW(struct order);

    *order = *form;
    order->name = xstrdup(name);
    order->request = json_deep_copy(request);
    order->answer = json_object();
    if (pattern_is_wild(name))
        db_submit(peerstream_db(order->ps), (struct scope){ .area = NULL }, ops, order);
    else
        peering_submit(order->ps, name, NULL, ops, order);
}

static void stage_revocation(struct batch *batch, const struct peering *peering,
                             Stored__Peering *stored)
{
    peering_remove_imports(batch, peering);
    stored->accepting->active = stored->accepting->pending = NULL;
    stored->n_roots = stored->n_draft_sent = 0;
    stored->enrolment = "";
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
    const struct peering *existing = peering_find(order->ps, order->name);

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
    return peering_draft_accepting(batch, order->name);
}

static bool prepare_token(void *arg, struct batch *batch, struct error *err)
{
    static const char *const keys[] = { "PeerName", "Partition", "ServerExternalAddresses",
                                        "TTL",      "Revoke",    NULL };
    struct order *order = arg;
    struct arena *arena = batch_arena(batch);
    struct invitation invitation;
    bool revoking = false, is_new;

    if (!settings_check_keys(order->request, keys, err) ||
        !json_get_bool(order->request, "Revoke", &revoking, err) ||
        !invitation_make(order->ps, order->request, USUAL_TOKEN_TTL, arena, &invitation, err))
        return false;
    Stored__Peering *stored = accepting_record(order, batch, &is_new, err);
    if (stored == NULL || !settings_apply(arena, order->request, is_new, stored, err))
        return false;

    if (revoking && !is_new)
        stage_revocation(batch, peering_find(order->ps, order->name), stored);
    if (stored->settings->draft) {
        invitation.token.secret = "";
    } else {
        stored->accepting->establishment_hash = invitation.secret_hash;
        stored->accepting->establishment_expires_at_ms = invitation.expires_at;
    }
    peering_put_with_settings(batch, order->ps, stored);

    invitation.token.peer_id = stored->id;
    char *token = token_encode(&invitation.token);
    json_object_set_new(order->answer, "PeeringToken", json_string(token));
    free(token);
    order->outcome = revoking ? "credentials revoked, and a token issued" : "token issued";
    return true;
}

void peering_generate_token(struct peerstream *ps, const json_t *request, cluster_answer_fn *done,
                            void *arg)
{
    static const struct write_ops ops = { prepare_token, on_done };
    const char *name = json_string_value(json_field(request, "PeerName"));
    struct error err;

    if (peering_name_check(name, &err))
        submit(&(struct order){ .ps = ps, .done = done, .arg = arg }, name, request, &ops);
    else
        done(arg, NULL, &err);
}

bool peering_stage_settings(struct peerstream *ps, struct batch *batch, const char *name,
                            const json_t *settings, bool changed[SETTING_COUNT], struct error *err)
{
    static const char *const keys[] = { "MetaChanges", NULL };
    const struct peering *peering = peering_live(ps, name, err);

    if (peering == NULL || !settings_check_keys(settings, keys, err))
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

static json_t *names_matching(const struct order *order,
                              bool (*wanted)(const struct order *, const struct peering *))
{
    void **sorted = map_sorted(peerings_by_name(order->ps));
    json_t *names = json_array();

    for (void **each = sorted; *each != NULL; each++) {
        const struct peering *peering = *each;

        if (pattern_matches(order->name, peering->name) && wanted(order, peering))
            json_array_append_new(names, json_string(peering->name));
    }
    free(sorted);
    return names;
}

/* The peering that this round of the write is about. NULL if a pattern matches none. */
static const char *name_of_round(struct order *order, struct batch *batch,
                                 bool (*wanted)(const struct order *, const struct peering *))
{
    if (!pattern_is_wild(order->name))
        return order->name;
    if (batch_round(batch) == 0)
        json_object_set_new(order->answer, "Peerings", names_matching(order, wanted));

    const json_t *names = json_object_get(order->answer, "Peerings");
    if (batch_round(batch) + 1 < json_array_size(names))
        batch_continue(batch);
    return json_string_value(json_array_get(names, batch_round(batch)));
}

static bool can_update(const struct order *order UNUSED, const struct peering *peering)
{
    return peering_is_live(peering);
}

static bool prepare_update(void *arg, struct batch *batch, struct error *err)
{
    struct order *order = arg;
    const char *name = name_of_round(order, batch, can_update);

    if (name == NULL)
        return failure(err, ERR_NOT_FOUND,
                       "no live peering matches \"%s\"; `peering list` shows them", order->name);
    if (peering_stage_settings(order->ps, batch, name, order->request, NULL, err))
        return true;
    if (pattern_is_wild(order->name))
        error_prefix(err, "nothing was changed: peering %s", name);
    return false;
}

void peering_update(struct peerstream *ps, const char *pattern, const json_t *settings,
                    cluster_answer_fn *done, void *arg)
{
    static const struct write_ops ops = { prepare_update, on_done };
    const struct order form = { .ps = ps, .outcome = "settings updated", .done = done, .arg = arg };
    struct error err;

    if (peering_pattern_check(pattern, &err))
        submit(&form, pattern, settings, &ops);
    else
        done(arg, NULL, &err);
}

static bool can_delete(const struct order *order, const struct peering *peering)
{
    return peering->record->create_index <= order->up_to;
}

/* Deleting nothing succeeds, as in Consul, so that a request whose answer was lost can be repeated.
 */
static bool prepare_delete(void *arg, struct batch *batch, struct error *err)
{
    struct order *order = arg;
    const char *name = name_of_round(order, batch, can_delete);
    const struct peering *peering = name ? peering_find(order->ps, name) : NULL;

    if (peering != NULL && can_delete(order, peering))
        termination_stage_delete(batch, peering);
    else if (peering == NULL && peer_flag_attempt(order->ps, order->name) != NULL)
        return failure(err, ERR_CONFLICT,
                       "%s is not paired yet, and `serve --peer` keeps trying; start the gateway "
                       "without that flag",
                       order->name);
    return true;
}

void peering_delete(struct peerstream *ps, const char *pattern, uint64_t up_to,
                    cluster_answer_fn *done, void *arg)
{
    static const struct write_ops ops = { prepare_delete, on_done };
    const struct order form = {
        .ps = ps, .up_to = up_to, .outcome = "deleted", .done = done, .arg = arg
    };
    struct error err;

    if (peering_pattern_check(pattern, &err))
        submit(&form, pattern, NULL, &ops);
    else
        done(arg, NULL, &err);
}
