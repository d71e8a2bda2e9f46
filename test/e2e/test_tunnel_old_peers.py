"""Peers that know no tunnels: a Consul, as stock gRPC plays it, and an earlier release."""

import pytest

from support.gateway import pair
from support.peer import LIST, SERVICE
from support.released import as_release
from support.tunnels import add_listener, export, given_out, heard, own_address, place, serve
from support.waiting import wait_for


def test_a_tunnel_changes_no_byte_that_such_a_peer_gets(east, dialer):
    east.register("web")
    east.export({"web": ["plain"]})
    export(east, "web", "tunnelled", "--proxy-protocol")

    def received(peer):
        stream = dialer(east, east.token(peer)).connect()
        stream.subscribe(SERVICE, LIST)
        values = [stream.expect("response", id=name).resource.value for name in ("web", "exported-service-list")]
        stream.round_trip()
        return values, sum(not stream.envelope.FromString(each).HasField("heartbeat") for each in stream.raw)

    assert received("tunnelled") == received("plain")
    assert "tunnel" in east.cli("services", "explain", "web", "--peer", "tunnelled", status=None).stdout


def test_its_imports_keep_their_addresses_and_a_listener_says_why_it_resets(east, link):
    stream = link(east, UseTunnels=True)()
    stream.push_service("db", {"db-1": "passing"})
    assert (east.health("db", "far"), east.entries("db", "far")[0]["Node"]["Address"]) == (
        {"db-1": "passing"}, "192.0.2.100")
    assert "--use-tunnels has no effect" in east.cli("peering", "diagnose", "--name", "far", status=1).stdout
    assert heard(add_listener(east, "db", "far")) == "reset"
    assert east.get("/v1/listeners")[0]["Problem"]


@pytest.mark.slow
@pytest.mark.parametrize("dials", [False, True])
def test_the_last_release_sees_services_and_reaches_none(gateway, cleanup, dials):
    old = gateway("old", wrapper=as_release())
    new = gateway("new", "--tunnel-address", own_address())
    pair(*((new, old) if dials else (old, new)))
    new.cli("peering", "update", "--name", "old", "--use-tunnels")
    place(new, "web", serve(cleanup, "web"))
    export(new, "web", "old")
    place(old, "db", serve(cleanup, "db"))
    old.export({"db": ["new"]})
    wait_for(lambda: given_out(old, "web", "new"), given_out(new, "web", ""))
    wait_for(lambda: given_out(new, "db", "old"), given_out(old, "db", ""))
    assert heard(add_listener(new, "db", "old")) == "reset"
    assert (old.streams("new"), old.complaints()) == (1, [])
