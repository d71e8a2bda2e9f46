#include "kubernetes/kubernetes.h"

#include "base/log.h"
#include "base/text.h"
#include "catalog/exports.h"
#include "kubernetes/inbound.h"
#include "kubernetes/outbound.h"
#include "kubernetes/registrar.h"

#define STATUS_TOPIC "kubernetes"
#define MAX_NAMESPACES 100 /* Each takes two connections. */
#define PROBLEMS_SHOWN 100

struct kubernetes {
    struct cluster *cluster;
    struct arena arena;
    char **namespaces;
    size_t namespace_count;
    const char *import_namespace; /* Or NULL. */

    struct kube_site site; /* Its server is NULL if we are off. */
    /* These, the cache and the problems are NULL unless we lead. */
    struct kube_outbound *outbound;
    struct kube_inbound *inbound;
};

static bool is_outbound(const struct kubernetes *kubernetes, const char *namespace)
{
    for (size_t i = 0; i < kubernetes->namespace_count; i++)
        if (pattern_matches(kubernetes->namespaces[i], namespace))
            return true;
    return false;
}

static void tell_of_object(const struct kubernetes *kubernetes, const struct kube_object *object)
{
    if (object == NULL || object->service_key == NULL)
        return;
    if (is_outbound(kubernetes, object->namespace))
        kube_outbound_object_changed(kubernetes->outbound, object);
    if (kubernetes->inbound != NULL && streq(object->namespace, kubernetes->import_namespace))
        kube_inbound_object_changed(kubernetes->inbound, object);
}

/* Both count, since a slice may have gone from one Service to another. */
static void on_object(void *arg, struct kube_object *old, struct kube_object *now)
{
    tell_of_object(arg, old);
    tell_of_object(arg, now);
}

static void on_cache_settled(void *arg)
{
    const struct kubernetes *kubernetes = arg;

    kube_outbound_cache_settled(kubernetes->outbound);
    if (kubernetes->inbound != NULL)
        kube_inbound_cache_settled(kubernetes->inbound);
}

static void on_instance(void *arg, const char *peer, const char *service, const char *key)
{
    const struct kubernetes *kubernetes = arg;

    if (peer == NULL && kubernetes->outbound != NULL)
        kube_outbound_catalog_changed(kubernetes->outbound, service, key);
    if (peer != NULL && kubernetes->inbound != NULL)
        kube_inbound_import_changed(kubernetes->inbound, peer, service);
}

static void on_grant(void *arg, const struct grant *grant)
{
    on_instance(arg, NULL, grant->service, NULL);
}

static void take_over(struct kubernetes *kubernetes)
{
    static const struct kube_mirror_handler handler = { on_object, on_cache_settled };
    struct kube_site *site = &kubernetes->site;

    site->datacenter = cluster_datacenter(kubernetes->cluster);
    site->problems = kube_problems_new(site->server);
    site->cache = kube_cache_new(site->server, &handler, kubernetes);
    for (size_t i = 0; i < kubernetes->namespace_count; i++)
        kube_cache_follow(site->cache, kubernetes->namespaces[i]);
    kubernetes->outbound = kube_outbound_new(site);
    if (kubernetes->import_namespace != NULL) {
        kube_cache_follow(site->cache, kubernetes->import_namespace);
        kubernetes->inbound = kube_inbound_new(site, kubernetes->import_namespace);
    }
}

static void stand_down(struct kubernetes *kubernetes)
{
    kube_inbound_free(kubernetes->inbound);
    kube_outbound_free(kubernetes->outbound);
    kube_cache_free(kubernetes->site.cache);
    kube_problems_free(kubernetes->site.problems);
    kubernetes->inbound = NULL;
    kubernetes->outbound = NULL;
    kubernetes->site.cache = NULL;
    kubernetes->site.problems = NULL;
}

