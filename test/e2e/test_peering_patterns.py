"""Listing, updating and deleting many peerings at once."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.gateway import leader_among, pair
from support.peer import SERVICE, service
from support.waiting import wait_for

SHOPS = ["shop-1", "shop-2"]


@pytest.fixture
def hub(gateway):
    hub = gateway("hub")
    for name in [*SHOPS, "partner"]:
        hub.token(name, Meta={"own": name, "old": "x"})
    return hub


def names(hub, query=""):
    return [each["Name"] for each in hub.get(f"/v1/peerings?brief{query}")]


def test_update_changes_all_that_match_and_keeps_their_other_notes(hub):
    assert "2 peerings" in hub.cli("peering", "update", "--name", "shop-*", "--stale-after", "5m",
                                   "--meta", "region=north", "--meta", "old=").stdout
    assert {each["Name"]: (each["Settings"]["StaleAfter"], each["Meta"]) for each in hub.get("/v1/peerings")} == {
        "partner": ("never", {"own": "partner", "old": "x"}),
        **{name: ("5m0s", {"own": name, "region": "north"}) for name in SHOPS}}
    assert "sho-*" in hub.cli("peering", "update", "--name", "sho-*", "--use-tunnels", status=1).stderr
    assert hub.http("PUT", "/v1/peering/Shop*/settings", {"UseTunnels": True}).status == 400


def test_an_update_that_one_match_refuses_changes_none(gateway, hub):
    pair(gateway("shop-0"), hub)
    refused = hub.cli("peering", "update", "--name", "shop-*", "--addresses", "127.0.0.1:1", status=1).stderr
    assert "nothing was changed" in refused and "shop-1" in refused
    assert hub.peering("shop-0")["Settings"]["Addresses"] == []


def test_delete_lists_what_matches_and_needs_a_yes(hub):
    asked = hub.cli("peering", "delete", "--name", "shop-*", status=1)
    assert asked.stdout.split()[1::2] == SHOPS and "--yes" in asked.stderr
    assert names(hub, "&name=shop-*") == SHOPS
    done = hub.cli("peering", "delete", "--name", "shop-*", "--yes", "--format", "json")
    assert (json.loads(done.stdout), names(hub)) == ({"Peerings": SHOPS}, ["partner"])
    assert "no peering matches" in hub.cli("peering", "delete", "--name", "shop-*", "--yes", status=1).stderr


def test_delete_spares_a_peering_that_was_made_after_the_list(hub):
    listed = max(each["CreateIndex"] for each in hub.get("/v1/peerings"))
    hub.token("shop-3")
    assert hub.http("DELETE", f"/v1/peering/shop-*?up-to={listed}").json() == {"Peerings": SHOPS}
    assert names(hub) == ["partner", "shop-3"]


def test_the_audit_trail_has_each_change_with_its_caller(hub, west):
    pair(west, hub)
    hub.cli("peering", "update", "--name", "shop-*", "--use-tunnels")
    hub.cli("peering", "delete", "--name", "*", "--yes")
    trail = [each for each in hub.get("/v1/audit") if each["Kind"] == "peering"][3:]
    assert [(each["Name"], "--use-tunnels" in (each["After"] or "")) for each in trail[:3]] == [
        ("west", False), ("shop-1", True), ("shop-2", True)]
    assert {each["Name"] for each in trail[3:] if not each["After"]} == {*SHOPS, "partner", "west"}
    assert {each["Address"] for each in trail} == {"127.0.0.1"}


@pytest.mark.parametrize("removal", ["delete", "revoke", "filter", "terminate"])
def test_many_imports_go_with_their_peering(east, far, removal):
    for name, count in (("Big", 3000), ("big", 5), ("small", 1)):
        far.push(SERVICE, name, service(name, {f"{name}-{n}": "passing" for n in range(count)}))
    {"delete": lambda: east.cli("peering", "delete", "--name", "f*", "--yes"),
     "revoke": lambda: east.token("far", Revoke=True),
     "filter": lambda: east.cli("peering", "update", "--name", "far", "--import", "SMALL"),
     "terminate": lambda: (far.send(terminated={}), far.end())}[removal]()
    east.restart()
    if removal == "delete":
        east.token("far")
    wait_for(lambda: east.services("far"), {"small"} if removal == "filter" else set())


def test_every_member_lists_many_peerings_with_the_leader_s_links(start_cluster, etcd, west):
    members = start_cluster("hub", etcd, size=2)
    leader = leader_among(members)
    shops = [f"shop-{number:03}" for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(leader.token, shops))
    pair(leader, west)
    for member in members:
        assert [(each["Name"], each["State"]) for each in member.get("/v1/peerings")] == [
            *((name, "PENDING") for name in shops), ("west", "ACTIVE")]
