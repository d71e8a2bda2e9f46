#include "net/lookup.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>
#include <utlist.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/loop.h"
#include "base/map.h"

#define MAX_ADDRESSES 32
#define MAX_REMEMBERED_NAMES 4096
#define SLOW_FROM SECOND

/* getaddrinfo() cannot be interrupted, so a name that hangs keeps its thread. How a name did last
 * time decides how many threads may be busy when it starts, which leaves some for better ones. */
enum pace {
    PACE_QUICK,
    PACE_UNKNOWN,
    PACE_SLOW,
    PACE_COUNT
};

static const size_t thread_limits[PACE_COUNT] = {
    [PACE_QUICK] = LOOKUP_MAX_THREADS,
    [PACE_UNKNOWN] = LOOKUP_MAX_THREADS * 3 / 4,
    [PACE_SLOW] = LOOKUP_MAX_THREADS / 4,
};

struct resolver_answer {
    struct addrinfo *found;
    int code, system_error;
    int64_t took;
};

/* One name, shared by all who wait for it. */
struct resolver_query {
    struct resolver_query *prev, *next; /* While it waits for a thread. */
    char *host;
    enum pace pace;
    bool is_running;
    struct lookup *waiting;
    struct resolver_answer answer; /* All that its thread writes. */
};

struct found_address {
    struct addrinfo info;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } socket;
};

struct lookup {
    struct lookup *prev, *next;
    struct resolver_query *query; /* Until it is answered. */
    uint16_t port;
    struct found_address *found;
    const char *failure;
    struct timer *report;
    lookup_done_fn *done;
    void *arg;
};

static struct {
    struct map queries;
    struct map paces; /* Each points into thread_limits. The latest comes last. */
    struct resolver_query *queues[PACE_COUNT];
    size_t threads, waiting;
    int finished[2]; /* A pipe, into which each thread writes its query. It is never closed. */
    struct event on_finished; /* Added only while someone waits, so that the loop can be freed. */
} resolver = { .finished = { -1, -1 } };

static struct resolver_answer resolve(const char *host, int flags)
{
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = flags };
    struct resolver_answer answer = { 0 };

    answer.code = getaddrinfo(host, NULL, &hints, &answer.found);
    answer.system_error = errno;
    return answer;
}

static void *thread_main(void *arg)
{
    struct resolver_query *query = arg;
    int64_t start = clock_now();

    query->answer = resolve(query->host, 0);
    query->answer.took = clock_now() - start;
    /* It cannot fail: the pipe has room for a pointer from every thread. */
    if (write(resolver.finished[1], &arg, sizeof(arg)) != sizeof(arg))
        abort();
    return NULL;
}

static struct found_address *copy_addresses(const struct addrinfo *found, uint16_t port)
{
    size_t count = 1;

    for (const struct addrinfo *at = found->ai_next; at && count < MAX_ADDRESSES; at = at->ai_next)
        count++;

    struct found_address *copies = xcalloc(count, sizeof(*copies));
    for (size_t i = 0; i < count; i++, found = found->ai_next) {
        struct found_address *copy = &copies[i];

        copy->info = *found;
        copy->info.ai_addr = memcpy(&copy->socket, found->ai_addr, found->ai_addrlen);
        copy->info.ai_next = i + 1 < count ? &copies[i + 1].info : NULL;
        if (found->ai_family == AF_INET)
            copy->socket.v4.sin_port = htons(port);
        else
            copy->socket.v6.sin6_port = htons(port);
    }
    return copies;
}

static void stop_waiting(struct lookup *lookup)
{
    DL_DELETE(lookup->query->waiting, lookup);
    lookup->query = NULL;
    if (--resolver.waiting == 0)
        event_del(&resolver.on_finished);
}

static void answer_lookup(struct lookup *lookup, const struct resolver_answer *answer)
{
    if (answer->code == 0)
        lookup->found = copy_addresses(answer->found, lookup->port);
    else if (answer->code == EAI_SYSTEM)
        lookup->failure = strerror(answer->system_error);
    else
        lookup->failure = gai_strerror(answer->code);
    timer_defer(lookup->report);
}

static void end_query(struct resolver_query *query)
{
    struct lookup *lookup, *next;

    DL_FOREACH_SAFE(query->waiting, lookup, next) {
        stop_waiting(lookup);
        answer_lookup(lookup, &query->answer);
    }
    if (query->answer.found != NULL)
        freeaddrinfo(query->answer.found);
    map_remove(&resolver.queries, query->host);
    free(query->host);
    free(query);
}

