"""Two clusters, joined by the steps of docs/kubernetes.md, with this file standing in for their kubelets.

A slice cannot hold a loopback address, so the test runs in a network namespace of its own.
"""

import base64
import contextlib
import http.client
import http.server
import os
import re
import shlex
import subprocess
import threading

from support.gateway import BINARY, ROOT, SANITIZERS, run
from support.kubernetes import SERVICES, ApiServer
from support.own_network import in_own_network
from support.ports import endpoint, free_address
from support.process import Process
from support.waiting import PATIENCE, wait_for

EAST_GATEWAY, EAST_POD, WEST_GATEWAY = "10.77.1.1", "10.77.1.2", "10.77.2.1"
OWN = "/api/v1/namespaces/peerstream"


class Pod(Process):
    """The manifests' pod, with the environment and the mounts that its cluster holds for it."""

    def __init__(self, kube, address):
        super().__init__(kube.folder / "pod")
        self.kube, self.address = kube, address

    def start(self):
        spec = self.kube.call("GET", "/apis/apps/v1/namespaces/peerstream/statefulsets/peerstream")["spec"]
        pod = spec["template"]["spec"]
        [self.container] = pod["containers"]
        self.env = self._environment()
        self._mount(pod)
        self.arguments = ["unshare", "--mount", "sh", "-c", 'mount --bind run /run && exec "$@"', "sh",
                          BINARY, *self.container["args"]]
        super().start()
        wait_for(lambda: self.passes("startupProbe"))

    def _environment(self):
        env = {}
        for source in self.container["envFrom"]:
            env |= self.kube.call("GET", f"{OWN}/configmaps/{source['configMapRef']['name']}")["data"]
        for variable in self.container["env"]:
            env[variable["name"]] = {"status.podIP": self.address}[variable["valueFrom"]["fieldRef"]["fieldPath"]]
        host, port = endpoint(self.kube.address)
        api = free_address()
        # The two pods share one network and one file system.
        return env | SANITIZERS | {
            "KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": str(port),
            "PEERSTREAM_LISTEN": env["PEERSTREAM_LISTEN"].replace("0.0.0.0", self.address),
            "PEERSTREAM_DATA_DIR": f".{env['PEERSTREAM_DATA_DIR']}",
            "PEERSTREAM_HTTP": api, "PEERSTREAM_HTTP_ADDR": api}

    def _mount(self, pod):
        files = {"run/secrets/kubernetes.io/serviceaccount/token": self.kube.token(pod["serviceAccountName"]).encode(),
                 "run/secrets/kubernetes.io/serviceaccount/ca.crt": self.kube.authority.pem.encode()}
        secrets = {each["metadata"]["name"]: each["data"] for each in self.kube.call("GET", f"{OWN}/secrets")["items"]}
        paths = {mount["name"]: mount["mountPath"].lstrip("/") for mount in self.container["volumeMounts"]}
        for volume in pod["volumes"]:
            for name, data in secrets.get(volume["secret"]["secretName"], {}).items():
                files[f"{paths[volume['name']]}/{name}"] = base64.b64decode(data)
        for folder in (*paths.values(), *map(os.path.dirname, files)):
            (self.folder / folder).mkdir(parents=True, exist_ok=True)
        for path, data in files.items():
            (self.folder / path).write_bytes(data)

    def execute(self, command, **options):
        assert command[0] == "peerstream" and self.running, self.log()
        return run(*command[1:], env=self.env, **options)

    def passes(self, probe):
        return self.execute(self.container[probe]["exec"]["command"], status=None).returncode == 0


def follow(steps, pod, folder):
    for line in steps.replace("east.example.com", EAST_GATEWAY).splitlines():
        if "rollout status" in line:
            pod.start()
        elif "# until it is ACTIVE" in line:
            wait_for(lambda: "ACTIVE" in pod.execute(shlex.split(line.partition(" -- ")[2], comments=True)).stdout)
        elif " exec peerstream-0 -- " in line:
            command, _, file = line.partition(" -- ")[2].partition(" > ")
            (folder / (file or "output")).write_text(pod.execute(shlex.split(command)).stdout)
        else:
            pod.kube.shell(line, cwd=folder)


class Orders(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"three orders")


def fetch(address):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
        connection.request("GET", "/")
        return connection.getresponse().read()


@in_own_network
def test_a_service_of_one_cluster_is_reached_in_another(cleanup, tmp_path):
    for address in (EAST_GATEWAY, EAST_POD, WEST_GATEWAY):
        subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
    east, west = (cleanup.enter_context(ApiServer(tmp_path / name)) for name in ("east", "west"))
    pods = Pod(east, EAST_GATEWAY), Pod(west, WEST_GATEWAY)
    for pod in pods:
        cleanup.callback(pod.kill)
        cleanup.callback(lambda pod=pod: print(pod.log()))
    app = cleanup.enter_context(http.server.HTTPServer((EAST_POD, 8080), Orders))
    threading.Thread(target=app.serve_forever, daemon=True).start()
    cleanup.callback(app.shutdown)
    east.service("orders")
    east.slice("orders", "orders-a", {EAST_POD: True})

    (tmp_path / "packaging").symlink_to(ROOT / "packaging")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.DOTALL)
    for steps, pod in zip(blocks, pods, strict=True):
        follow(steps, pod, tmp_path)

    def tunnel_ports():
        return [address for address, ready in west.endpoints("orders-shop-east").items()
                if ready and address.startswith(f"{WEST_GATEWAY}:")]

    [address] = wait_for(tunnel_ports)
    assert fetch(address) == b"three orders"
    wait_for(lambda: west.endpoints("orders-shop-east"), {address: True})
    assert [port["port"] for port in west.objects(SERVICES)["orders-shop-east"]["spec"]["ports"]] == [8080]
    assert all(pod.passes("readinessProbe") and pod.passes("livenessProbe") for pod in pods)

    before = west.slices_of("orders-shop-east")
    assert pods[1].terminate() == 0
    pods[1].start()
    wait_for(lambda: "Kubernetes: synced" in pods[1].execute(["peerstream", "status"]).stdout)
    assert west.slices_of("orders-shop-east") == before

    east.slice("orders", "orders-a", {EAST_POD: False})
    wait_for(lambda: west.endpoints("orders-shop-east"), {address: False})
    east.shell("kubectl -n shop annotate service orders peerstream/export-to-")
    wait_for(lambda: west.objects(SERVICES), {})
    assert [pod.terminate() for pod in pods] == [0, 0]
