#include "api/listing.h"

#include <inttypes.h>
#include <strings.h>
#include <utlist.h>

#include "api/blocking.h"
#include "base/clock.h"
#include "base/duration.h"
#include "cluster/cluster.h"

/* `wanted` is KEY:VALUE, or a KEY whose value is empty. */
static bool has_meta(const Wire__Node *node, const char *wanted)
{
    size_t key_len = strcspn(wanted, ":");
    const char *value = wanted + key_len + (wanted[key_len] == ':');

    for (size_t i = 0; i < node->n_meta; i++) {
        const Wire__Pair *pair = node->meta[i];

        if (strlen(pair->key) == key_len && memcmp(pair->key, wanted, key_len) == 0)
            return streq(pair->value, value);
    }
    return false;
}

const struct service *listing_service(const struct listing *listing)
{
    return catalog_service_any_case(request_api(listing->request)->catalog, listing->peer,
                                    listing->name);
}

const struct node *listing_node(const struct listing *listing)
{
    return catalog_node_any_case(request_api(listing->request)->catalog, listing->peer,
                                 listing->name);
}

bool listing_wants_node(const struct listing *listing, const Wire__Node *node)
{
    for (const char **wanted = listing->node_meta; *wanted != NULL; wanted++) {
        if (!has_meta(node, *wanted))
            return false;
    }
    return true;
}

static bool has_tag(const Wire__Service *service, const char *tag)
{
    for (size_t i = 0; i < service->n_tags; i++) {
        if (strcasecmp(service->tags[i], tag) == 0)
            return true;
    }
    return false;
}

bool listing_wants_instance(const struct listing *listing, const struct instance *instance)
{
    for (const char **tag = listing->tags; *tag != NULL; tag++) {
        if (!has_tag(instance_service(instance), *tag))
            return false;
    }
    if (listing->passing && instance_health(instance) != HEALTH_PASSING)
        return false;
    return listing_wants_node(listing, instance_node(instance));
}

bool listing_admits(const struct listing *listing, write_fn *write, const void *item)
{
    if (!listing->filtered)
        return true;
    json_t *value = written_tree(write, item);
    bool admitted = request_admits(listing->request, value);

    json_decref(value);
    return admitted;
}

void listing_add(struct listing *listing, const char *key, write_fn *write, const void *item)
{
    if (listing_admits(listing, write, item))
        write(&listing->out, key, item);
}

void listing_add_instances(struct listing *listing, const struct service *service, write_fn *write)
{
    if (service == NULL)
        return;
    void **instances = map_sorted(&service->instances);

    for (size_t i = 0; instances[i] != NULL; i++) {
        if (listing_wants_instance(listing, instances[i]))
            listing_add(listing, NULL, write, instances[i]);
    }
    free(instances);
}

static int compare_instances(const void *a, const void *b)
{
    const struct instance *left = *(void *const *)a, *right = *(void *const *)b;
    int order = strcmp(instance_service(left)->id, instance_service(right)->id);

    return order != 0 ? order : strcmp(left->service->name, right->service->name);
}

const struct instance **sorted_instances_of(const struct node *node)
{
    const struct instance *instance;
    size_t count, filled = 0;

    DL_COUNT(node->instances, instance, count);
    const struct instance **sorted = xcalloc(count + 1, sizeof(void *));
    DL_FOREACH(node->instances, instance)
        sorted[filled++] = instance;
    qsort(sorted, count, sizeof(void *), compare_instances);
    return sorted;
}

static struct blob *render_body(void *arg)
{
    struct listing *listing = arg;
    struct buffer *text = &listing->out.text;

    listing->render(listing);

    struct blob *body = blob_new(text->len);
    memcpy(body->data, text->data, text->len);
    buffer_fini(text);
    return body;
}

static void add_age(struct request *request, int64_t unlinked_at_ms)
{
    int64_t age_ms = clock_wall() - unlinked_at_ms;

    request_add_header(request, "X-Peerstream-Stale-Since", date_text(unlinked_at_ms).text);
    request_add_header(request, "X-Peerstream-Stale-Seconds",
                       arena_printf(request_arena(request), "%" PRId64, MAX(age_ms, 0) / SECOND));
}

static void answer(struct request *request, void *arg)
{
    static const struct source empty;
    struct listing *listing = arg;
    const struct source *source = catalog_source(request_api(request)->catalog, listing->peer);

    listing->source = source ? source : &empty;
    if (listing->source->settings.unlinked_at_ms != 0)
        add_age(request, listing->source->settings.unlinked_at_ms);
    request_reply_blob(request, "application/json",
                       blocking_shared_body(request, render_body, listing));
}

static bool choose_peer(const struct request *request, const char **peer, struct error *err)
{
    const struct api *api = request_api(request);
    const char *named = request_param(request, "peer"), *datacenter = request_param(request, "dc");

    *peer = is_empty(named) ? NULL : named;
    if (is_empty(datacenter) || streq(datacenter, cluster_datacenter(api->cluster)))
        return true;
    if (!catalog_knows_peer(api->catalog, datacenter))
        return failure(err, ERR_INVALID,
                       "\"%.80s\" is neither this datacenter nor a peer; "
                       "/v1/catalog/datacenters lists them",
                       datacenter);
    if (*peer != NULL && !streq(*peer, datacenter))
        return failure(err, ERR_INVALID, "?dc and ?peer name different peers; give one of them");
    *peer = datacenter;
    return true;
}

/* With ?passing, a change of health changes even a read that shows no checks. */
static enum topic_kind with_health(enum topic_kind kind)
{
    switch (kind) {
    case TOPIC_SERVICE:
        return TOPIC_SERVICE_HEALTH;
    case TOPIC_NODE:
        return TOPIC_NODE_HEALTH;
    case TOPIC_SERVICES:
        return TOPIC_HEALTH;
    default:
        return kind;
    }
}

/* A parameter's values but the empty ones, ending with NULL. */
static const char **values_of(struct request *request, const char *name)
{
    size_t given = 0, kept = 0;

    while (request_nth_param(request, name, given) != NULL)
        given++;
    const char **values = ARENA_ARRAY(request_arena(request), const char *, given + 1);
    for (size_t n = 0; n < given; n++) {
        const char *value = request_nth_param(request, name, n);

        if (!is_empty(value))
            values[kept++] = value;
    }
    return values;
}

void listing_serve(struct request *request, enum topic_kind kind,
                   void (*render)(struct listing *listing))
{
    struct listing *listing = ARENA_NEW(request_arena(request), struct listing);
    struct error err;

    listing->request = request;
    listing->name = request_argument(request, 0);
    listing->render = render;
    listing->tags = values_of(request, "tag");
    listing->node_meta = values_of(request, "node-meta");
    listing->filtered = !is_empty(request_param(request, "filter"));
    if (!choose_peer(request, &listing->peer, &err) ||
        !request_flag(request, "passing", &listing->passing, &err)) {
        request_fail(request, &err);
        return;
    }
    struct topic topic = { listing->passing ? with_health(kind) : kind, listing->peer,
                           listing->name };
    blocking_read(request, (struct interest){ .topics = { topic }, .topic_count = 1 }, answer,
                  listing);
}
