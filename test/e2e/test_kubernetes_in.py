"""Each import becomes a Service with EndpointSlices."""

import pytest

from support.gateway import pair
from support.kubernetes import SERVICES, SLICES, problems, status, wait_synced
from support.waiting import wait_for

A, B, C = "192.0.2.31", "192.0.2.32", "192.0.2.33"


@pytest.fixture
def east(site, west):
    east = site(namespaces="*", imports="imports")
    west.export({"*": ["east"]})
    pair(east, west)
    return east


def ports(kube, service):
    found = kube.objects(SERVICES).get(service)
    return found and [(port["name"], port["port"]) for port in found["spec"]["ports"]]


def named(**numbers):
    return [{"Name": name, "Port": port, "Default": n == 0} for n, (name, port) in enumerate(numbers.items())]


def test_an_import_follows_its_instances(kube, east, west):
    west.register("db", "db-1", Address=A, Port=5432)
    west.register("db", "db-2", "critical", Address=B, Port=5432)
    west.register("db", "db-3", "warning", Address="2001:DB8:0::33", Port=5432)
    wait_for(lambda: kube.endpoints("db-west"), {f"{A}:5432": True, f"{B}:5432": False, "2001:db8::33:5432": True})
    service = kube.objects(SERVICES)["db-west"]
    assert "selector" not in service["spec"] and service["spec"]["clusterIP"] != "None"
    assert {part["metadata"]["ownerReferences"][0]["uid"] for part in kube.slices_of("db-west")} == {
        service["metadata"]["uid"]}

    west.deregister("db-3")
    west.register("db", "db-1", "critical", Address=A, Port=5432)
    west.register("db", "db-2", Address=B, Port=1234)
    wait_for(lambda: kube.endpoints("db-west"), {f"{A}:5432": False, f"{B}:1234": True})
    assert ports(kube, "db-west") == [("default", 5432)]
    west.deregister("db-1")
    wait_for(lambda: ports(kube, "db-west"), [("default", 1234)])
    assert kube.objects(SERVICES)["db-west"]["metadata"]["uid"] == service["metadata"]["uid"]
    wait_synced(east)
    assert (status(east)["Imports"], east.services()) == (1, set())

    east.delete_peering("west")
    wait_for(lambda: (kube.objects(SERVICES), kube.objects(SLICES)), ({}, {}))
    assert not east.complaints()


def test_ports_keep_their_names(kube, east, west):
    west.register("api", "new", Address=A, Port=0, Ports=named(web=8080, Admin_Port=9000))
    west.register("api", "old", Address=B, Port=8080)
    wait_for(lambda: kube.endpoints("api-west"), {f"{A}:8080": True, f"{A}:9000": True, f"{B}:8080": True})
    assert ports(kube, "api-west") == [("web", 8080), ("admin-port", 9000)]
    assert {port["name"] for part in kube.slices_of("api-west") for port in part["ports"]} == {"web", "admin-port"}


def test_an_instance_without_an_address_has_its_nodes(kube, east, west):
    west.register("db", Port=5432)
    wait_for(lambda: kube.endpoints("db-west"), {"192.0.2.1:5432": True})


@pytest.mark.parametrize("fields, cause", [
    ({"Address": "127.0.0.1"}, "loopback"), ({"Address": "::ffff:127.0.0.1"}, "loopback"),
    ({"Address": "db.example.com"}, "cannot hold a name"), ({"Address": B, "Port": 0}, "no port")])
def test_an_instance_that_no_slice_can_hold_is_named(kube, east, west, fields, cause):
    west.register("db", "sound", Address=A)
    west.register("db", "odd", **fields)
    wait_for(lambda: cause in kube.events("db-west", "imports"))
    assert 'instance "odd" of db from west is left out' in problems(east)
    wait_for(lambda: kube.endpoints("db-west"), {f"{A}:8080": True})
    west.deregister("odd")
    wait_for(lambda: problems(east), "")


def test_names_that_kubernetes_cannot_take_are_mended(kube, east, west):
    names = ["My_App.v2", "3scale", "x" * 70 + "1", "x" * 70 + "2", "../é"]
    for n, name in enumerate(names):
        west.register(name, f"id-{n}", Address=A)
    wait_for(lambda: len(kube.objects(SLICES)), len(names))
    made = {service["metadata"]["annotations"]["peerstream/import"]: name
            for name, service in kube.objects(SERVICES).items()}
    assert set(made) == {f"west/{name.lower()}" for name in names}
    assert made["west/my_app.v2"] == "my-app-v2-west" and made["west/3scale"].startswith("x3scale-west-")


