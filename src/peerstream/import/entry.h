/* An instance as a peer sent it, checked and put into the one form that we store. */
#pragma once

#include "base/pb.h"
#include "catalog/catalog.h"

/* Into `arena`, which is empty. NULL if it is not fit to import. */
MUST_USE Wire__Entry *entry_decode(struct arena *arena, const char *service, struct bytes data,
                                   struct error *err);
