/* The lines that Terraform and OpenTofu print with -json. */
#pragma once

#include "base/arena.h"
#include "provision/messages.h"

struct terraform_event {
    Peerstream__V1__LogLine line;
    bool has_update;
    Peerstream__V1__StateUpdate update;
};

/* Returns whether `text`, which is valid UTF-8, is such an event. If not, the line is the text as
 * it is. Strings are in `arena`. The values of outputs, which may be secret, are never taken. */
bool terraform_read(struct arena *arena, const char *text, struct terraform_event *event);
