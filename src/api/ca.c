/* The certificate authority's routes. */
#include "api/routes.h"
#include "base/clock.h"
#include "cluster/authority.h"
#include "cluster/cluster.h"
#include "tls/issue.h"

#define DEFAULT_OVERLAP DAY

static struct authority *authority_of(const struct request *request)
{
    return cluster_authority(request_api(request)->cluster);
}

static json_t *view_root(const char *pem, const struct tls_summary *summary, bool signs)
{
    return json_pack(
        "{ss ss ss so so ss sn sb ss si}", "ID", summary->fingerprint, "Name", summary->name,
        "SigningKeyID", summary->key_id, "NotBefore", json_of_date(summary->not_before), "NotAfter",
        json_of_date(summary->not_after), "RootCert", pem, "IntermediateCerts", "Active", signs,
        "PrivateKeyType", summary->key_type, "PrivateKeyBits", summary->key_bits);
}

static void reply_roots(struct request *request)
{
    const struct authority *authority = authority_of(request);
    json_t *views = json_array();
    struct tls_summary summary;
    struct error err;
    size_t count;
    char *const *roots = authority_roots(authority, &count);

    for (size_t i = 0; i < count; i++) {
        if (!tls_summarize(roots[i], &summary, &err)) {
            json_decref(views);
            request_fail(request, &err);
            return;
        }
        json_array_append_new(views, view_root(roots[i], &summary, i == 0));
    }
    request_reply_json(request,
                       json_pack("{sO ss ss so so}", "ActiveRootID",
                                 json_object_get(json_array_get(views, 0), "ID"), "TrustDomain",
                                 authority_trust_domain(authority), "ServerName",
                                 authority_server_name(authority), "Roots", views, "OverlapEnds",
                                 json_of_date(authority_rotation_deadline(authority))));
}

static void reply_pem(struct request *request)
{
    struct buffer pem = { 0 };
    size_t count;
    char *const *roots = authority_roots(authority_of(request), &count);

    for (size_t i = 0; i < count; i++)
        buffer_append(&pem, roots[i], strlen(roots[i]));
    request_reply(request, 200, "application/pem-certificate-chain", buffer_bytes(&pem));
    buffer_fini(&pem);
}

static void get_roots(struct request *request)
{
    bool as_pem = false;
    struct error err;

    if (!request_flag(request, "pem", &as_pem, &err))
        request_fail(request, &err);
    else if (as_pem)
        reply_pem(request);
    else
        reply_roots(request);
}

static void on_rotated(void *arg, const struct error *err)
{
    if (err != NULL)
        request_fail(arg, err);
    else
        reply_roots(arg);
}

static bool read_overlap(struct request *request, int64_t *overlap_ms, struct error *err)
{
    static const char *const keys[] = { "Overlap", NULL };

    if (request_body(request).len == 0)
        return true;

    const json_t *body = request_json(request, err);
    return body != NULL && json_only_keys(body, keys, err) &&
           json_get_duration(body, "Overlap", overlap_ms, err);
}

static void rotate(struct request *request)
{
    int64_t overlap_ms = DEFAULT_OVERLAP;
    struct error err;

    if (read_overlap(request, &overlap_ms, &err))
        authority_rotate(authority_of(request), overlap_ms, on_rotated, request);
    else
        request_fail(request, &err);
}

const struct route ca_routes[] = {
    { .method = "GET", .path = "/v1/connect/ca/roots", .handle = get_roots },
    { .method = "POST", .path = "/v1/connect/ca/rotate", .handle = rotate },
    { 0 },
};
