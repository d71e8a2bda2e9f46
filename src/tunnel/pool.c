#include "tunnel/pool.h"

#include "base/clock.h"
#include "base/text.h"

/* 2^64 over the golden ratio. Its multiples spread evenly over any run of flows, however short. */
#define GOLDEN_STEP UINT64_C(0x9e3779b97f4a7c15)
#define WEIGHTED_DRAWS 8
/* Of a larger service a pool holds a sample, and another after as many draws. That bounds the
 * records that are unpacked after each change, and in a search that finds nothing. */
#define MAX_POOL 512
#define SHUN_TIME (30 * SECOND)

struct pool_entry {
    const struct instance *instance;
    uint64_t weight_through; /* Its own and all before it. */
};

struct pool {
    uint64_t position;
    size_t count, draws_left;
    struct pool_entry entries[];
};

static char *key_of(const char *peer, const char *service)
{
    return text_lower(xasprintf("%s/%s", peer ? peer : "", service));
}

static uint64_t weight_of(const struct instance *instance, enum health health)
{
    const Wire__Weights *weights = instance_service(instance)->weights;

    if (weights == NULL)
        return 1;
    return (uint64_t)MAX(health == HEALTH_PASSING ? weights->passing : weights->warning, 0);
}

static struct pool *pool_new(const struct service *service)
{
    size_t most = MIN(map_count(&service->instances), MAX_POOL);
    size_t stride =
        (map_count(&service->instances) - service->health_counts[HEALTH_CRITICAL]) / MAX_POOL + 1;
    size_t passed = (size_t)random_below(stride);
    struct pool *pool = xcalloc(1, sizeof(*pool) + most * sizeof(pool->entries[0]));
    const struct instance *instance;
    uint64_t total = 0;

    random_bytes(&pool->position, sizeof(pool->position));
    MAP_FOREACH(&service->instances, instance) {
        enum health health = instance_health(instance);

        if (health == HEALTH_CRITICAL) /* Perhaps only for want of a tunnel port. */
            health = instance_real_health(instance);
        if (health == HEALTH_CRITICAL || passed++ % stride != 0 || pool->count == most)
            continue;
        total += weight_of(instance, health);
        pool->entries[pool->count++] = (struct pool_entry){ instance, total };
    }
    pool->draws_left = stride > 1 ? pool->count : SIZE_MAX;
    return pool;
}

static struct pool *pool_of(struct pools *pools, const struct service *service)
{
    char *key = key_of(service->source->peer, service->name);
    struct pool *pool = map_get(&pools->by_service, key);

    if (pool == NULL || pool->draws_left-- == 0) {
        pool = pool_new(service);
        free(map_put(&pools->by_service, key, pool));
    }
    free(key);
    return pool;
}

static size_t draw(struct pool *pool)
{
    size_t low = 0, high = pool->count - 1;
    double fraction = (double)(pool->position += GOLDEN_STEP) / 0x1p64;
    uint64_t point = (uint64_t)(fraction * (double)pool->entries[high].weight_through);

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (pool->entries[middle].weight_through > point)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const struct instance *pools_pick(struct pools *pools, const struct service *service,
                                  bool (*suits)(void *arg, const struct instance *instance),
                                  void *arg)
{
    struct pool *pool = pool_of(pools, service);
    size_t at = 0;

    /* If few suit, or only those of no weight, it goes on through them all. */
    for (size_t n = 0; pool->count > 0 && n < WEIGHTED_DRAWS + pool->count; n++) {
        at = n < WEIGHTED_DRAWS ? draw(pool) : (at + 1) % pool->count;
        if (suits(arg, pool->entries[at].instance))
            return pool->entries[at].instance;
    }
    return NULL;
}

void pools_forget(struct pools *pools, const char *peer, const char *service)
{
    if (map_count(&pools->by_service) == 0)
        return;

    char *key = key_of(peer, service);
    free(map_remove(&pools->by_service, key));
    free(key);
}

void pools_shun(struct pools *pools, const char *address)
{
    int64_t *until = NEW(int64_t);

    *until = clock_now() + SHUN_TIME;
    free(map_remove(&pools->shunned, address));
    map_put(&pools->shunned, address, until);
}

bool pools_shuns(struct pools *pools, const char *address)
{
    const int64_t *until;

    MAP_FOREACH(&pools->shunned, until) {
        if (*until > clock_now())
            break;
        free(map_remove(&pools->shunned, MAP_KEY(until)));
    }
    return map_get(&pools->shunned, address) != NULL;
}

void pools_fini(struct pools *pools)
{
    map_fini(&pools->by_service, free);
    map_fini(&pools->shunned, free);
}
