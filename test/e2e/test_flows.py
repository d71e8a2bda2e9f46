"""A flow behaves like TCP."""

import contextlib
import os
import select
import signal
import socket
import threading

import pytest

from support.flows import (Tunnel, abort, causes, deaf_service, fill, gauge, hasty, is_reset, is_turned_away,
                           passes, read_exactly, read_to_end, tally)
from support.gateway import pair
from support.ports import endpoint, free_address, free_port
from support.tunnels import add_listener, connect, export, offer, place
from support.waiting import stays, wait_for

QUICK = ("--heartbeat-interval", "100ms", "--heartbeat-timeout", "2s")
MIB = 1 << 20


@pytest.fixture
def gateway(gateway):
    return hasty(gateway)


@pytest.fixture(params=["acceptor exports", "dialer exports"])
def roles(request):
    """roles(acceptor, dialer) is (exporter, importer)."""
    return lambda *both: both if request.param == "acceptor exports" else both[::-1]


@pytest.fixture
def web(east, west, cleanup):
    pair(east, west)
    return Tunnel(cleanup, east, west)


def send_and_finish(end, content):
    def run():
        end.sendall(content)
        end.shutdown(socket.SHUT_WR)

    threading.Thread(target=run, daemon=True).start()


def test_each_way_ends_by_itself_after_every_byte(east, west, roles, cleanup):
    pair(east, west)
    web, content = Tunnel(cleanup, *roles(east, west)), os.urandom(3 * MIB)
    for first, second in (web.flow(), web.flow()[::-1]):
        for sender, receiver in ((first, second), (second, first)):
            send_and_finish(sender, content)
            assert read_to_end(receiver) == (content, "eof")
    for each in (east, west):
        wait_for(lambda: gauge(each, "open_flows"), 0)
        assert (tally(each)["BytesSent"] + tally(each)["BytesReceived"], causes(each)) == (12 * MIB + 8, {})


@pytest.mark.parametrize("size", [0, 1, 16384, 16385])
def test_what_is_sent_before_the_flow_is_open_arrives(web, size):
    content = os.urandom(size)
    with connect(web.address) as client:
        send_and_finish(client, content)
        assert read_to_end(web.accept()) == (content, "eof")


def test_a_reset_crosses_either_way_even_when_nothing_is_being_read(web):
    for stalls in (False, True):
        for leaver, other in (web.flow(), web.flow()[::-1]):
            if stalls:
                fill(leaver, other)
            abort(leaver)
            assert is_reset(other)


def test_a_reset_follows_a_half_close(web):
    client, server = web.flow()
    client.shutdown(socket.SHUT_WR)
    assert server.recv(1) == b""
    abort(client)
    assert is_reset(server)


def test_an_answer_just_before_a_reset_is_heard(web):
    client, server = web.flow()
    server.sendall(b"too large")
    abort(server)
    assert read_to_end(client) == (b"too large", "reset")


@pytest.mark.parametrize("victim", ["east", "west"])
def test_a_gateway_that_dies_never_looks_like_a_clean_end(web, request, victim):
    client, server = web.flow()
    request.getfixturevalue(victim).kill()
    assert read_to_end(client) == read_to_end(server) == (b"", "reset")


@pytest.mark.parametrize("seconds", [3, pytest.param(90, marks=pytest.mark.slow)])
def test_silence_and_a_reader_that_pauses_outlast_every_timeout(gateway, cleanup, seconds):
    east, west = gateway("east", *QUICK), gateway("west", *QUICK)
    pair(east, west)
    web = Tunnel(cleanup, east, west)
    silent, (reader, writer) = web.flow(), web.flow()
    [size] = fill(writer)
    writer.close()
    stays(lambda: tally(west)["Open"], 2, seconds)
    assert passes(*silent) and read_to_end(reader) == (bytes(size), "eof")


def test_stalled_readers_hold_a_window_each_and_delay_nobody(web, east, west):
    stalled = [web.flow() for _ in range(40)]
    sizes = fill(*(server for _, server in stalled))
    assert 0 < gauge(west, "memory_bytes") <= 40 * MIB // 4 and gauge(east, "memory_bytes") == 0
    client, server = web.flow()
    send_and_finish(server, bytes(8 * MIB))
    assert read_to_end(client) == (bytes(8 * MIB), "eof")
    assert [len(read_exactly(client, size)) for (client, _), size in zip(stalled, sizes)] == sizes
    assert gauge(west, "memory_bytes") == 0


