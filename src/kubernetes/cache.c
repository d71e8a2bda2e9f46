#include "kubernetes/cache.h"

#include <utlist.h>

#include "base/map.h"

struct kube_mirrors {
    struct kube_mirror *services, *slices;
};

struct kube_cache {
    struct kube_server *server;
    const struct kube_mirror_handler *handler;
    void *arg;
    struct map namespaces; /* To kube_mirrors. */
    struct map slices;     /* From a Service's key to the head of its list. */
};

static void index_slice(struct kube_cache *cache, struct kube_object *slice, bool is_present)
{
    if (slice == NULL || slice->resource != &kube_slices || slice->service_key == NULL)
        return;

    struct kube_object *list = map_get(&cache->slices, slice->service_key);
    if (is_present)
        DL_APPEND(list, slice);
    else
        DL_DELETE(list, slice);
    if (list != NULL)
        map_put(&cache->slices, slice->service_key, list);
    else
        map_remove(&cache->slices, slice->service_key);
}

static void on_changed(void *arg, struct kube_object *old, struct kube_object *now)
{
    struct kube_cache *cache = arg;

    index_slice(cache, old, false);
    index_slice(cache, now, true);
    /* A listing brings every object again. */
    if (old == NULL || now == NULL || !streq(old->version, now->version) ||
        !streq(old->uid, now->uid))
        cache->handler->changed(cache->arg, old, now);
}

static void on_settled(void *arg)
{
    const struct kube_cache *cache = arg;

    cache->handler->settled(cache->arg);
}

struct kube_cache *kube_cache_new(struct kube_server *server,
                                  const struct kube_mirror_handler *handler, void *arg)
{
    struct kube_cache *cache = NEW(struct kube_cache);

    *cache = (struct kube_cache){ .server = server, .handler = handler, .arg = arg };
    return cache;
}

/* `key` may be just a namespace. */
static const struct kube_mirrors *mirrors_of(const struct kube_cache *cache, const char *key)
{
    char *namespace = xstrndup(key, strcspn(key, "/"));
    const struct kube_mirrors *mirrors = map_get(&cache->namespaces, namespace);

    free(namespace);
    return mirrors != NULL ? mirrors : map_get(&cache->namespaces, "*");
}

void kube_cache_follow(struct kube_cache *cache, const char *namespace)
{
    static const struct kube_mirror_handler handler = { on_changed, on_settled };
    const char *scope = streq(namespace, "*") ? NULL : namespace;

    if (mirrors_of(cache, namespace) != NULL)
        return;

    struct kube_mirrors *mirrors = NEW(struct kube_mirrors);
    mirrors->services = kube_mirror_new(cache->server, &kube_services, scope, &handler, cache);
    mirrors->slices = kube_mirror_new(cache->server, &kube_slices, scope, &handler, cache);
    map_put(&cache->namespaces, namespace, mirrors);
}

static void free_mirrors(void *value)
{
    struct kube_mirrors *mirrors = value;

    kube_mirror_free(mirrors->services);
    kube_mirror_free(mirrors->slices);
    free(mirrors);
}

void kube_cache_free(struct kube_cache *cache)
{
    if (cache == NULL)
        return;
    map_fini(&cache->namespaces, free_mirrors);
    map_fini(&cache->slices, NULL);
    free(cache);
}

const struct kube_object *kube_cache_get(const struct kube_cache *cache,
                                         const struct kube_resource *resource, const char *key)
{
    const struct kube_mirrors *mirrors = mirrors_of(cache, key);

    if (mirrors == NULL)
        return NULL;
    return kube_mirror_get(resource == &kube_services ? mirrors->services : mirrors->slices, key);
}

const struct kube_object *kube_cache_slices(const struct kube_cache *cache, const char *key)
{
    return map_get(&cache->slices, key);
}

static bool are_whole(const struct kube_mirrors *mirrors)
{
    return mirrors == NULL ||
           (kube_mirror_is_whole(mirrors->services) && kube_mirror_is_whole(mirrors->slices));
}

bool kube_cache_is_whole(const struct kube_cache *cache, const char *key)
{
    const struct kube_mirrors *mirrors;

    if (key != NULL)
        return are_whole(mirrors_of(cache, key));
    MAP_FOREACH(&cache->namespaces, mirrors) {
        if (!are_whole(mirrors))
            return false;
    }
    return true;
}

const struct kube_trouble *kube_cache_trouble(const struct kube_cache *cache)
{
    const struct kube_trouble *first = NULL;
    const struct kube_mirrors *mirrors;

    MAP_FOREACH(&cache->namespaces, mirrors) {
        first = kube_trouble_first(first, kube_mirror_trouble(mirrors->services));
        first = kube_trouble_first(first, kube_mirror_trouble(mirrors->slices));
    }
    return first;
}
