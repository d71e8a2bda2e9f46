/* What the etcd store's writer (store.c) and its reader (reader.c, download.c) share. */
#pragma once

#include "base/map.h"
#include "store/db.h"
#include "store/etcd/store.h"
#include "store/etcd/upload.h"

/* What reading one more entry of the log costs, as a number of bytes. */
#define LOG_ENTRY_COST (4 * KIB)

/* The checkpoint that counts. All zero on an empty prefix. */
struct root {
    uint64_t index, size;
    int64_t fence;
    int64_t revision; /* That wrote it. */
};

struct etcd_store {
    struct store base;
    struct etcd_store_options options;
    const struct store_listener *listener;
    void *listener_arg;

    uint64_t index;     /* Of what the listener has. Zero before the first load. */
    struct part newest; /* The last part of the entry or checkpoint that led to it. */
    struct root root;
    size_t log_cost; /* Of the entries since the checkpoint. */
    struct map offices;
    bool current, founded;
    struct etcd_reader *reader;

    int64_t fence;
    const struct commit *commit; /* In flight. */
    size_t actions_packed;
    struct upload entry, checkpoint;
    struct held_records unpacked; /* What the checkpoint has yet to hold, */
    struct bytes founding;        /* or all of the first. */
    struct root next_root;        /* Of the last checkpoint begun under this fence. */
    struct etcd_call *confirming, *compacting;
    struct timer *refuse;
};

/* It begins at once. */
NEVER_NULL struct etcd_reader *etcd_reader_new(struct etcd_store *store);
void etcd_reader_free(struct etcd_reader *reader);

/* Whether this part belongs to the commit in flight, which its last part then ends. */
bool writer_recognises(struct etcd_store *store, struct part part);