def test_a_small_budget_makes_windows_smaller_and_loses_nothing(gateway, east, cleanup):
    west = gateway("west", "--max-flow-memory", "2MiB")
    pair(east, west)
    web = Tunnel(cleanup, east, west)
    stalled = [web.flow() for _ in range(60)]
    sizes = fill(*(server for _, server in stalled))
    assert gauge(west, "memory_bytes") <= 2 * MIB
    assert [len(read_exactly(client, size)) for (client, _), size in zip(stalled, sizes)] == sizes


def test_past_the_budget_the_greedy_peer_pays(gateway, cleanup):
    hub = gateway("hub", "--max-flow-memory", "1MiB")
    modest, greedy = gateway("modest"), gateway("greedy")
    for peer in (modest, greedy):
        pair(hub, peer)
    client, server = Tunnel(cleanup, hub, modest, "modest").flow()
    [size] = fill(client)
    flood = Tunnel(cleanup, hub, greedy, "flood")
    for each, _ in [flood.flow() for _ in range(100)]:
        each.setblocking(False)
        with contextlib.suppress(OSError):
            while True:
                each.send(bytes(1 << 16))
    wait_for(lambda: causes(hub, "flood").get("limit") and causes(greedy, "flood").get("limit"))
    assert gauge(hub, "memory_bytes") <= MIB
    assert read_exactly(server, size) == bytes(size)


def test_one_peers_flows_are_limited_and_another_is_not_held_to_that(gateway, east, west, cleanup):
    hub = gateway("hub", "--max-flows", "3")
    for peer in (east, west):
        pair(hub, peer)
    web, other = Tunnel(cleanup, hub, east), Tunnel(cleanup, hub, west, "other")
    flows = [web.flow() for _ in range(3)]
    assert is_turned_away(web.address) and other.flow()
    assert causes(east) == causes(hub) == {"limit": 1}
    abort(flows[0][0])
    assert is_reset(flows[0][1]) and web.flow()


def test_an_instance_that_drops_syns_delays_no_other_flow_and_is_then_passed_over(web, east, west, cleanup):
    deaf = deaf_service(cleanup)
    offer(east, "deaf", deaf, west)
    address = add_listener(west, "deaf", "east")
    waiting = [cleanup.enter_context(connect(address)) for _ in range(20)]
    wait_for(lambda: tally(east, "deaf")["Open"], 20)
    assert web.flow() and tally(east, "deaf")["Open"] == len(waiting)

    place(east, "web", deaf, "web-deaf")
    for _ in range(4):
        web.flow()
    for _ in range(20):
        with connect(web.address):
            assert select.select([web.listener], [], [], 1.5)[0], "the deaf instance was tried again"
            web.accept()


def test_thousands_of_aborts_leave_the_connection_and_no_descriptor(web, east, west):
    kept = web.flow()
    before = east.descriptors(), west.descriptors()
    for n in range(1500):
        client = connect(web.address)
        client.sendall(b"x")
        server = web.listener.accept()[0]
        abort(client if n % 4 else server)
        client.close()
        server.close()
    assert passes(*kept)
    wait_for(lambda: (gauge(east, "open_flows"), gauge(west, "open_flows")), (1, 1))
    wait_for(lambda: east.descriptors() <= before[0] and west.descriptors() <= before[1])
    assert east.streams("west") == 1


def test_a_client_that_cannot_be_served_is_reset_and_the_cause_is_counted(east, west, roles, cleanup):
    pair(east, west)
    exporter, importer = roles(east, west)
    web = Tunnel(cleanup, exporter, importer)
    abort(web.flow()[0])
    wait_for(lambda: gauge(importer, "open_flows"), 0)
    before = importer.descriptors()

    exporter.register("web", Address="127.0.0.1", Port=free_port())
    assert is_turned_away(web.address) and causes(exporter) == {"connect_failed": 1}
    assert "Connection refused" in tally(importer)["LastFailure"]
    place(exporter, "web", web, status="critical")
    wait_for(lambda: importer.health("web", exporter.datacenter), {"web": "critical"})
    assert is_turned_away(web.address)
    place(exporter, "web", web)
    export(exporter, "web", importer.datacenter, "--tunnel=false")
    wait_for(lambda: is_turned_away(web.address) and tally(importer)["LastCause"] == "no_right")
    export(exporter, "web", importer.datacenter)
    exporter.register("web", "web-2", "critical")
    wait_for(lambda: len(importer.entries("web", exporter.datacenter)), 2)
    exporter.kill()
    wait_for(lambda: importer.state(exporter.datacenter), "FAILING")
    assert is_turned_away(web.address)
    assert causes(importer).keys() == {"connect_failed", "no_instance", "no_right", "no_link"}
    wait_for(lambda: importer.descriptors() < before)


