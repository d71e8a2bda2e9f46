#include "auth/internal.h"

#include <openssl/crypto.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/loop.h"
#include "base/text.h"

#define TOKEN_TABLE "token"
#define REVOKED_TABLE DB_MEMBERSHIP_PREFIX "revoked-token"

enum {
    MOST_TOKENS = 20000,
};

struct known_token {
    const struct record *record;
    const Stored__Token *token;
    struct token_watch *watches;
};

struct token_watch {
    struct auth *auth;
    struct actor *actor;
    struct known_token *known; /* NULL once its record has gone. */
    struct timer *timer;
    void (*ended)(void *arg, const struct error *why);
    void *arg;
    struct token_watch *prev, *next;
};

/* Half of the hash finds a token, and then all of it is compared in constant time. */
static char *key_of_hash(struct bytes hash)
{
    return base64_encode(bytes_of(hash.data, hash.len / 2), false);
}

static void count_node(struct auth *auth, const char *node, int change)
{
    char *key = text_lower(xstrdup(node));
    int *count = map_get(&auth->nodes, key);

    if (count == NULL)
        map_put(&auth->nodes, key, count = NEW(int));
    *count += change;
    if (*count == 0)
        free(map_remove(&auth->nodes, key));
    free(key);
}

bool auth_names_node(const struct auth *auth, const char *node)
{
    char *key = text_lower(xstrdup(node));
    bool named = map_get(&auth->nodes, key) != NULL;

    free(key);
    return named;
}

static void forget(struct auth *auth, const Stored__Token *token)
{
    struct known_token *known = map_remove(&auth->tokens, token->name);
    char *key = key_of_hash(pb_bytes(token->secret_hash));
    struct token_watch *watch;

    map_remove(&auth->tokens_by_hash, key);
    count_node(auth, token->node, -1);
    DL_FOREACH(known ? known->watches : NULL, watch) {
        watch->known = NULL;
        timer_defer(watch->timer);
    }
    free(known);
    free(key);
}

static void learn(struct auth *auth, const struct record *record)
{
    const Stored__Token *token = record->message;
    struct known_token *known = NEW(struct known_token);
    char *key = key_of_hash(pb_bytes(token->secret_hash));

    *known = (struct known_token){ .record = record, .token = token };
    map_put(&auth->tokens, token->name, known);
    map_put(&auth->tokens_by_hash, key, known);
    count_node(auth, token->node, 1);
    free(key);
}

static void on_changed(void *auth, const struct record *old, const struct record *now)
{
    if (old != NULL)
        forget(auth, old->message);
    if (now != NULL)
        learn(auth, now);
}

static void on_settled(void *auth)
{
    ((struct auth *)auth)->is_loaded = true;
}

static struct description describe(struct arena *arena, const void *message)
{
    const Stored__Token *token = message;
    const char *rights = token_rights_text(arena, token);

    return (struct description){
        .kind = "token",
        .name = token->name,
        .state = token->expires_at_ms == 0 ? rights
                                           : arena_printf(arena, "%s, until %s", rights,
                                                          date_text(token->expires_at_ms).text),
    };
}

void tokens_init(struct auth *auth)
{
    static const struct table table = {
        .name = TOKEN_TABLE,
        .type = &stored__token__descriptor,
        .changed = on_changed,
        .settled = on_settled,
        .describe = describe,
    };

    db_add_table(auth->db, &table, auth);
}

void tokens_fini(struct auth *auth)
{
    map_fini(&auth->tokens, free);
    map_fini(&auth->tokens_by_hash, NULL);
    map_fini(&auth->nodes, free);
}

bool token_has_expired(const Stored__Token *token)
{
    return token->expires_at_ms != 0 && clock_wall() >= token->expires_at_ms;
}

/* Accepts NULL. */
static const Stored__Token *unless_revoked(const struct auth *auth, const struct known_token *known)
{
    char *key = known ? DB_KEY(REVOKED_TABLE, known->token->id) : NULL;
    bool stands = known != NULL && db_get(auth->db, key) == NULL;

    free(key);
    return stands ? known->token : NULL;
}

static const Stored__Token *unless_expired(const Stored__Token *token, struct error *err)
{
    if (!token_has_expired(token))
        return token;
    error_set(err, ERR_DENIED, "the token %s expired at %s; ask an admin for a new one",
              token->name, date_text(token->expires_at_ms).text);
    return NULL;
}

const Stored__Token *token_of_secret(const struct auth *auth, const char *secret, struct error *err)
{
    uint8_t hash[SHA256_SIZE];

    sha256(text_trim(bytes_of_string(secret)), hash);

    char *key = key_of_hash(bytes_of(hash, sizeof(hash)));
    const Stored__Token *token = unless_revoked(auth, map_get(&auth->tokens_by_hash, key));
    free(key);
    if (token != NULL && token->secret_hash.len == sizeof(hash) &&
        CRYPTO_memcmp(token->secret_hash.data, hash, sizeof(hash)) == 0)
        return unless_expired(token, err);
    error_set(err, ERR_NOT_FOUND,
              "the token is wrong, or was revoked; use one from `peerstream token create`, or the "
              "one in the gateway's --admin-token-file or --read-token-file");
    return NULL;
}

const Stored__Token *token_of_actor(const struct auth *auth, const struct actor *actor,
                                    struct error *err)
{
    const Stored__Token *token = unless_revoked(auth, map_get(&auth->tokens, actor->name));

