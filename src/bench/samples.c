#include "bench/samples.h"

/* Each doubling of the time is cut into STEPS buckets. */
#define STEPS ((uint64_t)128)
#define BUCKETS (64 * STEPS)

static size_t bucket_of(uint64_t us)
{
    size_t shift = 0;

    while (us >> shift >= 2 * STEPS)
        shift++;
    return shift * STEPS + (us >> shift);
}

static int64_t top_of(size_t bucket)
{
    size_t shift = MAX(bucket / STEPS, 1) - 1;

    return (int64_t)(((bucket - shift * STEPS + 1) << shift) - 1);
}

void samples_add(struct samples *samples, int64_t us)
{
    if (samples->buckets == NULL)
        samples->buckets = xcalloc(BUCKETS, sizeof(*samples->buckets));
    samples->buckets[bucket_of((uint64_t)MAX(us, 0))]++;
    samples->count++;
    samples->max = MAX(samples->max, us);
}

int64_t samples_percentile(const struct samples *samples, unsigned percent)
{
    uint64_t rank = (samples->count * percent + 99) / 100, seen = 0;

    for (size_t bucket = 0; seen < rank; bucket++) {
        seen += samples->buckets[bucket];
        if (seen >= rank)
            return MIN(top_of(bucket), samples->max);
    }
    return 0;
}

json_t *samples_json(const struct samples *samples)
{
    if (samples->count == 0)
        return json_null();
    return json_pack("{sf sf sf}", "P50", (double)samples_percentile(samples, 50) / 1e3, "P99",
                     (double)samples_percentile(samples, 99) / 1e3, "Max",
                     (double)samples->max / 1e3);
}

void samples_fini(struct samples *samples)
{
    free(samples->buckets);
    *samples = (struct samples){ 0 };
}
