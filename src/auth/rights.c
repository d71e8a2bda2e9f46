/* What a limited token may change. A record must be within its rights both before and after, and
 * whatever is not named here is refused. */
#include "auth/internal.h"

#include <strings.h>
#include <utlist.h>

#include "base/text.h"
#include "catalog/catalog.h"
#include "catalog/exports.h"
#include "catalog/write.h"
#include "provision_records.pb-c.h"

struct judging {
    const struct auth *auth;
    const Stored__Token *token;
    struct arena *arena;
    struct error *err;
    bool refused; /* Among the exports. */
};

static bool lacks(const struct judging *judging, const char *deed, const char *name,
                  const char *right)
{
    return failure(judging->err, ERR_DENIED,
                   "the token %s may not %s \"%.80s\": that needs the right %.160s, and it has %s",
                   judging->token->name, deed, name, right,
                   token_rights_text(judging->arena, judging->token));
}

static bool lacks_flag(const struct judging *judging, const char *deed, const char *name,
                       const char *flag)
{
    return lacks(judging, deed, name, arena_printf(judging->arena, "%s %s", flag, name));
}

/* `name` may be a pattern too, and then all that it stands for must match. */
static bool any_matches(const struct judging *judging, char *const *patterns, size_t count,
                        const char *name)
{
    const char *lower = text_lower(arena_strdup(judging->arena, name));

    for (size_t i = 0; i < count; i++) {
        if (pattern_matches(patterns[i], lower))
            return true;
    }
    return false;
}

static bool is_node_token(const struct judging *judging)
{
    return !is_empty(judging->token->node);
}

static bool may_be_on(const struct judging *judging, const char *node)
{
    return !is_node_token(judging) || strcasecmp(judging->token->node, node) == 0 ||
           lacks_flag(judging, "change anything on the node", node, "--node");
}

static bool may_register(const struct judging *judging, const char *service)
{
    const Stored__Token *token = judging->token;

    return (is_node_token(judging) && token->n_services == 0) ||
           any_matches(judging, token->services, token->n_services, service) ||
           lacks_flag(judging, "change the service", service, "--register");
}

/* A proxy takes traffic for the service that it stands in front of. */
static bool may_change_service(const struct judging *judging, const Wire__Service *service)
{
    return may_register(judging, service->name) &&
           (service->proxy == NULL || is_empty(service->proxy->destination_name) ||
            may_register(judging, service->proxy->destination_name));
}

static bool may_change_instance(const struct judging *judging, const Stored__Instance *instance)
{
    return instance == NULL ||
           (may_be_on(judging, instance->node) && may_change_service(judging, instance->service));
}

static bool holds_only_its_services(const struct judging *judging, const struct node *node)
{
    const struct instance *instance;

    DL_FOREACH(node->instances, instance) {
        if (!may_change_service(judging, instance_service(instance)))
            return false;
    }
    return true;
}

/* Whether a team may use it: it is no gateway's or node token's, and has no others' services. */
static bool is_open_node(const struct judging *judging, const char *name)
{
    const struct auth *auth = judging->auth;
    const struct node *node = catalog_node(auth->catalog, NULL, name);

    return !is_node_token(judging) && judging->token->n_services > 0 &&
           !auth_names_node(auth, name) &&
           (auth->is_gateway == NULL || !auth->is_gateway(auth->gateway_arg, name)) &&
           (node == NULL || holds_only_its_services(judging, node));
}

/* A node's address and its own checks bear on every service there. One with checks and no service
 * may be anybody's. */
static bool may_change_node(const struct judging *judging, const char *name)
{
    const struct node *node = catalog_node(judging->auth->catalog, NULL, name);
    bool has_only_checks = node != NULL && node->instances == NULL && node->checks != NULL;

    if (is_node_token(judging))
        return may_be_on(judging, name);
    return (is_open_node(judging, name) && !has_only_checks) ||
           lacks_flag(judging, "change the node", name, "--node");
}

