/* Cuts a reply into its objects as it arrives, so that no more than one is ever parsed at once. */
#pragma once

#include "base/json.h"

#define KUBE_MAX_OBJECT (8 * MIB) /* etcd takes 1.5 MiB, which JSON may swell. */

/* Zeroed means empty, and ready for a watch: a run of objects. */
struct kube_splitter {
    bool is_list;           /* One object, whose array holds those that we want. */
    struct buffer envelope; /* That object so far, with its array left empty. */

    struct buffer input;
    size_t start, scanned; /* Where the present object begins, and how far we have looked. */
    size_t depth;
    bool in_array, in_string, escaped;
};

void kube_splitter_add(struct kube_splitter *splitter, struct bytes data);
/* How many bytes have not been looked at. */
size_t kube_splitter_backlog(const struct kube_splitter *splitter);
/* Sets *object to a new reference, or to NULL until more has been added. */
MUST_USE bool kube_splitter_next(struct kube_splitter *splitter, json_t **object,
                                 struct error *err);
void kube_splitter_fini(struct kube_splitter *splitter); /* Leaves it zeroed. */
