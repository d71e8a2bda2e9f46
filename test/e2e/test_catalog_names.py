"""Names that are one, names that must stay apart, and named ports: here and on the wire."""

import pytest

from support.gateway import pair
from support.peer import LIST, SERVICE, resource_of, service
from support.released import as_release
from support.waiting import wait_for


def relay_to_far(east, name):
    east.cli("services", "export", "--name", name, "--from-peer", "*", "--consumer-peers", "far")


def test_spellings_are_one_service_here_and_at_a_peer(east, west):
    east.register("Billing", "billing-1")
    east.export({"BILLING": ["west"]})
    pair(east, west)
    wait_for(lambda: west.services("east"), {"Billing"})

    east.register("billing", "billing-2")
    both = {"billing-1": "passing", "billing-2": "passing"}
    east.restart()
    assert east.health("Billing") == east.health("billing") == both
    wait_for(lambda: (west.services("east"), west.health("bILLING", "east")), ({"billing"}, both))

    east.deregister("billing-2")
    wait_for(lambda: (west.services("east"), west.health("billing", "east")), ({"Billing"}, {"billing-1": "passing"}))


def test_a_consul_gets_one_spelling_in_the_list_and_in_each_instance(east, far):
    east.register("Billing", "billing-1")
    east.register("billing", "billing-2")
    east.export({"*": ["far"]})
    far.subscribe(SERVICE, LIST)
    assert resource_of(far.accept("exported-service-list")).names == ["billing"]
    assert [entry.service.name for entry in resource_of(far.accept("billing")).entries] == ["billing"] * 2


def test_spellings_that_a_peer_sends_apart_are_read_as_one(east, far):
    far.push_service("Billing", {"one": "passing", "shared": "critical"})
    far.push_service("billing", {"two": "passing", "shared": "warning"})
    east_sees = {"one": "passing", "two": "passing", "shared": "warning"}
    assert east.health("BILLING", "far") == east_sees
    far.push_list("Billing")
    assert east.health("billing", "far") == {"one": "passing", "shared": "critical"}


def test_a_peer_cannot_send_any_number_of_spellings(far):
    names = ["".join(letter.upper() if n >> place & 1 else letter for place, letter in enumerate("bills"))
             for n in range(17)]
    for name in names[:16]:
        far.push_service(name, {name: "passing"})
    assert "letter case" in far.verdict(SERVICE, names[16], service(names[16], {"last": "passing"}))


@pytest.mark.slow
def test_data_of_the_last_release_with_both_spellings_opens(gateway):
    east, west = gateway("east", wrapper=as_release()), gateway("west", wrapper=as_release())
    east.register("Billing", "billing-1")
    east.register("billing", "billing-2")
    east.export({"*": ["west"]})
    pair(east, west)
    wait_for(lambda: west.services("east"), {"Billing", "billing"})
    for each in (west, east):
        each.wrapper = ()
        each.restart()
        east.register("billing", "billing-2", status="warning")
        wait_for(lambda: west.health("Billing", "east"), {"billing-1": "passing", "billing-2": "warning"})
    assert set(east.health("Billing")) == {"billing-1", "billing-2"}


def test_nodes_of_different_sites_stay_apart_for_a_consul(east, far, dialer):
    for site in ("north", "south"):
        dialer(east, east.token(site)).connect().push(SERVICE, site, service(site, {"1": "passing"}, node="Host-1"))
    east.register("own", "1", node="host-1")
    east.register("mimic", "1", node="host-1.north.PEER")
    east.export({"*": ["far"]})
    relay_to_far(east, "*")
    far.subscribe(SERVICE)
    entries = [resource_of(far.accept(name)).entries[0] for name in ("own", "north", "south", "mimic")]
    assert [entry.node.name for entry in entries] == [
        "host-1", "Host-1.north.peer", "Host-1.south.peer", "host-1.north.PEER._.peer"]
    assert len({entry.node.id for entry in entries}) == 4
    assert all(entry.checks[0].node == entry.node.name for entry in entries)


def test_ids_that_differ_only_in_case_stay_apart_for_a_consul(east, far):
    def sent_id():
        return resource_of(far.accept("web")).entries[0].service.id

    east.register("web", "Main")
    east.export({"web": ["far"]})
    far.subscribe(SERVICE)
    assert sent_id() == "Main"
    east.register("db", "main")
    assert sent_id().startswith("Main-")
    east.deregister("main")
    assert sent_id() == "Main"


@pytest.mark.parametrize("count", [63, 64, 70])
def test_relaying_keeps_to_consuls_limits_on_metadata(east, far, dialer, count):
    full = service("erp", {"erp-1": "passing"})
    for key in ["consul-version", *(f"key-{n:02}" for n in range(count))]:
        full.entries[0].service.meta.add(key=key, value="x")
    dialer(east, east.token("hq")).connect().push(SERVICE, "erp", full)
    relay_to_far(east, "erp")
    [entry] = resource_of(far.subscribe(SERVICE).accept("erp")).entries
    expected = [f"key-{n:02}" for n in range(min(count, 64))] + ["peerstream-origin"]
    assert [pair.key for pair in entry.service.meta] == expected[:64]
    assert [(pair.key, pair.value) for pair in entry.node.meta] == [("peerstream-origin", "hq")]


def test_named_ports_cross_with_their_default(east, far, dialer):
    named = service("web", {"web-1": "passing"})
    named.entries[0].service.port = 0
    named.entries[0].service.ports.add(name="admin", port=9090)
    named.entries[0].service.ports.add(name="http", port=8080, is_default=True)
    headquarters = dialer(east, east.token("hq")).connect()
    headquarters.push(SERVICE, "web", named)
    assert east.entries("web", "hq")[0]["Service"]["Port"] == 8080

    relay_to_far(east, "web")
    [entry] = resource_of(far.subscribe(SERVICE).accept("web")).entries
    assert (entry.service.port, entry.service.ports) == (8080, named.entries[0].service.ports)

    named.entries[0].service.ports.add(name="http", port=8081)
    assert "two ports" in headquarters.verdict(SERVICE, "web", named)


def test_the_longest_names_are_registered_exported_and_imported(east, west):
    name, instance, node = (letter * 1024 for letter in "sin")
    east.register(name, instance, status=None, node=node)
    east.export({name: ["west"]})
    pair(east, west)
    wait_for(lambda: west.health(name, "east"), {instance: "passing"})
    assert west.health(name + "s", "east") == {}
    refused = east.http("PUT", "/v1/agent/service/register", {"Name": name + "s"})
    assert refused.status == 400 and "1024" in refused.text


def test_a_service_whose_check_is_taken_is_critical_until_it_has_one_again(east):
    def register(name, check):
        east.put("/v1/agent/service/register",
                 {"Name": name, "Check": {"CheckID": check, "TTL": "1h", "Status": "passing"}})

    register("cart", "port")
    register("mail", "port")
    assert (east.health("cart"), east.health("mail")) == ({"cart": "critical"}, {"mail": "passing"})
    assert "taken by mail" in east.entries("cart")[0]["Checks"][-1]["Output"]
    register("cart", "cart-port")
    assert east.health("cart") == {"cart": "passing"}


def test_a_damaged_import_is_dropped_and_fetched_again(east, west):
    east.register("web", Tags=["only-here"])
    east.export({"web": ["west"]})
    pair(east, west)
    wait_for(lambda: west.services("east"), {"web"})
    west.stop()
    file = west.folder / "data/records.db"
    assert b"only-here" in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(b"only-here", b"Xnly-here"))
    west.start()
    wait_for(lambda: west.get("/v1/catalog/services?peer=east"), {"web": ["only-here"]})
