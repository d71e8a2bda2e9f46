/* The tokens from `token create`. Only the hash of a secret is kept. */
#pragma once

#include "auth/auth.h"
#include "auth_records.pb-c.h"
#include "store/restore_rule.h"

extern const struct restore_rule token_restore_rule;

/* Checks the name and the rights, and lowers the patterns' case. */
MUST_USE bool token_validate(Stored__Token *token, struct error *err);

/* For the `prepare` of a write in this scope. The first takes a valid token with its times. */
#define TOKENS_SCOPE ((struct scope){ .area = "tokens" })
MUST_USE bool token_create(const struct auth *auth, struct batch *batch, const Stored__Token *token,
                           const char *secret, struct error *err);
MUST_USE bool token_revoke(const struct auth *auth, struct batch *batch, const char *name,
                           struct error *err);

/* By name, expired ones too. Each holds a Stored__Token. */
MUST_USE struct held_records tokens_hold(const struct auth *auth);
bool token_has_expired(const Stored__Token *token);
/* As the flags that grant them: "--register web,api --node host-1". */
NEVER_NULL char *token_rights_text(struct arena *arena, const Stored__Token *token);
