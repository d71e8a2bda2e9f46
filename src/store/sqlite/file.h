/* The SQLite file of a lone gateway. Everything here blocks, and is for one thread at a time. */
#pragma once

#include "store/store.h"

struct sqlite_file;

/* Creates the file if there is none, checks it, and passes all its records to the listener's
 * `received`. Nothing is written to a file that is refused. */
MUST_USE struct sqlite_file *sqlite_file_open(const char *path,
                                              const struct store_listener *listener, void *arg,
                                              struct error *err);
/* As above, for a file that exists and is only read. */
MUST_USE bool sqlite_file_read(const char *path, const struct store_listener *listener, void *arg,
                               struct error *err);
/* It is on disk when this returns true. After a failure the next commit is tried afresh. */
MUST_USE bool sqlite_file_commit(struct sqlite_file *file, const struct commit *commit,
                                 struct error *err);
void sqlite_file_close(struct sqlite_file *file); /* Accepts NULL. */
