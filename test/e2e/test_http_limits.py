"""What a client can make the HTTP API hold, tried just below each limit and far above it."""

import contextlib
import json
import resource
from pathlib import Path

import pytest

from support.gateway import SANITIZERS, bulk, pair
from support.raw_http import RawClient, metrics, parked
from support.waiting import stays, wait_for

MIB = 1 << 20
REGISTER = "/v1/catalog/register"
NEVER_ANSWERED = "/v1/health/service/web?index=999999"


@pytest.fixture
def connect(cleanup):
    return lambda gateway: cleanup.enter_context(contextlib.closing(RawClient(gateway.http_address)))


def registration(size):
    return json.dumps({"Node": "a", "Address": "192.0.2.1"}).encode().ljust(size)


def chunked(body):
    pieces = [body[start:start + 4096] for start in range(0, len(body), 4096)]
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""])


def turns(gateway):
    """Of its loop. One that spins turns many thousands of times a second, and a busy machine adds none."""
    return metrics(gateway)["loop_turn_seconds_count"]


def fill_budget(gateway, connect):
    """Returns the clients whose unfinished bodies use it up."""
    senders = [connect(gateway).ask(REGISTER, "PUT", f"Content-Length: {4 * MIB}").send(bytes(4 * MIB - 1))
               for _ in range(128 // 4)]
    wait_for(lambda: metrics(gateway)["http_held_bytes"] >= 128 * MIB)
    return senders


def test_bodies(east, connect):
    def in_chunks(size):
        client = connect(east).ask(REGISTER, "PUT", "Transfer-Encoding: chunked")
        return client.send(chunked(registration(size))).reply()

    before = east.memory()
    for reply in (east.http("PUT", REGISTER, registration(4 * MIB + 1)), in_chunks(4 * MIB + 1),
                  east.http("PUT", REGISTER, registration(200 * MIB)), in_chunks(100 * MIB),
                  connect(east).ask(REGISTER, "PUT", f"Content-Length: {1 << 50}", "Expect: 100-continue").reply()):
        assert (reply.status, "limit of 4 MiB" in reply.text) == (413, True)
    assert "no body" in east.http("GET", NEVER_ANSWERED, bytes(MIB)).text
    assert east.memory() - before < 64 * MIB
    assert east.get("/v1/catalog/node/a") is None
    assert east.put(REGISTER, registration(4 * MIB)) is in_chunks(4 * MIB).json() is True


def test_json_that_would_unpack_large(east):
    before = east.memory("VmHWM")
    assert "limit of 500000" in east.http("PUT", REGISTER, b'{"Checks": [' + b"{}," * 1_300_000 + b"{}]}").text
    assert east.memory("VmHWM") - before < 64 * MIB
    east.register("web", Tags=['"{[,' * 500_000])
    east.export({"web": [f"edge-{n}" for n in range(20_000)]})


def test_what_a_request_unpacks_to_counts_as_held(east, connect):
    """With the budget full, a few KiB that unpack to far more no longer pass as a small request."""
    def ask(tests, tags):
        return (east.http("GET", "/v1/catalog/nodes?filter=" + "+or+".join(["a+in+ID"] * tests)).status,
                east.http("PUT", REGISTER, {"Node": "a", "Address": "192.0.2.1",
                                            "Service": {"Service": "web", "Tags": ["a"] * tags}}).status)

    assert ask(256, 1000) == (200, 200)
    fill_budget(east, connect)
    assert (ask(256, 1000), ask(2, 10)) == ((503, 503), (200, 200))


def test_each_request_of_a_connection_is_judged(east, connect):
    body = registration(100_000)
    client = connect(east)
    for _ in range(60):
        assert client.ask(REGISTER, "PUT", f"Content-Length: {len(body)}").send(body).reply().json() is True
    client.send(f"HEAD /v1/status/peers HTTP/1.1\r\n\r\nPUT {REGISTER} HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n")
    first, second, _ = client.rest().split(b"\r\n\r\n")
    assert first.startswith(b"HTTP/1.1 200") and second.startswith(b"HTTP/1.1 413")


def test_heads(east, connect):
    assert connect(east).ask("/v1/status/peers", "GET", "Padding: " + "x" * 32_000).reply().status == 200
    assert connect(east).ask("/v1/status/peers", "GET", *["A: b"] * 126).reply().status == 200
    for head in ("GET /" + "x" * 8 * MIB, "GET / HTTP/1.1\r\n" + "A: b\r\n" * 128):
        reply = connect(east).send(head).reply()
        assert (reply.status, "32 KiB" in reply.text) == (431, True)
    assert east.http("GET", "/v1/catalog/nodes?" + "&".join(["a"] * 256)).status == 200
    assert "limit of 256" in east.http("GET", "/v1/catalog/nodes?" + "a&" * 10_000).text
    for nonsense in (b"\r\n\r\n", b"\0\xff\n\n", b"GET / HTTP/1.1\r\n\0\r\n",
                     b"PUT / HTTP/1.1\r\nContent-Length: -1\r\n\r\n"):
        assert b" 400 " in connect(east).send(nonsense).rest()[:16]


def test_silent_and_slow_clients_are_dropped_but_not_waiting_ones(east, connect):
    waiting, silent, slow = connect(east).ask(NEVER_ANSWERED), connect(east), connect(east).send("GET /")
    wait_for(lambda: slow.send("x").has_input())
    assert (slow.reply().status, silent.rest()) == (408, b"")
    east.register("web")
    assert len(waiting.reply().json()) == 1


def test_blocking_queries(gateway, connect):
    east = gateway("east", "--max-blocking-queries", "20")
    clients = [connect(east).ask(NEVER_ANSWERED) for _ in range(20)]
    wait_for(lambda: parked(east), 20)
    for _ in range(100):
        reply = east.http("GET", NEVER_ANSWERED)
        assert (reply.status, "limit of 20" in reply.text) == (429, True)
    east.register("web")
    assert {len(client.reply().json()) for client in clients} == {1}


def test_ten_thousand_queries_wait_at_no_cost_and_all_wake(gateway, connect, cleanup):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limits[1] < 14_000:
        pytest.skip("the hard limit on open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    east = gateway("east", "--log-level", "info")
    clients = [connect(east).ask(NEVER_ANSWERED) for _ in range(10_000)]
    wait_for(lambda: parked(east), 10_000)
    assert east.http("GET", NEVER_ANSWERED).status == 429
    before = turns(east)
    stays(clients[0].has_input, False)
    assert turns(east) - before < 100
    east.register("web")
    assert all(b'"Service":"web"' in client.reply().body for client in clients)


def test_a_large_reply_is_refused_while_bodies_use_up_the_budget(east, connect):
    east.register("web", Tags=bulk(MIB))
    senders = fill_budget(east, connect)
    reply = east.http("GET", "/v1/health/service/web")
    assert (reply.status, "128 MiB" in reply.text) == (503, True)
    assert east.get("/v1/catalog/datacenters") == ["east"]
    senders[0].close()
    wait_for(lambda: east.http("GET", "/v1/health/service/web").status, 200)


def test_stalled_readers_give_way_once_they_have_used_up_the_budget(east, connect):
    """Each of these has a version of its own, and a part of 7 MiB that does not fit into its socket."""
    east.register("web", Tags=bulk(7 * MIB // 2))
    stalled = []
    for n in range(24):
        east.register("db", f"db-{n}")
        stalled.append(connect(east).ask("/v1/health/service/web"))
        wait_for(stalled[-1].has_input)
    wait_for(lambda: east.http("GET", "/v1/health/service/web").status, 200)
    assert metrics(east)["http_held_bytes"] < (128 + 8) * MIB
    with pytest.raises(ConnectionResetError):
        stalled[0].rest()


@pytest.mark.slow
def test_a_reader_that_stalls_is_dropped_while_a_query_waits_on(east, connect):
    east.register_many([("db", f"db-{n}") for n in range(8)], status=None, Tags=bulk(3 * MIB))
    waiting = connect(east).ask(NEVER_ANSWERED)
    stalled = connect(east).ask("/v1/health/service/db")
    wait_for(stalled.has_input)
    wait_for(lambda: metrics(east)["http_connections"], 2, timeout=90)
    assert len(stalled.rest()) < 20 * MIB
    stays(waiting.has_input, False, seconds=40)


def test_what_a_client_sends_during_a_reply_waits_in_its_socket(east, connect):
    east.register_many([("db", f"db-{n}") for n in range(4)], status=None, Tags=bulk(3 * MIB))
    client = connect(east).ask("/v1/health/service/db")
    wait_for(client.has_input)
    client.socket.settimeout(2)
    with pytest.raises(TimeoutError):
        client.send(bytes(32 * MIB))


def test_unfinished_bodies_hold_bounded_memory(east, connect):
    senders = [connect(east).ask(REGISTER, "PUT", f"Content-Length: {4 * MIB}").send(bytes(4 * MIB - 1))
               for _ in range(60)]

    def answered():
        return [sender for sender in senders if sender.has_input()]

    wait_for(lambda: len(answered()) >= 60 - 128 // 4 - 1)
    reply = answered()[0].reply()
    assert (reply.status, "128 MiB" in reply.text) == (503, True)
    east.register("web")
    for sender in senders:
        sender.close()
    wait_for(lambda: east.http("PUT", REGISTER, registration(MIB)).status, 200)


def test_idle_connections_give_way_and_leave_descriptors_for_peers(gateway, west, connect):
    east = gateway("east", wrapper=["prlimit", "--nofile=128"])
    for _ in range(400):
        connect(east)
    wait_for(lambda: east.http("GET", "/v1/status/peers").status, 200)
    wait_for(lambda: metrics(east).get("http_connections", 999) <= 96)
    pair(east, west)


def test_running_out_of_descriptors_neither_spins_nor_lasts(east, connect):
    before = turns(east)
    soft, hard = resource.prlimit(east.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(east.pid, resource.RLIMIT_NOFILE, (3, hard))
    clients = [connect(east).ask("/v1/status/peers") for _ in range(20)]
    wait_for(lambda: "Too many open files" in east.log())
    stays(clients[0].has_input, False)
    resource.prlimit(east.pid, resource.RLIMIT_NOFILE, (soft, hard))
    assert {client.reply().status for client in clients} == {200}
    assert turns(east) - before < 500


def test_a_body_that_memory_cannot_hold_is_refused(gateway, connect):
    """The sanitizer's own cap on one allocation stands in for the machine's, which it could not run under."""
    cap = ":allocator_may_return_null=1:max_allocation_size_mb=48"
    east = gateway("east", env={"ASAN_OPTIONS": SANITIZERS["ASAN_OPTIONS"] + cap})
    if "asan" not in Path(f"/proc/{east.pid}/maps").read_text():
        resource.prlimit(east.pid, resource.RLIMIT_AS, (east.memory("VmSize") + 100 * MIB,) * 2)
    announced = connect(east).ask("/v1/snapshot", "PUT", f"Content-Length: {200 * MIB}")
    in_chunks = connect(east).ask("/v1/snapshot", "PUT", "Transfer-Encoding: chunked").send(chunked(bytes(60 * MIB)))
    for reply in (announced.reply(), in_chunks.reply()):
        assert (reply.status, "too little memory" in reply.text) == (503, True)
    east.register("web")


def test_a_busy_port_names_its_flag_once(gateway, east):
    second = gateway("west", "--http", east.http_address, ready=False)
    assert (second.wait(), second.log().count("--http")) == (1, 1)
