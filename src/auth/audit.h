/* Who changed what, and when. An entry is a record in the commit of its change. Changes to records
 * that their table describes, and to the exports, get theirs without being asked. */
#pragma once

#include "auth/auth.h"
#include "auth_records.pb-c.h"
#include "store/restore_rule.h"

#define AUDIT_KEPT 10000

extern const struct restore_rule audit_restore_rule;

/* Adds an entry in the present actor's name, for a deed that no record shows. The states may be
 * NULL. */
void audit_note(struct batch *batch, const char *kind, const char *name, const char *before,
                const char *after);

/* The newest `most` entries from that date on, oldest first. Each holds a Stored__AuditEntry. */
MUST_USE struct held_records audit_hold(const struct auth *auth, int64_t since_ms, uint64_t most);
