/* What a cluster keeps in etcd. Each name below is the key PREFIX/.NAME.
 *
 *   checkpoint/INDEX/FENCE/PART  every record as it stood at INDEX
 *   live/log/INDEX/FENCE/PART    the commit that follows INDEX
 *   live/office/leader           the leader's ID, under its lease
 *   live/office/member/ID        there while that member's lease lasts
 *   live/office/stopped/ID       there from a member's clean stop until it is back
 *   live/root                    the format, the cluster's ID, and which checkpoint counts
 *
 * A commit is one value however many actions it has, so etcd's limit on operations never binds, and
 * it is cut into parts that fit the limit on size. They count only once the last is there, whose
 * name ends in ".last". FENCE is the revision that created its leader's key. A leader tries each
 * index once, so INDEX/FENCE identifies a commit, and names sort in the order of writing.
 *
 * Only the root names the format, so a release that changes it must write a checkpoint, and with it
 * the root, before its first entry.
 *
 * Members watch all that is under live/. */
#pragma once

#include "base/base.h"

#define CHECKPOINTS "checkpoint/"
#define LIVE "live/"
#define LIVE_END "live0"
#define LOG LIVE "log/"
#define OFFICE LIVE "office/"
#define LEADER_KEY OFFICE "leader"
#define MEMBER_KEYS OFFICE "member/"
#define STOPPED_KEYS OFFICE "stopped/"
#define ROOT_KEY LIVE "root"

struct part {
    uint64_t index;
    int64_t fence;
    uint32_t number;
    bool last;
};

/* Returned by value, so that `part_name(...).text` can be an argument. */
struct part_name {
    char text[80];
};

/* `folder` is LOG or CHECKPOINTS. */
struct part_name part_name(const char *folder, struct part part);
MUST_USE bool part_parse(const char *folder, const char *name, struct part *part);
