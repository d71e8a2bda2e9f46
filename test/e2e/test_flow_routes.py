"""Where a flow goes, who may send it there, and for how long."""

import collections
import contextlib
import select
import signal
import socket
import struct

import pytest

from support.flows import (Counter, Tunnel, causes, fill, gauge, hasty, is_reset, is_turned_away, passes,
                           read_exactly, read_to_end, tally)
from support.gateway import leader_among, pair
from support.peer import SERVICE, service
from support.ports import endpoint, free_address, free_port
from support.tunnels import add_listener, connect, export, heard, offer, place, serve
from support.waiting import stays, wait_for


@pytest.fixture
def gateway(gateway):
    return hasty(gateway)


def test_flows_are_shared_by_weight(east, west, cleanup):
    pair(east, west)
    for name, status, weights in (("heavy", "passing", (6, 1)), ("light", "passing", (3, 1)),
                                  ("ailing", "warning", (9, 1)), ("dead", "critical", (9, 9))):
        weights = dict(zip(("Passing", "Warning"), weights))
        place(east, "web", serve(cleanup, name), name, status=status, Weights=weights)
    export(east, "web", "west")
    wait_for(lambda: west.entries("web", "east"))
    address = add_listener(west, "web", "east")
    shares = collections.Counter(heard(address) for _ in range(100))
    assert shares == pytest.approx({"heavy": 60, "light": 30, "ailing": 10}, abs=3)


def test_one_live_instance_is_found_among_many_dead(east, west, cleanup):
    pair(east, west)
    for n in range(30):
        east.register("web", f"dead-{n}", Address="127.0.0.1", Port=free_port())
    offer(east, "web", serve(cleanup, "live "), west)
    address = add_listener(west, "web", "east")
    assert {heard(address, "words") for _ in range(10)} == {"live words"}


def test_what_a_refusing_peer_was_sent_goes_to_the_next(gateway, east, west, cleanup):
    spare = gateway("spare")
    pair(east, west)
    pair(spare, west)
    broken, working = Counter(cleanup), Counter(cleanup)
    broken.listener.close()
    offer(east, "web", broken, west)
    offer(spare, "web", working, west)
    address, content = add_listener(west, "web", "east,spare"), bytes(range(256)) * 200
    for _ in range(2):
        with connect(address) as client:
            client.sendall(content)
            client.shutdown(socket.SHUT_WR)
            assert read_to_end(working.accept()) == (content, "eof")
    assert (causes(west, peer="east"), causes(west, peer="spare")) == ({"connect_failed": 2}, {})


def test_the_tallies_of_an_absent_peer_go_but_not_from_under_a_flow(gateway, east, cleanup):
    west = gateway("west", "--heartbeat-interval", "50ms")
    pair(east, west)
    flow = Tunnel(cleanup, east, west).flow
    client, server = flow(add_listener(west, "web", "first,east"))
    assert is_turned_away(add_listener(west, "web", "other"))
    wait_for(lambda: {row["Peer"] for row in west.get("/v1/tunnels")}, {"first", "east"})
    assert passes(client, server) and gauge(west, "flows_total") == 3


def test_a_large_service_is_sampled_evenly(east, west, cleanup):
    pair(east, west)
    one, other = serve(cleanup, "one"), serve(cleanup, "other")
    east.register_many([("web", f"one-{n}") for n in range(600)], Address=one.host, Port=one.port)
    east.register_many([("web", f"other-{n}") for n in range(600)], Address=other.host, Port=other.port)
    export(east, "web", "west")
    wait_for(lambda: west.entries("web", "east"))
    address = add_listener(west, "web", "east")
    shares = collections.Counter(heard(address) for _ in range(100))
    assert shares == pytest.approx({"one": 50, "other": 50}, abs=5)


def test_the_proxy_header_has_the_client_and_the_peer(east, west, cleanup):
    pair(east, west)
    web = Tunnel(cleanup, east, west)
    export(east, "web", "west", "--proxy-protocol")
    with connect(web.address) as client:
        client.sendall(b"hello")
        ports = struct.pack(">HH", client.getsockname()[1], endpoint(web.address)[1])
        expected = (b"\r\n\r\n\0\r\nQUIT\n\x21\x11\x00\x13" + socket.inet_aton("127.0.0.1") * 2 + ports
                    + b"\xe0\x00\x04west" + b"hello")
        assert read_exactly(web.accept(), len(expected)) == expected


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "::ffff:127.0.0.1"])
def test_the_exporters_own_ports_are_out_of_reach(gateway, west, cleanup, host):
    east = gateway("east", control=True)
    pair(east, west)
    web = Tunnel(cleanup, east, west)
    own = [east.http_address, east.control_address, add_listener(east, "other", "west")]
    for address in own:
        east.register("web", Address=host, Port=endpoint(address)[1])
        assert is_turned_away(web.address)
    assert tally(east)["Failures"] == len(own) and tally(east, "other")["Flows"] == 0
    assert host == "localhost" or causes(west) == {"forbidden_address": len(own)}