def test_a_loop_between_two_gateways_ends_by_itself(east, west):
    pair(east, west)
    addresses = {east: free_address(), west: free_address()}
    for one, other in ((east, west), (west, east)):
        host, port = endpoint(addresses[other])
        one.register("web", Address=host, Port=port)
        export(one, "web", other.datacenter)
        wait_for(lambda: other.entries("web", one.datacenter))
        add_listener(other, "web", one.datacenter, address=addresses[other])
    assert is_turned_away(addresses[west])
    wait_for(lambda: gauge(east, "open_flows") + gauge(west, "open_flows"), 0)
    assert tally(west)["Flows"] <= 17 and "runs in a loop" in east.log() + west.log()


def test_a_connection_that_dies_in_silence_is_noticed_and_dialled_again(gateway, relay, roles, cleanup):
    east, west = gateway("east", *QUICK), gateway("west", *QUICK)
    way = relay(east.address)
    pair(east, west, via=way)
    catalog_links = set(way._links)
    exporter, importer = roles(east, west)
    web = Tunnel(cleanup, exporter, importer)
    client, server = web.flow()
    for link in way._links - catalog_links:
        link.forgotten = True
    assert is_reset(client) and is_reset(server)
    assert causes(exporter) == causes(importer) == {"link_lost": 1}
    assert web.flow() and east.streams("west") == 1


def test_connections_are_made_on_demand_and_closed_when_idle(gateway, relay, roles, cleanup):
    east, west = gateway("east", *QUICK), gateway("west", *QUICK)
    way = relay(east.address)
    pair(east, west, via=way)
    web, before = Tunnel(cleanup, *roles(east, west)), way.connections
    assert gauge(east, "connections") == 0
    for rounds in (1, 2):
        for client, _ in [web.flow() for _ in range(3)]:
            abort(client)
        assert way.connections == before + rounds
        wait_for(lambda: gauge(east, "connections") + gauge(west, "connections"), 0)


def test_flows_outlive_the_catalogs_stream_a_reload_and_a_renewal(east, west, relay, cleanup):
    way = relay(east.address)
    pair(east, west, via=way)
    catalog_links = set(way._links)
    flows = [Tunnel(cleanup, *sites).flow() for sites in ((east, west), (west, east))]
    for link in catalog_links:
        way._loop.call_soon_threadsafe(link.abort)
    wait_for(lambda: east.streams("west"), 2)
    for each in (east, west):
        each.reload()
        roots = each.get("/v1/connect/ca/roots")["ActiveRootID"]
        each.cli("ca", "rotate")
        wait_for(lambda: each.get("/v1/connect/ca/roots")["ActiveRootID"] != roots)
    west.cli("peering", "update", "--name", "east", "--use-tunnels")
    stays(lambda: all(passes(*flow) for flow in flows), seconds=0.5)


@pytest.mark.parametrize("stopping", ["east", "west"])
def test_sigterm_lets_open_flows_finish_and_takes_no_new_one(gateway, cleanup, stopping):
    sites = {name: gateway(name, "--tunnel-drain", "1m") for name in ("east", "west")}
    pair(*sites.values())
    web, stopping, content = Tunnel(cleanup, *sites.values()), sites[stopping], os.urandom(4 * MIB)
    client, server = web.flow()
    stopping.signal(signal.SIGTERM)
    wait_for(lambda: "open flows" in stopping.log())
    with contextlib.suppress(ConnectionRefusedError):
        assert is_turned_away(web.address)
    for sender, receiver in ((server, client), (client, server)):
        send_and_finish(sender, content)
        assert read_to_end(receiver) == (content, "eof")
    assert stopping.wait() == 0 and "--tunnel-drain" not in stopping.log()


def test_flows_that_outlast_the_drain_are_reset(gateway, west, cleanup):
    east = gateway("east", "--tunnel-drain", "300ms")
    pair(east, west)
    client, server = Tunnel(cleanup, east, west).flow()
    east.stop()
    assert is_reset(client) and is_reset(server) and causes(west) == {"draining": 1}