    if (token != NULL && streq(token->id, actor->token_id))
        return unless_expired(token, err);
    error_set(err, ERR_DENIED, "the token %s was revoked; ask an admin for a new one", actor->name);
    return NULL;
}

struct held_records tokens_hold(const struct auth *auth)
{
    void **sorted = map_sorted(&auth->tokens);
    struct held_records held = { .records = xcalloc(map_count(&auth->tokens) + 1,
                                                    sizeof(struct record *)) };

    for (size_t i = 0; sorted[i] != NULL; i++) {
        const struct known_token *known = sorted[i];

        if (unless_revoked(auth, known) != NULL)
            held.records[held.count++] = record_hold(known->record);
    }
    free(sorted);
    return held;
}

static void look_again(void *arg)
{
    struct token_watch *watch = arg;
    struct error why;
    const Stored__Token *token = token_of_actor(watch->auth, watch->actor, &why);

    if (token == NULL) {
        watch->ended(watch->arg, &why);
        return;
    }
    if (watch->known == NULL) {
        watch->known = map_get(&watch->auth->tokens, token->name);
        DL_APPEND(watch->known->watches, watch);
    }
    if (token->expires_at_ms != 0)
        timer_start(watch->timer, token->expires_at_ms - clock_wall());
}

struct token_watch *token_watch_new(struct auth *auth, const struct actor *actor,
                                    void (*ended)(void *arg, const struct error *why), void *arg)
{
    if (actor == NULL || actor->token_id == NULL)
        return NULL;

    struct token_watch *watch = NEW(struct token_watch);
    *watch = (struct token_watch){
        .auth = auth,
        .actor = actor_hold((struct actor *)actor),
        .timer = timer_new(look_again, watch),
        .ended = ended,
        .arg = arg,
    };
    timer_defer(watch->timer);
    return watch;
}

void token_watch_free(struct token_watch *watch)
{
    if (watch == NULL)
        return;
    if (watch->known != NULL)
        DL_DELETE(watch->known->watches, watch);
    timer_free(watch->timer);
    actor_release(watch->actor);
    free(watch);
}

bool token_create(const struct auth *auth, struct batch *batch, const Stored__Token *token,
                  const char *secret, struct error *err)
{
    const Stored__Token *present = unless_revoked(auth, map_get(&auth->tokens, token->name));
    Stored__Token stored = *token;
    uint8_t hash[SHA256_SIZE];
    char id[UUID_SIZE];

    if (!auth->files->has_admin)
        return failure(err, ERR_CONFLICT,
                       "this gateway has no --admin-token-file, so a token would limit nobody; "
                       "restart it with one");
    if (present != NULL && !token_has_expired(present))
        return failure(err, ERR_CONFLICT,
                       "there is a token named %s; revoke it first, or choose another name",
                       token->name);
    if (present == NULL && map_count(&auth->tokens) >= MOST_TOKENS)
        return failure(err, ERR_LIMIT, "there are %d tokens, which is the limit; revoke some",
                       MOST_TOKENS);
    sha256(bytes_of_string(secret), hash);
    uuid_random(id);
    stored.id = id;
    stored.secret_hash = pb_binary(bytes_of(hash, sizeof(hash)));
    batch_put(batch, DB_KEY(TOKEN_TABLE, stored.name), &stored);
    return true;
}

bool token_revoke(const struct auth *auth, struct batch *batch, const char *name, struct error *err)
{
    const Stored__Token *token = unless_revoked(auth, map_get(&auth->tokens, name));
    Stored__RevokedToken revoked = STORED__REVOKED_TOKEN__INIT;

    if (token == NULL)
        return failure(err, ERR_NOT_FOUND,
                       "there is no token named %.80s; see `peerstream token list`", name);
    revoked.at_ms = clock_wall();
    batch_remove(batch, DB_KEY(TOKEN_TABLE, name));
    if (!token_has_expired(token))
        batch_put(batch, DB_KEY(REVOKED_TABLE, token->id), &revoked);
    return true;
}

static const char *name_of(const void *token)
{
    return ((const Stored__Token *)token)->name;
}

static struct restore_verdict judge_restore(const struct restore_case *found)
{
    const Stored__Token *saved = found->saved, *present = found->present;

    if (token_has_expired(saved))
        return (struct restore_verdict){ RESTORE_REMOVES, "the one in the snapshot has expired" };

    char *key = DB_KEY(REVOKED_TABLE, saved->id);
    bool is_revoked = db_get(found->db, key) != NULL;
    free(key);
    if (is_revoked)
        return (struct restore_verdict){ RESTORE_REVIVES, "it has been revoked since" };
    if (present == NULL || !streq(present->id, saved->id))
        return (struct restore_verdict){ RESTORE_REVIVES,
                                         "it is not here now, and may have been revoked" };
    return (struct restore_verdict){ RESTORE_KEEPS, "" };
}

static void lift_revocation(struct batch *batch, const void *saved)
{
    batch_remove(batch, DB_KEY(REVOKED_TABLE, ((const Stored__Token *)saved)->id));
}

const struct restore_rule token_restore_rule = {
    .table = TOKEN_TABLE,
    .heading = "Tokens",
    .noun = "token",
    .type = &stored__token__descriptor,
    .name = name_of,
    .judge = judge_restore,
    .restored = lift_revocation,
};
