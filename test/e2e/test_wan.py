"""Real gateways on a slow, lossy link that is often cut."""

import glob
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from grpc import StatusCode

from support.gateway import bulk, leader_among, pair, wait_active
from support.peer import LIST
from support.ports import free_address
from support.waiting import stays, wait_for

DELAY = 0.15
QUICK_HEARTBEATS = ("--heartbeat-interval", "250ms", "--heartbeat-timeout", "4s")


@pytest.fixture
def east(gateway):
    return gateway("east", *QUICK_HEARTBEATS)


@pytest.fixture
def west(gateway):
    return gateway("west", *QUICK_HEARTBEATS)


@pytest.fixture
def wan(relay, east):
    return relay(east.address, delay=DELAY)


def share(exporter, importer, *names):
    for name in names:
        exporter.register(name)
    exporter.export({"*": [importer.datacenter]})
    wait_for(lambda: importer.services(exporter.datacenter), set(names))


def cut(wan, east, west):
    wan.cut()
    wait_for(lambda: (east.state("west"), west.state("east")), ("FAILING", "FAILING"))


def stream_counts(east, west):
    return east.streams("west"), west.streams("east")


def test_both_sides_export_ten_megabytes_at_once_and_heartbeats_go_on(east, west, wan):
    for side in (east, west):
        side.register_many(((f"s{n}", None) for n in range(1000)), Tags=bulk(10_000))
    wan.rate = 2_000_000
    pair(east, west, via=wan)
    before, heartbeats_meanwhile = stream_counts(east, west), {"west": set(), "east": set()}

    def progress():
        counts = []
        for side, peer in ((east, "west"), (west, "east")):
            status = side.stream_status(peer)
            counts.append(len(status["ImportedServices"] or []))
            if 0 < counts[-1] < 1000:
                heartbeats_meanwhile[peer].add(status["LastHeartbeat"])
        return counts

    east.export({"*": ["west"]})
    west.export({"*": ["east"]})
    wait_for(progress, [1000, 1000], timeout=120)
    assert stream_counts(east, west) == before
    assert all(len(seen) > 1 for seen in heartbeats_meanwhile.values()), heartbeats_meanwhile


def test_a_black_hole_times_out_on_both_sides(east, west, wan):
    pair(east, west, via=wan)
    share(east, west, "web")
    wan.black_hole()
    wan.stall()
    wait_for(lambda: "ACTIVE" not in (east.state("west"), west.state("east")))
    assert west.services("east") == {"web"}
    wan.restore()
    wait_active(east, west)
    assert not east.stream_status("west").get("LastRefused")


def test_a_redial_is_let_in_while_the_acceptor_still_trusts_the_dead_link(gateway, west, relay):
    east = gateway("east", "--heartbeat-interval", "250ms", "--heartbeat-timeout", "1h")
    wan = relay(east.address, delay=DELAY)
    pair(east, west, via=wan)
    wan.black_hole()
    share(east, west, "web")
    assert east.stream_status("west")["Replaced"] == 1


def test_a_stall_shorter_than_the_timeout_costs_no_stream(east, west, wan):
    pair(east, west, via=wan)
    before = stream_counts(east, west)
    wan.stall()
    east.register("web")
    east.export({"web": ["west"]})
    stays(lambda: west.services("east"), set())
    wan.restore()
    wait_for(lambda: west.services("east"), {"web"})
    assert stream_counts(east, west) == before


def test_the_link_returns_though_the_acceptor_announces_unreachable_addresses(east, west, wan):
    east.flags += ["--advertise", wan.address]
    pair(east.restart(), west)
    unreachable = free_address()
    east.flags[-1] = unreachable
    east.restart()
    wait_for(lambda: west.peering("east")["PeerServerAddresses"], [unreachable])
    cut(wan, east, west)
    west.restart()
    wan.restore()
    wait_active(east, west)


def test_one_address_may_balance_over_three_members(start_cluster, etcd, west, relay):
    members = start_cluster("east", etcd, *QUICK_HEARTBEATS)
    leader = leader_among(members)
    followers = [member for member in members if member is not leader]
    # The exchange takes the first turn, so the stream meets both followers before the leader.
    balancer = relay(*(member.address for member in (leader, *followers)))
    complaints = [each.complaints() for each in (*members, west)]
    pair(leader, west, via=balancer)
    assert balancer.connections <= 4
    assert [each.complaints() for each in (*members, west)] == complaints


def test_an_unexport_while_the_link_is_down_arrives_later(east, west, wan):
    pair(east, west, via=wan)
    share(east, west, "web", "db")
    for remaining in ({"db"}, set()):
        cut(wan, east, west)
        east.export({name: ["west"] for name in remaining})
        wan.restore()
        wait_for(lambda: west.services("east"), remaining)


