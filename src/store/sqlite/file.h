/* The SQLite file of a lone gateway. Everything here blocks, and is for one thread at a time. */
#pragma once

#include "store/store.h"

struct database;

/* Creates the file if there is none, checks it, and passes all its records to the listener's
 * `received`. Nothing is written to a file that is refused. */
MUST_USE struct database *database_open(const char *path, const struct store_listener *listener,
                                        void *arg, struct error *err);
/* It is on disk when this returns true. After a failure the next commit is tried afresh. */
MUST_USE bool database_commit(struct database *database, const struct commit *commit,
                              struct error *err);
void database_close(struct database *database); /* Accepts NULL. */
