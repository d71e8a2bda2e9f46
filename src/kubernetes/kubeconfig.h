/* Where the API server is, and who we are to it. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define KUBE_IN_CLUSTER "in-cluster"

/* What is absent is NULL. */
struct kube_config {
    const char *url; /* With no slash at its end. */
    const char *server_name;
    bool skip_verify;
    char *roots_pem;
    char *certificate_pem, *key_pem;
    const char *token, *token_file;
};

/* `source` is KUBE_IN_CLUSTER, or the path of a kubeconfig, whose current context is taken. */
MUST_USE bool kube_config_load(struct arena *arena, const char *source, struct kube_config *config,
                               struct error *err);

/* The token as it is now, for the caller to free. */
MUST_USE char *kube_config_read_token(const char *file, struct error *err);
