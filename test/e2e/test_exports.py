"""The exports as rights: tunnels, withdrawing, explaining, and what an older release does to them."""

import json
import subprocess

import pytest

from support.gateway import pair
from support.peer import SERVICE, resource_of
from support.released import as_release, released_binary
from support.waiting import wait_for

ENTRY = "/v1/config/exported-services/default"


def export(gateway, name, peers, *flags, **options):
    return gateway.cli("services", "export", "--name", name, "--consumer-peers", peers, *flags, **options)


def unexport(gateway, name, peers, **options):
    return gateway.cli("services", "unexport", "--name", name, "--consumer-peers", peers, **options)


def rights(gateway):
    """{(service, consumer): the rights that it has beyond seeing}"""
    return {(each["Name"], consumer["Peer"]): {key for key in ("Tunnel", "ProxyProtocol") if each.get(key)}
            for each in gateway.get(ENTRY)["Services"] for consumer in each["Consumers"]}


def explain(gateway, peer, service):
    return gateway.get(f"/v1/peering/{peer}/explain/{service}")


def is_tunnelled(importer, peer, service):
    """None until it is imported."""
    tunnel = explain(importer, peer, service)["Import"].get("Tunnel")
    return tunnel and "needs --tunnel" not in tunnel["Reason"]


def test_a_tunnel_is_a_right_of_each_consumer(east):
    assert "with a tunnel and a PROXY header" in export(east, "pg", "a,b", "--tunnel", "--proxy-protocol").stdout
    export(east, "pg", "b,c")
    assert rights(east) == {("pg", "a"): {"Tunnel", "ProxyProtocol"}, ("pg", "b"): {"Tunnel", "ProxyProtocol"},
                            ("pg", "c"): set()}
    assert "without a PROXY header" in export(east, "pg", "a", "--proxy-protocol=false").stdout
    assert "without a tunnel or a PROXY header" in export(east, "PG", "b", "--tunnel=false").stdout
    assert rights(east) == {("pg", "a"): {"Tunnel"}, ("pg", "b"): set(), ("pg", "c"): set()}
    assert "needs --tunnel" in export(east, "pg", "c", "--proxy-protocol", status=2).stderr


def test_withdrawing_a_tunnel_fails_while_a_pattern_still_grants_it(east):
    export(east, "*", "shop-*", "--tunnel")
    assert "'*' to 'shop-*' with --tunnel" in export(east, "pg", "shop-1", "--tunnel=false", status=1).stderr
    export(east, "pg", "partner", "--tunnel=false")


def test_a_file_gives_tunnels_and_reads_back(east, tmp_path):
    file = tmp_path / "exports.hcl"
    file.write_text('Kind = "exported-services"\nHash = 18446744073709551615\n'
                    'Services = [{ Name = "pg", tunnel = true, proxy_protocol = true, Consumers = [{ Peer = "a" }] }]')
    east.cli("config", "write", file)
    assert json.loads(east.cli("config", "read").stdout)["Services"] == [
        {"Name": "pg", "Tunnel": True, "ProxyProtocol": True, "Consumers": [{"Peer": "a"}]}]
    file.write_text(file.read_text().replace("tunnel = true,", ""))
    assert "needs \"Tunnel\"" in east.cli("config", "write", file, status=1).stderr


def test_what_consuls_command_sends_is_taken(east):
    assert "Config entry not found" in east.http("GET", ENTRY).text
    east.put("/v1/config", {"Kind": "exported-services", "Name": "default", "Hash": 2**64 - 1,
                            "Services": [{"Name": "web", "Consumers": [{"Peer": "a"}]}]})
    assert rights(east) == {("web", "a"): set()}


def test_consuls_command_cannot_turn_a_relay_into_an_export_of_ours(east):
    export(east, "*", "west", "--from-peer", "hq")
    entry = east.get(ENTRY)
    del entry["Services"][0]["FromPeer"]
    reply = east.http("PUT", f"/v1/config?cas={entry['ModifyIndex']}", entry, {"User-Agent": "Go-http-client/1.1"})
    assert reply.status == 409 and "FromPeer" in reply.text
    assert east.get(ENTRY)["Services"][0]["FromPeer"] == "hq"


