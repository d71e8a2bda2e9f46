"""The catalog, health and exports routes."""

import contextlib
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from support.gateway import pair
from support.raw_http import RawClient, parked
from support.waiting import wait_for

ENTRY = "/v1/config/exported-services/default"


def stock(gateway):
    gateway.put("/v1/catalog/register", {
        "node": "a", "address": "192.0.2.1", "node_meta": {"rack": "r1"}, "TaggedAddresses": {"wan": "192.0.2.101"},
        "Service": {"ID": "web/1", "Service": "web", "Tags": ["v1", "Blue"], "Port": 80, "Meta": {"team": "支付"}},
        "Checks": [{"CheckID": "up", "Name": "up", "ServiceID": "web/1", "Status": "passing", "Output": "a\nb"},
                   {"CheckID": "vacuum", "Name": "disk", "Status": "passing"}]})
    gateway.register("web", "web-2", "critical", node="b", Tags=["v2"])
    gateway.register("db", "db-1", "warning", node="b")


def ids(entries):
    return [entry["ServiceID"] if "ServiceID" in entry else entry["Service"]["ID"] for entry in entries]


def test_an_entry_has_the_fields_that_clients_expect(east):
    stock(east)
    entry = east.get("/v1/health/service/web")[0]
    indexes = {key: entry["Node"][key] for key in ("CreateIndex", "ModifyIndex")}
    assert entry["Node"] == {"ID": entry["Node"]["ID"], "Node": "a", "Address": "192.0.2.1", "Datacenter": "east",
                             "TaggedAddresses": {"wan": "192.0.2.101"}, "Meta": {"rack": "r1"}, **indexes}
    assert entry["Service"] == {
        "ID": "web/1", "Service": "web", "Tags": ["v1", "Blue"], "Address": "", "Meta": {"team": "支付"}, "Port": 80,
        "Weights": {"Passing": 1, "Warning": 1}, "EnableTagOverride": False, "PeerName": "", "Connect": {},
        "Proxy": {"Mode": "", "MeshGateway": {}, "Expose": {}}, **indexes}
    assert [check["CheckID"] for check in entry["Checks"]] == ["vacuum", "up"]
    assert entry["Checks"][1] == {
        "Node": "a", "CheckID": "up", "Name": "up", "Status": "passing", "Notes": "", "Output": "a\nb", "Type": "",
        "ServiceID": "web/1", "ServiceName": "web", "ServiceTags": ["v1", "Blue"], "Interval": "", "Timeout": "",
        "ExposedPort": 0, "Definition": {}, **indexes}
    reply = east.http("GET", "/v1/health/service/web?pretty&cached&stale")
    assert (reply.headers["X-Consul-KnownLeader"], reply.headers["X-Consul-LastContact"]) == ("true", "0")
    assert reply.json()[0] == entry and "\n    " in reply.text


@pytest.mark.parametrize("way", ["local", "peer", "dc"])
def test_every_read_takes_a_source_and_selectors(gateway, east, way):
    stock(east)
    reader, source = east, "dc=east"
    if way != "local":
        reader, source = gateway("west"), f"{way}=east"
        reader.register("web", "decoy", node="a")
        east.export({"*": ["west"]})
        pair(east, reader)
        wait_for(lambda: reader.services("east"), {"web", "db"})
        assert reader.get("/v1/catalog/datacenters") == ["west", "east"]

    def read(path, query=""):
        return reader.get(f"/v1/{path}?{source}&{query}")

    assert read("catalog/services") == {"db": [], "web": ["Blue", "v1", "v2"]}
    assert read("catalog/services", "node-meta=rack:r1") == {"web": ["Blue", "v1"]}
    assert read("catalog/services", "filter=" + quote("v2 in ServiceTags")) == {"web": ["v2"]}
    assert [node["Node"] for node in read("catalog/nodes")] == ["a", "b"] + [east.node] * (way == "local")
    assert [node["Node"] for node in read("catalog/nodes", "filter=Meta.rack==r1")] == ["a"]
    assert list(read("catalog/node/b")["Services"]) == ["db-1", "web-2"]
    assert [each["ID"] for each in read("catalog/node-services/b", "filter=Service==db")["Services"]] == ["db-1"]
    assert read("catalog/node/nothing") is None
    for path in ("catalog/service/web", "health/service/web", "health/checks/web"):
        assert ids(read(path)) == ["web/1", "web-2"]
        assert ids(read(path, "tag=v1&tag=blue")) == ids(read(path, "passing")) == ["web/1"]
        assert read(path, "tag=v1&tag=v2") == read(path, "node-meta=rack:r2") == []
    assert ids(read("health/service/web", "passing=false&filter=Checks.Status==critical")) == ["web-2"]
    assert ids(read("health/services")) == ["db-1", "web/1", "web-2"]
    assert ids(read("health/node/b")) == ["db-1", "web-2"]
    assert ids(read("health/state/warning")) == ["db-1"]
    assert len(read("health/state/any", "consistent")) == (4 if way == "local" else 3)


