/* What is wrong with single Services and imports, for status, the log and Events. */
#pragma once

#include "kubernetes/server.h"

struct kube_problems;

NEVER_NULL struct kube_problems *kube_problems_new(struct kube_server *server);
void kube_problems_free(struct kube_problems *problems); /* Accepts NULL. */

/* A subject has one problem for each reason, which is a literal such as "BadAnnotation". This
 * replaces it, or with a NULL `message` ends it. A new one becomes an Event on `service`, unless
 * that is NULL or has had this very Event. All is copied. */
void kube_problem_set(struct kube_problems *problems, const char *subject, const char *reason,
                      const struct kube_object *service, const char *message);

size_t kube_problem_count(const struct kube_problems *problems);
/* The oldest `most` of them, as a new array of {Object, Reason, Message}. */
json_t *kube_problems_list(const struct kube_problems *problems, size_t most);
