"""Reads of many peers as one: by a pattern, and with --merge-imports."""

import contextlib
import json
import os
import re
import urllib.request

import pytest

from support.gateway import BINARY, pair
from support.peer import SERVICE, service
from support.ports import free_address
from support.raw_http import RawClient, parked
from support.waiting import PATIENCE, wait_for
from support.web import WebApp

TILLS = "/v1/health/service/till?peer=shop-*"


@pytest.fixture
def block(cleanup):
    """block(gateway, path) parks a query that waits for the next change, and returns its client."""
    def start(gateway, path):
        client, before = cleanup.enter_context(contextlib.closing(RawClient(gateway.http_address))), parked(gateway)
        client.ask(f"{path}{'&' if '?' in path else '?'}index={gateway.http('GET', path).index}")
        wait_for(lambda: parked(gateway), before + 1)
        return client

    return start


@pytest.fixture
def peer(dialer):
    """peer(gateway, name, {service: {ID: status}}) connects stock gRPC, which exports those."""
    def connect(gateway, name, services):
        stream = dialer(gateway, gateway.token(name)).connect()
        for each, health in services.items():
            stream.push(SERVICE, each, service(each, health, node=f"at-{name}"))
        return stream

    return connect


def peers_of(entries):
    return [entry["Service"]["Meta"]["peerstream-peer"] for entry in entries]


def test_every_read_takes_a_pattern(east, peer):
    east.register("till")
    for name in ("shop-2", "shop-1", "partner"):
        peer(east, name, {"till": {"1": "passing" if name == "shop-1" else "warning"}, name: {"2": "passing"}})
    for query in ("peer=shop-*", "dc=shop-*", "dc=SHOP-*", "dc=east&peer=shop-%2A"):
        assert peers_of(east.get(f"/v1/health/service/till?{query}")) == ["shop-1", "shop-2"]
    assert peers_of(east.get("/v1/health/service/till?peer=*")) == ["partner", "shop-1", "shop-2"]
    assert peers_of(east.get(f"{TILLS}&passing")) == ["shop-1"]
    assert peers_of(east.get(f"{TILLS}&filter=Service.Meta.peerstream-peer==shop-2")) == ["shop-2"]
    assert east.get("/v1/health/service/till?peer=shop-1")[0]["Service"]["Meta"] is None
    assert east.get("/v1/health/service/till?dc=depot-*") == []

    def read(path):
        return east.get(f"/v1/{path}?dc=shop-*")

    assert list(read("catalog/services")) == ["shop-1", "shop-2", "till"]
    assert [each["ServiceMeta"]["peerstream-peer"] for each in read("catalog/service/till")] == ["shop-1", "shop-2"]
    assert [each["Node"] for each in read("catalog/nodes")] == ["at-shop-1", "at-shop-2"]
    assert list(read("catalog/node/at-shop-2")["Services"]) == ["1", "2"]
    assert read("catalog/node/at-partner") is None
    assert [each["PeerName"] for each in read("health/state/warning")] == ["shop-2"]
    assert len(read("health/services")) == 4
    assert "only be at the end" in east.http("GET", "/v1/catalog/services?peer=*-1").text


def test_a_peer_cannot_pass_for_another(east, peer):
    message = service("till", {"1": "passing"})
    for key in ("peerstream-peer", "peerstream_peer", "peerstream-peers"):
        message.entries[0].service.meta.add(key=key, value="shop-2")
    peer(east, "shop-1", {}).push(SERVICE, "till", message)
    reply = east.http("GET", TILLS)
    assert reply.json()[0]["Service"]["Meta"] == {"peerstream-peer": "shop-1", "peerstream-peers": "shop-2"}
    assert reply.text.count('"peerstream-peer"') == 1


def test_a_query_by_pattern_wakes_only_for_its_matches(east, peer, block):
    shop, partner = (peer(east, name, {"till": {"1": "passing"}}) for name in ("shop-1", "partner"))
    client = block(east, TILLS)
    partner.push_service("till", {"1": "critical"})
    shop.push_service("scales", {"2": "passing"})
    east.register("till")
    assert parked(east) == 1
    peer(east, "shop-2", {"till": {"1": "passing"}})
    assert peers_of(client.reply().json()) == ["shop-1", "shop-2"]
    client = block(east, TILLS)
    east.delete_peering("shop-1")
    assert peers_of(client.reply().json()) == ["shop-2"]


def test_the_commands_take_a_pattern(east, peer):
    for name in ("shop-1", "shop-2", "partner"):
        peer(east, name, {"till": {"1": "passing"}})
    east.token("shop-3")
    listed = east.cli("services", "list", "--peer", "shop-*")
    assert re.findall(r"at-\S+ at (\S+)", listed.stdout) == ["shop-1", "shop-2"]
    assert "1 of these 3 peerings are not active" in listed.stderr
    assert peers_of(json.loads(east.cli("services", "list", "--peer", "*", "--format", "json").stdout)) == [
        "partner", "shop-1", "shop-2"]
    assert "Nothing is imported" in east.cli("services", "list", "--peer", "depot-*").stderr