static bool judge_node(const struct judging *judging, const Wire__Node *old, const Wire__Node *now)
{
    const char *fixed = judging->token->node_address;

    if (now == NULL)
        return old == NULL || may_change_node(judging, old->name);
    if (!may_change_node(judging, now->name)) {
        if (old != NULL && !is_node_token(judging))
            error_prefix(judging->err, "without SkipNodeUpdate this would change the node");
        return false;
    }
    return is_empty(fixed) || streq(now->address, fixed) ||
           (old != NULL && streq(old->address, now->address)) ||
           lacks_flag(judging, "give its node the address", now->address, "--node-address");
}

/* The ID of a maintenance check belongs to what it would take out of service. */
static bool may_use_check_id(const struct judging *judging, const Wire__Check *check)
{
    if (strcasecmp(check->id, NODE_MAINTENANCE_ID) == 0)
        return may_change_node(judging, check->node);
    if (strncasecmp(check->id, SERVICE_MAINTENANCE_PREFIX, strlen(SERVICE_MAINTENANCE_PREFIX)) != 0)
        return true;

    const char *meant = check->id + strlen(SERVICE_MAINTENANCE_PREFIX);
    return strcasecmp(meant, check->service_id) == 0 ||
           lacks(judging, "give one service the maintenance check of", meant, "--admin");
}

/* A check is its instance's, whatever name it carries itself. */
static bool may_change_check(const struct judging *judging, const Stored__Check *stored)
{
    if (stored == NULL)
        return true;

    const Wire__Check *check = stored->check;
    if (is_empty(check->service_id))
        return may_change_node(judging, check->node);

    const struct instance *instance =
        catalog_instance(judging->auth->catalog, check->node, check->service_id);
    return may_be_on(judging, check->node) &&
           (instance != NULL ? may_change_service(judging, instance_service(instance))
                             : may_register(judging, check->service_name));
}

static bool judge_check(const struct judging *judging, const Stored__Check *old,
                        const Stored__Check *now, bool is_same)
{
    /* A team that deploys again repeats the check that it left on its node. */
    if (is_same && is_empty(now->check->service_id) && is_open_node(judging, now->check->node))
        return true;
    return may_change_check(judging, old) && may_change_check(judging, now) &&
           (now == NULL || may_use_check_id(judging, now->check));
}

static bool may_grant(const struct judging *judging, const struct grant *grant)
{
    const Stored__Token *token = judging->token;

    if (grant == NULL)
        return true;
    if (!is_empty(grant->from_peer))
        return lacks(judging, "change what is relayed from", grant->from_peer, "--admin");
    if (!any_matches(judging, token->exports, token->n_exports, grant->service))
        return lacks_flag(judging, "change the exports of", grant->service, "--export");
    if (!any_matches(judging, token->consumers, token->n_consumers, grant->consumer))
        return lacks_flag(judging, "change an export to", grant->consumer, "--to");
    return token->tunnel || !(grant->tunnel || grant->proxy_protocol) ||
           lacks(judging, "change the tunnel to", grant->service, "--tunnel");
}

static void judge_grant(void *arg, const struct grant *before, const struct grant *after)
{
    struct judging *judging = arg;

    judging->refused =
        judging->refused || !may_grant(judging, before) || !may_grant(judging, after);
}

static bool have_same_meta(const Stored__Exports *a, const Stored__Exports *b)
{
    size_t count = a ? a->n_meta : 0;

    if (count != (b ? b->n_meta : 0))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!streq(a->meta[i]->key, b->meta[i]->key) ||
            !streq(a->meta[i]->value, b->meta[i]->value))
            return false;
    }
    return true;
}

