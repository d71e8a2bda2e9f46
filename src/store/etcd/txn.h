/* Builds one etcd transaction. Names are those of layout.h, and are copied. */
#pragma once

#include "store/etcd/client.h"

enum {
    TXN_MOST_STEPS = 4
};

struct txn {
    struct etcd *etcd;
    struct arena arena;
    Etcd__Txn request;
    Etcd__Condition *conditions[TXN_MOST_STEPS];
    Etcd__Operation *then[TXN_MOST_STEPS], *otherwise;
};

void txn_init(struct txn *txn, struct etcd *etcd);

/* A revision of zero means that the key is absent. */
void txn_if_created_at(struct txn *txn, const char *name, int64_t revision);
void txn_if_modified_at(struct txn *txn, const char *name, int64_t revision);

/* The value is copied. A lease of zero means none. */
void txn_put(struct txn *txn, const char *name, struct bytes value, int64_t lease);
/* Deletes one key, or unless `end` is NULL, those from `name` up to it. */
void txn_delete(struct txn *txn, const char *name, const char *end);

/* If a condition fails, txn_found() will tell whether this key exists. */
void txn_else_look_for(struct txn *txn, const char *name);
bool txn_found(const Etcd__TxnReply *reply);

/* As etcd_send(). Frees what the transaction holds. */
void txn_send(struct txn *txn, struct etcd_call **slot, etcd_reply_fn *done, void *arg);
