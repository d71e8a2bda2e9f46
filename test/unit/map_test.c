#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "base/id.h"
#include "base/map.h"
#include "base/siphash.h"

static void siphash_agrees_with_openssl(void **state UNUSED)
{
    size_t size = sizeof(uint64_t);
    unsigned compression_rounds = 1, final_rounds = 3;
    const OSSL_PARAM siphash_1_3[] = {
        OSSL_PARAM_size_t(OSSL_MAC_PARAM_SIZE, &size),
        OSSL_PARAM_uint(OSSL_MAC_PARAM_C_ROUNDS, &compression_rounds),
        OSSL_PARAM_uint(OSSL_MAC_PARAM_D_ROUNDS, &final_rounds),
        OSSL_PARAM_END,
    };
    uint64_t key[2], expected;
    uint8_t data[300];

    random_bytes(key, sizeof(key));
    random_bytes(data, sizeof(data));
    for (size_t len = 0; len <= sizeof(data); len++) {
        assert_non_null(EVP_Q_mac(NULL, "SIPHASH", NULL, NULL, siphash_1_3, key, sizeof(key), data,
                                  len, (uint8_t *)&expected, sizeof(expected), NULL));
        assert_int_equal(
            siphash((uint64_t[]){ le64toh(key[0]), le64toh(key[1]) }, bytes_of(data, len)),
            le64toh(expected));
    }
}

static void a_walk_survives_removals_and_the_end_of_its_map(void **state UNUSED)
{
    static char keys[][2] = { "a", "b", "c", "d", "e" };
    struct map map = { 0 };
    struct map_walk walk = { 0 };

    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        map_put(&map, keys[i], keys[i]);
    map_walk_start(&walk, &map);
    assert_string_equal(map_walk_next(&walk), "a");
    map_remove(&map, "a");
    map_remove(&map, "b");
    map_remove(&map, "c");
    assert_string_equal(map_walk_next(&walk), "d");
    map_fini(&map, NULL);
    assert_null(map_walk_next(&walk));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(siphash_agrees_with_openssl),
        cmocka_unit_test(a_walk_survives_removals_and_the_end_of_its_map),
    };

    return cmocka_run_group_tests_name("map", tests, NULL, NULL);
}
