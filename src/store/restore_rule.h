/* What a restore does to one kind of record. The records of a table without a rule are simply made
 * those of the snapshot. A rule needs no running module, so it serves a data folder too. Each is
 * defined beside its table, and backup/rules.c lists them. */
#pragma once

#include "store/db.h"

enum restore_effect {
    RESTORE_KEEPS,
    RESTORE_REMOVES,
    RESTORE_REVIVES, /* It lets in someone who is shut out now, so it must be confirmed. */
};

struct restore_verdict {
    enum restore_effect effect;
    const char *reason; /* A literal, such as "it has been revoked since". May be "". */
};

/* The messages of one name that the snapshot holds. */
struct restore_case {
    const struct db *db; /* Its records may have no messages. */
    const void *saved;
    const void *present;  /* NULL if nothing has that name now. */
    const void *same_key; /* What is under the saved one's key now, such as a tombstone, or NULL. */
};

struct restore_rule {
    const char *table;
    /* Readers see a large restore go by. So that nothing is ever there without what it rests on,
     * lower layers are put first and removed last. From -2 to 1; most tables are at 0. */
    int layer;
    /* Present records that the snapshot lacks stay. */
    bool merges;
    /* If set, the first part of each key after the table's name is the name of a thing in that
     * table, and the record is left alone when that thing is skipped. */
    const char *belongs_to;
    /* Adds to the end of every restore. May be NULL. */
    void (*conclude)(struct batch *batch);

    /* The rest is for kinds that the preview lists by name, and that may be skipped. */
    const char *heading, *noun; /* "Peerings", "peering" */
    const ProtobufCMessageDescriptor *type;
    const char *(*name)(const void *message); /* NULL for one that has none, as a tombstone. */
    struct restore_verdict (*judge)(const struct restore_case *found);
    /* Adds to the restore, for each one that is put back or kept. May be NULL. */
    void (*restored)(struct batch *batch, const void *saved);
};
