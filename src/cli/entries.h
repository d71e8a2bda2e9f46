/* The entries of a health read: an instance with its node and its checks. */
#pragma once

#include "cli/command.h"

/* The service's own address, or else its node's. */
const char *entry_host(const json_t *entry);
/* "ADDRESS:PORT", for as long as the arena lasts. */
const char *entry_address(struct arena *arena, const json_t *entry);
/* The worst of its checks. */
const char *entry_health(const json_t *entry);

/* The path that reads one service, or all for NULL, of a peer, or our own for NULL. It ends within
 * a query. */
const char *entries_path(struct invocation *cli, const char *service, const char *peer);
/* The same, but our own are never merged with imports. */
const char *exportable_path(struct invocation *cli, const char *service, const char *peer);
