"""Blocking queries and their indexes."""

import socket
import struct

import pytest

from support.gateway import leader_among, pair
from support.raw_http import RawClient, parked
from support.waiting import wait_for

WEB = "/v1/health/service/web"


@pytest.fixture
def block(cleanup):
    """block(gateway, path) sends a query that waits for the next change, and returns its client."""
    def start(gateway, path, wait="5m"):
        client = RawClient(gateway.http_address)
        cleanup.callback(client.close)
        client.index = gateway.http("GET", path).index
        return client.ask(f"{path}{'&' if '?' in path else '?'}index={client.index}&wait={wait}")

    return start


def woken(client):
    reply = client.reply()
    assert reply.index > client.index
    return reply.json()


def test_a_query_wakes_only_for_what_it_shows(east, block):
    east.register("web")
    paths = [WEB, "/v1/catalog/service/web?passing", "/v1/catalog/service/web", "/v1/catalog/nodes",
             "/v1/health/service/api", "/v1/config/exported-services", "/v1/peerings"]
    health, passing, catalog, nodes, absent, exports, peerings = (block(east, path) for path in paths)
    wait_for(lambda: parked(east), 7)
    east.register("db", status="critical")
    east.deregister("db")
    assert parked(east) == 7
    east.register("web", status="warning")
    assert (woken(health)[0]["Checks"][0]["Status"], woken(passing), parked(east)) == ("warning", [], 5)
    east.deregister("web")
    assert (woken(catalog), parked(east)) == ([], 4)
    east.register("api", node="host-2")
    assert (len(woken(absent)), woken(nodes)[-1]["Node"], parked(east)) == (1, "host-2", 2)
    east.export({"api": ["west"]})
    assert (len(woken(exports)), parked(east)) == (1, 1)
    east.token("west")
    assert woken(peerings)[0]["Name"] == "west"


def test_a_name_is_found_and_watched_in_any_letter_case(east, block):
    client = block(east, WEB)
    east.register("Web", node="Host-1")
    assert woken(client)[0]["Service"]["Service"] == "Web"
    for path in "catalog/service/WEB", "health/checks/wEb", "catalog/node/host-1", "health/node/HOST-1":
        assert east.get(f"/v1/{path}"), path
    for change, spellings in [(east.register, ["Web", "web"]), (east.deregister, ["Web"])]:
        client = block(east, WEB)
        change("web", node="Host-1")
        assert [each["Service"]["Service"] for each in woken(client)] == spellings


def test_queries_that_wake_together_each_get_their_own_answer(east, block):
    clients = [(tag, block(east, f"{WEB}?tag={tag}")) for tag in ["v1", "v2"] * 20]
    wait_for(lambda: parked(east), 40)
    east.register("web", Tags=["v1"])
    assert {(tag, len(woken(client))) for tag, client in clients} == {("v1", 1), ("v2", 0)}


def test_a_wait_ends_with_the_same_index_and_the_connection_goes_on(east, block):
    client = block(east, WEB, wait="200ms")
    assert client.reply().index == client.index
    assert client.ask(f"{WEB}?index=0&wait=5m").reply().json() == []


def test_a_pipelined_request_cuts_a_wait_short(east, block):
    client = block(east, WEB)
    wait_for(lambda: parked(east), 1)
    assert client.ask("/v1/status/peers", "GET", "Connection: close").rest().count(b"HTTP/1.1 200") == 2


@pytest.mark.parametrize("reset", [False, True])
def test_a_query_is_freed_when_its_client_leaves(east, block, reset):
    before = east.descriptors()
    clients = [block(east, path) for path in [WEB, "/v1/peerings"] * 25]
    wait_for(lambda: parked(east), 50)
    for client in clients:
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
        client.close()
    wait_for(lambda: parked(east), 0)
    wait_for(lambda: east.descriptors() <= before)


def test_shutdown_frees_waiting_queries(east, block):
    client = block(east, WEB)
    wait_for(lambda: parked(east), 1)
    east.stop()
    assert client.rest() == b""


def test_a_follower_wakes_queries_and_reads_on_without_etcd(start_cluster, etcd, block):
    members = start_cluster("east", etcd, size=2)
    leader = leader_among(members)
    [follower] = [member for member in members if member is not leader]
    client = block(follower, WEB)
    wait_for(lambda: parked(follower), 1)
    leader.register("web")
    assert len(follower.get(f"{WEB}?consistent")) == len(woken(client)) == 1
    etcd.kill()
    assert follower.http("GET", f"{WEB}?consistent").status == 503
    wait_for(lambda: int(follower.http("GET", WEB).headers["X-Consul-LastContact"]) > 0)
    assert len(follower.get(f"{WEB}?stale")) == 1


def test_a_link_wakes_queries_on_every_member(start_cluster, etcd, west, block):
    members = start_cluster("east", etcd)
    leader = leader_among(members)
    followers = [member for member in members if member is not leader]
    pair(leader, west)

    def vanish_with_the_leader():
        west.pause()
        leader.kill()

    for change, state in [(west.kill, "FAILING"), (west.start, "ACTIVE"), (vanish_with_the_leader, "FAILING")]:
        clients = [block(member, "/v1/peering/west") for member in followers]
        change()
        for client in clients:
            while (reply := client.reply()).json()["State"] != state:
                client.ask(f"/v1/peering/west?index={reply.index}")
    west.kill()


def test_going_stale_wakes_a_query_and_no_index_falls_over_a_crash(east, west, block):
    east.register("web")
    east.export({"web": ["west"]})
    west.register("db")
    west.deregister("db")
    pair(east, west, StaleAfter="1s")
    wait_for(lambda: west.health("web", "east"), {"web": "passing"})
    client = block(west, f"{WEB}?peer=east&passing")
    wait_for(lambda: parked(west), 1)
    east.kill()
    assert woken(client) == []
    west.get(f"{WEB}?consistent")
    paths = [f"{WEB}?peer=east", "/v1/health/service/db", "/v1/catalog/services", "/v1/config/exported-services"]
    before = [west.http("GET", path).index for path in paths]
    west.kill()
    west.start()
    assert all(west.http("GET", path).index >= index >= 1 for path, index in zip(paths, before))


def test_a_link_that_changes_between_two_queries_raises_the_index_for_good(east, west):
    def read():
        return east.http("GET", "/v1/peering/west")

    pair(east, west)
    for change, state in [(west.kill, "FAILING"), (west.start, "ACTIVE"), (west.kill, "FAILING")]:
        east.get(f"{WEB}?consistent")
        before = read().index
        change()
        wait_for(lambda: read().json()["State"], state)
        assert east.http("GET", f"/v1/peering/west?index={before}&wait=10s").index > before
    before = read().index
    east.kill()
    east.start()
    assert read().index >= before


def test_a_link_wakes_only_the_queries_that_show_it(east, west, block):
    pair(east, west)
    east.register("web")
    east.export({"web": ["west"]})
    wait_for(lambda: west.services("east"), {"web"})
    peering, *_ = (block(east, f"/v1/{path}") for path in ["peering/west", "catalog/datacenters", "exported-services"])
    wait_for(lambda: parked(east), 3)
    west.kill()
    assert (woken(peering)["State"], parked(east)) == ("FAILING", 2)