/* An export to nobody grants nothing, but is still not every token's to add or remove. */
static struct digest others_idle_exports(const struct judging *judging,
                                         const Stored__Exports *exports)
{
    const Stored__Token *token = judging->token;
    struct digest sum = { 0 };

    for (size_t i = 0; exports != NULL && i < exports->n_exports; i++) {
        const Stored__Export *export = exports->exports[i];

        if (export->n_consumers == 0 &&
            (!is_empty(export->from_peer) ||
             !any_matches(judging, token->exports, token->n_exports, export->name)))
            sum = digest_add(sum, digest_of(bytes_of_string(arena_printf(
                                      judging->arena, "%s/%s", export->from_peer, export->name))));
    }
    return sum;
}

static bool judge_exports(struct judging *judging, const Stored__Exports *old,
                          const Stored__Exports *now)
{
    exports_compare(old, now, judge_grant, judging);
    if (judging->refused)
        return false;
    if (!digest_equal(others_idle_exports(judging, old), others_idle_exports(judging, now)))
        return lacks(judging, "change others' exports without consumers in", "default", "--export");
    if (!have_same_meta(old, now))
        return lacks(judging, "change the Meta of the exports entry", "default", "--admin");
    return judging->token->n_exports > 0 ||
           lacks(judging, "write the exports entry", "default", "--export");
}

static struct grant claimed(const Stored__Grant *claim, bool tunnel)
{
    return (struct grant){ claim->service, claim->from_peer, claim->consumer, .tunnel = tunnel };
}

static bool may_add_claims(const struct judging *judging, Stored__Grant *const *old,
                           size_t old_count, Stored__Grant *const *now, size_t count, bool tunnel)
{
    struct map held = { 0 };
    bool ok = true;

    for (size_t i = 0; i < old_count; i++) {
        struct grant grant = claimed(old[i], tunnel);

        map_put(&held, grant_key(judging->arena, &grant), old[i]);
    }
    for (size_t i = 0; ok && i < count; i++) {
        struct grant grant = claimed(now[i], tunnel);

        ok = map_get(&held, grant_key(judging->arena, &grant)) || may_grant(judging, &grant);
    }
    map_fini(&held, NULL);
    return ok;
}

/* An export stays while any owner claims it, so a claim takes the right to make that export. */
static bool judge_claims(const struct judging *judging, const Stored__Grants *old,
                         const Stored__Grants *now)
{
    static const Stored__Grants none = STORED__GRANTS__INIT;

    old = old ? old : &none;
    now = now ? now : &none;
    return may_add_claims(judging, old->grants, old->n_grants, now->grants, now->n_grants, false) &&
           may_add_claims(judging, old->tunnels, old->n_tunnels, now->tunnels, now->n_tunnels,
                          true) &&
           may_add_claims(judging, old->headers, old->n_headers, now->headers, now->n_headers,
                          true);
}

bool rights_allow(const struct auth *auth, const Stored__Token *token,
                  const struct reviewed_change *change, struct arena *arena, struct error *err)
{
    struct judging judging = { .auth = auth, .token = token, .arena = arena, .err = err };
    const struct table *table = change->table;

    if (table == NULL)
        return lacks(&judging, "change the record", change->key, "--admin");

    const void *old = message_or_null(change->old), *now = message_or_null(change->now);
    bool is_same =
        old != NULL && now != NULL && bytes_equal(change->old->value, change->now->value);
    if (table->type == &stored__instance__descriptor)
        return may_change_instance(&judging, old) && may_change_instance(&judging, now);
    if (table->type == &stored__check__descriptor)
        return judge_check(&judging, old, now, is_same);
    if (table->type == &wire__node__descriptor)
        return is_same || judge_node(&judging, old, now);
    if (streq(change->key, "exports"))
        return is_same || judge_exports(&judging, old, now);
    if (table->type == &stored__grants__descriptor && !judge_claims(&judging, old, now))
        return false;
    return (table->is_open_to != NULL &&
            table->is_open_to(actor_present(), change->key, old, now)) ||
           lacks(&judging, "change the record", change->key, "--admin");
}