static void on_cluster(void *arg)
{
    struct kubernetes *kubernetes = arg;

    if (!cluster_is_leader(kubernetes->cluster)) {
        stand_down(kubernetes);
        return;
    }
    if (kubernetes->outbound != NULL)
        return;

    const struct node *node = catalog_node(kubernetes->site.catalog, NULL, KUBE_NODE);
    bool is_alone = is_empty(cluster_self(kubernetes->cluster)->id);
    if (kubernetes->site.server != NULL || (node != NULL && is_alone))
        take_over(kubernetes);
    else if (node != NULL && node->instances != NULL) /* Other members may have the flag. */
        log_throttled(LOG_LEVEL_WARN,
                      "this leader has no --kubernetes, so the instances of the node \"" KUBE_NODE
                      "\" stay as they are; give every member the flag");
}

static const struct kube_trouble *trouble_of(const struct kubernetes *kubernetes)
{
    if (kubernetes->outbound == NULL)
        return NULL;

    const struct kube_trouble *first = kube_trouble_first(
        kube_cache_trouble(kubernetes->site.cache), kube_outbound_trouble(kubernetes->outbound));
    return kubernetes->inbound != NULL
               ? kube_trouble_first(first, kube_inbound_trouble(kubernetes->inbound))
               : first;
}

bool kubernetes_figures(const struct kubernetes *kubernetes, struct kubernetes_figures *figures)
{
    const struct kube_site *site = &kubernetes->site;
    const struct kube_inbound *inbound = kubernetes->inbound;
    const struct kube_trouble *trouble = trouble_of(kubernetes);

    *figures = (struct kubernetes_figures){ 0 };
    if (site->server == NULL)
        return false;
    for (enum kube_verb verb = 0; verb < KUBE_VERBS; verb++)
        figures->calls[verb] = kube_server_calls(site->server, verb);
    if (kubernetes->outbound == NULL)
        return true;
    figures->is_synced = trouble == NULL && kube_cache_is_whole(site->cache, NULL) &&
                         !kube_outbound_is_busy(kubernetes->outbound) &&
                         (inbound == NULL || !kube_inbound_is_busy(inbound));
    figures->failing_since_wall_ms = trouble != NULL ? trouble->since_wall_ms : 0;
    figures->services = kube_outbound_count(kubernetes->outbound);
    figures->imports = inbound != NULL ? kube_inbound_count(inbound) : 0;
    figures->problems = kube_problem_count(site->problems);
    return true;
}

static json_t *status_of(const struct kubernetes *kubernetes)
{
    const struct kube_site *site = &kubernetes->site;
    struct kubernetes_figures figures;
    bool is_on = kubernetes_figures(kubernetes, &figures);
    const struct kube_trouble *trouble = is_on ? trouble_of(kubernetes) : NULL;
    const char *state = !is_on              ? "off"
                        : trouble != NULL   ? "failing"
                        : figures.is_synced ? "synced"
                                            : "syncing";

    return allocated(json_pack(
        "{s:b, s:s, s:o, s:s, s:s, s:o, s:s, s:I, s:I, s:I, s:o}", "Enabled", is_on, "Server",
        is_on ? kube_server_url(site->server) : "", "Namespaces",
        json_of_strings(kubernetes->namespaces, kubernetes->namespace_count), "ImportNamespace",
        kubernetes->import_namespace != NULL ? kubernetes->import_namespace : "", "State", state,
        "FailingSince", json_of_date(figures.failing_since_wall_ms), "Error",
        trouble != NULL ? trouble->err.text : "", "Services", (json_int_t)figures.services,
        "Imports", (json_int_t)figures.imports, "ProblemCount", (json_int_t)figures.problems,
        "Problems",
        site->problems != NULL ? kube_problems_list(site->problems, PROBLEMS_SHOWN)
                               : json_array()));
}

static void on_question(void *arg, const json_t *request UNUSED, struct question *question)
{
    cluster_answer(question, status_of(arg), NULL);
}

