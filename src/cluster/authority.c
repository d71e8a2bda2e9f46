#include "cluster/authority.h"

#include "base/clock.h"
#include "base/duration.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/text.h"
#include "cluster/authority_state.h"
#include "store/db.h"
#include "tls/issue.h"
#include "tls/reminder.h"
#include "tls/roots.h"

#define DEFAULT_LEAF_LIFETIME (72 * HOUR)

/* Presenting certificates. */

static void view_fini(struct authority_view *view)
{
    arena_fini(&view->arena);
    tls_roots_unref(view->trusted);
    tls_reminder_free(view->reminder);
}

static bool view_init(struct authority_view *view, const Authority__Record *stored,
                      int64_t leaf_lifetime_ms, struct error *err)
{
    const Authority__Record *record = pb_copy(&view->arena, stored);
    const char *crosses = "";

    if (record->signing == NULL)
        return failure(err, ERR_INTERNAL, "it has no root");
    view->record = record;
    view->roots[view->root_count++] = record->signing->certificate;
    if (record->next != NULL)
        view->roots[view->root_count++] = record->next->certificate;
    for (size_t i = 0; i < record->n_crosses; i++)
        crosses = arena_printf(&view->arena, "%s%s", crosses, record->crosses[i]->certificate);
    view->issuer = (struct tls_issuer){
        .root_pem = record->signing->certificate,
        .key_pem = record->signing->key,
        .cross_pem = crosses,
        .leaf_lifetime_ms = leaf_lifetime_ms,
    };
    view->member_prefix = arena_printf(&view->arena, "spiffe://%s/member/", record->trust_domain);
    view->trusted = tls_roots_parse(view->roots, view->root_count, err);
    return view->trusted != NULL;
}

static bool present_to_peers(struct authority *authority, struct authority_view *view,
                             struct error *err)
{
    struct tls_issuer issuer = view->issuer;
    struct tls_summary root;

    if (authority->operator_roots != NULL)
        return true;
    if (!tls_summarize(issuer.root_pem, &root, err))
        return false;
    view->reminder = tls_reminder_new(root.not_before, root.not_after, "this cluster's root",
                                      "replace it with `peerstream ca rotate`");
    issuer.server_name = view->record->server_name;
    return tls_identity_issue(authority->identity, &issuer, err);
}

static void present_to_members(struct authority *authority)
{
    if (authority->member_id == NULL || !authority_is_ready(authority))
        return;

    struct tls_issuer issuer = authority->view.issuer;
    char *uri = xasprintf("%s%s", authority->view.member_prefix, authority->member_id);
    struct error err;

    issuer.uri = uri;
    if (!tls_identity_issue(authority->member_identity, &issuer, &err))
        log_error("cannot issue this member's certificate: %s", err.text);
    free(uri);
}

static void adopt_record(struct authority *authority)
{
    struct authority_view view = { 0 };
    struct error err;

    if (!view_init(&view, authority->stored, authority->options.leaf_lifetime_ms, &err) ||
        !present_to_peers(authority, &view, &err)) {
        log_error("the certificate authority's record is damaged: %s; restore a snapshot",
                  err.text);
        view_fini(&view);
        return;
    }
    if (authority_is_ready(authority) && !streq(authority->view.roots[0], view.roots[0]))
        log_info("a new root now signs this cluster's certificates");
    view_fini(&authority->view);
    authority->view = view;
    present_to_members(authority);
    authority->changed(authority->arg);
}

static bool load_operator_files(struct authority *authority, struct error *err)
{
    const struct authority_options *options = &authority->options;
    size_t count;

    if (!tls_identity_load(authority->identity, options->cert_file, options->key_file,
                           options->ca_file, err))
        return false;

    char *const *roots = tls_identity_file_roots(authority->identity, &count);
    tls_roots_unref(authority->operator_roots);
    authority->operator_roots = allocated(tls_roots_parse(roots, count, err));
    return true;
}

bool authority_reload(struct authority *authority, struct error *err)
{
    if (authority->operator_roots == NULL)
        return true;

    char *old_name = xstrdup(authority_server_name(authority));
    bool ok = load_operator_files(authority, err);
    if (!streq(old_name, authority_server_name(authority)))
        log_warn("the certificate's first name is now %s; peers that dial us still verify %s",
                 authority_server_name(authority), old_name);
    if (ok && authority_is_ready(authority))
        authority->changed(authority->arg);
    free(old_name);
    return ok;
}

/* Members. */

struct tls_identity *authority_member_identity(struct authority *authority, const char *id)
{
    if (authority->member_id == NULL || !streq(authority->member_id, id)) {
        replace_string(&authority->member_id, id);
        present_to_members(authority);
    }
    return authority->member_identity;
}

bool authority_sign_member(const struct authority *authority, const char *id, char **chain_pem,
                           char **key_pem, struct error *err)
{
    struct tls_issuer issuer = authority->view.issuer;
    char *uri = xasprintf("%s%s", authority->view.member_prefix, id);

    issuer.uri = uri;
    bool ok = tls_issue_leaf(&issuer, chain_pem, key_pem, err);
    free(uri);
    return ok;
}

