#include "cluster/lease.h"

#include "base/log.h"
#include "base/loop.h"

#define RENEW_EVERY_MS 500

static void on_renewed(void *arg, const void *message, const struct error *err)
{
    const Etcd__LeaseReply *reply = message;
    struct lease *lease = arg;

    if (err != NULL) {
        log_throttled(LOG_LEVEL_ERROR, "cannot hold a lease: %s", err->text);
        timer_start(lease->timer, RENEW_EVERY_MS);
        return;
    }
    bool expired = reply->seconds <= 0;
    lease->id = expired ? 0 : reply->id;
    lease->renewed_at = lease->asked_at;
    timer_start(lease->timer, expired ? 0 : lease->asked_at + RENEW_EVERY_MS - clock_now());
    lease->changed(lease->arg);
}

static void renew(void *arg)
{
    Etcd__LeaseGrant grant = ETCD__LEASE_GRANT__INIT;
    Etcd__Lease renewal = ETCD__LEASE__INIT;
    struct lease *lease = arg;

    grant.seconds = LEASE_TIME / SECOND;
    renewal.id = lease->id;
    lease->asked_at = clock_now();
    if (lease->id == 0)
        etcd_send(lease->etcd, &lease->call, ETCD_GRANT, &grant, on_renewed, lease);
    else
        etcd_send(lease->etcd, &lease->call, ETCD_RENEW, &renewal, on_renewed, lease);
}

void lease_init(struct lease *lease, struct etcd *etcd, void (*changed)(void *arg), void *arg)
{
    *lease = (struct lease){ .etcd = etcd, .changed = changed, .arg = arg };
    lease->timer = timer_new(renew, lease);
    renew(lease);
}

void lease_fini(struct lease *lease)
{
    etcd_cancel(&lease->call);
    timer_free(lease->timer);
}

void lease_set_wanted(struct lease *lease, bool wanted)
{
    if (!wanted)
        timer_stop(lease->timer);
    else if (lease->call == NULL && !timer_is_pending(lease->timer))
        renew(lease);
}

static void on_revoked(void *arg, const void *reply UNUSED, const struct error *err UNUSED)
{
    struct lease *lease = arg;

    lease->id = 0;
    lease->changed(lease->arg);
}

void lease_revoke(struct lease *lease)
{
    Etcd__Lease request = ETCD__LEASE__INIT;

    request.id = lease->id;
    timer_stop(lease->timer);
    etcd_cancel(&lease->call);
    if (lease->id != 0)
        etcd_send(lease->etcd, &lease->call, ETCD_REVOKE, &request, on_revoked, lease);
}
