/* A copy of all objects of one kind in a namespace, kept by listing them and then watching. */
#pragma once

#include "kubernetes/server.h"
#include "kubernetes/trouble.h"

struct kube_mirror;

struct kube_mirror_handler {
    /* Either may be NULL. The mirror holds `now` already, and frees `old` afterwards. */
    void (*changed)(void *arg, struct kube_object *old, struct kube_object *now);
    /* It is whole, and has taken in all that has arrived. */
    void (*settled)(void *arg);
};

/* `namespace` is NULL for all, and must outlive the mirror. */
NEVER_NULL struct kube_mirror *
kube_mirror_new(struct kube_server *server, const struct kube_resource *resource,
                const char *namespace, const struct kube_mirror_handler *handler, void *arg);
void kube_mirror_free(struct kube_mirror *mirror); /* Tells no handler. */

const struct kube_object *kube_mirror_get(const struct kube_mirror *mirror, const char *key);

/* Whether its objects are as they all once were. Before and during a listing they are not, and
 * nothing may be concluded from the absence of one. */
bool kube_mirror_is_whole(const struct kube_mirror *mirror);

const struct kube_trouble *kube_mirror_trouble(const struct kube_mirror *mirror);
