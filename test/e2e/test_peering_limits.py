"""Each limit on a peer, just below it and far above. Far above must be refused, cheaply, and change nothing."""

import contextlib
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest
from grpc import StatusCode

from support.gateway import bulk
from support.peer import LIST, SERVICE, service, wire
from support.waiting import wait_for

MIB = 1 << 20
NO_WINDOW_GROWTH = [("grpc.http2.bdp_probe", 0)]


@contextlib.contextmanager
def memory_cap(gateway, cap):
    """The gateway's peak memory may rise by `cap` at most."""
    before = gateway.memory("VmHWM")
    yield
    assert gateway.memory("VmHWM") - before < cap


def instances(count):
    return {f"i{n}": "passing" for n in range(count)}


def heavy(name, size):
    message = service(name, instances(size // 100_000))
    for entry in message.entries:
        entry.service.tags.extend(bulk(100_000))
    return message


def test_the_first_message_of_a_stranger_is_small(east, dialer):
    far = dialer(east, east.token("far"))
    with memory_cap(east, 16 * MIB):
        assert far.try_exchange(secret="x" * 4000) == StatusCode.PERMISSION_DENIED
        for size in (4200, 30 * MIB):
            assert far.try_exchange(secret="x" * size) == StatusCode.RESOURCE_EXHAUSTED
            assert far.refusal(secret="x" * size) == StatusCode.RESOURCE_EXHAUSTED
    far.exchange().open(remote={"partition": "p" * 3900}).expect("request")


def test_a_large_message_right_behind_open_waits_for_the_verdict(east, dialer):
    far, message = dialer(east, east.token("far")).exchange(), heavy("api", 25 * MIB)
    with memory_cap(east, 16 * MIB):
        stranger = far.open(secret="wrong")
        stranger.offer(SERVICE, "api", message)
        assert stranger.end() == StatusCode.PERMISSION_DENIED
    far.open().push(SERVICE, "api", heavy("api", MIB))


def test_a_call_that_says_nothing_is_ended(east, dialer):
    assert dialer(east, east.token("far")).call().end() != StatusCode.OK


def test_a_message_has_32_mib(east, link):
    connect = link(east)
    stream = connect()
    with memory_cap(east, 16 * MIB):
        stream.offer(SERVICE, "api", bytes(100 * MIB))
        assert stream.end() in (StatusCode.RESOURCE_EXHAUSTED, None)
    wait_for(lambda: east.stream_status("far")["LastError"])
    message = heavy("api", 33_000_000)
    assert 31 * MIB < message.ByteSize() < 32 * MIB
    connect().push(SERVICE, "api", message)


@pytest.mark.parametrize("url", [SERVICE, LIST], ids=["entries", "names"])
def test_a_message_that_would_unpack_large_is_nacked(east, far, url):
    with memory_cap(east, 200 * MIB):
        assert far.verdict(url, "api", b"\x0a\x00" * (10 * MIB))
    far.push_service("api", instances(1))


def test_imports_are_limited_in_number(gateway, dialer):
    east = gateway("east", "--max-import-count", "100")
    far, other = (dialer(east, east.token(name)).connect() for name in ("far", "other"))
    far.push_service("api", instances(60))
    far.push_service("db", instances(40))
    far.push_service("db", dict.fromkeys(instances(40), "critical"))
    for count in (41, 20_000):
        assert "100" in far.verdict(SERVICE, "db", service("db", instances(count)))
    assert east.health("db", "far") == dict.fromkeys(instances(40), "critical")
    assert "100" in far.verdict(LIST, "exported-service-list", wire.ServiceList(names=instances(20_000)))
    other.push_service("api", instances(100))
    far.push_list("db")
    far.push_service("db", instances(100))


def test_resources_in_flight_together_cannot_pass_the_limit(gateway, dialer):
    east = gateway("east", "--max-import-count", "100")
    far = dialer(east, east.token("far")).connect()
    nonces = [far.offer(SERVICE, f"s{n}", service(f"s{n}", instances(10))) for n in range(50)]
    assert [far.expect("request", nonce=nonce).HasField("error") for nonce in nonces] == [False] * 10 + [True] * 40


def test_imports_are_limited_in_bytes(gateway, dialer):
    east = gateway("east", "--max-import-bytes", MIB)
    far = dialer(east, east.token("far")).connect()
    for _ in range(2):
        far.push(SERVICE, "api", heavy("api", 1_000_000))
    for size in (100_000, 20 * MIB):
        assert "limit" in far.verdict(SERVICE, "db", heavy("db", size))
    assert east.services("far") == {"api"}


def tiny(name, count):
    entries = [{"node": {"name": "n"}, "service": {"id": f"{n}", "name": name}} for n in range(count)]
    return wire.Service(entries=entries)


def test_the_default_limit_on_imports_holds(east, far):
    assert "200000" in far.verdict(SERVICE, "api", tiny("api", 200_001))


@pytest.mark.slow
def test_the_default_limit_on_imports_can_be_reached(east, far):
    for n in range(20):
        far.push(SERVICE, f"s{n}", tiny(f"s{n}", 10_000))
    assert far.verdict(SERVICE, "more", tiny("more", 1))
    assert len(east.restart().services("far")) == 20


def test_peerings_are_limited_in_number(gateway, acceptor):
    east = gateway("east", "--max-peerings", "3")
    for name in ("a", "b", "c", "c"):
        east.token(name)
    far = acceptor()
    for refused in (east.http("POST", "/v1/peering/token", {"PeerName": "d"}), east.establish("d", far.token())):
        assert refused.status >= 400 and "3" in refused.text
    assert far.exchanges == []
    east.delete_peering("a")
    east.token("d")


def test_the_gateway_reads_on_while_its_writes_are_blocked(east, dialer):
    east.register_many(((f"s{n}", None) for n in range(40)), Tags=bulk(500_000))
    east.export({"*": ["far"]})
    deaf = dialer(east, east.token("far"), options=NO_WINDOW_GROWTH).exchange().open(reading=False).subscribe(SERVICE)
    for n in range(40):
        deaf.offer(SERVICE, f"theirs{n}", heavy(f"theirs{n}", 200_000))
    wait_for(lambda: len(east.services("far")), 40)
    assert 0 < len(east.stream_status("far")["Unacknowledged"]) < 40


def test_a_peer_that_lets_acknowledgements_pile_up_is_dropped(east, far, dialer):
    deaf = dialer(east, east.token("deaf"), options=NO_WINDOW_GROWTH).exchange().open(reading=False)
    with memory_cap(east, 100 * MIB):
        for n in range(40_000):
            deaf.offer("type.googleapis.com/not.Known", "x", None, nonce=f"{n:0200}")
        wait_for(lambda: east.state("deaf") == "FAILING" and east.stream_status("deaf")["LastError"])
    deaf.listen(deaf.call)
    assert deaf.end() != StatusCode.OK
    far.round_trip()


def test_a_full_disk_gives_a_nack_and_loses_nothing(east, far):
    far.push_service("api", instances(1))
    resource.prlimit(east.pid, resource.RLIMIT_FSIZE, (2 * MIB, resource.RLIM_INFINITY))
    assert far.verdict(SERVICE, "api", heavy("api", 5 * MIB))
    assert east.health("api", "far") == instances(1)
    resource.prlimit(east.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    far.push(SERVICE, "api", heavy("api", 5 * MIB))


@pytest.mark.slow
def test_the_default_limit_on_import_bytes_can_be_reached(east, far):
    for n in range(13):
        far.push(SERVICE, f"api-{n}", heavy(f"api-{n}", 20_000_000))
    with memory_cap(east, 256 * MIB):
        for n in range(20):
            assert "--max-import-bytes" in far.verdict(SERVICE, f"db-{n}", heavy(f"db-{n}", 20_000_000))
    assert len(east.services("far")) == 13


@pytest.mark.slow
def test_the_default_limit_on_peerings_can_be_reached(east):
    def create(n):
        return east.http("POST", "/v1/peering/token", {"PeerName": f"edge-{n}"}).status

    with ThreadPoolExecutor(16) as pool:
        statuses = list(pool.map(create, range(51_000)))
    assert (statuses.count(200), statuses.count(400)) == (50_000, 1_000)
