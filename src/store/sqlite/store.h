/* A lone gateway's store: one SQLite file, which a helper thread writes. */
#pragma once

#include "store/store.h"

/* Opening it creates the file if there is none. One that is damaged, or in a newer format, is
 * refused and left as it is. */
NEVER_NULL struct store *sqlite_store_new(const char *path);
