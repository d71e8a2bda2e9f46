/* What may be stored as ours, and so sent to a peer. Consul NACKs, or crashes on, the rest. */
#pragma once

#include "base/error.h"
#include "catalog_records.pb-c.h"

#define MOST_META_PAIRS 64

/* A peer's name, or the start of one followed by '*'. */
bool is_peer_pattern(const char *pattern);

MUST_USE bool meta_pair_validate(const Wire__Pair *pair, struct error *err);
MUST_USE bool named_ports_validate(const Wire__Service *service, struct error *err);
MUST_USE bool node_validate(const Wire__Node *node, struct error *err);
MUST_USE bool service_validate(const Wire__Service *service, struct error *err);
MUST_USE bool check_validate(const Wire__Check *check, struct error *err);
MUST_USE bool exports_validate(const Stored__Exports *exports, struct error *err);
