/* What `peering generate-token` and `enrolment create` share. */
#pragma once

#include "cli/command.h"

#define EXTERNAL_ADDRESSES_FLAG                                                                    \
    {                                                                                              \
        "server-external-addresses", "A,B",                                                        \
            "What the peer should dial, such as a load balancer, in place of the advertised "      \
            "addresses",                                                                           \
            .kind = FLAG_LIST                                                                      \
    }

/* Adds that flag and --ttl to `body`, posts it, and prints the token and where it leads.
 * `how_often` ends the sentence "The token works". */
MUST_USE bool request_token(struct invocation *cli, const char *path, json_t *body,
                            const char *how_often, struct error *err);