def test_a_peer_with_our_datacenters_name_needs_peer(gateway, east):
    twin = gateway("east")
    east.register("web", "ours")
    twin.register("web", "theirs")
    twin.export({"web": ["east"]})
    pair(east, twin)
    wait_for(lambda: ids(east.get("/v1/health/service/web?peer=east")), ["theirs"])
    assert ids(east.get("/v1/health/service/web?dc=east")) == ["ours"]
    assert east.get("/v1/catalog/datacenters") == ["east"]
    assert east.get("/v1/health/service/web?peer=nobody") == []


def test_stale_imports_are_served_with_their_age(east, west):
    east.register("web")
    east.export({"web": ["west"]})
    pair(east, west)
    wait_for(lambda: west.health("web", "east"), {"web": "passing"})

    def age():
        return west.http("GET", "/v1/health/service/web?peer=east").headers["X-Peerstream-Stale-Seconds"]

    assert age() is None
    east.stop()
    wait_for(lambda: int(age() or 0) >= 1)
    assert west.health("web", "east") == {"web": "passing"}
    east.start()
    wait_for(age, None)


def test_bad_requests_get_a_status_and_a_cause_and_change_nothing(east):
    east.register("web")
    before = east.http("GET", "/v1/health/services")
    node = {"Node": "host-1", "Address": "192.0.2.9"}
    for method, path, body, status, cause in [
        ("GET", "/v1/nothing", None, 404, "no route"),
        ("POST", "/v1/catalog/register", {}, 405, "takes PUT"),
        ("GET", "/v1/health/service/", None, 400, "lacks a name"),
        ("GET", "/v1/health/service/%ff", None, 400, "UTF-8"),
        ("GET", "/v1/health/service/web?tag=%00", None, 400, "NUL"),
        ("GET", "/v1/health/service/web?passing=maybe", None, 400, "?passing"),
        ("GET", "/v1/health/service/web?index=x", None, 400, "?index"),
        ("GET", "/v1/health/service/web?index=1&wait=x", None, 400, "?wait"),
        ("GET", "/v1/health/service/web?stale&consistent", None, 400, "contradict"),
        ("GET", "/v1/health/service/web?dc=nowhere", None, 400, "nowhere"),
        ("GET", "/v1/health/service/web?ns=other", None, 400, "namespaces"),
        ("GET", "/v1/health/service/none?filter=Nonsense==1", None, 400, "Nonsense"),
        ("GET", "/v1/peerings?filter=Name==west", None, 400, "no ?filter"),
        ("GET", "/v1/health/state/poorly", None, 400, "poorly"),
        ("GET", "/v1/config/proxy-defaults", None, 400, "proxy-defaults"),
        ("GET", "/v1/config/exported-services?dc=west", None, 400, "only this datacenter"),
        ("GET", "/v1/exported-services?peer=west", None, 400, "only this datacenter"),
        ("GET", "/v1/peering/nobody", None, 404, "nobody"),
        ("GET", "/v1/peering/a%2Fdiagnose", None, 404, "a/diagnose"),
        ("POST", "/v1/peering/token", None, 400, "JSON object"),
        ("PUT", "/v1/catalog/register", b"{bad", 400, "line 1"),
        ("PUT", "/v1/catalog/register", b"[" * 65 + b"]" * 65, 400, "64"),
        ("PUT", "/v1/catalog/register", node | {"ID": "7"}, 400, "UUID"),
        ("PUT", "/v1/catalog/register", node | {"Datacenter": "west"}, 400, "west"),
        ("PUT", "/v1/catalog/register?dc=west", node, 400, "?dc"),
        ("PUT", "/v1/catalog/register", node | {"Check": {"CheckID": "c", "ServiceID": "none"}}, 400, "none"),
        ("PUT", "/v1/catalog/register", node | {"Node": "HOST-1"}, 409, "letter case"),
        ("PUT", "/v1/catalog/deregister", {}, 400, "Node"),
        ("PUT", "/v1/catalog/deregister", {"Node": "host-1", "Service": "web"}, 400, "Service"),
    ]:
        reply = east.http(method, path, body)
        assert (reply.status, cause in reply.text) == (status, True), f"{method} {path}: {reply.text}"
    after = east.http("GET", "/v1/health/services")
    assert (after.index, after.body) == (before.index, before.body)


