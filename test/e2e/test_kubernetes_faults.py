"""Whatever befalls the gateway or the API server, no live instance goes and no dead one stays."""

import contextlib
import threading

import pytest

from support.gateway import leader_among, pair
from support.kubernetes import EVENTS, SERVICES, SLICES, pods, problems, status, wait_synced
from support.kubernetes_relay import KubeRelay, failure
from support.waiting import stays, wait_for

A, B, C = "192.0.2.21", "192.0.2.22", "192.0.2.23"
WRITES = "create", "patch", "delete"


@pytest.fixture
def between(kube, cleanup, tmp_path):
    """A KubeRelay, with the `config` that leads through it."""
    relay = cleanup.enter_context(contextlib.closing(KubeRelay(kube)))
    relay.token_file = tmp_path / "token"
    relay.token_file.write_text(kube.token() + "\n")
    relay.config = kube.kubeconfig(tmp_path / "relayed", {"server": relay.url}, tokenFile="token")
    return relay


@pytest.fixture
def east(kube, site, between):
    """It has "steady", which no test changes, and "orders"."""
    for name in ("orders", "steady"):
        kube.service(name, export_to="west")
    kube.slice("orders", "orders-a", {A: True})
    kube.slice("steady", "steady-a", {A: True})
    kube.slice("steady", "steady-z", {B: True})
    east = site(between.config)
    wait_synced(east)
    wait_for(lambda: len(between.watches), 2)
    return east


@contextlib.contextmanager
def undisturbed(gateway, query="steady-shop"):
    """The index would show a removal however brief."""
    before = gateway.http("GET", f"/v1/health/service/{query}")
    assert len(before.json()) == 2
    yield
    assert gateway.http("GET", f"/v1/health/service/{query}").index == before.index


def change_unheard(kube, between):
    """A pod is replaced, and another moves to a slice that is listed later."""
    between.deaf = True
    kube.delete(SLICES, "orders-a")
    kube.slice("orders", "orders-b", {C: True})
    kube.slice("steady", "steady-z", {A: True, B: True})
    kube.slice("steady", "steady-a", {})


@pytest.mark.parametrize("ending", [
    {"type": "ERROR", "object": failure(410)}, {"type": "ERROR", "object": failure(500)}, b'{"type":"NEW"}\n',
    b'{"type": broken}\n', b"<html>", b'{"type":"ADDED","object":{"a":"' + b"x" * (9 << 20)],
    ids=["410", "500", "unknown", "broken", "html", "endless"])
def test_a_spoilt_watch_leads_to_a_new_listing(kube, east, between, ending):
    between.page_size = 1
    with undisturbed(east):
        change_unheard(kube, between)
        between.tell_watches(ending, "endpointslices")
        wait_for(lambda: pods(east, "orders-shop"), {C: True})
        wait_synced(east)


@pytest.mark.parametrize("end", [KubeRelay.cut_watches, lambda relay: relay.tell_watches(None)], ids=["cut", "ended"])
def test_a_lost_watch_is_resumed_where_it_was(kube, east, between, end):
    resumed = threading.Event()
    between.spoil = lambda call: not resumed.wait()
    with undisturbed(east):
        between.tell_watches(b'{"type":"DELETED","obj')
        end(between)
        wait_for(lambda: not between.watches)
        change_unheard(kube, between)
        between.deaf = False
        resumed.set()
        wait_for(lambda: pods(east, "orders-shop"), {C: True})
        wait_synced(east)
    assert between.count("list") == 2


def test_a_bookmark_moves_the_place_to_resume_from(east, between):
    between.spoil = lambda call: (429, failure(429))
    between.tell_watches({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "opaque &="}}})
    between.tell_watches(None)
    wait_for(lambda: between.calls[-1].query.get("resourceVersion"), "opaque &=")


def test_nothing_is_concluded_from_half_a_listing(kube, east, between):
    pages = []

    def expire(call):
        """The watch, and then each listing after its second page."""
        if "continue" in call.query:
            pages.append(call)
        if call.verb == "watch" or ("continue" in call.query and len(pages) % 2 == 0):
            return 410, failure(410)

    between.page_size, between.spoil = 1, expire
    with undisturbed(east):
        change_unheard(kube, between)
        between.tell_watches(None, "endpointslices")
        wait_for(lambda: len(pages) >= 6)
        assert pods(east, "orders-shop") == {A: True}
        between.spoil = None
        wait_for(lambda: pods(east, "orders-shop"), {C: True})
        wait_synced(east)


@pytest.mark.parametrize("body", [b"{}", b"<html>sign in</html>", b'{"metadata":{"resourceVersion":"1"},"items":[',
                                  b'{"metadata":{"resourceVersion":"1"},"items":[1]}', b""])
def test_a_reply_that_is_no_list_is_not_an_empty_one(east, between, body):
    with undisturbed(east):
        between.spoil = lambda call: (200, body)
        between.tell_watches({"type": "ERROR", "object": failure(410)})
        wait_for(lambda: "cannot read the" in status(east)["Error"])
        between.spoil = None
        wait_synced(east)


