/* Forks the hub, plays its peers, and prints figures under the names that `peerstream bench` uses.
 * They are taken by the same code and at the same points. */
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "bench/samples.h"
#include "bench/usage.h"
#include "floor.h"

#define DIALS_AT_ONCE 128
#define PATIENCE_MS 30000

struct peers {
    const struct settings *settings;
    SSL_CTX *context;
    struct sockaddr_in address;
    pid_t hub;
    int poller, orders;
    size_t received; /* Records, since the present step began. */
};

static struct usage hub_usage(const struct peers *peers)
{
    struct usage usage;
    struct error err;

    require(usage_read(peers->hub, &usage, &err), err.text);
    return usage;
}

static void order(struct peers *peers, char kind)
{
    peers->received = 0;
    require(write(peers->orders, &kind, 1) == 1, "give the hub an order");
}

static void answer(struct peers *peers, SSL *link)
{
    if (!SSL_is_init_finished(link) && !link_handshake(link))
        return;
    do {
        int kind = link_receive(link);

        if (kind == 0)
            return;
        peers->received++;
        if (kind != WELCOME)
            link_send(link, kind, kind == UPDATE ? ACK_SIZE : HEARTBEAT_SIZE);
    } while (SSL_has_pending(link));
}

static void turn(struct peers *peers)
{
    struct epoll_event events[256];
    int count = epoll_wait(peers->poller, events, ARRAY_LEN(events), PATIENCE_MS);

    require(count > 0, "hear from the hub");
    for (int i = 0; i < count; i++)
        answer(peers, events[i].data.ptr);
}

static void dial(const struct peers *peers)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    /* On loopback a blocking connect ends at once. */
    require(connect(fd, (const struct sockaddr *)&peers->address, sizeof(peers->address)) == 0,
            "connect");
    require(fcntl(fd, F_SETFL, O_NONBLOCK) == 0, "stop a socket from blocking");
    link_handshake(link_new(peers->context, peers->poller, fd));
}

static json_t *run_connect(struct peers *peers)
{
    size_t count = peers->settings->peers, dialled = 0;
    int64_t resident = hub_usage(peers).resident_bytes, began = clock_now_us();

    while (peers->received < count) {
        for (; dialled < MIN(count, peers->received + DIALS_AT_ONCE); dialled++)
            dial(peers);
        turn(peers);
    }
    double seconds = (double)(clock_now_us() - began) / 1e6;
    double grown = (double)(hub_usage(peers).resident_bytes - resident);

    return json_pack("{ss sf sf}", "Scenario", "connect", "Seconds", seconds, "HubKiBPerPeer",
                     grown / KIB / (double)count);
}

static json_t *run_updates(struct peers *peers)
{
    const struct settings *settings = peers->settings;
    struct samples spread = { 0 };
    int64_t cpu = hub_usage(peers).cpu_us;

    for (size_t round = 0; round < settings->rounds; round++) {
        int64_t began = clock_now_us();

        order(peers, UPDATE);
        while (peers->received < settings->peers)
            turn(peers);
        int64_t took = clock_now_us() - began;

        samples_add(&spread, took);
        usleep((useconds_t)took); /* The hub reads the answers. */
    }
    double each =
        (double)(hub_usage(peers).cpu_us - cpu) / (double)(settings->rounds * settings->peers);
    json_t *result = json_pack("{ss sf so}", "Scenario", "update", "HubCPUMicrosEach", each,
                               "SpreadMillis", samples_json(&spread));

    samples_fini(&spread);
    return result;
}

static json_t *run_heartbeats(struct peers *peers)
{
    int64_t cpu = hub_usage(peers).cpu_us, end = clock_now() + peers->settings->duration_ms;

    order(peers, HEARTBEAT);
    while (clock_now() < end)
        turn(peers);
    return json_pack("{ss sf}", "Scenario", "heartbeat", "HubCPUMicrosEach",
                     (double)(hub_usage(peers).cpu_us - cpu) / (double)peers->received);
}

static int listen_on_loopback(struct sockaddr_in *address)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    socklen_t len = sizeof(*address);

    *address =
        (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    require(bind(fd, (struct sockaddr *)address, len) == 0 && listen(fd, SOMAXCONN) == 0 &&
                getsockname(fd, (struct sockaddr *)address, &len) == 0,
            "listen");
    return fd;
}

static void start_hub(struct peers *peers)
{
    int listener = listen_on_loopback(&peers->address), orders[2], ready[2];
    char byte;

    require(pipe(orders) == 0, "make a pipe");
    require(pipe(ready) == 0, "make a pipe");
    peers->hub = fork();
    require(peers->hub >= 0, "fork");
    if (peers->hub == 0) {
        close(orders[1]);
        hub_run(peers->settings, listener, orders[0], ready[1]);
        _exit(0);
    }
    close(ready[1]);
    require(read(ready[0], &byte, 1) == 1, "start the hub");
    peers->orders = orders[1];
}

static uint64_t number(const char *text, uint64_t max)
{
    uint64_t value;

    require(text_to_uint(text, max, &value) && value > 0, "use a number that was given");
    return value;
}

int main(int argc, char **argv)
{
    if (argc != 8) {
        fputs("usage: floor PKI server|mutual PEERS UPDATE_BYTES ROUNDS INTERVAL_MS DURATION_MS\n",
              stderr);
        return 2;
    }
    const struct settings settings = {
        .pki = argv[1],
        .mutual = streq(argv[2], "mutual"),
        .peers = number(argv[3], UINT16_MAX),
        .update_size = number(argv[4], MAX_RECORD),
        .rounds = number(argv[5], UINT16_MAX),
        .heartbeat_interval_ms = (int64_t)number(argv[6], PATIENCE_MS),
        .duration_ms = (int64_t)number(argv[7], HOUR),
    };
    struct peers peers = { .settings = &settings };
    struct error err;

    require(usage_allow_connections(settings.peers, &err), err.text);
    start_hub(&peers);
    peers.context = link_context(&settings, false);
    peers.poller = epoll_create1(0);

    json_t *results = json_array();

    json_array_append_new(results, run_connect(&peers));
    json_array_append_new(results, run_updates(&peers));
    json_array_append_new(results, run_heartbeats(&peers));
    close(peers.orders);
    waitpid(peers.hub, NULL, 0);
    json_dumpf(results, stdout, JSON_INDENT(2));
    json_decref(results);
    return 0;
}