def test_deregistration_removes_a_check_an_instance_or_a_node(east):
    stock(east)
    east.put("/v1/catalog/deregister", {"Node": "a", "CheckID": "vacuum"})
    assert ids(east.get("/v1/health/node/a")) == ["web/1"]
    east.put("/v1/catalog/deregister", {"Node": "a", "ServiceID": "web/1"})
    assert (east.get("/v1/catalog/node/a")["Services"], east.get("/v1/health/node/a")) == ({}, [])
    assert [east.put("/v1/catalog/deregister", {"Node": "b"}) for _ in range(2)] == [True, True]
    east.kill()
    east.start()
    assert (east.services(), [node["Node"] for node in east.get("/v1/catalog/nodes")]) == (set(), ["a", east.node])


def test_one_of_many_racing_writes_wins_a_cas(east):
    def write(cas, name):
        return east.put(f"/v1/config?cas={cas}", {"Kind": "exported-services", "Name": "default", "Services": [
            {"Name": name, "Consumers": [{"Peer": "edge-*"}]}]})

    assert (east.http("GET", ENTRY).status, east.get("/v1/config/exported-services")) == (404, [])
    assert (write(7, "first"), write(0, "first"), write(0, "second")) == (False, True, False)
    index = east.get(ENTRY)["ModifyIndex"]
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda n: write(index, f"racer-{n}"), range(8)))
    assert won.count(True) == 1
    assert east.get(ENTRY)["Services"][0]["Name"] == f"racer-{won.index(True)}"
    assert east.http("DELETE", f"{ENTRY}?cas={index}").json() is False
    assert (east.http("DELETE", ENTRY).json(), east.http("GET", ENTRY).status) == ({}, 404)


def register_at_once(gateways, nodes):
    """The sorted statuses. Each request lacks its last byte until all are sent, so that they share a commit."""
    clients = []
    for n, node in enumerate(nodes):
        body = json.dumps(node | {"Address": "192.0.2.1", "Service": {"Service": f"web-{n}"}})
        client = RawClient(gateways[n % len(gateways)].http_address)
        clients.append(client.ask("/v1/catalog/register", "PUT", f"Content-Length: {len(body)}").send(body[:-1]))
    for client in clients:
        client.send("}")
    statuses = sorted(client.reply().status for client in clients)
    for client in clients:
        client.close()
    return statuses


@pytest.mark.parametrize("members", [1, 2])
def test_one_of_many_racing_nodes_gets_an_id_or_a_name(request, members):
    fixture = request.getfixturevalue
    gateways = [fixture("east")] if members == 1 else fixture("start_cluster")("east", fixture("etcd"), size=members)
    for attempt in range(5):
        same_id = {"ID": str(uuid.uuid4())}
        for rivals in ([same_id | {"Node": f"host-{attempt}-{n}"} for n in range(8)],
                       [{"Node": f"{a}{b}{c}-{attempt}"} for a in "aA" for b in "bB" for c in "cC"]):
            assert register_at_once(gateways, rivals) == [200] + [409] * 7
        assert register_at_once(gateways, [{"ID": str(uuid.uuid4()), "Node": f"one-{attempt}"}] * 8) == [200] * 8


