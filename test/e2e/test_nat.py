"""A chain's hub, and two shops behind real NAT that have the very same private addresses."""

import contextlib
import glob
import json
import os
import shutil
import subprocess
import tempfile
import urllib.request

import pytest

from support.namespaces import Host, skip_without_namespaces
from support.ports import is_listening
from support.tunnels import Service, add_listener, export, given_out, heard, place
from support.waiting import PATIENCE, wait_for

HUB = "10.99.0.1"
SHOP, TILL_PORT = "192.168.1.10", 9100
PROMETHEUS = "127.0.0.1:9090"


class Till(Service):
    def talk(self, connection):
        connection.recv(4096)
        connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n" + self.words)


@pytest.fixture
def hosts(cleanup):
    """The hub's, and each shop's. A shop's router masquerades, and lets in only replies."""
    def new_host():
        host = Host()
        cleanup.callback(host.close)
        return host

    skip_without_namespaces()
    hub, shops = new_host(), []
    hub.run(f"ip address add {HUB}/32 dev lo")
    for n in (1, 2):
        router, shop = new_host(), new_host()
        router.plug("wan", f"10.99.{n}.2", hub, f"shop{n}", f"10.99.{n}.1")
        router.plug("lan", "192.168.1.1", shop, "eth0", SHOP)
        router.run(f"ip route add {HUB} via 10.99.{n}.1", "sysctl -qw net.ipv4.ip_forward=1", "nft add table ip shop",
                   "nft add chain ip shop out { type nat hook postrouting priority 100 ; }",
                   "nft add rule ip shop out oifname wan masquerade",
                   "nft add chain ip shop through { type filter hook forward priority 0 ; }",
                   "nft add rule ip shop through iifname wan ct state new drop")
        shop.run(f"ip route add {HUB} via 192.168.1.1")
        shops.append(shop)
    return hub, *shops


def start_postgres(spawn, cleanup):
    """On loopback. It will not run as root."""
    programs = os.path.dirname(max(glob.glob("/usr/lib/postgresql/*/bin/initdb")))
    folder = tempfile.mkdtemp()
    cleanup.callback(shutil.rmtree, folder)
    shutil.chown(folder, "nobody")
    as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    subprocess.run([*as_nobody, f"{programs}/initdb", "--no-sync", "--auth=trust", "--username=chain", folder],
                   check=True, cwd="/", stdout=subprocess.DEVNULL)
    server = spawn(*as_nobody, "env", "--chdir=/", f"{programs}/postgres", "-D", folder, "-h", "127.0.0.1", "-k", "")
    cleanup.callback(server.terminate)
    wait_for(lambda: "ready to accept" in server.log())


def query(address, statement):
    done = subprocess.run(["psql", "-XAt", f"postgresql://chain@{address}/postgres", "-c", statement],
                          capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def start_prometheus(spawn, folder, hub):
    jobs = [{"job_name": shop, "scrape_interval": "1s",
             "consul_sd_configs": [{"server": hub.http_address, "datacenter": shop}]} for shop in ("shop-1", "shop-2")]
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": jobs}))
    return spawn(os.environ.get("PROMETHEUS", "prometheus"), f"--config.file={folder}/prometheus.yml",
                 f"--storage.tsdb.path={folder}/tsdb", f"--web.listen-address={PROMETHEUS}")


def scraped(prometheus):
    if "field consul_sd_configs not found" in prometheus.log():
        pytest.skip("all but the scrape passed: this Prometheus lacks consul_sd; set PROMETHEUS to another")
    if "ready to receive web requests" not in prometheus.log():
        return None
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(f"http://{PROMETHEUS}/api/v1/query?query=till_of_shop", timeout=PATIENCE) as reply:
        return {each["metric"]["job"]: each["value"][1] for each in json.load(reply)["data"]["result"]}


def test_shops_behind_nat_reach_the_hub_and_each_other(hosts, gateway, spawn, cleanup, tmp_path):
    hub_host, *shop_hosts = hosts
    with hub_host:
        hub = gateway("hub", "--listen", f"{HUB}:8503")
        start_postgres(spawn, cleanup)
        hub.register("pg", Address="127.0.0.1", Port=5432)
        export(hub, "pg", "shop-*")
        export(hub, "till", "shop-1", "--from-peer", "shop-2")
        tokens = [hub.token(f"shop-{n}", UseTunnels=True) for n in (1, 2)]
    shops = []
    for n, host, token in zip((1, 2), shop_hosts, tokens):
        with host:
            shops.append(shop := gateway(f"shop-{n}"))
            till = cleanup.enter_context(contextlib.closing(Till(f"till_of_shop {n}\n", SHOP, TILL_PORT)))
            place(shop, "till", till)
            export(shop, "till", "hub")
            shop.establish("hub", token, UseTunnels=True).json()
            wait_for(lambda: shop.entries("pg", "hub"))

    with shop_hosts[0]:
        database = add_listener(shops[0], "pg", "hub", address="127.0.0.1:5432")
        query(database, "create table sales as select n, md5(n::text) from generate_series(1, 100000) n")
        other_till = wait_for(lambda: given_out(shops[0], "till", "hub").get("till"))
        assert heard(other_till, "GET / HTTP/1.0\r\n\r\n").endswith("till_of_shop 2\n")
        assert heard(f"{SHOP}:{TILL_PORT}", "GET / HTTP/1.0\r\n\r\n").endswith("till_of_shop 1\n")
    with shop_hosts[1]:
        database = wait_for(lambda: given_out(shops[1], "pg", "hub").get("pg"))
        assert len(query(database, "select * from sales").splitlines()) == 100000
    with hub_host:
        assert not is_listening(f"{SHOP}:{TILL_PORT}")
        sources = subprocess.run(["ss", "-Htn", "sport", "8503"], capture_output=True, text=True).stdout
        assert {line.split()[4].split(":")[0] for line in sources.splitlines()} == {"10.99.1.2", "10.99.2.2"}
        prometheus = start_prometheus(spawn, tmp_path, hub)
        wait_for(lambda: scraped(prometheus), {"shop-1": "1", "shop-2": "2"}, timeout=3 * PATIENCE)