def test_watching_a_pattern_tells_the_peers_apart(east, peer, spawn):
    shops = [peer(east, name, {}) for name in ("shop-1", "shop-2")]
    watch = spawn(BINARY, "services", "watch", "till", "--peer", "shop-*", env=east.client_env)
    wait_for(lambda: parked(east), 1)
    for shop in shops:
        shop.push_service("till", {"1": "passing"})
    wait_for(lambda: [line.split()[-2] for line in watch.log().splitlines() if "added" in line], ["shop-1", "shop-2"])


def test_merged_reads_show_each_service_from_where_it_is_alive(gateway, peer, block):
    east = gateway("east", "--failover-peers", "dr-1,dr-2", "--merge-imports")
    peer(east, "partner", {"mail": {"mail-p": "passing"}})
    first = peer(east, "dr-1", {"web": {"web-1": "critical"}})
    peer(east, "dr-2", {"web": {"web-2": "passing"}, "db": {"db-2": "passing"}})
    east.register("db", "db-0")

    def everywhere():
        ids = [entry["Service"]["ID"] for entry in east.get("/v1/health/services")]
        assert [each["ServiceID"] for name in ("db", "web") for each in east.get(f"/v1/catalog/service/{name}")] == ids
        assert sorted(check["ServiceID"] for check in east.get("/v1/health/state/any?dc=east")) == ids
        return ids, {node["Node"] for node in east.get("/v1/catalog/nodes")} - {east.node}

    assert east.services() == {"db", "web"}
    assert everywhere() == (["db-0", "web-2"], {"host-1", "at-dr-2"})
    assert list(east.get("/v1/catalog/node/at-dr-2")["Services"]) == ["web-2"]
    assert east.get("/v1/catalog/node/at-dr-1") is None
    assert list(east.get("/v1/catalog/services?merge-imports=false")) == ["db"]
    assert east.health("web", "dr-1") == {"web-1": "critical"}

    client = block(east, "/v1/catalog/service/web")
    first.push(SERVICE, "web", service("web", {"web-1": "passing"}, node="at-dr-1"))
    assert [each["ServiceID"] for each in client.reply().json()] == ["web-1"]
    client = block(east, "/v1/catalog/nodes")
    east.register("db", "db-0", "critical")
    assert "at-dr-2" in {node["Node"] for node in client.reply().json()}
    assert everywhere() == (["db-2", "web-1"], {"host-1", "at-dr-1", "at-dr-2"})


def test_one_prometheus_job_finds_a_service_at_many_peers(gateway, east, spawn, cleanup, tmp_path):
    def open_site(name, sales):
        site, till = gateway(name), cleanup.enter_context(contextlib.closing(WebApp(f"sales {sales}\n")))
        site.put("/v1/agent/service/register", {"Name": "till", "Address": "127.0.0.1", "Port": till.server_port})
        site.export({"till": ["east"]})
        pair(east, site)

    def query(path):
        if "field consul_sd_configs not found" in prometheus.log():
            pytest.skip("this Prometheus was built without consul_sd, as Debian 12's is; set PROMETHEUS to another")
        with contextlib.suppress(OSError), direct.open(f"http://{address}/api/v1/{path}", timeout=PATIENCE) as reply:
            return json.load(reply)["data"]

    def sales():
        found = query("query?query=sales") or {"result": []}
        return {each["metric"]["peer"]: each["value"][1] for each in found["result"]}

    for number, name in enumerate(["shop-1", "shop-2", "partner"], 1):
        open_site(name, number)
    address, config = free_address(), tmp_path / "prometheus.yml"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    config.write_text(f"""
scrape_configs:
  - job_name: tills
    scrape_interval: 1s
    consul_sd_configs:
      - server: {east.http_address}
        datacenter: shop-*
        refresh_interval: 1s
    relabel_configs:
      - source_labels: [__meta_consul_service_metadata_peerstream_peer]
        target_label: peer
""")
    prometheus = spawn(os.environ.get("PROMETHEUS", "prometheus"), f"--config.file={config}",
                       f"--storage.tsdb.path={tmp_path}/tsdb", f"--web.listen-address={address}")
    wait_for(sales, {"shop-1": "1", "shop-2": "2"}, timeout=3 * PATIENCE)
    open_site("shop-4", 4)
    east.delete_peering("shop-1")
    wait_for(lambda: {each["labels"]["peer"] for each in query("targets")["activeTargets"]}, {"shop-2", "shop-4"})
    wait_for(lambda: sales().get("shop-4"), "4")
