/* An instance as a peer sent it, checked and put into the one form that we store. */
#pragma once

#include "base/pb.h"
#include "catalog.pb-c.h"

/* Of a service, a node or an instance's ID, as for our own. */
#define LONGEST_NAME 1024

/* Into `arena`, which is empty. NULL if it is not fit to import. */
MUST_USE Wire__Entry *entry_decode(struct arena *arena, const char *service, struct bytes data,
                                   struct error *err);