WITHDRAWALS = {
    "unexport": lambda east, west: east.cli("services", "unexport", "--name", "web"),
    "no tunnel": lambda east, west: export(east, "web", "west", "--tunnel=false"),
    "revoke": lambda east, west: east.token("west", Revoke=True),
    "exporter deletes": lambda east, west: east.delete_peering("west"),
    "importer deletes": lambda east, west: west.delete_peering("east"),
}


@pytest.mark.parametrize("withdraw", WITHDRAWALS.values(), ids=WITHDRAWALS)
def test_a_withdrawn_right_resets_even_stalled_flows(east, west, cleanup, withdraw):
    pair(east, west)
    web = Tunnel(cleanup, east, west)
    idle, stalled = web.flow(), web.flow()
    fill(*stalled)
    withdraw(east, west)
    assert all(map(is_reset, idle + stalled))
    assert is_turned_away(web.address) and not web.has_caller()


@pytest.mark.parametrize("name", ["web", "*"])
def test_a_flow_outlives_its_instances_registration_but_not_its_export(east, west, cleanup, name):
    pair(east, west)
    web = Counter(cleanup)
    place(east, "web", web)
    export(east, name, "we*")
    wait_for(lambda: west.entries("web", "east"))
    client, server = web.flow(add_listener(west, "web", "east"))
    east.deregister("web")
    export(east, "other", "west")
    stays(lambda: passes(client, server), seconds=0.3)
    east.cli("services", "unexport", "--name", name)
    assert is_reset(client) and is_reset(server)
    assert causes(east) == causes(west) == {"revoked": 1}


@pytest.fixture
def relayed(gateway, east, west, cleanup):
    """The hub, and a Counter of east's with a listener on west."""
    hub, web = gateway("hub"), Counter(cleanup)
    for edge in (east, west):
        pair(hub, edge)
    offer(east, "web", web, hub)
    export(hub, "web", "west", "--from-peer", "east")
    wait_for(lambda: west.entries("web", "hub"))
    web.address = add_listener(west, "web", "hub")
    return hub, web


def test_a_hub_passes_on_back_pressure_and_each_end(relayed):
    hub, web = relayed
    client, server = web.flow(web.address)
    sizes = fill(client, server)
    assert 0 < gauge(hub, "memory_bytes") <= 2 << 20
    for sender, receiver, size in zip((client, server), (server, client), sizes):
        sender.shutdown(socket.SHUT_WR)
        assert read_to_end(receiver) == (bytes(size), "eof")
    wait_for(lambda: gauge(hub, "open_flows"), 0)
    assert tally(hub, peer="west")["BytesReceived"] == tally(hub, peer="east")["BytesSent"] == sizes[0]


@pytest.mark.parametrize("who", ["hub", "origin"])
def test_a_relayed_flow_needs_both_rights(relayed, east, west, who):
    hub, web = relayed
    client, server = web.flow(web.address)
    if who == "hub":
        export(hub, "web", "west", "--from-peer", "east", "--tunnel=false")
    else:
        export(east, "web", "hub", "--tunnel=false")
    assert is_reset(client) and is_reset(server) and causes(west) == {"revoked": 1}
    assert is_turned_away(web.address) and not web.has_caller()


def test_bytes_that_may_have_arrived_are_never_sent_to_the_next_peer(relayed, gateway, east, west, cleanup):
    (hub, web), spare, second = relayed, gateway("spare"), Counter(cleanup)
    pair(spare, west)
    offer(spare, "web", second, west)
    address = add_listener(west, "web", "hub,spare")
    web.flow(address)
    for each in (west, east):
        each.pause()
    client = cleanup.enter_context(connect(address))
    client.sendall(b"pay once")
    west.resume()
    wait_for(lambda: gauge(hub, "memory_bytes"), len(b"pay once"))
    east.kill()
    assert is_reset(client) and not second.has_caller()


