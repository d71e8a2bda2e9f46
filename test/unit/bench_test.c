/* The load generator's arithmetic, and what it accepts as a delivery. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bench/samples.h"
#include "bench/workload.h"

static void percentiles_are_within_a_hundredth(void **state UNUSED)
{
    for (int64_t unit = 1; unit <= 1000000000; unit *= 10) {
        struct samples samples = { 0 };

        assert_int_equal(samples_percentile(&samples, 50), 0);
        for (int64_t i = 1000; i > 0; i--)
            samples_add(&samples, i * unit);
        assert_in_range(samples_percentile(&samples, 50), 500 * unit, 505 * unit);
        assert_in_range(samples_percentile(&samples, 99), 990 * unit, 999 * unit);
        assert_int_equal(samples_percentile(&samples, 100), 1000 * unit);
        samples_fini(&samples);
    }
}

static void only_our_own_names_are_found(void **state UNUSED)
{
    static const char *const foreign[] = { "", "web", "b-", "b-s", "b-s3", "b-n1", "b-s1-proxy" };
    struct workload workload;

    workload_init(&workload, "b-", (struct bench_shape){ .services = 3, .instances = 2 });
    assert_int_equal(workload_find(&workload, bytes_of_string("b-s2")), 2);
    for (size_t i = 0; i < ARRAY_LEN(foreign); i++)
        assert_int_equal(workload_find(&workload, bytes_of_string(foreign[i])), NO_SERVICE);
    workload_fini(&workload);
}

static void only_the_whole_present_service_is_verified(void **state UNUSED)
{
    struct workload workload, smaller;
    struct buffer whole = { 0 }, half = { 0 };

    workload_init(&workload, "b-", (struct bench_shape){ .services = 2, .instances = 2 });
    workload_init(&smaller, "b-", (struct bench_shape){ .services = 2, .instances = 1 });
    workload_encode(&workload, 0, &whole);
    workload_encode(&smaller, 0, &half);

    assert_true(workload_verify(&workload, 0, buffer_bytes(&whole)));
    assert_false(workload_verify(&workload, 1, buffer_bytes(&whole)));
    assert_false(workload_verify(&workload, 0, bytes_of(whole.data, whole.len - 1)));
    assert_false(workload_verify(&workload, 0, buffer_bytes(&half)));
    workload_encode(&smaller, 0, &half); /* The first instance twice. */
    assert_false(workload_verify(&workload, 0, buffer_bytes(&half)));
    workload_change(&workload, 0);
    assert_false(workload_verify(&workload, 0, buffer_bytes(&whole)));

    buffer_fini(&whole);
    buffer_fini(&half);
    workload_fini(&workload);
    workload_fini(&smaller);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_are_within_a_hundredth),
        cmocka_unit_test(only_our_own_names_are_found),
        cmocka_unit_test(only_the_whole_present_service_is_verified),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
