"""Large reads: made once for all, in slices, from one version, and freed when their reader leaves."""

import contextlib
import http.client
import itertools
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.gateway import bulk
from support.peer import SERVICE, service
from support.raw_http import RawClient, metrics, parked
from support.waiting import wait_for

MIB = 1 << 20
BIG = "/v1/health/service/big?peer=far"


@pytest.fixture
def connect(cleanup):
    return lambda gateway: cleanup.enter_context(contextlib.closing(RawClient(gateway.http_address)))


def push(far, name, count, status="passing", tags=()):
    message = service(name, {f"i{n:05}": status for n in range(count)})
    for entry in message.entries:
        entry.service.tags.extend(tags)
    far.push(SERVICE, name, message)


def push_big(far, count=1000, status="passing"):
    """Its listing has 20 kB an instance, and so is far more than a socket's buffers take."""
    push(far, "big", count, status, bulk(10_000))


def growth(gateway, before):
    return {name: value - before.get(name, 0) for name, value in metrics(gateway).items()}


def statuses(entries):
    return {check["Status"] for entry in entries for check in entry["Checks"]}


def test_a_listing_is_made_in_slices_and_in_order(east, far):
    push(far, "big", 6000)
    before = metrics(east)
    reply = east.http("GET", BIG)
    assert [entry["Service"]["ID"] for entry in reply.json()] == [f"i{n:05}" for n in range(6000)]
    assert reply.headers["Transfer-Encoding"] == "chunked"
    assert growth(east, before)["loop_slices_total"] > len(reply.body) // (128 << 10)
    before = metrics(east)
    assert len(east.get(f"{BIG}&filter=Service.ID==i00007")) == 1
    assert growth(east, before)["loop_slices_total"] > 6000 // 2048 + 1


def test_all_who_wait_on_one_read_share_one_reply(east, far, connect):
    push(far, "big", 300)
    index = east.http("GET", BIG).index
    clients = [connect(east).ask(f"{BIG}&index={index}&wait={n + 1}m") for n in range(50)]
    wait_for(lambda: parked(east), 50)
    before = metrics(east)
    far.push(SERVICE, "big", service("big", {f"i{n:05}": "passing" for n in range(301)}))
    [body] = {client.reply().body for client in clients}
    grown = growth(east, before)
    assert (len(json.loads(body)), grown["listings_made_total"]) == (301, 1)
    assert grown["listing_written_bytes_total"] == len(body)
    wait_for(lambda: (metrics(east)["listings"], metrics(east)["listing_bytes"]), (0, 0))


def test_a_slow_reader_keeps_its_version_and_is_written_only_what_it_takes(east, far, connect):
    push_big(far)
    index, before = east.http("GET", BIG).index, metrics(east)
    slow = connect(east).ask(BIG)
    wait_for(slow.has_input)
    push_big(far, 900, "critical")
    assert statuses(east.get(f"{BIG}&filter=Service.ID==i00001")) == {"critical"}
    far.push_list()
    assert east.get(BIG) == []
    assert growth(east, before)["listing_written_bytes_total"] < 12 * MIB
    reply = slow.reply()
    assert (reply.index, len(reply.json()), statuses(reply.json())) == (index, 1000, {"passing"})
    assert len(reply.body) > 18 * MIB


def test_a_listing_that_is_gathered_during_writes_is_of_one_moment(east, far):
    """Each number goes to "a" and then to "z", which are gathered before and after much else."""
    def write(name, number):
        far.push_service(name, {str(number): "passing"})

    def keep_writing():
        for number in itertools.takewhile(lambda _: not enough.is_set(), itertools.count(1)):
            write("a", number)
            write("z", number)

    write("a", 0)
    push(far, "big", 6000)
    write("z", 0)
    enough, versions = threading.Event(), {}
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(keep_writing)
        try:
            while len(versions) < 12 and not writer.done():
                reply = east.http("GET", "/v1/health/services?peer=far&filter=Service.Service!=big")
                first, last = (int(entry["Service"]["ID"]) for entry in reply.json())
                assert first - last in (0, 1)
                assert versions.setdefault(reply.index, (first, last)) == (first, last)
        finally:
            enough.set()
    writer.result()
    assert [versions[index] for index in sorted(versions)] == sorted(versions.values())


def test_no_listing_shows_half_of_a_large_commit(east, far):
    def keep_flipping():
        for status in ["warning", "passing"] * 3:
            push(far, "big", 1500, status)

    push(far, "big", 1500)
    ends = f"{BIG}&filter=Service.ID==i00000+or+Service.ID==i01499"
    with ThreadPoolExecutor() as pool:
        writer, index = pool.submit(keep_flipping), 0
        while not writer.done():
            reply = east.http("GET", f"{ends}&index={index}&wait=100ms")
            index = reply.index
            assert len(statuses(reply.json())) == 1
    writer.result()


def test_a_reader_that_leaves_frees_its_listing(east, far, connect):
    def held():
        now = metrics(east)
        return now["listings"], now["http_sliced_replies"], now["listing_bytes"] > 0, now["http_held_bytes"] > 8192

    push_big(far)
    reader = connect(east).ask(BIG)
    wait_for(reader.has_input)
    wait_for(held, (1, 1, True, True))
    reader.close()
    wait_for(held, (0, 0, False, False))
    wait_for(connect(east).ask(BIG).has_input)  # And a stop frees this one.


