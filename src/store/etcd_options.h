/* How to reach etcd. Any string may be NULL. */
#pragma once

#include "base/base.h"

struct etcd_options {
    const char *endpoints; /* http:// or https:// URLs, joined by commas. */
    const char *prefix;    /* Of this cluster's keys. NULL means "/peerstream/DATACENTER". */
    const char *ca_file;   /* NULL means the system's roots. */
    const char *cert_file, *key_file;
    bool no_compaction; /* Someone else compacts this etcd's history. */
};