char *authority_verify_member(const struct authority *authority, const struct tls_chain *chain,
                              struct error *err)
{
    const struct authority_view *view = &authority->view;

    if (!authority_is_ready(authority)) {
        error_set(err, ERR_UNAVAILABLE, "the gateway is still starting; try again");
        return NULL;
    }
    if (!tls_chain_verify(chain, view->trusted, err))
        return NULL;

    char *uri = tls_chain_uri(chain), *id = NULL;
    if (uri != NULL && text_has_prefix(uri, view->member_prefix))
        id = xstrdup(uri + strlen(view->member_prefix));
    else
        error_set(err, ERR_DENIED, "the certificate does not have the member role");
    free(uri);
    return id;
}

/* The object. */

static void on_record(void *arg, const struct record *old UNUSED, const struct record *now)
{
    struct authority *authority = arg;

    authority->stored = now ? now->message : NULL;
    authority->stored_changed = true;
}

static void on_settled(void *arg)
{
    struct authority *authority = arg;

    if (!authority->stored_changed)
        return;
    authority->stored_changed = false;
    timer_start(authority->next_write, 0);
    if (authority->stored != NULL)
        adopt_record(authority);
}

static const char *id_of(struct arena *arena, const Authority__Root *root)
{
    struct tls_summary summary;
    struct error err;

    return root != NULL && tls_summarize(root->certificate, &summary, &err)
               ? arena_strdup(arena, summary.fingerprint)
               : "unreadable";
}

static struct description describe(struct arena *arena, const void *message)
{
    const Authority__Record *record = message;
    const char *state = arena_printf(arena, "root %s signs", id_of(arena, record->signing));

    if (record->next != NULL)
        state = arena_printf(arena, "%s; root %s follows by %s", state, id_of(arena, record->next),
                             date_text(record->next_signs_at_ms).text);
    return (struct description){ "authority", "roots", state };
}

static const char *keep(struct authority *authority, const char *text)
{
    return is_empty(text) ? NULL : arena_strdup(&authority->texts, text);
}

static bool configure(struct authority *authority, const struct authority_options *given,
                      struct error *err)
{
    struct authority_options *options = &authority->options;

    *options = (struct authority_options){
        .datacenter = keep(authority, given->datacenter),
        .cert_file = keep(authority, given->cert_file),
        .key_file = keep(authority, given->key_file),
        .ca_file = keep(authority, given->ca_file),
        .leaf_lifetime_ms =
            given->leaf_lifetime_ms ? given->leaf_lifetime_ms : DEFAULT_LEAF_LIFETIME,
    };
    if (options->cert_file && options->key_file && options->ca_file)
        return load_operator_files(authority, err);
    if (options->cert_file || options->key_file || options->ca_file)
        return failure(err, ERR_INVALID, "give all of --tls-cert, --tls-key and --tls-ca, or none");
    return true;
}

struct authority *authority_new(struct db *db, const struct authority_options *options,
                                void (*changed)(void *arg), void *arg, struct error *err)
{
    static const struct table table = {
        .name = AUTHORITY_TABLE,
        .type = &authority__record__descriptor,
        .changed = on_record,
        .settled = on_settled,
        .describe = describe,
    };
    struct authority *authority = NEW(struct authority);

    authority->db = db;
    authority->changed = changed;
    authority->arg = arg;
    authority->identity = tls_identity_new();
    authority->member_identity = tls_identity_new();
    authority->next_write = timer_new(authority_write_if_due, authority);
    if (!configure(authority, options, err)) {
        authority_free(authority);
        return NULL;
    }
    db_add_table(db, &table, authority);
    return authority;
}

void authority_free(struct authority *authority)
{
    if (authority == NULL)
        return;
    timer_free(authority->next_write);
    tls_identity_free(authority->identity);
    tls_identity_free(authority->member_identity);
    tls_roots_unref(authority->operator_roots);
    view_fini(&authority->view);
    arena_fini(&authority->texts);
    free(authority->member_id);
    free(authority->acknowledged_root);
    free(authority);
}

bool authority_is_ready(const struct authority *authority)
{
    return authority->view.record != NULL;
}

const char *authority_trust_domain(const struct authority *authority)
{
    return authority_is_ready(authority) ? authority->view.record->trust_domain : "";
}

void authority_derive_secret(const struct authority *authority, const char *purpose,
                             char secret[UUID_SIZE])
{
    uuid_derive(secret, authority->view.record->signing->key, purpose);
}

const char *authority_server_name(const struct authority *authority)
{
    if (authority->operator_roots != NULL || !authority_is_ready(authority))
        return tls_identity_name(authority->identity);
    return authority->view.record->server_name;
}

char *const *authority_roots(const struct authority *authority, size_t *count)
{
    if (authority->operator_roots != NULL)
        return tls_identity_file_roots(authority->identity, count);
    *count = authority->view.root_count;
    return authority->view.roots;
}

struct tls_roots *authority_trusted(const struct authority *authority)
{
    return authority->operator_roots ? authority->operator_roots : authority->view.trusted;
}

struct tls_identity *authority_identity(const struct authority *authority)
{
    return authority->identity;
}