def test_a_token_survives_an_establish_that_found_nobody(east, west, wan):
    token = east.token("west", ServerExternalAddresses=[wan.address])
    east.stop()
    assert wan.address in west.cli("peering", "establish", "--name", "east", "--peering-token", token, status=1).stderr
    east.start()
    west.cli("peering", "establish", "--name", "east", "--peering-token", token, "--wait")
    wait_active(east, west)


def test_a_token_survives_an_exchange_whose_answer_was_lost(gateway, east, wan, tmp_path):
    wan.delay = 1
    token = east.token("west", ServerExternalAddresses=[wan.address])
    (tmp_path / "token").write_text(token)
    west = gateway("west", "--peer", f"east=@{tmp_path / 'token'}")
    wait_for(lambda: east.state("west"), "ESTABLISHING")
    wan.stall()
    assert west.peering("east")["ID"] == ""
    west.kill()
    wan.delay = 0
    wan.restore()

    assert "already used" in gateway("north").establish("east", token).text
    wait_active(east, west.start())


def test_a_delete_at_the_dialer_while_the_link_is_down_arrives_later(east, west, wan):
    pair(east, west, via=wan)
    share(west, east, "db")
    cut(wan, east, west)
    west.delete_peering("east")
    wan.restore()
    wait_for(lambda: (east.state("west"), east.services("west")), ("TERMINATED", set()))


def test_dialers_that_never_pause_disturb_nobody_and_flood_no_log(gateway, west, dialer):
    east = gateway("east", *QUICK_HEARTBEATS, "--log-level", "info")
    pair(east, west)
    before, lines, began = stream_counts(east, west), len(east.log().splitlines()), time.monotonic()

    def retry(far, attempt):
        for _ in range(150):
            attempt(far)
            far.close()

    def refused(far):
        assert far.refusal(secret="wrong") == StatusCode.PERMISSION_DENIED

    def admitted(far):
        far.connect().subscribe(LIST).accept("exported-service-list")

    with ThreadPoolExecutor() as pool:
        storms = [pool.submit(retry, dialer(east, east.token(f"far-{n}")), attempt)
                  for n, attempt in enumerate((refused, refused, admitted))]
        share(east, west, "web")
    for storm in storms:
        storm.result()
    assert stream_counts(east, west) == before
    assert len(east.log().splitlines()) - lines < 100 + 10 * (time.monotonic() - began)


@pytest.mark.parametrize("jump", ["+1h", "-1h"])
def test_a_jump_of_the_wall_clock_times_nothing_out(gateway, relay, tmp_path, jump):
    offset = tmp_path / "clock offset"
    offset.write_text("+0")
    [library] = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    clock = {"LD_PRELOAD": library, "FAKETIME_TIMESTAMP_FILE": str(offset), "FAKETIME_NO_CACHE": "1",
             "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    east, west = (gateway(name, *QUICK_HEARTBEATS, env=clock) for name in ("east", "west"))
    pair(east, west, via=relay(east.address, delay=DELAY), StaleAfter="10m")
    share(east, west, "web")
    before = stream_counts(east, west)

    def hour_of_last_heartbeat():
        return west.stream_status("east")["LastHeartbeat"][:13]

    wait_for(lambda: west.stream_status("east")["LastHeartbeat"])
    hour = hour_of_last_heartbeat()
    (tmp_path / "next").write_text(jump)
    (tmp_path / "next").replace(offset)
    wait_for(lambda: hour_of_last_heartbeat() != hour)
    stays(lambda: (stream_counts(east, west), west.health("web", "east")), (before, {"web": "passing"}), seconds=2)
    wait_active(east, west)


def test_a_stolen_edge_is_shut_out_and_its_replacement_takes_the_name(gateway, east, west, wan):
    pair(east, west, via=wan)
    share(west, east, "till")
    token = east.cli("peering", "generate-token", "--name", "west", "--revoke").stdout
    assert (east.services("west"), east.state("west")) == (set(), "PENDING")
    wait_for(lambda: east.stream_status("west").get("LastRefused"))

    replacement = gateway("west", *QUICK_HEARTBEATS)
    replacement.establish("east", token).json()
    wait_active(east, replacement)
    share(east, replacement, "payroll")
    refused_at = east.stream_status("west")["LastRefused"]["Time"]
    west.restart()
    wait_for(lambda: east.stream_status("west")["LastRefused"]["Time"] != refused_at)
    assert (west.services("east"), east.services("west"), east.stream_status("west")["Replaced"]) == (set(), set(), 0)
