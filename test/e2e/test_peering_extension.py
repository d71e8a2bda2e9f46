"""Deltas, parts and resume between two gateways, judged by the bytes that cross a relay."""

import random
import shutil

import pytest

from support.gateway import bulk, pair, wait_active
from support.waiting import wait_for

NO_HEARTBEATS = ("--heartbeat-interval", "1h", "--heartbeat-timeout", "3h")


@pytest.fixture
def east(gateway):
    return gateway("east", *NO_HEARTBEATS)


@pytest.fixture
def west(gateway):
    return gateway("west", *NO_HEARTBEATS)


@pytest.fixture
def wan(east, west, relay):
    wan = relay(east.address)
    east.export({"*": ["west"]})
    pair(east, west, via=wan)
    return wan


def catalog(gateway, peer=""):
    """Enough of each instance to tell one version from another."""
    return {(name, entry["Node"]["Node"], entry["Service"]["ID"]):
            (entry["Service"]["Port"], len(entry["Service"]["Tags"] or []), entry["Checks"][0]["Status"])
            for name in gateway.services(peer) for entry in gateway.entries(name, peer)}


def wait_settled(east, west):
    wait_for(lambda: catalog(west, "east"), catalog(east))
    wait_active(east, west)
    wait_for(lambda: east.stream_status("west")["Unacknowledged"] + west.stream_status("east")["Unacknowledged"], [])


def test_a_change_to_a_large_service_costs_only_its_instance(east, west, wan):
    east.register_many(("web", f"web-{n}") for n in range(400))
    wait_settled(east, west)
    assert east.stream_status("west")["Extension"] and wan.bytes > 30_000
    for change in (lambda: east.register("web", "web-0", "critical", node="host-0"),
                   lambda: east.register("web", "web-new"),
                   lambda: east.deregister("web-1", node="host-1")):
        before = wan.bytes
        change()
        wait_settled(east, west)
        assert wan.bytes - before < 1000


@pytest.mark.parametrize("break_link", ["drop", "exporter", "importer"])
def test_a_reconnect_sends_only_what_differs(east, west, wan, break_link):
    east.register_many(((f"s{n}", None) for n in range(20)), Tags=bulk(20_000))
    wait_settled(east, west)

    def reconnect(meanwhile):
        wan.cut()
        wait_for(lambda: "ACTIVE" not in (east.state("west"), west.state("east")))
        if restarted := {"exporter": east, "importer": west}.get(break_link):
            restarted.kill()
            restarted.start()
        meanwhile()
        before = wan.bytes
        wan.restore()
        wait_settled(east, west)
        return wan.bytes - before

    assert reconnect(lambda: None) < 10_000
    assert 20_000 < reconnect(lambda: east.register("s0", node="host-0", Port=81, Tags=bulk(20_000))) < 35_000


def test_a_service_beyond_any_message_limit_travels_in_parts(gateway, relay):
    east, west = gateway("east"), gateway("west", "--max-message", 4 << 20)
    east.register_many((("huge", f"huge-{n}") for n in range(100)), Tags=bulk(120_000))
    east.export({"huge": ["west"]})
    pair(east, west, via=relay(east.address))
    # A reader sees all of the service or none of it.
    assert len(wait_for(lambda: west.get("/v1/health/checks/huge?peer=east"))) == 100
    assert east.stream_status("west")["Rejected"] == {}


def test_a_cut_among_the_parts_loses_nothing(east, west, wan):
    wan.cut()
    east.register_many((("huge", f"huge-{n}") for n in range(40)), Tags=bulk(120_000))
    wan.rate = 2_000_000
    wan.restore()
    wait_for(lambda: wan.bytes > 1_500_000)
    wan.cut()
    east.deregister("huge-0", node="host-0")
    wan.rate = None
    wan.restore()
    wait_settled(east, west)


@pytest.mark.parametrize("restored", ["exporter", "importer"])
def test_either_side_may_go_back_in_time(east, west, wan, tmp_path, restored):
    traveller = east if restored == "exporter" else west
    east.register_many([("web", "web-1"), ("web", "web-2"), ("db", "db-1")])
    wait_settled(east, west)
    traveller.stop()
    backup = shutil.copytree(traveller.data_dir, tmp_path / "backup")
    traveller.start()
    east.deregister("web-1", node="host-0")
    east.deregister("db-1", node="host-2")
    east.register("api")
    wait_settled(east, west)

    traveller.stop()
    shutil.rmtree(traveller.data_dir)
    backup.rename(traveller.data_dir)
    traveller.start()
    east.register("web", "web-3")
    wait_settled(east, west)


def test_changes_cuts_and_kills_end_in_agreement(east, west, wan):
    chance = random.Random(7)
    for _ in range(300):
        name, node, luck = f"s{chance.randrange(4)}", f"host-{chance.randrange(2)}", chance.random()
        instance = f"i{chance.randrange(6)}"
        if luck < 0.65:
            east.register(name, instance, chance.choice(["passing", "critical"]), node, Port=chance.randrange(1, 4))
        elif luck < 0.9:
            east.deregister(instance, node)
        elif luck < 0.95:
            east.export({chance.choice([name, "*"]): ["west"]})
        elif luck < 0.99:
            wan.drop()
        else:
            victim = chance.choice([east, west])
            victim.kill()
            victim.start()
    east.export({"*": ["west"]})
    wait_settled(east, west)
