/* Name lookups, against a resolver that can be made to hang. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/address.h"
#include "base/loop.h"
#include "base/text.h"
#include "net/backoff.h"
#include "net/lookup.h"
#include "support/turning.h"

#define CROWD (3 * LOOKUP_MAX_THREADS)

static sem_t release;
static atomic_int hanging, name_calls;

/* Stands in for the C library's, which is asked only about an IP address. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **) =
        dlsym(RTLD_NEXT, "getaddrinfo");

    name_calls += !host_is_ip(name);
    if (text_has_prefix(name, "hang")) {
        hanging++;
        sem_wait(&release);
        hanging--;
    }
    if (streq(name, "unknown"))
        return EAI_NONAME;
    return real(host_is_ip(name) ? name : "127.0.0.9", service, req, pai);
}

struct question {
    struct lookup *lookup;
    bool is_answered;
    char answer[512];
};

static void on_answer(void *arg, const struct addrinfo *found, const struct error *err)
{
    struct question *question = arg;

    assert_false(question->is_answered);
    question->is_answered = true;
    snprintf(question->answer, sizeof(question->answer), "%s",
             found ? address_of_socket(found->ai_addr).text : err->text);
    lookup_free(question->lookup);
}

static void ask(struct question *question, const char *host, uint16_t port)
{
    *question = (struct question){ .lookup = lookup_start(host, port, on_answer, question) };
    assert_false(question->is_answered);
}

static void expect(const char *host, const char *answer)
{
    struct question question;

    ask(&question, host, 80);
    TURN_UNTIL(question.is_answered);
    assert_string_equal(question.answer, answer);
}

static void names_and_addresses_are_found(void **state UNUSED)
{
    int before = name_calls;

    expect("192.0.2.1", "192.0.2.1:80");
    expect("2001:db8::1", "[2001:db8::1]:80");
    assert_int_equal(name_calls, before);
    expect("db", "127.0.0.9:80");
    expect("unknown", "cannot resolve the name: Name or service not known");
}

static void those_who_ask_for_one_name_share_a_thread(void **state UNUSED)
{
    struct question leaves, first, second;
    int before = name_calls;

    ask(&leaves, "hang", 1);
    ask(&first, "hang", 2);
    ask(&second, "hang", 3);
    lookup_free(leaves.lookup);
    expect("other", "127.0.0.9:80");
    sem_post(&release);
    TURN_UNTIL(first.is_answered && second.is_answered);
    assert_false(leaves.is_answered);
    assert_string_equal(first.answer, "127.0.0.9:2");
    assert_string_equal(second.answer, "127.0.0.9:3");
    assert_int_equal(name_calls, before + 2);
}

static void a_crowd_that_hangs_leaves_threads_for_names_that_answer(void **state UNUSED)
{
    static struct question crowd[CROWD];
    const int share = LOOKUP_MAX_THREADS * 3 / 4;

    expect("db", "127.0.0.9:80");
    for (int i = 0; i < CROWD; i++) {
        char name[32];

        snprintf(name, sizeof(name), "hang-%d", i);
        ask(&crowd[i], name, 80);
    }
    TURN_UNTIL(hanging == share);
    expect("db", "127.0.0.9:80");
    expect("192.0.2.1", "192.0.2.1:80");
    assert_int_equal(hanging, share);

    /* One that gives up before it has a thread never gets one. */
    int before = name_calls;
    lookup_free(crowd[CROWD - 1].lookup);
    for (int i = 0; i < CROWD - 1; i++)
        sem_post(&release);
    for (int i = 0; i < CROWD - 1; i++)
        TURN_UNTIL(crowd[i].is_answered);
    assert_int_equal(name_calls, before + CROWD - 1 - share);
}

static void the_loop_can_be_freed_while_a_name_hangs(void **state UNUSED)
{
    struct question abandoned, later;

    ask(&abandoned, "hang", 80);
    TURN_UNTIL(hanging == 1);
    lookup_free(abandoned.lookup);
    loop_fini();

    ask(&later, "hang", 81);
    sem_post(&release);
    TURN_UNTIL(later.is_answered);
    assert_string_equal(later.answer, "127.0.0.9:81");
    assert_false(abandoned.is_answered);
}

static void pauses_double_up_to_their_limit(void **state UNUSED)
{
    struct backoff backoff = { 0 };

    for (int64_t step = 100, n = 0; n < 100; n++, step = MIN(2 * step, 5000))
        assert_in_range(backoff_next(&backoff, 100, 5000), step * 3 / 4, step);
    assert_int_equal(backoff_next(&(struct backoff){ 0 }, 1, 1), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_and_addresses_are_found),
        cmocka_unit_test(those_who_ask_for_one_name_share_a_thread),
        cmocka_unit_test(a_crowd_that_hangs_leaves_threads_for_names_that_answer),
        cmocka_unit_test(the_loop_can_be_freed_while_a_name_hangs),
        cmocka_unit_test(pauses_double_up_to_their_limit),
    };

    sem_init(&release, 0, 0);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    loop_fini();
    return failures;
}
