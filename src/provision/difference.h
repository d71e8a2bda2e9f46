/* How two protobuf messages of one type differ. */
#pragma once

#include "base/arena.h"
#include "provision/messages.h"

/* Either may be NULL. */
bool messages_equal(const void *a, const void *b);

/* Adds a detail such as "port: 80 -> 8080" for each field that differs. */
void list_differences(struct arena *arena, const void *before, const void *after,
                      Peerstream__V1__Change *change);
