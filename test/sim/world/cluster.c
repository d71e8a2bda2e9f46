/* cluster/cluster.h and authority.h for a site, which is both. Every certificate is valid. */
#include "site.h"
#include "tls/roots.h"

const char simulated_root[] = "-----BEGIN CERTIFICATE-----\n"
                              "MIIBfzCCASWgAwIBAgIUMmMo2jPsYZ5ZMAWK2r0KBrApkt0wCgYIKoZIzj0EAwIw\n"
                              "FDESMBAGA1UEAwwJc2ltdWxhdGVkMCAXDTI2MTIyNTA0MTIxN1oYDzIxMjYxMjAx\n"
                              "MDQxMjE3WjAUMRIwEAYDVQQDDAlzaW11bGF0ZWQwWTATBgcqhkjOPQIBBggqhkjO\n"
                              "PQMBBwNCAARhGZ3K2cqtwHgCzZNpF3OtAkudxI+vAzNn0WawHZsTTTfTr9lFLA+r\n"
                              "9C23btberYQG5Y0UzxpP579B+rmu7ChMo1MwUTAdBgNVHQ4EFgQUYR85439jt2R9\n"
                              "vblSRPjz1vWrzxQwHwYDVR0jBBgwFoAUYR85439jt2R9vblSRPjz1vWrzxQwDwYD\n"
                              "VR0TAQH/BAUwAwEB/zAKBggqhkjOPQQDAgNIADBFAiBgJ3z9x1thO0ompwz0YTCA\n"
                              "lIqCkqjBN7Aq1xtZgDv5ZQIhAKhkOjIIN2+OwdaUrWB/njYgXqrqAo09DNNsm3/k\n"
                              "F3nG\n"
                              "-----END CERTIFICATE-----\n";

#define SITE(pointer) ((struct site *)(pointer))

struct topic {
    cluster_question_fn *handle;
    void *arg;
};

struct question {
    cluster_answer_fn *done;
    void *arg;
};

bool accept_any_chain(const struct tls_chain *chain, char *const *pems, size_t count,
                      struct error *err) __asm__("__wrap_tls_chain_verify_pems");
char *root_of_any_chain(const struct tls_chain *chain,
                        struct error *err) __asm__("__wrap_tls_chain_root");

bool accept_any_chain(const struct tls_chain *chain UNUSED, char *const *pems UNUSED,
                      size_t count UNUSED, struct error *err UNUSED)
{
    return true;
}

char *root_of_any_chain(const struct tls_chain *chain UNUSED, struct error *err UNUSED)
{
    return xstrdup(simulated_root);
}

bool cluster_is_ready(const struct cluster *cluster UNUSED)
{
    return true;
}

bool cluster_is_leader(const struct cluster *cluster)
{
    return SITE(cluster)->leader == NULL;
}

const char *cluster_leader_address(const struct cluster *cluster)
{
    return SITE(cluster)->leader ? SITE(cluster)->leader : host_address(SITE(cluster)->host);
}

const struct member *cluster_members(const struct cluster *cluster, size_t *count)
{
    static struct member self;

    self = (struct member){ .node = SITE(cluster)->name,
                            .address = host_address(SITE(cluster)->host) };
    *count = 1;
    return &self;
}

const char *cluster_datacenter(const struct cluster *cluster)
{
    return SITE(cluster)->name;
}

struct authority *cluster_authority(const struct cluster *cluster)
{
    return (struct authority *)cluster;
}

void cluster_watch(struct cluster *cluster, void (*changed)(void *arg), void *arg)
{
    SITE(cluster)->cluster_changed = changed;
    SITE(cluster)->cluster_arg = arg;
}

void cluster_on_question(struct cluster *cluster, const char *topic, cluster_question_fn *handle,
                         void *arg)
{
    struct topic *entry = NEW(struct topic);

    *entry = (struct topic){ handle, arg };
    map_put(&SITE(cluster)->topics, topic, entry);
}

void cluster_ask(struct cluster *cluster, const char *topic, json_t *request,
                 cluster_answer_fn *done, void *arg)
{
    const struct topic *entry = map_get(&SITE(cluster)->topics, topic);
    struct question *question = NEW(struct question);

    *question = (struct question){ done, arg };
    entry->handle(entry->arg, request, question);
    json_decref(request);
}

void cluster_answer(struct question *question, json_t *answer, const struct error *err)
{
    question->done(question->arg, answer, err);
    json_decref(answer);
    free(question);
}

bool authority_is_ready(const struct authority *authority UNUSED)
{
    return true;
}

const char *authority_trust_domain(const struct authority *authority)
{
    return SITE(authority)->name;
}

const char *authority_server_name(const struct authority *authority)
{
    return SITE(authority)->name;
}

char *const *authority_roots(const struct authority *authority UNUSED, size_t *count)
{
    static char *const roots[] = { (char *)simulated_root };

    *count = ARRAY_LEN(roots);
    return roots;
}

void authority_derive_secret(const struct authority *authority, const char *purpose,
                             char secret[UUID_SIZE])
{
    uuid_derive(secret, authority_trust_domain(authority), purpose);
}

struct tls_identity *authority_identity(const struct authority *authority)
{
    return host_identity(SITE(authority)->host);
}

bool authority_awaits_peers(const struct authority *authority UNUSED)
{
    return false;
}

void authority_roots_acknowledged(struct authority *authority UNUSED)
{
}
