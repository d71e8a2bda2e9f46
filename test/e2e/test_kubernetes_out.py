"""Annotated Services are registered and exported, and follow their EndpointSlices."""

import pytest

from support.gateway import pair
from support.kubernetes import SERVICES, SLICES, pods, problems, status, wait_synced
from support.waiting import wait_for

A, B, C = "192.0.2.21", "192.0.2.22", "192.0.2.23"


def offer(kube, name, /, address=A, namespace="shop", export_to="west", **options):
    kube.slice(name, f"{name}-a", {address: True}, namespace)
    kube.service(name, namespace, export_to=export_to, **options)


def test_a_service_follows_its_slices_to_the_peer(kube, site, west):
    east = site()
    pair(east, west)
    kube.service("orders", export_to="west", tags="v2, blue,")
    kube.slice("orders", "orders-a", {A: True, B: False, C: None}, pods={A: "orders-0"})
    wait_for(lambda: pods(west, "orders-shop", "east"), {A: True, B: False, C: True})
    first = min((entry["Service"] for entry in west.entries("orders-shop", "east")), key=lambda each: each["ID"])
    assert (first["ID"], first["Port"], first["Tags"]) == (f"orders-shop:{A}", 8080, ["v2", "blue"])
    assert first["Meta"] == {"kubernetes-service": "shop/orders", "kubernetes-pod": "orders-0"}

    kube.slice("orders", "orders-a", {B: True})
    wait_for(lambda: pods(west, "orders-shop", "east"), {B: True})
    kube.service("orders", export_to="")
    wait_for(lambda: west.services("east"), set())
    assert pods(east, "orders-shop") == {B: True}
    kube.service("orders", export_to=" W*\n", name="Till")
    wait_for(lambda: (west.services("east"), east.services()), ({"till"}, {"till"}))
    kube.service("orders")
    wait_for(lambda: (west.services("east"), east.services()), (set(), set()))
    assert not east.complaints()


def test_only_the_given_namespaces_count(kube, site):
    offer(kube, "orders")
    offer(kube, "ledger", namespace="bank")
    offer(kube, "stray", namespace="imports")
    east = site(namespaces="shop, Bank", imports="imports")
    wait_synced(east)
    assert east.services() == {"orders-shop", "ledger-bank"}
    for namespaces, expected in (("bank", {"ledger-bank"}), ("*", {"orders-shop", "ledger-bank", "stray-imports"})):
        east.flags[3] = namespaces
        wait_synced(east.restart())
        assert east.services() == expected
    assert (status(east)["Services"], status(east)["Namespaces"]) == (3, ["*"])
    assert "peerstream_kubernetes_services 3\n" in east.http("GET", "/metrics").text

    east.register("by-hand")
    east.flags.clear()
    wait_for(east.restart().services, {"by-hand"})
    assert status(east)["State"] == "off"


def test_a_pod_is_one_instance_however_many_slices_hold_it(kube, site):
    kube.service("orders", export_to="", ports=("web", "admin"))
    ports = {"admin": 9000, "web": 8080}
    kube.slice("orders", "orders-a", {A: False, B: True}, ports=ports, pods={B: "orders-1"})
    kube.slice("orders", "orders-b", {A: True}, ports=ports)
    kube.slice("orders", "orders-c", {"2001:db8::22": True, "2001:db8::23": True}, ports=ports,
               pods={"2001:db8::22": "orders-1", "2001:db8::23": "orders-2"})
    east = site()
    wait_for(lambda: pods(east, "orders-shop"), {A: True, B: True, "2001:db8::23": True})
    [both] = (entry["Service"] for entry in east.entries("orders-shop") if entry["Service"]["Address"] == B)
    assert both["Port"] == 8080
    assert [(port["Name"], port["Port"], port["Default"]) for port in both["Ports"]] == [
        ("web", 8080, True), ("admin", 9000, False)]
    assert both["TaggedAddresses"]["lan_ipv6"]["Address"] == "2001:db8::22"

    kube.delete(SLICES, "orders-b")
    kube.slice("other", "orders-c", {"2001:db8::23": True})
    wait_for(lambda: pods(east, "orders-shop"), {A: False, B: True})


