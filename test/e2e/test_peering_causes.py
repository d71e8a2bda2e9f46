"""A peering that does not work says why, also before it exists and while it seems to be up."""

import json
import time
from datetime import datetime

import pytest

from support.gateway import leader_among, pair, wait_active
from support.waiting import wait_for


def failures(gateway, peer):
    report = gateway.get(f"/v1/peering/{peer}/diagnose")
    failed = {step["Step"]: step["Detail"] for step in report["Steps"] if not step["OK"]}
    assert report["OK"] == (not failed)
    return failed


def listed(gateway):
    return {each["Name"]: (each["State"], each["StreamStatus"]["LastError"]) for each in gateway.get("/v1/peerings")}


@pytest.mark.parametrize("fault, step, cause", [
    ("expired", "authentication", "has expired"), ("spent", "authentication", "already used"),
    ("away", "connect", "refused")])
def test_an_attempt_of_serve_peer_is_listed_with_its_error(gateway, east, dialer, tmp_path, fault, step, cause):
    token = east.token("west", TTL="1ms" if fault == "expired" else "1h")
    (tmp_path / "token").write_text(token)
    if fault == "spent":
        dialer(east, token).exchange()
    if fault == "away":
        east.stop()
    west = gateway("west", "--peer", f"east=@{tmp_path / 'token'}")

    wait_for(lambda: west.state("east"), "FAILING")
    assert cause in listed(west)["east"][1] and cause in west.cli("peering", "list").stdout
    assert cause in west.cli("peering", "read", "--name", "east").stdout
    assert 'peerings{state="FAILING"} 1' in west.http("GET", "/metrics").text
    assert cause in west.cli("status", status=None).stdout
    assert cause in failures(west, "east")[step]
    assert "--peer" in west.cli("peering", "delete", "--name", "east", status=1).stderr
    if fault == "away":
        east.start()
        wait_active(east, west)
        assert listed(west) == {"east": ("ACTIVE", "")}


def test_a_useless_new_token_is_named_beside_the_peering_that_it_should_replace(east, west, tmp_path):
    pair(east, west)
    east.delete_peering("west")
    wait_for(lambda: west.state("east"), "TERMINATED")
    (tmp_path / "token").write_text(east.token("west", TTL="1ms"))
    west.flags += ["--peer", f"east=@{tmp_path / 'token'}"]
    west.restart()
    wait_for(lambda: "expired" in listed(west)["east"][1])
    assert "expired" in failures(west, "east")["authentication"]


def test_a_token_that_expires_unused_fails_its_peering_and_wakes_a_watcher(east):
    east.token("west", TTL="3s")
    reply = east.http("GET", "/v1/peering/west")
    assert reply.json()["TokenExpiresAt"]
    while reply.json()["State"] == "PENDING":
        reply = east.http("GET", f"/v1/peering/west?index={reply.index}&wait=5m")
    assert reply.json()["State"] == "FAILING"
    assert "generate-token" in listed(east)["west"][1]
    [advice] = failures(east, "west").values()
    assert "expired" in advice and "establish" not in advice

    east.cli("ca", "rotate", "--wait")
    east.token("west")
    assert listed(east) == {"west": ("PENDING", "")}


def test_diagnose_fails_a_link_that_flaps_at_both_ends(east, west, relay):
    wan = relay(east.address)
    pair(east, west, via=wan)
    for drops in range(1, 4):
        assert (failures(east, "west"), failures(west, "east")) == ({}, {})
        wan.drop()
        wait_for(lambda: east.streams("west") > drops)
        wait_active(east, west)
    for failed in (failures(east, "west"), failures(west, "east")):
        assert list(failed) == ["stability"] and "3 times" in failed["stability"]


def test_changing_settings_is_no_flapping(east, west):
    pair(east, west)
    for changes in range(1, 4):
        east.cli("peering", "update", "--name", "west", "--import", f"web-{changes}")
        wait_for(lambda: east.streams("west") > changes)
        wait_active(east, west)
    assert (failures(east, "west"), failures(west, "east")) == ({}, {})


@pytest.mark.parametrize("way", ["flag", "command", "api"])
def test_a_peering_token_may_begin_with_a_bom(gateway, east, tmp_path, way):
    file = tmp_path / "token"
    file.write_text(east.token("west") + "\r\n", encoding="utf-8-sig")
    west = gateway("west", *(["--peer", f"east=@{file}"] if way == "flag" else []))
    if way == "command":
        west.cli("peering", "establish", "--name", "east", "--peering-token", f"@{file}")
    elif way != "flag":
        shown = west.cli("peering", "inspect-token", file.read_text(), "--format", "json").stdout
        assert json.loads(shown)["Datacenter"] == "east"
        west.establish("east", file.read_text()).json()
    wait_active(east, west)


def test_a_new_leader_knows_within_seconds_when_a_link_was_last_alive(start_cluster, etcd, west, relay):
    members = start_cluster("hub", etcd, size=2)
    leader = leader_among(members)
    pair(leader, west, via=relay(leader.address))
    linked = time.time()
    [follower] = [member for member in members if member is not leader]
    wait_for(lambda: time.time() > linked + 8)
    leader.kill()
    assert leader_among(members) is follower
    since = wait_for(lambda: follower.stream_status("west")["StaleSince"])
    assert datetime.fromisoformat(since).timestamp() > linked + 1
