"""What callers can hold on the peering port before they are known, while a real peer stays healthy."""

import contextlib
import resource
import socket
import ssl
import struct
import time

import pytest

from support.gateway import pair
from support.ports import endpoint
from support.raw_http2 import DATA, HEADERS, PING, RESET, SETTINGS, RawClient, frame, request, tls_client
from support.raw_tls import HANDSHAKE, RawTlsClient
from support.waiting import PATIENCE, stays, wait_for

DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, UNIMPLEMENTED = "4", "8", "12"
MAX_STRANGERS = 512
EMPTY_CLIENT_HELLO = b"\1\0\0\0"


@pytest.fixture
def start_hub(gateway, west):
    """Starts a gateway with one peer, whose first stream must still work when the test ends."""
    hubs = []

    def start(**options):
        hub = gateway("hub", **options)
        hub.export({"*": ["*"]})
        pair(hub, west)
        hubs.append((hub, west.stream_status("hub")["ConnectedSince"]))
        return hub

    yield start
    [(hub, since)] = hubs
    assert_replicates(hub, west, "afterwards")
    assert west.stream_status("hub")["ConnectedSince"] == since


@pytest.fixture
def hub(start_hub):
    return start_hub()


@pytest.fixture
def stranger(hub, cleanup):
    return lambda **options: cleanup.enter_context(contextlib.closing(RawClient(hub.address, **options)))


@pytest.fixture
def crowd(cleanup):
    """crowd(gateway, count, first_bytes) opens connections that then say nothing more."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    def gather(target, count, first_bytes=b"", source="127.0.0.1"):
        sockets = [cleanup.enter_context(socket.create_connection(endpoint(target.address), PATIENCE, (source, 0)))
                   for _ in range(count)]
        for each in sockets:
            each.sendall(first_bytes)
        return sockets

    return gather


def assert_replicates(hub, peer, service):
    hub.register(service)
    wait_for(lambda: peer.health(service, peer="hub"), {service: "passing"})


def client_hello():
    outgoing = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        tls_client().wrap_bio(ssl.MemoryBIO(), outgoing).do_handshake()
    return outgoing.read()


def await_hang_up(connection):
    with contextlib.suppress(ConnectionError):
        while connection.recv(4096):
            pass


def has_input(connection):
    connection.setblocking(False)
    try:
        return bool(connection.recv(1, socket.MSG_PEEK))
    except (BlockingIOError, ConnectionError):
        return False


def test_requests_past_a_limit_are_refused_by_name(stranger):
    def answer(data):
        client = stranger()
        client.send(data)
        return client.next(HEADERS)[1]

    too_long = answer(request(1) + frame(DATA, 0, 1, struct.pack(">BI", 0, 4097)))
    assert too_long["grpc-status"] == RESOURCE_EXHAUSTED and "4096" in too_long["grpc-message"]

    padded = answer(request(1, ("padding", "x" * 9000)))
    assert padded["grpc-status"] == RESOURCE_EXHAUSTED and "8 KiB" in padded["grpc-message"]
    just_below = answer(request(1, ("padding", "x" * 7000), ("grpc-timeout", "1m")))
    assert just_below["grpc-status"] == DEADLINE_EXCEEDED

    assert answer(request(1) + frame(DATA, 0, 1, b"\1\0\0\0\0"))["grpc-status"] == UNIMPLEMENTED
    assert answer(request(1, content_type="text/html"))[":status"] == "415"


def test_headers_that_expand_from_a_few_bytes_reset_the_stream(stranger):
    client = stranger()
    client.send(request(1, *[("padding", "x" * 3000)] * 5000))
    assert client.next(RESET)[0] == 1


def test_a_stranger_has_eight_streams(stranger):
    client = stranger()
    client.send(b"".join(request(stream) for stream in range(1, 19, 2)))
    assert client.next(RESET) == (17, struct.pack(">I", 7))


@pytest.mark.parametrize("flood", [
    lambda n: frame(PING, 0, 0, bytes(8)),
    lambda n: frame(SETTINGS, 0, 0),
    lambda n: request(2 * n + 1) + frame(RESET, 0, 2 * n + 1, struct.pack(">I", 8)),
    lambda n: request(1) if n == 0 else frame(DATA, 0, 1),
    lambda n: frame(0x7f, 0, 0, bytes(200)),
], ids=["pings", "settings", "resets", "empty data", "unknown frames"])
def test_a_flood_of_frames_ends_the_connection(hub, stranger, flood):
    client = stranger()
    client.send(b"".join(flood(n) for n in range(3000)))
    assert len(list(client.frames())) < 1100
    wait_for(lambda: "sent a flood" in hub.log())


def test_a_flood_of_renegotiations_ends_the_connection(hub, tmp_path):
    client = RawTlsClient(hub.address, tmp_path / "keys")
    with client.socket:
        client.send(HANDSHAKE, EMPTY_CLIENT_HELLO * 4096)
        await_hang_up(client.socket)
    wait_for(lambda: "a flood of TLS handshake messages" in hub.log())


def test_slow_senders_are_dropped_at_every_stage(hub, stranger, crowd):
    before = hub.descriptors()
    sockets = crowd(hub, 5) + crowd(hub, 5, client_hello()[:20]) + crowd(hub, 5, client_hello())
    idle, dripping = stranger(), stranger()
    dripping.send(request(1) + frame(DATA, 0, 1, struct.pack(">BI", 0, 4000)))
    for _ in range(8):
        dripping.send(frame(DATA, 0, 1, b"x"))
        time.sleep(1)

    status = dripping.next(HEADERS)[1]
    assert status["grpc-status"] == DEADLINE_EXCEEDED and "10 s" in status["grpc-message"]
    for each in [*sockets, idle.socket, dripping.socket]:
        await_hang_up(each)
    wait_for(lambda: hub.descriptors() <= before)


@pytest.mark.parametrize("source", ["127.0.0.1", "127.0.0.2"])
def test_a_new_peer_goes_ahead_of_a_crowd_of_unfinished_handshakes(gateway, hub, west, crowd, source):
    north = gateway("north")
    sockets = crowd(hub, 6 * MAX_STRANGERS, client_hello(), source)
    wait_for(lambda: sum(map(has_input, sockets)) >= MAX_STRANGERS)
    assert_replicates(hub, west, "meanwhile")
    pair(hub, north)
    assert not all(map(has_input, sockets))
    assert "has not authenticated" in hub.log()

    for each in sockets:
        each.close()
    wait_for(lambda: hub.descriptors() < 100)


def test_without_descriptors_it_neither_spins_nor_starves_the_api(gateway, start_hub, west, crowd):
    hub, north = start_hub(wrapper=["prlimit", "--nofile=128:128"]), gateway("north")
    crowd(hub, 150)
    crowd(hub, 100, client_hello())
    wait_for(lambda: "file descriptors" in hub.log())

    start, used = time.monotonic(), hub.cpu_seconds()
    stays(lambda: hub.descriptors() < 128, seconds=2)
    assert hub.cpu_seconds() - used < (time.monotonic() - start) / 2
    assert_replicates(hub, west, "meanwhile")
    pair(hub, north)


def test_tls_1_2_is_the_oldest_version_and_h2_is_selected(stranger):
    context = tls_client()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    assert stranger(context=context).socket.selected_alpn_protocol() == "h2"

    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    with pytest.deprecated_call():
        context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        stranger(context=context)