def test_a_load_balancers_addresses_stand_in_for_the_pods(kube, site):
    east = site()
    offer(kube, "orders", address=A, spec={"type": "LoadBalancer"})
    wait_for(lambda: pods(east, "orders-shop"), {A: True})
    kube.call("PATCH", SERVICES.format("shop") + "/orders",
              {"metadata": {"annotations": {"peerstream/address": "load-balancer"}}})
    wait_for(lambda: pods(east, "orders-shop"), {})
    kube.call("PATCH", SERVICES.format("shop") + "/orders/status",
              {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.80"}, {"hostname": "orders.example.com"}]}}})
    wait_for(lambda: pods(east, "orders-shop"), {"192.0.2.80": True, "orders.example.com": True})
    assert {entry["Service"]["Port"] for entry in east.entries("orders-shop")} == {80}


BAD = {
    "consumer": ({"export_to": "west, no such"}, 'has "no such"', True),
    "tunnel": ({"tunnel": "yes"}, 'peerstream/tunnel is "yes"', True),
    "tags": ({"tags": ",".join(map(str, range(65)))}, "limit of 64 tags", True),
    "ports": ({"ports": [f"p{n}" for n in range(101)]}, "only 100 of its ports", True),
    "unknown": ({"tunel": "true"}, "peerstream/tunel is unknown", True),
    "star": ({"name": "*"}, 'peerstream/name is "*"', False),
    "escape": ({"name": "\x1b[2J" + "é" * 100}, 'peerstream/name is "?[2j', False),
    "external": ({"spec": {"type": "ExternalName", "externalName": "example.com"}}, "no endpoints", False),
    "address": ({"address": "nodes"}, "write pods or load-balancer", False),
    "balancer": ({"address": "load-balancer"}, "the type is ClusterIP", False),
}


def test_a_bad_annotation_is_an_event_and_stops_nothing_else(kube, site, west):
    east = site()
    pair(east, west)
    for name, (options, _, _) in BAD.items():
        kube.slice(name, f"{name}-a", {A: True})
        kube.service(name, **{"export_to": "west"} | options)
    offer(kube, "sound")
    for name, (_, complaint, _) in BAD.items():
        wait_for(lambda: complaint in kube.events(name))
        assert complaint in problems(east)
    wait_for(lambda: west.services("east"), {"sound-shop"} | {f"{name}-shop" for name in BAD if BAD[name][2]})
    assert 'peerstream/tunnel is "yes"' in east.cli("status").stdout

    for name in BAD:
        kube.delete(SERVICES, name)
    wait_for(lambda: problems(east), "")


def test_a_name_stays_with_the_service_that_has_it(kube, site, west):
    east = site(namespaces="*")
    pair(east, west)
    offer(kube, "orders", A, export_to="", name="orders")
    wait_for(lambda: pods(east, "orders"), {A: True})
    offer(kube, "thief", B, "bank", name="ORDERS")
    wait_for(lambda: "shop/orders has the name orders" in kube.events("thief", "bank"))
    wait_synced(east.restart())
    assert (pods(east, "orders"), west.services("east")) == ({A: True}, set())

    kube.delete(SERVICES, "orders")
    wait_for(lambda: pods(west, "orders", "east"), {B: True})
    assert problems(east) == ""


def test_an_annotation_cannot_export_what_others_registered(kube, site, west):
    def grants():
        return [(consumer["Peer"], export.get("Tunnel", False)) for part in east.get("/v1/exported-services/parts")
                if part["Owner"] == "kubernetes:orders-shop"
                for export in part["Exports"]["Services"] for consumer in export["Consumers"]]

    east = site()
    pair(east, west)
    east.register("vault", Address=C)
    offer(kube, "decoy", name="vault")
    offer(kube, "orders")
    wait_for(lambda: "instances from outside Kubernetes" in kube.events("decoy"))
    wait_for(lambda: west.services("east"), {"orders-shop"})
    assert pods(east, "vault") == {A: True, C: True}

    east.deregister("vault")
    wait_for(lambda: pods(west, "vault", "east"), {A: True})
    east.register("orders-shop", Address=C)
    for widened in ({"export_to": "west,*"}, {"export_to": "west", "tunnel": "true"}):
        kube.service("orders", **widened)
        wait_for(lambda: "shop/orders: orders-shop also has instances" in problems(east))
        assert grants() == [("west", False)]
        kube.service("orders", export_to="west")
        wait_for(lambda: problems(east), "")
    kube.delete(SERVICES, "orders")
    wait_for(lambda: pods(east, "orders-shop"), {C: True})


def test_the_exports_entry_and_the_annotations_leave_each_other_alone(kube, site, west):
    east = site()
    pair(east, west)
    east.register("db")
    offer(kube, "orders")
    wait_for(lambda: west.services("east"), {"orders-shop"})
    east.export({"db": ["west"]})
    wait_for(lambda: west.services("east"), {"orders-shop", "db"})
    kube.delete(SERVICES, "orders")
    wait_for(lambda: west.services("east"), {"db"})


@pytest.mark.parametrize("damage", ["instance", "node", "restore"])
def test_what_is_changed_behind_its_back_is_put_right(kube, site, west, tmp_path, damage):
    east = site()
    pair(east, west)
    offer(kube, "orders", A, export_to="")
    offer(kube, "gone")
    wait_for(east.services, {"orders-shop", "gone-shop"})
    east.cli("snapshot", "save", tmp_path / "snapshot")
    kube.delete(SERVICES, "gone")
    offer(kube, "orders", B)
    wait_for(lambda: pods(west, "orders-shop", "east"), {B: True})

    if damage == "restore":
        east.cli("snapshot", "restore", "--yes", tmp_path / "snapshot")
    else:
        east.put("/v1/catalog/deregister",
                 {"Node": "kubernetes"} | ({"ServiceID": f"orders-shop:{B}"} if damage == "instance" else {}))
    wait_for(lambda: (east.services(), pods(east, "orders-shop")), ({"orders-shop"}, {B: True}))
    kube.slice("orders", "orders-a", {C: True})
    wait_for(lambda: pods(west, "orders-shop", "east"), {C: True})


def test_a_listing_of_many_megabytes_arrives_whole(kube, site):
    kube.service("wide", export_to="")
    for n in range(12):
        addresses = [f"2001:db8::{n + 1:x}:{k + 1:x}" for k in range(1000)]
        kube.slice("wide" if n % 6 == 5 else "other", f"wide-{n:02}", dict.fromkeys(addresses, True),
                   pods={address: f"{n}-{k}-{'x' * 200}" for k, address in enumerate(addresses)})
    east = site()
    wait_synced(east)
    assert len(pods(east, "wide-shop")) == 2000
