/* The requests that bring a Service of ours and its slices nearer to an import's shape. Each is
 * conditional on the version that we have seen, so none can touch what somebody else has made. */
#pragma once

#include "kubernetes/shape.h"
#include "kubernetes/site.h"

/* On a Service of ours: PEER/SERVICE. */
#define KUBE_IMPORT_OF KUBE_ANNOTATION_PREFIX "import"

struct kube_edit {
    enum kube_verb verb;
    const struct kube_resource *resource;
    char *name;
    json_t *body;
    struct kube_edit *prev, *next;
};

/* A list in the order to send them, which is empty if all is as it should be. It may be only a
 * start, so ask again once the cache shows the results. A shape without ports means that what we
 * made under this name is to go. The shape is used up. */
struct kube_edit *kube_edits(const struct kube_site *site, const char *namespace, const char *name,
                             struct kube_shape *shape);
void kube_edit_free(struct kube_edit *edit);