def test_a_hub_connects_to_a_consuls_instance_only_inside_its_networks(east, west, far, cleanup):
    pair(east, west)
    web, resource = Counter(cleanup), service("web", {"web-1": "passing"})
    resource.entries[0].service.address, resource.entries[0].service.port = web.host, web.port
    far.push(SERVICE, "web", resource)
    export(east, "web", "west", "--from-peer", "far")
    wait_for(lambda: west.entries("web", "east"))
    address = add_listener(west, "web", "east")

    def allow(networks):
        east.cli("peering", "update", "--name", "far", "--reachable-networks", networks)

    assert is_turned_away(address) and "--reachable-networks" in tally(west)["LastFailure"]
    allow("127.0.0.2/32")
    assert is_turned_away(address) and tally(west)["LastCause"] == "forbidden_address" and not web.has_caller()
    allow("127.0.0.0/8")
    remote, local = web.flow(address), web.flow(add_listener(east, "web", "far"))
    [size] = fill(local[1])
    local[1].shutdown(socket.SHUT_WR)
    assert read_to_end(local[0]) == (bytes(size), "eof")
    allow("127.0.0.2/32")
    assert all(map(is_reset, remote + local))


def test_a_flow_to_a_consuls_instance_outlives_its_registration_but_not_its_export(east, far, cleanup):
    web, resource = Counter(cleanup), service("web", {"web-1": "passing"})
    resource.entries[0].service.address, resource.entries[0].service.port = web.host, web.port
    far.push(SERVICE, "web", resource)
    east.cli("peering", "update", "--name", "far", "--reachable-networks", "127.0.0.0/8")
    client, server = web.flow(add_listener(east, "web", "far"))
    far.push_service("web", {"web-2": "critical"})
    far.push_service("other", {"other-1": "passing"})
    far.push_list("web")
    stays(lambda: passes(client, server), seconds=0.3)
    far.push_list()
    assert is_reset(client) and is_reset(server) and causes(east) == {"revoked": 1}


def test_reachable_networks_do_not_overrule_a_peer_that_has_tunnels(east, west, cleanup):
    pair(east, west)
    offer(east, "web", serve(cleanup, "web"), west)
    west.cli("peering", "update", "--name", "east", "--reachable-networks", "127.0.0.0/8")
    address = add_listener(west, "web", "east")
    export(east, "web", "west", "--tunnel=false")
    wait_for(lambda: "--tunnel" in west.get("/v1/listeners")[0]["Problem"])
    assert heard(address) == "reset"
    east.stop()
    west.restart()
    assert heard(address) == "reset" and causes(west) == {"no_right": 1}


def opens(web, address):
    with contextlib.suppress(ConnectionError), connect(address) as client:
        if client not in select.select([client, web.listener], [], [], 10)[0]:
            with web.accept() as server:
                return passes(server, client)
    return False


@pytest.mark.parametrize("dials", [False, True], ids=["accepting", "dialing"])
def test_every_member_carries_flows_also_after_a_failover(start_cluster, etcd, west, cleanup, dials):
    members = start_cluster("east", etcd)
    leader = leader_among(members)
    pair(*((west, leader) if dials else (leader, west)))
    theirs, ours = Tunnel(cleanup, west, leader), Tunnel(cleanup, leader, west, "ours")
    followers = {member: free_address() for member in members if member is not leader}
    for member, address in followers.items():
        add_listener(member, "web", "west", address=address)
    flows = [theirs.flow(address) for address in followers.values()] + [ours.flow()]
    leader.kill()
    assert all(is_reset(end) for flow in flows for end in flow)
    for address in followers.values():
        wait_for(lambda: opens(theirs, address))
    wait_for(lambda: opens(ours, ours.address))


def test_a_leader_that_stops_finishes_its_flows_while_new_ones_go_by_its_successor(start_cluster, etcd, west, cleanup):
    members = start_cluster("east", etcd, "--tunnel-drain", "1m", size=2)
    leader = leader_among(members)
    [follower] = [member for member in members if member is not leader]
    pair(leader, west)
    theirs, ours = Tunnel(cleanup, west, follower), Tunnel(cleanup, leader, west, "ours")
    flows = [theirs.flow(), ours.flow()]
    leader.signal(signal.SIGTERM)
    wait_for(follower.leader, follower.address)
    wait_for(lambda: opens(ours, ours.address) and opens(theirs, theirs.address))
    for client, server in flows:
        assert passes(client, server)
        client.close()
        server.close()
    assert leader.wait() == 0


def test_a_follower_that_is_removed_loses_its_flows(start_cluster, etcd, west, cleanup):
    members = start_cluster("east", etcd, size=2)
    leader = leader_among(members)
    [follower] = [member for member in members if member is not leader]
    pair(leader, west)
    _, server = Tunnel(cleanup, west, follower).flow()
    follower.pause()
    leader.cli("cluster", "remove", follower.node)
    assert is_reset(server)
    follower.kill()
