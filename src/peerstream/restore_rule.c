/* Whether a restore would let in a peer that is shut out now. */
#include "peerstream/restore_rule.h"

#include "peering_records.pb-c.h"
#include "peerstream/credentials.h"
#include "peerstream/peerstream.h"

static bool still_admits(const Stored__Accepting *present, const Stored__Credential *credential)
{
    return credential == NULL || credential_equals(credential, present->active) ||
           credential_equals(credential, present->pending);
}

/* Whether every secret that the snapshot would make valid is valid now. */
static bool has_no_other_secrets(const Stored__Peering *saved, const Stored__Peering *present)
{
    if (saved->dialing != NULL)
        return present->dialing != NULL &&
               streq(saved->dialing->stream_secret, present->dialing->stream_secret);
    if (saved->accepting == NULL || present->accepting == NULL)
        return false;

    struct bytes token = pb_bytes(saved->accepting->establishment_hash);
    return (token.len == 0 ||
            bytes_equal(token, pb_bytes(present->accepting->establishment_hash))) &&
           still_admits(present->accepting, saved->accepting->active) &&
           still_admits(present->accepting, saved->accepting->pending);
}

static bool is_live(const Stored__Peering *peering)
{
    return peering != NULL && peering->life == STORED__PEERING__LIFE__LIFE_LIVE;
}

static const char *name_of(const void *message)
{
    const Stored__Peering *peering = message;

    return peering->life == STORED__PEERING__LIFE__LIFE_DELETED ? NULL : peering->name;
}

static struct restore_verdict judge(const struct restore_case *found)
{
    const Stored__Peering *saved = found->saved, *present = found->present;

    if (!is_live(saved))
        return (struct restore_verdict){ is_live(present) ? RESTORE_REMOVES : RESTORE_KEEPS,
                                         "the peer had ended it when the snapshot was taken" };
    if (found->same_key != NULL && name_of(found->same_key) == NULL)
        return (struct restore_verdict){ RESTORE_REVIVES, "it has been deleted since" };
    if (present == NULL)
        return (struct restore_verdict){ RESTORE_REVIVES,
                                         "it is not here now, and may have been revoked" };
    if (!is_live(present))
        return (struct restore_verdict){ RESTORE_REVIVES, "the peer has ended it since" };
    if (!streq(saved->id, present->id) || !has_no_other_secrets(saved, present))
        return (struct restore_verdict){ RESTORE_REVIVES,
                                         "its secret has been revoked or replaced since" };
    return (struct restore_verdict){ RESTORE_KEEPS, "" };
}

const struct restore_rule peering_restore_rule = {
    .table = "peering",
    .conclude = peerstream_stage_resync,
    .heading = "Peerings",
    .noun = "peering",
    .type = &stored__peering__descriptor,
    .name = name_of,
    .judge = judge,
};