void kubernetes_ask_status(struct kubernetes *kubernetes, cluster_answer_fn *done, void *arg)
{
    if (kubernetes->site.server != NULL) {
        cluster_ask(kubernetes->cluster, STATUS_TOPIC, json_object(), done, arg);
        return;
    }
    /* The leader may be of a release that does not know the question. */
    json_t *status = status_of(kubernetes);
    done(arg, status, NULL);
    json_decref(status);
}

static bool check_namespace(const char *flag, const char *name, struct error *err)
{
    return text_is_dns_label(name) ||
           failure(err, ERR_INVALID, "%s: \"%.80s\" cannot be the name of a namespace", flag, name);
}

static bool read_namespaces(struct kubernetes *kubernetes, const char *list, struct error *err)
{
    struct arena *arena = &kubernetes->arena;
    char *rest = text_lower(arena_strdup(arena, list)), *name;
    bool has_all = false;

    while ((name = strtok_r(rest, ", \t\r\n", &rest)) != NULL) {
        has_all |= streq(name, "*");
        if (!streq(name, "*") && !check_namespace("--kubernetes-namespaces", name, err))
            return false;
        kubernetes->namespaces =
            arena_grow(arena, kubernetes->namespaces, kubernetes->namespace_count, sizeof(char *));
        kubernetes->namespaces[kubernetes->namespace_count++] = name;
    }
    if (has_all) {
        kubernetes->namespaces[0] = "*";
        kubernetes->namespace_count = 1;
    }
    return kubernetes->namespace_count <= MAX_NAMESPACES ||
           failure(err, ERR_LIMIT, "--kubernetes-namespaces is over the limit of %d; give '*'",
                   MAX_NAMESPACES);
}

static bool read_options(struct kubernetes *kubernetes, const struct kubernetes_options *options,
                         struct error *err)
{
    if (!is_empty(options->namespaces) && !read_namespaces(kubernetes, options->namespaces, err))
        return false;
    if (!is_empty(options->import_namespace)) {
        kubernetes->import_namespace =
            text_lower(arena_strdup(&kubernetes->arena, options->import_namespace));
        if (!check_namespace("--kubernetes-import-namespace", kubernetes->import_namespace, err))
            return false;
    }

    bool has_work = kubernetes->namespace_count > 0 || kubernetes->import_namespace != NULL;
    if (is_empty(options->config))
        return !has_work || failure(err, ERR_INVALID,
                                    "a namespace is given, but no cluster; add --kubernetes "
                                    "in-cluster, or --kubernetes KUBECONFIG");
    if (!has_work)
        return failure(
            err, ERR_INVALID,
            "--kubernetes needs --kubernetes-namespaces A,B or '*' to register Services, "
            "--kubernetes-import-namespace to make them of imports, or both");
    kubernetes->site.server = kube_server_new(options->config, err);
    return kubernetes->site.server != NULL || failure_in(err, "--kubernetes");
}

struct kubernetes *kubernetes_new(const struct kubernetes_options *options, struct db *db,
                                  struct catalog *catalog, struct cluster *cluster,
                                  struct error *err)
{
    static const struct catalog_observer observer = {
        .instance_changed = on_instance,
        .grant_changed = on_grant,
    };
    struct kubernetes *kubernetes = NEW(struct kubernetes);

    kubernetes->cluster = cluster;
    kubernetes->site = (struct kube_site){ .db = db, .catalog = catalog };
    if (!read_options(kubernetes, options, err)) {
        kubernetes_free(kubernetes);
        return NULL;
    }
    catalog_observe(catalog, &observer, kubernetes);
    cluster_watch(cluster, on_cluster, kubernetes);
    cluster_on_question(cluster, STATUS_TOPIC, on_question, kubernetes);
    return kubernetes;
}

void kubernetes_free(struct kubernetes *kubernetes)
{
    if (kubernetes == NULL)
        return;
    stand_down(kubernetes);
    kube_server_free(kubernetes->site.server);
    arena_fini(&kubernetes->arena);
    free(kubernetes);
}
