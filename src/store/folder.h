/* The data folder, which one process uses at a time. */
#pragma once

#include "base/error.h"

struct data_folder;

/* Creates it if need be, makes it private to its owner, and locks it until it is closed. */
MUST_USE struct data_folder *data_folder_open(const char *path, struct error *err);
void data_folder_close(struct data_folder *folder); /* After its store is freed. Accepts NULL. */

/* The files in it, borrowed. The first exists once the gateway has run alone, the second once it
 * is a member of a cluster. */
const char *data_folder_records_path(const struct data_folder *folder);
const char *data_folder_member_path(const struct data_folder *folder);

/* The store of a lone gateway, not yet open. A member's folder is refused: its records are in etcd,
 * and any that it still holds are out of date. */
MUST_USE struct store *data_folder_store(const struct data_folder *folder, struct error *err);

/* The name of its node, for the caller to free: `wanted`, which is remembered; or if that is NULL,
 * the one remembered; or at first start, the host's name. */
MUST_USE char *data_folder_node(struct data_folder *folder, const char *wanted, struct error *err);

/* After the above: the name that it had before it was last given another, until that is forgotten.
 * Borrowed, or NULL. */
const char *data_folder_former_node(const struct data_folder *folder);
void data_folder_forget_former_node(struct data_folder *folder);

/* The name of a lone gateway's datacenter, for the caller to free: `wanted`; or if that is NULL,
 * the one that was last kept; or "dc1". Keep it only once the start has worked, so that a refused
 * name is forgotten. */
MUST_USE char *data_folder_datacenter(const struct data_folder *folder, const char *wanted,
                                      struct error *err);
MUST_USE bool data_folder_keep_datacenter(const struct data_folder *folder, const char *name,
                                          struct error *err);
