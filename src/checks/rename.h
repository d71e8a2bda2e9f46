/* A gateway that is started or restored under another node name takes its services with it. */
#pragma once

#include "catalog/catalog.h"

/* For a restore: leaves word of which gateway saved the snapshot, as a node with only a name. */
#define SAVER_TABLE "saver"
void renaming_note_saver(struct batch *batch, const char *node);

/* Set the first three, which are borrowed, and zero the rest. It must not move. */
struct renaming {
    const struct catalog *catalog;
    const char *former;
    const Wire__Node *self;

    struct map_walk services, instances;
    bool leaves_some;
};

/* A `prepare`, for a write whose scope covers both nodes. Moves what was registered with the
 * gateway, by its agent routes, --config or apply, and leaves what others registered on that node
 * by name. An ID that `self` has already keeps what it has. */
MUST_USE bool renaming_prepare(struct renaming *renaming, struct batch *batch, struct error *err);
void renaming_fini(struct renaming *renaming);
