#include "base/text.h"
#include "peerstream/core.h"
#include "peerstream/enrolment/table.h"
#include "peerstream/enrolments.h"
#include "peerstream/invitation.h"
#include "peerstream/settings.h"

#define USUAL_TTL (30 * DAY)
#define MOST_ENROLMENTS 1000
#define MOST_PATTERNS 256
#define MOST_USES 1000000

struct enrolment_order {
    struct peerstream *ps;
    char *name;
    json_t *request, *answer;
    cluster_answer_fn *done;
    void *arg;
};

static const char *state_of(const Stored__Enrolment *enrolment)
{
    if (enrolment->uses_spent >= enrolment->uses)
        return "used up";
    return clock_wall() > enrolment->expires_at_ms ? "expired" : "open";
}

static json_t *enrolment_json(const Stored__Enrolment *enrolment)
{
    return json_pack(
        "{ss ss so sI sI so so so so}", "Name", enrolment->name, "State", state_of(enrolment),
        "Peers", json_of_strings(enrolment->peers, enrolment->n_peers), "Uses",
        (json_int_t)enrolment->uses, "UsesSpent", (json_int_t)enrolment->uses_spent, "CreatedAt",
        json_of_date(enrolment->created_at_ms), "ExpiresAt", json_of_date(enrolment->expires_at_ms),
        "Settings", settings_json(enrolment->settings), "Meta",
        meta_json(enrolment->meta, enrolment->n_meta));
}

json_t *enrolment_list(const struct peerstream *ps)
{
    void **sorted = map_sorted(&ps->enrolments->by_name);
    json_t *list = json_array();

    for (void **each = sorted; *each != NULL; each++)
        json_array_append_new(list, enrolment_json(*each));
    free(sorted);
    return list;
}

static bool read_peers(struct arena *arena, const json_t *request, Stored__Enrolment *enrolment,
                       struct error *err)
{
    if (!json_get_strings(request, "Peers", arena, &enrolment->peers, &enrolment->n_peers, err))
        return false;
    if (enrolment->n_peers == 0 || enrolment->n_peers > MOST_PATTERNS)
        return failure(err, ERR_INVALID,
                       "Peers must have 1 to %d names or patterns, such as \"shop-*\"",
                       MOST_PATTERNS);
    for (size_t i = 0; i < enrolment->n_peers; i++) {
        if (!peering_pattern_check(enrolment->peers[i], err))
            return failure_in(err, "Peers");
    }
    return true;
}

static bool read_uses(const json_t *request, Stored__Enrolment *enrolment, struct error *err)
{
    json_int_t uses = json_integer_value(json_field(request, "Uses"));

    if (uses < 1 || uses > MOST_USES)
        return failure(err, ERR_INVALID, "Uses must say how many gateways may enrol, from 1 to %d",
                       MOST_USES);
    enrolment->uses = (uint32_t)uses;
    return true;
}

/* They are read into a peering like those that it will make, so that each of those is valid. */
static bool read_settings(struct batch *batch, const json_t *request, Stored__Enrolment *enrolment,
                          struct error *err)
{
    Stored__Peering *model = peering_draft_accepting(batch, enrolment->name);

    if (!settings_apply(batch_arena(batch), request, true, model, err))
        return false;
    if (model->settings->draft)
        return failure(err, ERR_INVALID,
                       "the draft dialect has no secrets, so nobody can enrol in it; use `peering "
                       "generate-token`");
    enrolment->settings = model->settings;
    enrolment->meta = model->meta;
    enrolment->n_meta = model->n_meta;
    return true;
}

static bool check_room(const struct enrolments *enrolments, const char *name, struct error *err)
{
    if (map_get(&enrolments->by_name, name) != NULL)
        return failure(err, ERR_CONFLICT,
                       "enrolment %s exists; choose another name, or revoke it first", name);
    if (map_count(&enrolments->by_name) >= MOST_ENROLMENTS)
        return failure(
            err, ERR_LIMIT,
            "this cluster has its limit of %d enrolments; revoke those that are done with",
            MOST_ENROLMENTS);
    return true;
}

static bool prepare_create(void *arg, struct batch *batch, struct error *err)
{
    static const char *const keys[] = { "Name", "Peers", "Uses", "TTL", "ServerExternalAddresses",
                                        NULL };
    struct enrolment_order *order = arg;
    const json_t *request = order->request;
    Stored__Enrolment enrolment = STORED__ENROLMENT__INIT;
    struct invitation invitation;
    char id[UUID_SIZE];

    enrolment.name = order->name;
    if (!settings_check_keys(request, keys, err) ||
        !read_peers(batch_arena(batch), request, &enrolment, err) ||
        !read_uses(request, &enrolment, err) || !read_settings(batch, request, &enrolment, err) ||
        !invitation_make(order->ps, request, USUAL_TTL, batch_arena(batch), &invitation, err) ||
        !check_room(order->ps->enrolments, order->name, err))
        return false;

    uuid_random(id);
    enrolment.id = invitation.token.peer_id = id;
    enrolment.secret_hash = invitation.secret_hash;
    enrolment.created_at_ms = clock_wall();
    enrolment.expires_at_ms = invitation.expires_at;
    enrolment_put(batch, &enrolment);

    invitation.token.enrolment = order->name;
    char *token = token_encode(&invitation.token);
    json_decref(order->answer);
    order->answer = enrolment_json(&enrolment);
    json_object_set_new(order->answer, "PeeringToken", json_string(token));
    free(token);
    return true;
}

static bool prepare_revoke(void *arg, struct batch *batch, struct error *err)
{
    const struct enrolment_order *order = arg;

    if (map_get(&order->ps->enrolments->by_name, order->name) == NULL)
        return failure(err, ERR_NOT_FOUND,
                       "there is no enrolment \"%s\"; `enrolment list` shows them", order->name);
    batch_remove(batch, DB_KEY(ENROLMENT_TABLE, order->name));
    return true;
}

static void on_done(void *arg, const struct error *err)
{
    struct enrolment_order *order = arg;

    order->done(order->arg, err ? NULL : order->answer, err);
    json_decref(order->answer);
    json_decref(order->request);
    free(order->name);
    free(order);
}

static void submit(const struct enrolment_order *form, const char *name, const json_t *request,
                   const struct write_ops *ops)
{
    struct error err;

    if (name == NULL || !text_is_dns_label(name)) {
        error_set(
            &err, ERR_INVALID,
            "an enrolment needs a Name of up to 63 lower-case letters, digits and inner hyphens");
        form->done(form->arg, NULL, &err);
        return;
    }
    struct enrolment_order *order = NEW(struct enrolment_order);
    *order = *form;
    order->name = xstrdup(name);
    order->request = json_deep_copy(request);
    order->answer = json_object();
    db_submit(order->ps->db, (struct scope){ .area = ENROLMENT_TABLE }, ops, order);
}

void enrolment_create(struct peerstream *ps, const json_t *request, cluster_answer_fn *done,
                      void *arg)
{
    static const struct write_ops ops = { prepare_create, on_done };

    submit(&(struct enrolment_order){ .ps = ps, .done = done, .arg = arg },
           json_string_value(json_field(request, "Name")), request, &ops);
}

void enrolment_revoke(struct peerstream *ps, const char *name, cluster_answer_fn *done, void *arg)
{
    static const struct write_ops ops = { prepare_revoke, on_done };

    submit(&(struct enrolment_order){ .ps = ps, .done = done, .arg = arg }, name, NULL, &ops);
}