def test_stalled_readers_leave_room_for_others(east, far, connect):
    push_big(far)
    stalled = [connect(east).ask(f"{BIG}&filter=Service.Port!={n}") for n in range(1, 9)]
    wait_for(lambda: all(reader.has_input() for reader in stalled))
    assert len(east.get(BIG)) == 1000
    assert metrics(east)["http_held_bytes"] + metrics(east)["listing_bytes"] < 8 * MIB
    assert len(stalled[0].reply().json()) == 1000


def test_a_reader_beyond_the_shared_text_goes_on_by_itself(east, far, connect):
    """A lone long-poller's first 4 MiB are kept for others."""
    push_big(far, 400)
    assert east.http("GET", f"{BIG}&index=1").body == east.http("GET", BIG).body


def test_every_kind_of_client_gets_a_sliced_reply(east, far, connect):
    push(far, "big", 300, tags=['a "{[,:\\', "é"])
    entries = east.get(BIG)
    assert east.http("GET", f"{BIG}&pretty").text == json.dumps(entries, indent=4, ensure_ascii=False)

    old = connect(east).send(f"GET {BIG} HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").rest()
    assert json.loads(old.partition(b"\r\n\r\n")[2]) == entries

    half_closed = connect(east).ask(BIG)
    half_closed.socket.shutdown(socket.SHUT_WR)
    assert half_closed.reply().json() == entries

    with contextlib.closing(http.client.HTTPConnection(east.http_address)) as kept_alive:
        for method, length in [("HEAD", 0), ("GET", 300), ("HEAD", 0), ("GET", 300)]:
            kept_alive.request(method, BIG)
            assert len(json.loads(kept_alive.getresponse().read() or "[]")) == length

    pipelined = connect(east).ask(BIG).ask(BIG).ask("/v1/status/peers", "GET", "Connection: close").rest()
    assert (pipelined.count(b"HTTP/1.1 200"), pipelined.count(b"\r\n0\r\n\r\n")) == (3, 2)


def test_a_long_tree_is_written_in_slices_too(east):
    for n in range(150):
        east.put("/v1/agent/service/register", {"Name": f"s{n}", "Tags": bulk(500)})
    reply = east.http("GET", "/v1/agent/services")
    assert (set(reply.json()), reply.headers["Transfer-Encoding"]) == ({f"s{n}" for n in range(150)}, "chunked")


def test_a_crowded_node_reads_like_any_other(east):
    checks = [{"CheckID": f"n{n:02}", "Name": "up", "Status": "passing"} for n in range(20)]
    east.put("/v1/catalog/register", {"Node": "host-1", "Address": "192.0.2.1", "Checks": checks})
    east.register("other", node="host-1-b")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: east.register(f"s{n % 7}", f"i{n:03}"), range(100)))
    ids, node_checks = [f"i{n:03}" for n in range(100)], [check["CheckID"] for check in checks]
    assert list(east.get("/v1/catalog/node/host-1")["Services"]) == ids
    expected = node_checks + [f"alive:{each}" for each in ids]
    assert [check["CheckID"] for check in east.get("/v1/health/node/HOST-1")] == expected
    assert [check["CheckID"] for check in east.get("/v1/health/state/any")] == expected + ["alive:other"]
    for entry in east.entries("s0"):
        assert [check["CheckID"] for check in entry["Checks"]] == node_checks + [f"alive:{entry['Service']['ID']}"]


@pytest.mark.parametrize("path", ["health/service/web", "health/services", "health/checks/web", "health/state/any",
                                  "health/node/far-1"])
def test_tags_and_checks_make_no_reply_of_their_product(east, far, path):
    message = service("web", {"web-1": "passing"})
    [entry] = message.entries
    entry.service.tags.extend(f"tag-{n:030}" for n in range(3000))
    for n in range(2999):
        entry.checks.add(id=f"c{n}", node="far-1", service_id="web-1", status="critical" if n == 2998 else "passing")
    far.push(SERVICE, "web", message)
    reply = east.http("GET", f"/v1/{path}?peer=far")
    checks = reply.json()[0].get("Checks", reply.json())
    assert (len(checks), len(checks[0]["ServiceTags"]), len(reply.body) < 2 * MIB) == (3000, 3000, True)
    assert [check["CheckID"] for check in checks if check["Status"] == "critical"] == ["c2998"]
    assert len(east.get("/v1/health/state/critical?peer=far")) == 1


def test_local_tags_and_checks_make_none_either(east):
    east.put("/v1/catalog/register", {
        "Node": "host-1", "Address": "192.0.2.1", "Service": {"Service": "web", "Tags": bulk(100_000)},
        "Checks": [{"CheckID": f"c{n}", "Name": "up", "ServiceID": "web"} for n in range(600)]})
    for path in ("health/service/web", "health/state/any"):
        assert east.http("GET", f"/v1/{path}").body.count(b'"CheckID"') == 600
        assert len(east.http("GET", f"/v1/{path}").body) < MIB


def test_the_agents_routes_make_none_either(east):
    for name in ("web", "db"):
        east.put("/v1/agent/service/register",
                 {"Name": name, "Tags": [f"tag-{n:0100}" for n in range(1000)],
                  "Checks": [{"TTL": "1h", "Status": "passing"}] * 50})
    for name in ("web", "db"):
        for checks in (east.get(f"/v1/health/checks/{name}"), east.get("/v1/agent/checks").values(),
                       east.get(f"/v1/agent/health/service/id/{name}")["Checks"],
                       east.get(f"/v1/agent/health/service/name/{name}")[0]["Checks"]):
            assert [len(each["ServiceTags"]) for each in checks if each["ServiceName"] == name] == [1000] * 3 + [0] * 47