def test_retry_after_is_heeded(kube, east, between):
    refused = []

    def refuse_once(call):
        if call.resource == "endpointslices" and not refused:
            refused.append(call)
            return 429, b"too many requests", {"Retry-After": 2}

    between.spoil = refuse_once
    with undisturbed(east):
        between.cut_watches()
        wait_for(lambda: "429" in status(east)["Error"])
        kube.slice("orders", "orders-a", {C: True})
        wait_for(lambda: pods(east, "orders-shop"), {C: True})
    assert between.calls[-1].at - refused[0].at > 1.9


def test_a_changed_token_is_taken_up(kube, east, between):
    old, new = between.token_file.read_text().strip(), kube.token()
    between.spoil = lambda call: (401, failure(401)) if call.token == old else None
    with undisturbed(east):
        between.token_file.write_text("")
        between.cut_watches()
        wait_for(lambda: "refuses our credentials" in status(east)["Error"])
        kube.slice("orders", "orders-a", {C: True})
        between.token_file.write_text(f"\ufeff{new}\r\n")
        wait_for(lambda: pods(east, "orders-shop"), {C: True})


def test_a_changed_token_in_the_kubeconfig_is_taken_up(kube, site, tmp_path):
    east = site(kube.kubeconfig(tmp_path / "config", token="expired"))
    wait_for(lambda: "refuses our credentials" in status(east)["Error"])
    kube.kubeconfig(tmp_path / "config", token=kube.token())
    wait_synced(east)


def test_nothing_changes_while_the_api_server_is_away(kube, site, west, relay, tmp_path):
    kube.service("orders", export_to="west")
    kube.slice("orders", "orders-a", {A: True})
    kube.service("steady", export_to="west")
    kube.slice("steady", "steady-a", {A: True, B: True})
    way = relay(kube.address)
    east = site(kube.kubeconfig(tmp_path / "config", {"server": f"https://{way.address}"}, token=kube.token()),
                imports="imports")
    west.register("db", Address=A)
    west.export({"db": ["east"]})
    pair(east, west)
    wait_for(lambda: west.services("east") == {"orders-shop", "steady-shop"} and kube.endpoints("db-west"))

    with undisturbed(west, "steady-shop?peer=east"):
        way.cut()
        since = wait_for(lambda: status(east)["FailingSince"])
        kube.delete(SERVICES, "orders")
        west.register("db", Address=B)
        assert f"failing since {since}: no answer from the API server" in east.cli("status").stdout
        east.restart()
        wait_for(lambda: status(east)["State"], "failing")
        stays(east.services, {"orders-shop", "steady-shop"})
        way.restore()
        wait_for(lambda: west.services("east"), {"steady-shop"})
        wait_for(lambda: kube.endpoints("db-west"), {f"{B}:8080": True})
        wait_synced(east)
    assert status(east)["FailingSince"] is None


@pytest.mark.slow
def test_a_restarted_api_server_is_followed(kube, site):
    kube.service("orders", export_to="")
    east = site()
    wait_synced(east)
    kube.kill()
    try:
        wait_for(lambda: status(east)["State"], "failing")
    finally:
        kube.start()
    kube.slice("orders", "orders-a", {A: True})
    wait_for(lambda: pods(east, "orders-shop"), {A: True})


@pytest.mark.slow
def test_a_watch_that_falls_silent_is_given_up(kube, site, relay, tmp_path):
    kube.service("orders", export_to="")
    way = relay(kube.address)
    east = site(kube.kubeconfig(tmp_path / "config", {"server": f"https://{way.address}"}, token=kube.token()))
    wait_synced(east)
    way.black_hole()
    kube.slice("orders", "orders-a", {A: True})
    wait_for(lambda: pods(east, "orders-shop"), {A: True}, timeout=120)


def test_a_restart_writes_nothing_and_tells_no_peer(kube, site, west, between):
    kube.service("steady", export_to="west", tunnel="maybe", ports=("http", "admin"))
    kube.slice("steady", "steady-a", {A: True, B: False}, ports={"admin": 81, "http": 80})
    west.register("db", "db-1", Address=A, Port=1)
    west.register("db", "db-2", Address=B, Port=2)
    west.register("db", "db-3", Address="127.0.0.1")
    west.export({"db": ["east"]})
    east = site(between.config, imports="imports")
    pair(east, west)
    wait_for(lambda: west.services("east") and len(kube.endpoints("db-west")) == 2 and kube.events("steady") and
             kube.events("db-west", "imports"))
    wait_synced(east)

    with undisturbed(west, "steady-shop?peer=east"):
        east.stop()
        between.calls.clear()
        wait_synced(east.start())
        wait_for(lambda: (between.count("get"), between.count("watch"), east.state("west")), (2, 4, "ACTIVE"))
        stays(lambda: between.count("get", "list", *WRITES), 6)
    assert len(kube.objects(EVENTS, "shop")) == 1


