/* What the files of this folder share. */
#pragma once

#include "auth/tokens.h"
#include "base/map.h"
#include "store/review.h"

struct auth {
    struct db *db;
    const struct catalog *catalog;
    const struct access *files;
    bool (*is_gateway)(void *arg, const char *node);
    void *gateway_arg;

    bool is_loaded;
    struct map tokens, tokens_by_hash; /* Each a struct known_token. The first is by name. */
    struct map nodes;                  /* How many tokens name each, by its name in lower case. */
    struct buffer trail;               /* Pointers to the audit trail's records, by key. */
};

/* tokens.c */
void tokens_init(struct auth *auth);
void tokens_fini(struct auth *auth);
/* Both give a token that holds now. The first fails with ERR_NOT_FOUND if none has that secret. */
const Stored__Token *token_of_secret(const struct auth *auth, const char *secret,
                                     struct error *err);
const Stored__Token *token_of_actor(const struct auth *auth, const struct actor *actor,
                                    struct error *err);

/* rights.c: whether a limited token, which is the present actor's, may make this change. */
MUST_USE bool rights_allow(const struct auth *auth, const Stored__Token *token,
                           const struct reviewed_change *change, struct arena *arena,
                           struct error *err);

/* audit.c */
void audit_init(struct auth *auth);
void audit_trim(const struct auth *auth, struct batch *batch);
void audit_change(struct batch *batch, const struct reviewed_change *change);

/* Whether the change is to a table of that type. */
static inline bool change_is_of(const struct reviewed_change *change,
                                const ProtobufCMessageDescriptor *type)
{
    return change->table != NULL && change->table->type == type;
}

static inline const void *message_or_null(const struct record *record)
{
    return record ? record_message(record) : NULL;
}
