/* Calls to etcd, over one connection that moves on to the next endpoint when it fails. */
#pragma once

#include "base/pb.h"
#include "etcd.pb-c.h"
#include "store/etcd_options.h"

struct etcd;
struct etcd_call;

/* The endpoints and the prefix are required. The options are copied. */
MUST_USE struct etcd *etcd_new(const struct etcd_options *options, struct error *err);
void etcd_free(struct etcd *etcd); /* Once no call is out. Accepts NULL. */

/* Rereads the certificate files, for the next connection. */
MUST_USE bool etcd_reload(struct etcd *etcd, struct error *err);

/* While etcd refuses for lack of space: that cause, with its cure. Otherwise NULL. */
const struct error *etcd_space_alarm(const struct etcd *etcd);

const char *etcd_prefix(const struct etcd *etcd);
/* The key in etcd for one of the names in layout.h, and the other way round. Both are in `arena`.
 */
ProtobufCBinaryData etcd_key(const struct etcd *etcd, struct arena *arena, const char *name);
NEVER_NULL char *etcd_name(const struct etcd *etcd, struct arena *arena, ProtobufCBinaryData key);

enum etcd_method {
    ETCD_GET,     /* Range -> RangeReply, for one small key. */
    ETCD_SCAN,    /* Range -> RangeReply */
    ETCD_TXN,     /* Txn -> TxnReply */
    ETCD_COMPACT, /* Compact -> EmptyReply, or ERR_CONFLICT if another has gone further. */
    ETCD_GRANT,   /* LeaseGrant -> LeaseReply */
    ETCD_RENEW,   /* Lease -> LeaseReply */
    ETCD_REVOKE,  /* Lease -> EmptyReply */
    ETCD_WATCH,   /* Watch -> any number of WatchReply, and then an error. One at a time. */
};

/* One of `reply` and `err` is set, and is borrowed for the call. */
typedef void etcd_reply_fn(void *arg, const void *reply, const struct error *err);

/* Sends the request again, to one endpoint after another, until etcd answers or refuses it. So it
 * may take effect more than once, even after it was cancelled. A watch is sent only once.
 *
 * *slot holds the call until just before its last callback, and is NULL otherwise. */
void etcd_send(struct etcd *etcd, struct etcd_call **slot, enum etcd_method method,
               const void *request, etcd_reply_fn *done, void *arg);
void etcd_cancel(struct etcd_call **slot); /* Accepts an empty slot. */