def test_only_who_may_reach_a_service_is_told_so(gateway, east, west):
    north = gateway("north")
    east.register("pg")
    export(east, "pg", "west", "--tunnel")
    export(east, "pg", "north")
    pair(east, west)
    pair(east, north)
    wait_for(lambda: (is_tunnelled(west, "east", "pg"), is_tunnelled(north, "east", "pg")), (True, False))
    assert "--consumer-peers north --tunnel" in explain(east, "north", "pg")["Export"]["Tunnel"]["Reason"]
    assert "by tunnel" in north.cli("services", "explain", "pg", "--peer", "east").stdout

    export(east, "pg", "west", "--tunnel=false")
    wait_for(lambda: is_tunnelled(west, "east", "pg"), False)


def test_a_hub_passes_on_a_tunnel_only_by_its_own_grant(gateway, east, west):
    hub = gateway("hub")
    east.register("till")
    export(east, "till", "hub", "--tunnel")
    pair(hub, east)
    pair(hub, west)
    export(hub, "*", "*", "--from-peer", "ea*")
    wait_for(lambda: is_tunnelled(west, "hub", "till"), False)
    export(hub, "*", "*", "--from-peer", "ea*", "--tunnel")
    wait_for(lambda: is_tunnelled(west, "hub", "till"), True)
    assert east.services("hub") == set()
    assert hub.get("/v1/exported-services") == [{"Service": "till", "Consumers": {"Peers": ["west"]}}]


def test_a_consul_sees_nothing_of_a_tunnel(east, far):
    east.register("pg")
    east.export({"pg": ["far"]})
    plain = far.subscribe(SERVICE).accept("pg").resource.value
    export(east, "pg", "far", "--tunnel")
    east.register("pg", status="warning")
    assert far.accept("pg").resource.value == plain.replace(b"passing", b"warning")
    assert "is a Consul" in explain(east, "far", "pg")["Export"]["Tunnel"]["Reason"]


def test_a_relayed_export_without_instances_does_not_give_away_ours(east, far):
    east.register("erp")
    export(east, "erp", "far", "--from-peer", "hq")
    assert not resource_of(far.subscribe(SERVICE).accept("erp")).entries


def test_unexport_fails_on_a_name_that_means_nothing(east):
    east.register("web")
    east.token("west")
    export(east, "web", "west")
    assert "wset" in unexport(east, "web", "wset", status=1).stderr
    assert "no such service" in unexport(east, "wbe", "west", status=1).stderr
    assert rights(east) == {("web", "west"): set()}

    done = unexport(east, "web", "wset,west", status=1)
    assert done.stdout == "No longer exporting web to west\n" and "wset" in done.stderr
    assert rights(east) == {}
    assert "no export" in unexport(east, "web", "west").stderr


def test_explain_tells_an_empty_export_from_none(east, west):
    def reason():
        return explain(west, "east", "web")["Import"]["Reason"]

    pair(east, west)
    assert "not exported" in reason()
    export(east, "web", "west")
    wait_for(lambda: "exports it to us, but it has no instances" in reason())

    east.register("db")
    export(east, "db", "west")
    wait_for(lambda: west.services("east"), {"db"})
    west.restart()
    wait_for(lambda: "exports it to us, but it has no instances" in reason())
    unexport(east, "web", "west")
    wait_for(lambda: "not exported" in reason())


def test_explain_tells_the_same_of_a_consul(east, far):
    far.push_service("web", {})
    assert "has no instances" in explain(east, "far", "web")["Import"]["Reason"]
    far.push_list()
    assert "not exported" in explain(east, "far", "web")["Import"]["Reason"]


@pytest.mark.slow
def test_the_last_releases_command_widens_no_tunnel(east):
    export(east, "pg", "west", "--tunnel")
    subprocess.run([released_binary(), "services", "export", "--name", "pg", "--consumer-peers", "partner"],
                   env=east.client_env, check=True, capture_output=True)
    assert rights(east) == {("pg", "west"): {"Tunnel"}, ("pg", "partner"): set()}


@pytest.mark.slow
def test_the_last_release_can_only_lose_a_tunnel(east):
    export(east, "pg", "west", "--tunnel")
    east.wrapper = as_release()
    east.restart()
    export(east, "pg", "partner")
    east.wrapper = ()
    east.restart()
    assert rights(east) == {("pg", "west"): set(), ("pg", "partner"): set()}
