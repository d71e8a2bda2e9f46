/* What `plan` and `apply` share. */
#pragma once

#include "base/clock.h"
#include "cli/control.h"

extern const struct flag owner_flags[];

/* Sends the desired state, unless the gateway would ignore its owner. */
MUST_USE void *desired_send(struct invocation *cli, struct control *control,
                            const struct control_method *method,
                            const Peerstream__V1__DesiredState *desired, struct error *err);

/* The operands, which are files, folders or "-". It lasts as long as the invocation. */
MUST_USE bool desired_from_operands(struct invocation *cli, Peerstream__V1__DesiredState *desired,
                                    struct error *err);

void print_changes(Peerstream__V1__Change *const *changes, size_t count);
void print_warnings(char *const *warnings, size_t count);
json_t *changes_json(Peerstream__V1__Change *const *changes, size_t count); /* A new reference. */

/* "a, b, c and 7 more", where `names` has the first of `total`. The caller frees it. */
NEVER_NULL char *some_names(char *const *names, size_t count, size_t total);