def test_of_two_imports_with_one_name_the_first_keeps_it(kube, east, west):
    west.register("my_db", Address=A)
    wait_for(lambda: kube.endpoints("my-db-west"), {f"{A}:8080": True})
    west.register("my-db", Address=B)
    wait_for(lambda: "west/my-db gets no Service, since west/my_db" in kube.events("my-db-west", "imports"))
    wait_synced(east.restart())
    assert kube.endpoints("my-db-west") == {f"{A}:8080": True}
    west.deregister("my_db")
    wait_for(lambda: (kube.endpoints("my-db-west"), problems(east)), ({f"{B}:8080": True}, ""))


def test_what_others_made_is_never_touched(kube, east, west):
    kube.service("db-west", "imports")
    kube.slice("db-west", "db-west-1", {C: True}, "imports")
    kube.slice("unrelated", "web-west-1", {C: True}, "imports")
    kube.service("copy", "imports", made_by="east/web-west")
    kube.service("old-west", "imports", made_by="north/old-west")
    before = kube.objects(SERVICES), kube.objects(SLICES)
    west.register("db", Address=A)
    west.register("web", Address=B)
    wait_for(lambda: "was not made by this gateway" in kube.events("db-west", "imports"))
    wait_for(lambda: kube.endpoints("web-west"), {f"{B}:8080": True})
    west.deregister("web")
    wait_for(lambda: (kube.objects(SERVICES), kube.objects(SLICES)), before)

    kube.delete(SERVICES, "db-west", "imports")
    wait_for(lambda: kube.endpoints("db-west"), {f"{A}:8080": True, f"{C}:8080": True})
    assert kube.objects(SLICES)["db-west-1"] == before[1]["db-west-1"]


def test_its_own_objects_are_put_right(kube, east, west):
    def whole():
        service = kube.objects(SERVICES).get("db-west")
        return (service and "selector" not in service["spec"] and kube.endpoints("db-west") == {f"{A}:8080": True} and
                kube.slices_of("db-west")[0]["metadata"]["ownerReferences"][0]["uid"] == service["metadata"]["uid"])

    west.register("db", Address=A)
    wait_for(whole)
    service, part = SERVICES.format("imports") + "/db-west", SLICES.format("imports") + "/db-west-1"
    for damage in (("PATCH", part, {"endpoints": [{"addresses": [C], "conditions": {"ready": True}}]}),
                   ("DELETE", part), ("DELETE", service),
                   ("PATCH", service, {"metadata": {"labels": {"team": "a"}}, "spec": {"selector": {"a": "b"}}})):
        kube.call(*damage)
        wait_for(whole)
    assert kube.call("GET", service)["metadata"]["labels"]["team"] == "a"

    kube.call("PATCH", service, {"metadata": {"annotations": {"peerstream/export-to": "*"}}})
    wait_for(lambda: "an import is not registered again" in kube.events("db-west", "imports"))
    assert east.services() == set()


def test_what_went_while_the_gateway_was_down_is_removed(kube, gateway, east, west):
    west.register("db", Address=A)
    wait_for(lambda: kube.endpoints("db-west"))
    east.stop()
    gateway("east", *east.flags)  # With an empty data folder.
    wait_for(lambda: (kube.objects(SERVICES), kube.objects(SLICES)), ({}, {}))


def test_a_large_import_takes_several_slices_and_no_endpoint_moves(kube, site, gateway):
    source = site(namespaces="shop")
    hub = gateway("west", "--kubernetes", source.flags[1], "--kubernetes-import-namespace", "imports")
    pair(source, hub)
    addresses = [f"2001:db8::{n + 1:x}" for n in range(1200)]

    def places():
        return {each["addresses"][0]: part["metadata"]["name"] for part in kube.slices_of("wide-shop-east")
                for each in part["endpoints"]}

    kube.service("wide", export_to="west")
    kube.slice("wide", "wide-a", dict.fromkeys(addresses[:600], True))
    kube.slice("wide", "wide-b", dict.fromkeys(addresses[600:], True))
    wait_for(lambda: len(places()), 1200)
    before = places()
    assert len(set(before.values())) == 2
    kube.delete(SLICES, "wide-a")
    wait_for(places, {address: before[address] for address in addresses[600:]})


@pytest.mark.slow
def test_a_peer_with_too_many_imports_gets_no_more_services(kube, east, west):
    west.register("db", Address=A)
    wait_for(lambda: kube.endpoints("db-west"))
    west.register_many(((f"filler-{n}", None) for n in range(5000)), Port=0)  # No Service is made without a port.
    wait_for(lambda: len(east.services("west")), 5001)
    east.restart()
    west.register("late", Address=B)
    west.register("db", Address=C)
    wait_for(lambda: kube.endpoints("db-west"), {f"{C}:8080": True})
    wait_synced(east)
    assert "over 5000 imports" in problems(east) and set(kube.objects(SERVICES)) == {"db-west"}

    west.export({"db": ["east"], "late": ["east"]})
    wait_for(lambda: (kube.endpoints("late-west"), problems(east)), ({f"{B}:8080": True}, ""))
