#include "auth/internal.h"

#include "base/log.h"
#include "catalog_records.pb-c.h"

/* The log would take no more of them. */
#define MOST_REMARKS (4 * KIB)

static const char *at(const char *address)
{
    return is_empty(address) ? "" : " at ";
}

static bool log_refusal(const char *address, const struct error *err)
{
    log_throttled(LOG_LEVEL_INFO, "refused a call%s%s: %s", is_empty(address) ? "" : " from ",
                  address, err->text);
    return false;
}

static struct actor *actor_of_token(const Stored__Token *token, const char *address)
{
    struct actor *actor = actor_new(token->name, address);

    actor->token_id = xstrdup(token->id);
    actor->is_limited = !token->admin;
    if (!is_empty(token->node)) {
        actor->node = xstrdup(token->node);
        actor->node_address =
            xstrdup(is_empty(token->node_address) ? address : token->node_address);
    }
    return actor;
}

static struct actor *admit_stored(const struct auth *auth, const Stored__Token *token,
                                  enum access_level needed, const char *address, struct error *err)
{
    if (!db_is_current(auth->db))
        error_set(err, ERR_UNAVAILABLE,
                  "this member is cut off from its cluster, so it cannot know whether the token "
                  "still holds; ask another member, or use the gateway's token files");
    else if (needed == ACCESS_ADMIN && !token->admin)
        error_set(err, ERR_DENIED, "the token %s may not do this: it needs the right --admin",
                  token->name);
    else
        return actor_of_token(token, address);
    return NULL;
}

static struct actor *identify(const struct auth *auth, enum access_level needed, const char *secret,
                              const char *address, struct error *err)
{
    enum access_level level = access_level_of(auth->files, secret);

    if (level == ACCESS_ADMIN || (level == ACCESS_READ && needed <= ACCESS_READ))
        return actor_new(level == ACCESS_ADMIN ? ACTOR_ADMIN : ACTOR_READER, address);
    if (level == ACCESS_READ) {
        error_set(err, ERR_DENIED, "the token is read-only; this needs the admin token");
        return NULL;
    }
    /* A token's limits hold even on a member that needs none. */
    const Stored__Token *token = token_of_secret(auth, secret, err);
    if (token != NULL)
        return admit_stored(auth, token, needed, address, err);
    if (err->kind != ERR_NOT_FOUND)
        return NULL;
    if (!access_needs_token(auth->files))
        return actor_new(ACTOR_ANONYMOUS, address);
    err->kind = ERR_DENIED;
    if (!auth->is_loaded)
        error_set(err, ERR_UNAVAILABLE,
                  "the gateway has not loaded its records yet, and so knows only its token files; "
                  "try again, or see its log");
    return NULL;
}

struct actor *auth_admit(struct auth *auth, enum access_level needed,
                         const struct presented *presented, struct error *err)
{
    const char *secret = access_token_of(presented->token, presented->authorization);
    const char *address = presented->address ? presented->address : "";
    struct actor *actor = NULL;

    if (needed == ACCESS_NONE || (secret == NULL && !access_needs_token(auth->files)))
        return actor_new(ACTOR_ANONYMOUS, address);
    if (secret != NULL)
        actor = identify(auth, needed, secret, address, err);
    else
        error_set(err, ERR_DENIED,
                  "this gateway needs a token; pass --token-file, or send it as X-Consul-Token or "
                  "as a Bearer token");
    if (actor == NULL && err->kind == ERR_DENIED)
        log_refusal(address, err);
    return actor;
}

/* The token may have ended while the write waited for its turn. */
static bool begin_review(void *arg, struct batch *batch, struct error *err)
{
    const struct actor *actor = actor_present();

    if (actor != NULL && actor->token_id != NULL && token_of_actor(arg, actor, err) == NULL)
        return log_refusal(actor->address, err);
    if (batch_count(batch) > 0)
        audit_trim(arg, batch);
    return true;
}

static void remark_on_instance(const struct reviewed_change *change, struct buffer *remarks)
{
    const Stored__Instance *instance = record_message(change->now ? change->now : change->old);

    buffer_printf(remarks, "%s the instance %.80s of %.80s on %.80s",
                  change->now ? "registered" : "removed", instance->service->id,
                  instance->service->name, instance->node);
    buffer_append(remarks, "", 1);
}

static bool review_change(void *arg, struct batch *batch, const struct reviewed_change *change,
                          struct buffer *remarks, struct error *err)
{
    const struct actor *actor = actor_present();

    if (actor != NULL && actor->is_limited) {
        const Stored__Token *token = token_of_actor(arg, actor, err);

        if (token == NULL || !rights_allow(arg, token, change, batch_arena(batch), err))
            return log_refusal(actor->address, err);
        if (change->old && change->now && bytes_equal(change->old->value, change->now->value))
            return true;
    }
    audit_change(batch, change);
    if (change_is_of(change, &stored__instance__descriptor) && remarks->len < MOST_REMARKS)
        remark_on_instance(change, remarks);
    return true;
}

/* Each remark ends with a NUL, and an empty one ends them all. */
static void log_remarks(void *arg UNUSED, const char *remarks)
{
    const struct actor *actor = actor_present();

    for (; *remarks != '\0'; remarks += strlen(remarks) + 1)
        log_throttled(LOG_LEVEL_INFO, "%s%s%s %s", actor ? actor->name : "the gateway",
                      at(actor ? actor->address : NULL), actor ? actor->address : "", remarks);
}

struct auth *auth_new(struct db *db, const struct catalog *catalog, const struct access *files)
{
    static const struct db_reviewer reviewer = { begin_review, review_change, log_remarks };
    struct auth *auth = NEW(struct auth);

    *auth = (struct auth){ .db = db, .catalog = catalog, .files = files };
    tokens_init(auth);
    audit_init(auth);
    db_set_reviewer(db, &reviewer, auth);
    return auth;
}

void auth_reserve_nodes(struct auth *auth, bool (*is_gateway)(void *arg, const char *node),
                        void *arg)
{
    auth->is_gateway = is_gateway;
    auth->gateway_arg = arg;
}

void auth_free(struct auth *auth)
{
    if (auth == NULL)
        return;
    tokens_fini(auth);
    buffer_fini(&auth->trail);
    free(auth);
}