def test_the_next_leader_carries_on(kube, start_cluster, etcd, between, west):
    kube.service("orders", export_to="west")
    kube.service("steady", export_to="west")
    kube.slice("steady", "steady-a", {A: True, B: True})
    members = start_cluster("east", etcd, "--kubernetes", between.config, "--kubernetes-namespaces", "shop",
                            "--kubernetes-import-namespace", "imports")
    west.register("db", Address=A)
    west.export({"db": ["east"]})
    pair(members[0], west)
    wait_for(lambda: west.services("east") and kube.endpoints("db-west"))
    for member in members:
        wait_synced(member)

    writes = between.count(*WRITES)
    with undisturbed(west, "steady-shop?peer=east"):
        for address, end_leadership in ((A, lambda leader: leader.cli("cluster", "step-down")),
                                        (B, lambda leader: leader.kill())):
            end_leadership(leader_among(members))
            kube.slice("orders", "orders-a", {address: True})
            wait_for(lambda: pods(west, "orders-shop", "east"), {address: True})
        wait_synced(leader_among(members))
    assert between.count(*WRITES) == writes


@pytest.mark.parametrize("code", [401, 403, 409, 429, 500])
def test_a_refused_write_is_tried_again(kube, site, west, between, code):
    east = site(between.config, imports="imports")
    between.spoil = lambda call: (code, failure(code)) if call.verb in WRITES and call.resource != "events" else None
    west.register("db", Address=A)
    west.export({"db": ["east"]})
    pair(east, west)
    wait_for(lambda: code == 409 or "cannot create services" in status(east)["Error"] + problems(east))
    wait_for(lambda: between.count("create"))
    between.spoil = None
    wait_for(lambda: kube.endpoints("db-west"), {f"{A}:8080": True})
    wait_synced(east)
    assert problems(east) == ""


def test_an_instance_that_gains_a_port_stays_until_its_new_slice_is_there(kube, site, west, between):
    east = site(between.config, imports="imports")
    web, admin = {"Name": "web", "Port": 80, "Default": True}, {"Name": "admin", "Port": 81}
    west.register("db", Address=A, Port=0, Ports=[web])
    west.register("db", "mortal", Address=B, Port=0, Ports=[web])
    west.export({"db": ["east"]})
    pair(east, west)
    wait_for(lambda: kube.endpoints("db-west"), {f"{A}:80": True, f"{B}:80": True})

    between.spoil = lambda call: (call.verb, call.resource) == ("create", "endpointslices") and (500, failure(500))
    west.register("db", Address=A, Port=0, Ports=[web, admin])
    wait_for(lambda: "cannot create endpointslices" in problems(east))
    west.deregister("mortal")
    wait_for(lambda: kube.endpoints("db-west"), {f"{A}:80": True})
    between.spoil = None
    wait_for(lambda: (kube.endpoints("db-west"), len(kube.objects(SLICES))), ({f"{A}:80": True, f"{A}:81": True}, 1))


def test_a_missing_permission_is_named_and_stops_no_other_namespace(kube, site, west, tmp_path):
    def allow(namespace, verbs, resources):
        base = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}"
        kube.put(f"{base}/roles", {"metadata": {"name": "narrow"}, "rules": [
            {"apiGroups": ["", "discovery.k8s.io"], "verbs": verbs, "resources": resources}]})
        kube.put(f"{base}/rolebindings", {
            "metadata": {"name": "narrow"}, "roleRef": {"kind": "Role", "name": "narrow"},
            "subjects": [{"kind": "ServiceAccount", "name": "narrow", "namespace": "peerstream"}]})

    kube.put("/api/v1/namespaces/peerstream/serviceaccounts", {"metadata": {"name": "narrow"}})
    both = ["services", "endpointslices"]
    allow("shop", ["list", "watch"], both)
    allow("imports", ["list", "watch"], both)
    allow("bank", ["list", "watch"], ["services"])
    for namespace in ("shop", "bank"):
        kube.service("orders", namespace, export_to="", tunnel="maybe")
        kube.slice("orders", "orders-a", {A: True}, namespace)
    east = site(kube.kubeconfig(tmp_path / "config", token=kube.token("narrow")), "shop,bank", "imports")
    west.register("db", Address=A)
    west.export({"db": ["east"]})
    pair(east, west)

    missing = "cannot {} in namespace {}: the permission is missing"
    wait_for(lambda: missing.format("list endpointslices.discovery.k8s.io", "bank") in status(east)["Error"])
    wait_for(lambda: missing.format("create services", "imports") in problems(east))
    wait_for(lambda: "cannot create events" in problems(east))
    wait_for(east.services, {"orders-shop"})
    allow("bank", ["list"], both)
    wait_for(lambda: "cannot watch" in status(east)["Error"])
    allow("bank", ["list", "watch"], both)
    allow("imports", ["list", "watch", "create"], both)
    wait_for(east.services, {"orders-shop", "orders-bank"})
    wait_for(lambda: kube.endpoints("db-west"), {f"{A}:8080": True})
    wait_synced(east)