def test_places_are_named_in_any_letter_case(east, far):
    east.register("web")
    far.push_service("api", {"api-1": "passing"})
    assert [list(east.get(f"/v1/catalog/services?{query}")) for query in ("dc=EAST", "dc=Far", "peer=FAR")] == [
        ["web"], ["api"], ["api"]]
    assert east.put("/v1/catalog/register?dc=East", {"Node": "b", "Address": "192.0.2.1", "Datacenter": "EAST"})
    assert east.get("/v1/catalog/node/b?ns=Default")["Node"]["Datacenter"] == "east"


def test_keys_read_as_in_an_empty_store_and_cannot_be_written(east):
    for path in ("/v1/kv/fabio/config?recurse", "/v1/kv/?recurse", "/v1/kv/a/?keys", "/v1/kv/a?raw&consistent"):
        reply = east.http("GET", path)
        assert (reply.status, reply.body, reply.index) == (404, b"", 1)
    assert east.get("/v1/kv/?keys") == []
    with contextlib.closing(RawClient(east.http_address)) as client:
        client.ask("/v1/kv/fabio/config?index=1")
        wait_for(lambda: parked(east), 1)
        east.register("web")
        assert parked(east) == 1
    assert east.http("GET", "/v1/kv/a?index=1&wait=10ms").status == 404
    for method, path in [("PUT", "kv/a"), ("DELETE", "kv/?recurse"), ("PUT", "txn"),
                         ("GET", "session/list"), ("GET", "session/node/x"),
                         *((each, "session/create") for each in ("PUT", "POST", "PATCH", "DELETE", "OPTIONS"))]:
        reply = east.http(method, f"/v1/{path}", b"x")
        assert (reply.status, "keeps no keys" in reply.text) == (501, True)


def test_named_ports_and_a_checks_definition_are_shown_and_can_be_filtered(east):
    ports = [{"Name": "admin", "Port": 9090, "Default": False}, {"Name": "http", "Port": 8080, "Default": True}]
    definition = {"TCP": "192.0.2.1:80", "Interval": "10s"}
    east.register("db")
    east.put("/v1/catalog/register", {
        "Node": "host-1", "Address": "192.0.2.1", "Service": {"Service": "web", "Ports": ports},
        "Check": {"CheckID": "up", "Name": "up", "ServiceID": "web", "Definition": definition}})
    [entry] = east.get("/v1/health/services?filter=Service.Ports.Name==admin")
    assert (entry["Service"]["Port"], entry["Service"]["Ports"]) == (8080, ports)
    assert definition.items() <= entry["Checks"][0]["Definition"].items()
    assert east.get("/v1/catalog/service/web?filter=ServicePorts.Port==9090")[0]["ServicePorts"] == ports
    assert [check["CheckID"] for check in east.get("/v1/health/state/any?filter=TCP+in+Definition")] == ["up"]
    assert "Ports" not in east.entries("db")[0]["Service"]


def test_a_pattern_filters_and_one_that_costs_too_much_is_refused(east):
    def ask(path, condition):
        return east.http("GET", f"/v1/{path}?filter={quote(condition)}")

    for name in ("web-1", "web-x", "a" * 60 + "!"):
        east.put("/v1/agent/service/register", {"Name": name, "Check": {"TTL": "1h"}})
    assert list(ask("catalog/services", r"ServiceName matches `^web-\d+$`").json()) == ["web-1"]
    assert list(ask("agent/services", "Service not matches `^(web|db)`").json()) == ["a" * 60 + "!"]
    for path, field in [("catalog/services", "ServiceName"), ("health/state/any", "ServiceName"),
                        ("agent/services", "Service"), ("agent/checks", "ServiceName")]:
        reply = ask(path, f"{field} matches `^(a+)+$`")
        assert (reply.status, "limit on its cost" in reply.text) == (400, True), path


def test_a_bare_number_that_is_no_duration_is_named(east):
    for ttl in (30, "30"):
        reply = east.http("POST", "/v1/peering/token", {"PeerName": "west", "TTL": ttl})
        assert (reply.status, '"30s"' in reply.text) == (400, True)
    assert east.token("west", TTL=30_000_000_000)
