"""The recipes of docs/clients.md, as they are written there.

Each test has a network of its own, so that the recipes' ports are free and no program can reach anything outside.
"""

import contextlib
import http.client
import http.server
import json
import re
import shlex
import shutil
import subprocess
import threading

import pytest

from support.gateway import ROOT, pair
from support.own_network import in_own_network
from support.tokens import secret
from support.waiting import PATIENCE, stays, wait_for

pytestmark = pytest.mark.slow

HOSTS = "127.0.0.2", "127.0.0.3"
# For programs that would change their user or the machine's cgroups if they took themselves for root.
UNPRIVILEGED = "unshare", "--map-user=nobody", "--map-group=nogroup"


def recipe(heading, nth=0):
    section = re.search(rf"^#+ {heading}\b.*?(?=^##|\Z)", (ROOT / "docs/clients.md").read_text(), re.M | re.S)[0]
    return re.findall(r"^```\w*\n(.*?)^```", section, re.M | re.S)[nth]


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.fail(
        f"{name} is not on the PATH; `make test-slow` installs it", pytrace=False)


def written(path, text):
    path.write_text(text)
    return path


def ask(port, method="GET", path="/", body=None):
    """The body of a 200, or None."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        try:
            connection.request(method, path, body and json.dumps(body))
            response = connection.getresponse()
        except ConnectionError:
            return None
        return response.read().decode() if response.status == 200 else None


class OwnAddress(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.server_address[0].encode())


@pytest.fixture
def start_west(gateway):
    def start(*flags):
        west = gateway("west", "--http", "127.0.0.1:8500", "--dns", "127.0.0.1:8600", *flags, ready=False)
        west.http_address = "127.0.0.1:8500"
        wait_for(west.leader)
        return west

    return start


@pytest.fixture
def follows(east, start_west, cleanup):
    """follows(observe) checks that it gives the hosts of east's healthy instances, as one fails and recovers."""
    def set_status(host, status):
        east.register("web", host, status, Address=host, Port=8080)

    def check(observe):
        wait_for(observe, set(HOSTS))
        set_status(HOSTS[0], "critical")  # It still serves, so only the gateway's word can remove it.
        wait_for(observe, {HOSTS[1]})
        set_status(HOSTS[0], "passing")
        wait_for(observe, set(HOSTS))

    for host in HOSTS:
        app = cleanup.enter_context(http.server.HTTPServer((host, 8080), OwnAddress))
        threading.Thread(target=app.serve_forever, args=(0.02,), daemon=True).start()
        cleanup.callback(app.shutdown)
        set_status(host, "passing")
    east.export({"web": ["west"]})
    pair(east, start_west())
    return check


def proxied():
    return {ask(8000) for _ in range(16)}


def resolved():
    return set(subprocess.run([*shlex.split(recipe("Resolvers")), "+time=1", "+tries=1"], capture_output=True,
                              text=True).stdout.split())


@in_own_network
def test_traefik(follows, spawn):
    name, *flags = shlex.split(recipe("Traefik").replace("\\\n", ""))
    spawn(program(name), *flags)
    follows(proxied)


