#include "store/etcd/upload.h"

/* Well under etcd's 1.5 MiB, so that a part delays no lease and a page of them is small. */
#define PART_SIZE (256 * KIB)

static void send_part(struct upload *upload);

static void on_reply(void *arg, const void *message, const struct error *err)
{
    static const struct error fenced = { ERR_UNAVAILABLE, "another member has taken the lead" };
    const Etcd__TxnReply *reply = message;
    struct upload *upload = arg;

    /* If the part is there although the fence is gone, an attempt whose answer was lost wrote it.
     */
    if (err == NULL && !reply->succeeded && !txn_found(reply))
        err = &fenced;
    if (err != NULL || upload->part.last) {
        upload_stop(upload);
        upload->done(upload->arg, err);
        return;
    }
    upload->part.number++;
    send_part(upload);
}

static struct bytes next_part(struct upload *upload)
{
    struct buffer *packed = &upload->packed;

    if (!upload->is_all_packed && upload->sent > 0 && packed->len - upload->sent <= PART_SIZE) {
        packed->len -= upload->sent;
        memmove(packed->data, packed->data + upload->sent, packed->len);
        upload->sent = 0;
    }
    while (!upload->is_all_packed && packed->len - upload->sent <= PART_SIZE)
        upload->is_all_packed = !upload->pack_some(upload->arg, packed);

    struct bytes part =
        bytes_of(packed->data + upload->sent, MIN(packed->len - upload->sent, PART_SIZE));
    upload->sent += part.len;
    upload->size += part.len;
    upload->part.last = upload->sent == packed->len;
    return part;
}

static void send_part(struct upload *upload)
{
    struct bytes plain = next_part(upload);
    const struct part_name name = part_name(upload->folder, upload->part);
    struct buffer sealed = { 0 };
    struct txn txn;

    seal(upload->key, name.text, plain, &sealed);
    txn_init(&txn, upload->etcd);
    txn_if_created_at(&txn, LEADER_KEY, upload->part.fence);
    txn_put(&txn, name.text, buffer_bytes(&sealed), 0);
    if (upload->part.last && upload->conclude != NULL)
        upload->conclude(upload->arg, &txn);
    txn_else_look_for(&txn, name.text);
    txn_send(&txn, &upload->call, on_reply, upload);
    buffer_fini(&sealed);
}

void upload_start(struct upload *upload, uint64_t index, int64_t fence)
{
    upload->part = (struct part){ .index = index, .fence = fence };
    upload->sent = upload->size = 0;
    upload->is_all_packed = false;
    send_part(upload);
}

bool upload_is_running(const struct upload *upload)
{
    return upload->call != NULL;
}

void upload_stop(struct upload *upload)
{
    etcd_cancel(&upload->call);
    buffer_fini(&upload->packed);
}
