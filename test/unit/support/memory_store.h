/* A store with no thread and no file. It ends its commits through base/loop.h's timers. */
#pragma once

#include "store/store.h"

/* What outlives a store, so that another can be opened on it. */
struct memory_disk;

NEVER_NULL struct memory_disk *memory_disk_new(void);
void memory_disk_free(struct memory_disk *disk); /* After its stores. Accepts NULL. */

/* While set, each commit that ends fails with ERR_INTERNAL and leaves nothing behind. Set it before
 * db_close() to lose the commit in flight, as a crash would. */
void memory_disk_set_failing(struct memory_disk *disk, bool failing);
/* How long each later commit takes. At first it is 0: until the next turn of the loop. */
void memory_disk_set_delay(struct memory_disk *disk, int64_t delay_ms);
/* How many have succeeded. */
size_t memory_disk_commits(const struct memory_disk *disk);

/* For db_open(). With a NULL disk it has one of its own, which is freed with it. */
NEVER_NULL struct store *memory_store_new(struct memory_disk *disk);