static void start_thread(struct resolver_query *query)
{
    sigset_t all, before;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(&thread, NULL, thread_main, query);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code != 0) {
        query->answer = (struct resolver_answer){ .code = EAI_SYSTEM, .system_error = code };
        end_query(query);
        return;
    }
    pthread_detach(thread);
    query->is_running = true;
    resolver.threads++;
}

static void start_threads(void)
{
    for (enum pace pace = 0; pace < PACE_COUNT; pace++) {
        while (resolver.queues[pace] != NULL && resolver.threads < thread_limits[pace]) {
            struct resolver_query *query = resolver.queues[pace];

            DL_DELETE(resolver.queues[pace], query);
            start_thread(query);
        }
    }
}

static void remember_pace(const char *host, enum pace pace)
{
    const void *oldest;

    map_remove(&resolver.paces, host);
    map_put(&resolver.paces, host, (void *)&thread_limits[pace]);
    MAP_FOREACH(&resolver.paces, oldest) {
        if (map_count(&resolver.paces) <= MAX_REMEMBERED_NAMES)
            break;
        map_remove(&resolver.paces, MAP_KEY(oldest));
    }
}

static enum pace pace_of(const char *host)
{
    const size_t *limit = map_get(&resolver.paces, host);

    return limit != NULL ? (enum pace)(limit - thread_limits) : PACE_UNKNOWN;
}

static void collect_answers(evutil_socket_t fd, short what UNUSED, void *arg UNUSED)
{
    void *finished;

    while (read(fd, &finished, sizeof(finished)) == sizeof(finished)) {
        struct resolver_query *query = finished;

        resolver.threads--;
        remember_pace(query->host, query->answer.took < SLOW_FROM ? PACE_QUICK : PACE_SLOW);
        end_query(query);
    }
    start_threads();
}

static void await_answer(struct lookup *lookup, const char *host)
{
    if (resolver.waiting++ == 0) {
        /* Those that nobody waited for may be old by now. */
        collect_answers(resolver.finished[0], EV_READ, NULL);
        event_assign(&resolver.on_finished, loop_base(), resolver.finished[0], EV_READ | EV_PERSIST,
                     collect_answers, NULL);
        event_add(&resolver.on_finished, NULL);
    }

    struct resolver_query *query = map_get(&resolver.queries, host);
    if (query == NULL) {
        query = NEW(struct resolver_query);
        query->host = xstrdup(host);
        query->pace = pace_of(host);
        map_put(&resolver.queries, host, query);
        DL_APPEND(resolver.queues[query->pace], query);
    }
    lookup->query = query;
    DL_APPEND(query->waiting, lookup);
    start_threads();
}

static void report(void *arg)
{
    const struct lookup *lookup = arg;
    struct error err;

    if (lookup->found != NULL) {
        lookup->done(lookup->arg, &lookup->found->info, NULL);
        return;
    }
    error_set(&err, ERR_UNAVAILABLE, "cannot resolve the name: %s", lookup->failure);
    lookup->done(lookup->arg, NULL, &err);
}

struct lookup *lookup_start(const char *host, uint16_t port, lookup_done_fn *done, void *arg)
{
    struct lookup *lookup = NEW(struct lookup);

    *lookup = (struct lookup){
        .port = port, .report = timer_new(report, lookup), .done = done, .arg = arg
    };
    if (host_is_ip(host)) {
        struct resolver_answer answer = resolve(host, AI_NUMERICHOST);

        answer_lookup(lookup, &answer);
        if (answer.found != NULL)
            freeaddrinfo(answer.found);
    } else if (resolver.finished[0] < 0 && pipe2(resolver.finished, O_CLOEXEC | O_NONBLOCK) != 0) {
        answer_lookup(lookup,
                      &(struct resolver_answer){ .code = EAI_SYSTEM, .system_error = errno });
    } else {
        await_answer(lookup, host);
    }
    return lookup;
}

void lookup_free(struct lookup *lookup)
{
    if (lookup == NULL)
        return;

    struct resolver_query *query = lookup->query;
    if (query != NULL) {
        stop_waiting(lookup);
        if (query->waiting == NULL && !query->is_running) {
            DL_DELETE(resolver.queues[query->pace], query);
            end_query(query);
        }
    }
    timer_free(lookup->report);
    free(lookup->found);
    free(lookup);
}
