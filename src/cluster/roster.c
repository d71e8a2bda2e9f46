#include "cluster/roster.h"

#include <strings.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/id.h"

#define MEMBERS DB_MEMBERSHIP_PREFIX "member"
#define REMOVED DB_MEMBERSHIP_PREFIX "removed"
#define INVITATIONS DB_MEMBERSHIP_PREFIX "invitation"

enum {
    MOST_INVITATIONS = 1000
};

static void track_member(struct roster *roster, struct map *members, const struct record *old,
                         const struct record *now)
{
    const Stored__Member *member = (now ? now : old)->message;

    if (now != NULL)
        map_put(members, member->id, (void *)member);
    else
        map_remove(members, member->id);
    roster->changed(roster->arg);
}

static void member_changed(void *arg, const struct record *old, const struct record *now)
{
    track_member(arg, &((struct roster *)arg)->members, old, now);
}

static void removed_changed(void *arg, const struct record *old, const struct record *now)
{
    track_member(arg, &((struct roster *)arg)->removed, old, now);
}

static void invitation_changed(void *arg, const struct record *old, const struct record *now)
{
    struct roster *roster = arg;

    if (now != NULL)
        map_put(&roster->invitations, now->key, (void *)now);
    else
        map_remove(&roster->invitations, old->key);
}

static struct description describe_member(struct arena *arena, const void *message)
{
    const Stored__Member *member = message;

    return (struct description){ "member", member->node,
                                 arena_printf(arena, "at %s, ID %s", member->address, member->id) };
}

static struct description describe_invitation(struct arena *arena, const void *message)
{
    const Stored__Invitation *invitation = message;

    return (struct description){
        "join token",
        "",
        is_empty(invitation->member_id)
            ? arena_printf(arena, "unused, until %s", date_text(invitation->expires_at_ms).text)
            : arena_printf(arena, "used by ID %s", invitation->member_id),
    };
}

void roster_init(struct roster *roster, struct db *db, void (*changed)(void *arg), void *arg)
{
    static const struct table tables[] = {
        { .name = MEMBERS,
          .type = &stored__member__descriptor,
          .changed = member_changed,
          .describe = describe_member },
        { .name = REMOVED, .type = &stored__member__descriptor, .changed = removed_changed },
        { .name = INVITATIONS,
          .type = &stored__invitation__descriptor,
          .changed = invitation_changed,
          .describe = describe_invitation },
    };

    *roster = (struct roster){ .changed = changed, .arg = arg };
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        db_add_table(db, &tables[i], roster);
}

void roster_fini(struct roster *roster)
{
    map_fini(&roster->members, NULL);
    map_fini(&roster->removed, NULL);
    map_fini(&roster->invitations, NULL);
}

const Stored__Member *roster_member(const struct roster *roster, const char *id, struct error *err)
{
    const Stored__Member *member = map_get(&roster->members, id);

    if (member == NULL)
        error_set(err, ERR_DENIED, "the member %s %s", id,
                  map_get(&roster->removed, id) ? "was removed" : "is unknown here");
    return member;
}

const Stored__Member *roster_find_node(const struct roster *roster, const char *node)
{
    const Stored__Member *member;

    MAP_FOREACH(&roster->members, member) {
        if (streq(member->node, node))
            return member;
    }
    return NULL;
}

static char *invitation_key(const char *secret)
{
    char hash[UUID_SIZE];

    uuid_derive(hash, "invitation", secret);
    return DB_KEY(INVITATIONS, hash);
}

const Stored__Invitation *roster_find_invitation(const struct roster *roster, const char *secret)
{
    char *key = invitation_key(secret);
    const struct record *record = map_get(&roster->invitations, key);

    free(key);
    return record ? record->message : NULL;
}

static bool has_expired(const Stored__Invitation *invitation)
{
    return clock_wall() >= invitation->expires_at_ms;
}

bool roster_expects(const struct roster *roster, const char *secret)
{
    const Stored__Invitation *invitation = roster_find_invitation(roster, secret);

    return invitation != NULL && !has_expired(invitation) && is_empty(invitation->member_id);
}

bool roster_invite(const struct roster *roster, struct batch *batch, const char *secret,
                   int64_t expires_at_ms, struct error *err)
{
    Stored__Invitation invitation = STORED__INVITATION__INIT;
    const struct record *record;

    MAP_FOREACH(&roster->invitations, record) {
        if (has_expired(record->message))
            batch_remove(batch, xstrdup(record->key));
    }
    if (map_count(&roster->invitations) - batch_count(batch) >= MOST_INVITATIONS)
        return failure(err, ERR_LIMIT, "%d join tokens have yet to expire; wait until some have",
                       MOST_INVITATIONS);
    invitation.expires_at_ms = expires_at_ms;
    batch_put(batch, invitation_key(secret), &invitation);
    return true;
}

bool roster_update(const struct roster *roster, struct batch *batch, const Stored__Member *member,
                   struct error *err)
{
    if (map_get(&roster->removed, member->id) != NULL)
        return failure(err, ERR_DENIED, "%s was removed from the cluster", member->node);
    batch_put(batch, DB_KEY(MEMBERS, member->id), member);
    return true;
}

static bool is_distinct(const struct roster *roster, const Stored__Member *joiner,
                        struct error *err)
{
    const Stored__Member *member;

    MAP_FOREACH(&roster->members, member) {
        if (strcasecmp(member->node, joiner->node) == 0)
            return failure(err, ERR_CONFLICT,
                           "the cluster has a member named %s; choose another --node, or first run "
                           "`peerstream cluster remove %s`",
                           member->node, member->node);
        if (streq(member->address, joiner->address))
            return failure(err, ERR_CONFLICT,
                           "the member %s has the address %s; choose another --advertise, or first "
                           "run `peerstream cluster remove %s`",
                           member->node, member->address, member->node);
    }
    return true;
}

bool roster_admit(const struct roster *roster, struct batch *batch, const char *secret,
                  const char *attempt, const Stored__Member *member, struct error *err)
{
    const Stored__Invitation *invitation = roster_find_invitation(roster, secret);

    if (invitation == NULL || has_expired(invitation))
        return failure(err, ERR_DENIED,
                       "the join token has expired, or is not this cluster's; get a new one from "
                       "`peerstream cluster join-token`");
    if (!is_empty(invitation->member_id))
        return streq(invitation->attempt, attempt) ||
               failure(err, ERR_DENIED,
                       "the join token has been used; get a new one from `peerstream cluster "
                       "join-token`");
    if (!is_distinct(roster, member, err))
        return false;

    Stored__Invitation spent = *invitation;
    spent.member_id = member->id;
    spent.attempt = (char *)attempt;
    batch_put(batch, invitation_key(secret), &spent);
    return roster_update(roster, batch, member, err);
}

void roster_remove(struct batch *batch, const Stored__Member *member)
{
    batch_remove(batch, DB_KEY(MEMBERS, member->id));
    batch_put(batch, DB_KEY(REMOVED, member->id), member);
}
