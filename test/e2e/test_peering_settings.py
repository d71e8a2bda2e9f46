"""A peering's settings, given at its creation and changed with no new token."""

import time

import pytest

from support.gateway import pair, wait_active
from support.peer import SERVICE, service
from support.ports import free_address
from support.waiting import stays, wait_for


def update(gateway, peer, *flags, **options):
    return gateway.cli("peering", "update", "--name", peer, *flags, **options)


def test_addresses_mend_a_peering_whose_acceptor_has_moved(east, west):
    pair(east, west)
    east.address = free_address()
    east.restart()
    wait_for(lambda: west.state("east"), "FAILING")
    update(west, "east", "--addresses", east.address)
    wait_active(east, west)
    assert west.stream_status("east")["Address"] == east.address


def test_addresses_at_establish_are_the_only_ones_dialled(east, west, relay):
    wan = relay(east.address)
    pair(east, west, Addresses=[wan.address])
    wan.cut()
    wait_for(lambda: west.state("east"), "FAILING")
    stays(lambda: west.state("east"), "FAILING")
    update(west, "east", "--addresses", "")
    wait_active(east, west)


def test_a_setting_that_is_left_out_keeps_its_value(east):
    east.token("far", Import=["web"], UseWANAddresses=True)
    update(east, "far", "--stale-after", "90s")
    east.token("far")
    settings = east.restart().peering("far")["Settings"]
    assert (settings["Import"], settings["UseWANAddresses"], settings["StaleAfter"]) == (["web"], True, "1m30s")


def test_a_bad_setting_is_refused_and_changes_nothing(east):
    east.token("far")
    before = east.peering("far")
    for bad in ({"Import": "web"}, {"Import": ["a*b"]}, {"StaleAfter": "soon"}, {"StaleAfter": "-1s"},
                {"Dialect": "other"}, {"ClientCA": "junk"}, {"Addresses": ["no port"]}, {"RequireMTLS": "maybe"},
                {"TTL": "-1h"}, {"ServerExternalAddresses": ["no port"]}):
        assert east.http("POST", "/v1/peering/token", {"PeerName": "far"} | bad).status == 400, bad
    assert east.peering("far") == before
    assert "nobody" in update(east, "nobody", "--import", "none", status=1).stderr


@pytest.mark.parametrize("name", ["", "Far", "far.away", "-far", "far/1", "f" * 64])
def test_a_peer_s_name_is_a_lower_case_dns_label(east, name):
    assert east.http("POST", "/v1/peering/token", {"PeerName": name}).status == 400


def test_wan_addresses_are_the_service_s_or_else_the_node_s(east, far):
    resource = service("api", {"own": "passing"}, node="a")
    resource.entries[0].service.tagged_addresses.add(key="wan", value={"address": "192.0.2.201", "port": 8443})
    resource.MergeFrom(service("api", {"node's": "passing"}, node="b"))
    resource.entries[1].node.tagged_addresses.add(key="wan", value="192.0.2.202")
    resource.MergeFrom(service("api", {"none": "passing"}, node="c"))
    far.push(SERVICE, "api", resource)

    def endpoints():
        return [(entry["Service"]["Address"] or entry["Node"]["Address"], entry["Service"]["Port"])
                for entry in east.entries("api", "far")]

    assert endpoints() == [("192.0.2.100", 443)] * 3
    update(east, "far", "--use-wan-addresses")
    assert endpoints() == [("192.0.2.201", 8443), ("192.0.2.202", 443), ("192.0.2.100", 443)]
    update(east, "far", "--use-wan-addresses=false")
    assert endpoints() == [("192.0.2.100", 443)] * 3


def test_what_import_leaves_out_is_acknowledged_and_dropped(east, link):
    stream = link(east, Import=["web", "db-*"])()
    for name in ("web", "webmail", "db-main", "vault"):
        stream.push_service(name, {name: "passing"})
    stream.push_list("web", "webmail", "db-main", "vault")
    assert east.services("far") == {"web", "db-main"}
    assert "--import" in east.cli("services", "explain", "vault", "--peer", "far", status=None).stdout


@pytest.mark.parametrize("importer", ["acceptor", "dialer"])
def test_changing_import_removes_and_fetches(east, west, importer):
    east.register("web")
    east.register("db")
    east.export({"*": ["west"]})
    pair(*((west, east) if importer == "acceptor" else (east, west)))
    wait_for(lambda: west.services("east"), {"web", "db"})
    update(west, "east", "--import", "none")
    assert west.services("east") == set()
    update(west, "east", "--import", "web")
    wait_for(lambda: west.services("east"), {"web"})
    update(west, "east", "--import", "*")
    wait_for(lambda: west.services("east"), {"web", "db"})


def test_by_default_stale_imports_are_served_with_their_age(east, far):
    far.push_service("api", {"api-1": "passing"})
    assert not east.stream_status("far").get("StaleSince")
    far.close()
    wait_for(lambda: east.stream_status("far").get("StaleSince"))
    stays(lambda: east.health("api", "far"), {"api-1": "passing"})


def test_stale_after_turns_imports_critical_until_the_link_returns(east, west, relay):
    wan = relay(east.address)
    east.register("web")
    east.export({"web": ["west"]})
    pair(east, west, via=wan, StaleAfter="300ms")
    wait_for(lambda: west.health("web", "east"), {"web": "passing"})
    stays(lambda: west.health("web", "east"), {"web": "passing"}, seconds=0.6)

    path = "/v1/health/service/web?peer=east&passing"
    index = west.http("GET", path).index
    wan.cut()
    assert west.get(f"{path}&index={index}&wait=25s") == []
    wan.restore()
    wait_for(lambda: west.health("web", "east"), {"web": "passing"})


def test_a_restart_does_not_make_stale_imports_fresh(east, dialer):
    stream = dialer(east, east.token("far", StaleAfter="2s")).connect()
    stream.push_service("api", {"api-1": "passing"})
    stream.close()
    wait_for(lambda: east.health("api", "far"), {"api-1": "critical"})
    assert east.restart().health("api", "far") == {"api-1": "critical"}
    update(east, "far", "--stale-after", "1h")
    assert east.health("api", "far") == {"api-1": "passing"}


def test_time_spent_stopped_counts_as_time_without_a_link(east, dialer):
    dialer(east, east.token("far", StaleAfter="2s")).connect().push_service("api", {"api-1": "passing"})
    east.stop()
    time.sleep(2)
    assert east.start().health("api", "far") == {"api-1": "critical"}
