/* Writes one commit or checkpoint to etcd: sealed, part by part, and each part fenced. */
#pragma once

#include "store/etcd/layout.h"
#include "store/etcd/seal.h"
#include "store/etcd/txn.h"

struct upload {
    /* Set once by its owner. */
    struct etcd *etcd;
    const struct seal_key *key;
    const char *folder;
    /* Appends a little more of the packed commit, and returns whether still more is to come. */
    bool (*pack_some)(void *arg, struct buffer *out);
    /* Adds to the transaction that writes the last part. May be NULL. */
    void (*conclude)(void *arg, struct txn *txn);
    /* After an error it may still turn out to have been written. */
    void (*done)(void *arg, const struct error *err);
    void *arg;

    struct buffer packed;
    size_t sent; /* Of `packed`. */
    bool is_all_packed;
    size_t size;      /* Of the parts so far. */
    struct part part; /* The one in flight. */
    struct etcd_call *call;
};

void upload_start(struct upload *upload, uint64_t index, int64_t fence);
bool upload_is_running(const struct upload *upload);
/* `done` is not called. */
void upload_stop(struct upload *upload);