@in_own_network
def test_nginx(follows, spawn, tmp_path):
    folders = "".join(f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = written(tmp_path / "nginx.conf", f"daemon off; master_process off; pid {tmp_path}/pid; events {{}}\n"
                                              f"http {{ access_log off; {folders}\n{recipe('nginx')} }}")
    spawn(*UNPRIVILEGED, program("nginx"), "-e", "stderr", "-c", config)
    follows(proxied)


@in_own_network
def test_haproxy(follows, spawn, tmp_path):
    front = "global\n maxconn 100\nfrontend front\n bind 127.0.0.1:8000\n default_backend web\n"
    spawn(program("haproxy"), "-db", "-f", written(tmp_path / "haproxy.cfg", front + recipe("HAProxy")))
    follows(proxied)


@in_own_network
def test_coredns(follows, spawn, tmp_path):
    spawn(program("coredns"), "-conf", written(tmp_path / "Corefile", recipe("CoreDNS")))
    follows(resolved)


@in_own_network
def test_dnsmasq(follows, spawn, tmp_path):
    spawn(program("dnsmasq"), "--no-daemon", f"--conf-file={written(tmp_path / 'dnsmasq.conf', recipe('dnsmasq'))}")
    follows(resolved)


@in_own_network
def test_unbound(follows, spawn, tmp_path):
    in_place = f'server:\n username: ""\n chroot: ""\n pidfile: ""\n use-syslog: no\n directory: {tmp_path}\n'
    spawn(program("unbound"), "-d", "-c", written(tmp_path / "unbound.conf", in_place + recipe("unbound")))
    follows(resolved)


@in_own_network
def test_vault(east, start_west, spawn, tmp_path):
    west = start_west()
    west.export({"vault": ["east"]})
    pair(east, west)
    config = written(tmp_path / "vault.hcl", recipe("Vault") + """
        storage "inmem_ha" {}
        listener "tcp" {
          address     = "127.0.0.1:8200"
          tls_disable = true
        }
        api_addr      = "http://127.0.0.1:8200"
        disable_mlock = true
    """)
    vault = spawn(program("vault"), "server", f"-config={config}", env={"CHECKPOINT_DISABLE": "1"})

    def health():
        return list(east.health("vault", "west").values())

    wait_for(health, ["critical"])
    keys = json.loads(wait_for(lambda: ask(8200, "PUT", "/v1/sys/init", {"secret_shares": 1, "secret_threshold": 1})))
    assert ask(8200, "PUT", "/v1/sys/unseal", {"key": keys["keys"][0]})
    wait_for(health, ["passing"])
    vault.terminate()
    wait_for(health, [])


NOMAD = """
name                 = "{name}"
data_dir             = "{folder}"
bind_addr            = "{host}"
disable_update_check = true
advertise {{
  http = "{host}"
  rpc  = "{host}"
  serf = "{host}"
}}
"""
NOMAD_SERVER = """
server {
  enabled          = true
  bootstrap_expect = 1
}
consul {
  auto_advertise   = false
  server_auto_join = false
}
"""
NOMAD_CLIENT = """
client {
  enabled           = true
  servers           = ["127.0.0.1"]
  network_interface = "lo"
  cpu_total_compute = 2000
  options = {
    "driver.allowlist"     = "raw_exec"
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,env_hetzner,vault"
  }
}
plugin "raw_exec" {
  config {
    enabled = true
  }
}
"""


def nomad_job(name, node):
    return {"Job": {"ID": name, "Constraints": [{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node}],
                    "TaskGroups": [{"Name": name, "Networks": [{"DynamicPorts": [{"Label": "http"}]}],
                                    "Services": [{"Name": name, "PortLabel": "http", "Checks": [
                                        {"Type": "tcp", "Interval": 10**9, "Timeout": 10**9}]}],
                                    "Tasks": [{"Name": name, "Driver": "raw_exec", "Config": {
                                        "command": "/usr/bin/python3",
                                        "args": ["-m", "http.server", "-b", "127.0.0.1", "${NOMAD_PORT_http}"]}}]}]}}


@in_own_network
def test_two_nomad_clients_leave_each_other_alone(start_west, spawn, tmp_path):
    admin = written(tmp_path / "admin", secret("an-admin-token-for-the-test"))
    west, nodes = start_west("--admin-token-file", admin), dict(zip(("worker-1", "worker-2"), HOSTS))

    def start_nomad(name, host, role):
        config = written(tmp_path / f"{name}.hcl", NOMAD.format(name=name, folder=tmp_path / name, host=host) + role)
        # Its tasks outlive it, unless they lose their process namespace.
        return spawn("unshare", "--pid", "--kill-child", "--mount-proc", *UNPRIVILEGED, program("nomad"), "agent",
                     f"-config={config}", env={"CHECKPOINT_DISABLE": "1"})

    def running():
        """{service: its node} for the jobs that are passing"""
        return {entry["Service"]["Service"]: entry["Node"]["Node"] for name in ("one", "two", "three")
                for entry in west.http("GET", f"/v1/health/service/{name}?passing",
                                       headers={"X-Consul-Token": admin.read_text()}).json()}

    def submit(name, node):
        wait_for(lambda: ask(4646, "POST", "/v1/jobs", nomad_job(name, node)))

    start_nomad("server", "127.0.0.1", NOMAD_SERVER)
    for name, host in nodes.items():
        command = shlex.split(recipe("Nomad").replace("worker-1", name))[1:]
        token = secret(west.cli(*command, env={"PEERSTREAM_TOKEN_FILE": str(admin)}).stdout.strip())
        start_nomad(name, host, NOMAD_CLIENT + recipe("Nomad", 1).replace("TOKEN", token))
    submit("one", "worker-1")
    submit("two", "worker-2")
    expected = {"one": "worker-1", "two": "worker-2"}
    wait_for(running, expected, timeout=4 * PATIENCE)
    stays(running, expected, seconds=35)  # Each client tidies up every 30 s.

    submit("three", "worker-1")
    assert ask(4646, "DELETE", "/v1/job/one")
    wait_for(running, {"two": "worker-2", "three": "worker-1"}, timeout=2 * PATIENCE)
