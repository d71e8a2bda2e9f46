/* The parts that several definitions share. For this folder only. */
#pragma once

#include "config/definitions.h"

/* Accepted in every definition, so that what was read from an API can be written back. */
#define COMMON_KEYS "Namespace", "Partition", "CreateIndex", "ModifyIndex"

/* Refuses any namespace or partition but the default one. */
MUST_USE bool read_tenancy(struct reader *reader, const json_t *object);

/* A name or an ID, under `key` or else under `alias`, which may be NULL. It may be absent. */
MUST_USE bool read_name(struct reader *reader, const json_t *object, const char *key,
                        const char *alias, char **name);
MUST_USE bool read_meta(struct reader *reader, const json_t *object, const char *key,
                        Wire__Pair ***pairs, size_t *count);
MUST_USE bool read_locality(struct reader *reader, const json_t *object, Wire__Locality **locality);
MUST_USE bool read_status(struct reader *reader, const json_t *object, char **status);

/* A service, less its checks. */
MUST_USE bool read_service(struct reader *reader, const json_t *object, Wire__Service **service);

/* Whether the value is absent, or is what a client sends for a field that it did not set. */
bool is_unset(const json_t *value);

/* What `check` and `checks` hold, less the blocks in which nothing is set. */
MUST_USE bool read_check_blocks(struct reader *reader, const json_t *object, struct blocks *blocks);
/* A check's "Definition" as JSON text, which is only stored and shown. It may be absent. */
MUST_USE bool read_monitor_definition(struct reader *reader, const json_t *object, char **text);
/* With an empty Wire__Check. */
NEVER_NULL Stored__Check *new_check(struct reader *reader);
/* checks[i] was read from blocks->items[i]. */
MUST_USE bool check_ids_differ(struct reader *reader, const struct blocks *blocks,
                               Stored__Check *const *checks);
