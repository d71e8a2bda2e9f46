"""Unmodified Prometheus, HAProxy and dig, using services that were imported from another site."""

import contextlib
import http.client
import json
import os
import shutil
import subprocess

import pytest

from support.gateway import pair
from support.ports import endpoint, free_address
from support.waiting import PATIENCE, wait_for
from support.web import WebApp


@pytest.fixture
def west(gateway):
    return gateway("west", dns=True)


@pytest.fixture
def apps(east, west, cleanup):
    """Two instances of "web" that east checks and west imports, by ID."""
    apps = {f"web-{n}": cleanup.enter_context(contextlib.closing(WebApp(f"app_number {n}\n"))) for n in (1, 2)}
    for name, app in apps.items():
        app.routes["/health"] = lambda request: request.reply(200)
        east.put("/v1/agent/service/register", {"Name": "web", "ID": name, "Port": app.server_port, "Tags": ["v1"],
                                                "Check": {"HTTP": f"{app.url}/health", "Interval": "200ms"}})
    east.export({"web": ["west"]})
    pair(east, west)
    wait_for(lambda: west.health("web", "east"), dict.fromkeys(apps, "passing"))
    return apps


def fetch(address, path="/"):
    """The body of a 200, or None."""
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
        try:
            connection.request("GET", path)
            response = connection.getresponse()
        except ConnectionError:
            return None
        return response.read().decode() if response.status == 200 else None


def test_prometheus_discovers_and_scrapes_an_import(apps, west, spawn, tmp_path):
    address, config = free_address(), tmp_path / "prometheus.yml"
    config.write_text(f"""
scrape_configs:
  - job_name: east
    scrape_interval: 1s
    consul_sd_configs:
      - server: {west.http_address}
        datacenter: east
    relabel_configs:
      - source_labels: [__meta_consul_service_id]
        target_label: id
""")
    prometheus = spawn(os.environ.get("PROMETHEUS", "prometheus"), f"--config.file={config}",
                       f"--storage.tsdb.path={tmp_path}/tsdb", f"--web.listen-address={address}")

    def scraped():
        if "field consul_sd_configs not found" in prometheus.log():
            pytest.skip("this Prometheus was built without consul_sd, as Debian 12's is; set PROMETHEUS to another")
        reply = fetch(address, "/api/v1/query?query=app_number")
        return reply and {each["metric"]["id"]: each["value"][1] for each in json.loads(reply)["data"]["result"]}

    wait_for(scraped, {"web-1": "1", "web-2": "2"}, timeout=3 * PATIENCE)


def test_haproxy_drops_an_instance_that_fails_at_the_other_site(apps, west, spawn, tmp_path):
    address, config = free_address(), tmp_path / "haproxy.cfg"
    # HAProxy checks nothing itself here, and the failed instance still serves: only DNS can remove it.
    config.write_text(f"""
global
    maxconn 100
resolvers gateway
    nameserver west {west.dns_address}
    accepted_payload_size 8192
    timeout resolve 200ms
    hold obsolete 200ms
listen web
    mode http
    bind {address}
    balance roundrobin
    timeout connect 30s
    timeout client 30s
    timeout server 30s
    server-template web 4 _web._tcp.service.east.peer.consul resolvers gateway resolve-opts allow-dup-ip init-addr none
""")
    spawn(shutil.which("haproxy") or "/usr/sbin/haproxy", "-db", "-f", config)

    def reached():
        return {fetch(address) for _ in range(8)}

    both = {app.body for app in apps.values()}
    wait_for(reached, both)
    apps["web-1"].routes["/health"] = lambda request: request.reply(500)
    wait_for(reached, {apps["web-2"].body})
    apps["web-1"].routes["/health"] = lambda request: request.reply(200)
    wait_for(reached, both)


def test_dig_resolves_an_import(apps, west):
    def dig(*question):
        host, port = endpoint(west.dns_address)
        return sorted(subprocess.run(["dig", "-r", f"@{host}", "-p", str(port), "+short", *question], check=True,
                                     capture_output=True, text=True, timeout=PATIENCE).stdout.splitlines())

    assert dig("web.service.east.peer.consul") == ["127.0.0.1"]
    assert dig("+tcp", "v1.web.service.east.peer.consul", "SRV") == sorted(
        f"1 1 {app.server_port} east-1.node.east.peer.consul." for app in apps.values())
