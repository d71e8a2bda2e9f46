"""What following a Kubernetes cluster costs, against a real kube-apiserver on loopback."""

import contextlib
import http.client
import json
import re
import shutil
import ssl
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from figures import Figure, number
from load import Setting
from network import running
from processes import Gateway, free_port, read_reply, wait_for

SERVICES = "/api/v1/namespaces/shop/services"
SLICES = "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices"
TOKEN = "bench"
PODS = 10  # Of each Service.


class ApiServer:
    def __init__(self, folder: Path, port: int) -> None:
        self.roots, self.port, self.config = folder / "apiserver.crt", port, folder / "kubeconfig"
        self._local = threading.local()
        self.config.write_text(json.dumps({
            "current-context": "bench",
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
            "users": [{"name": "bench", "user": {"token": TOKEN}}],
            "clusters": [{"name": "bench", "cluster": {"server": f"https://127.0.0.1:{port}",
                                                       "certificate-authority": str(self.roots)}}]}))

    def call(self, method: str, path: str, body: Any = None) -> bytes:
        """On a connection that each thread keeps."""
        if not hasattr(self._local, "connection"):
            self._local.connection = http.client.HTTPSConnection(
                "127.0.0.1", self.port, timeout=60, context=ssl.create_default_context(cafile=self.roots))
        self._local.connection.request(method, path, body and json.dumps(body).encode(),
                                       {"Authorization": f"Bearer {TOKEN}"})
        reply = self._local.connection.getresponse()
        text = reply.read()
        if reply.status // 100 != 2:
            raise ConnectionError(f"the API server answered {reply.status}: {text!r}")
        return text

    def is_ready(self) -> bool:
        try:
            return self.call("GET", "/readyz") == b"ok"
        except OSError:
            vars(self._local).clear()
            return False

    def requests(self, *verbs: str) -> int:
        """For Services, slices and Events in namespaces, as the server counts them. Its own work is elsewhere."""
        lines = re.findall(r'^apiserver_request_total{.*resource="(?:services|endpointslices|events)",'
                           r'scope="(?:namespace|resource)".*verb="(\w+)".*} (\S+)$',
                           self.call("GET", "/metrics").decode(), re.MULTILINE)
        return int(sum(float(count) for verb, count in lines if verb in verbs))


@contextlib.contextmanager
def api_server(folder: Path) -> Iterator[ApiServer]:
    if not shutil.which("kube-apiserver"):
        raise RuntimeError("kube-apiserver is not on the PATH; `make bench` installs conda-forge's kubernetes-server")
    etcd, peer, key = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", folder / "accounts.key"
    server = ApiServer(folder, free_port())
    subprocess.run(["openssl", "genrsa", "-out", key], check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{TOKEN},bench,1,system:masters\n")
    with (running("etcd", "--data-dir", folder / "etcd", "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
                  "--listen-peer-urls", peer, log=folder / "log"),
          running("kube-apiserver", f"--etcd-servers={etcd}", "--bind-address=127.0.0.1", f"--cert-dir={folder}",
                  f"--secure-port={server.port}", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
                  f"--token-auth-file={folder}/tokens.csv", "--authorization-mode=RBAC",
                  "--service-cluster-ip-range=198.18.0.0/16", "--service-account-issuer=bench",
                  f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}",
                  log=folder / "log")):
        wait_for(server.is_ready, "kube-apiserver", pause=0.1)
        for name in ("shop", "imports"):
            server.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        yield server


def slice_of(n: int, first_is_ready: bool = True) -> dict[str, Any]:
    """With the fields that the controller writes."""
    return {"metadata": {"name": f"app-{n}", "labels": {"kubernetes.io/service-name": f"app-{n}"}},
            "addressType": "IPv6", "ports": [{"name": "http", "port": 8080}],
            "endpoints": [{"addresses": [f"2001:db8::{n + 1:x}:{pod + 1:x}"], "nodeName": f"node-{pod}",
                           "conditions": {"ready": pod > 0 or first_is_ready, "serving": True, "terminating": False},
                           "targetRef": {"kind": "Pod", "namespace": "shop", "name": f"app-{n}-{pod}",
                                         "uid": f"{n:08x}-0000-0000-0000-{pod:012x}"}} for pod in range(PODS)]}


def fill(kube: ApiServer, count: int) -> None:
    def add(n: int) -> None:
        kube.call("POST", SERVICES, {"metadata": {"name": f"app-{n}", "annotations": {"peerstream/export-to": "west"}},
                                     "spec": {"clusterIP": "None", "ports": [{"name": "http", "port": 80}]}})
        kube.call("POST", SLICES, slice_of(n))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(count)))


def list_seconds(kube: ApiServer) -> float:
    """In the gateway's pages, and with nothing parsed but where each ends."""
    began = time.monotonic()
    for path in (SERVICES, SLICES):
        query = ""
        while found := re.search(rb'"continue":"([^"]+)"', kube.call("GET", f"{path}?limit=500{query}")[:2000]):
            query = f"&continue={found[1].decode()}"
    return time.monotonic() - began


def metrics(gateway: Gateway) -> dict[str, float]:
    with contextlib.closing(gateway.connect()) as connection:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    return {name.removeprefix("peerstream_"): float(value) for name, _, value in
            (line.rpartition(" ") for line in lines if not line.startswith("#"))}


def sync(gateway: Gateway) -> float:
    """Waits until it has synced, and returns the longest that an answer took meanwhile, in milliseconds."""
    longest = 0.0

    def is_synced() -> bool:
        nonlocal longest
        began = time.monotonic()
        state = gateway.api("GET", "/v1/kubernetes")["State"]
        longest = max(longest, time.monotonic() - began)
        return bool(state == "synced")

    wait_for(is_synced, "the gateway to sync")
    return longest * 1000


def longest_turn(gateway: Gateway) -> float:
    """In milliseconds of processor time, rounded up to a bucket of the gateway's histogram."""
    buckets = {float(name.split('"')[1]): count for name, count in metrics(gateway).items()
               if name.startswith("loop_turn_seconds_bucket")}
    return 1000 * min(min(limit for limit, count in buckets.items() if count == max(buckets.values())), 60)


def first_sync(setting: Setting, kube: ApiServer, flags: list[str], count: int) -> list[Figure]:
    rounds = []
    for _ in range(3):
        listed = list_seconds(kube)
        with setting.gateway("east", *flags) as east:
            began = time.monotonic()
            pause = sync(east)
            rounds.append((time.monotonic() - began, listed, pause, longest_turn(east), east.resident_mib()))
            if len(east.api("GET", "/v1/catalog/node/kubernetes")["Services"]) != count * PODS:
                raise RuntimeError("the first sync missed some endpoints")
    synced, listed, _, _, memory = map(statistics.median, zip(*rounds))
    return [Figure(f"First sync of {count:,} Services with {count * PODS:,} endpoints", synced / listed, "x listing", 2,
                   f"{number(synced)} s against {number(listed)} s; {number(memory)} MiB"),
            Figure("Longest turn of the loop meanwhile, at most", max(each[3] for each in rounds), "ms", 50,
                   f"by the clock, an answer took up to {number(max(each[2] for each in rounds))} ms")]


def until_read(west: Gateway, service: str, change: Callable[[], object]) -> tuple[float, float]:
    """Milliseconds from sending a change to its reply, and to that of a blocking query at the peer."""
    path = f"/v1/health/service/{service}?peer=east"
    with contextlib.closing(west.connect()) as connection, ThreadPoolExecutor(1) as pool:
        connection.request("GET", path)
        connection.request("GET", f"{path}&index={read_reply(connection)[1]}")
        woken = pool.submit(lambda: (read_reply(connection), time.monotonic())[1])
        time.sleep(0.02)
        began = time.monotonic()
        change()
        return (time.monotonic() - began) * 1000, (woken.result() - began) * 1000


def register(gateway: Gateway, service: str, pod: int, status: str = "passing") -> None:
    gateway.api("PUT", "/v1/catalog/register", {
        "Node": "host", "Address": "192.0.2.1", "Check": {"CheckID": f"{pod}", "ServiceID": f"{pod}", "Status": status},
        "Service": {"ID": f"{pod}", "Service": service, "Address": f"192.0.2.{pod + 1}", "Port": 8080}})


def latency(kube: ApiServer, east: Gateway, west: Gateway) -> Figure:
    """A slice has changed once the API server says so. The detail counts from the request instead."""
    ours, theirs = [], []
    for n in range(40):
        ours.append(until_read(west, "own", lambda: register(east, "own", 0, "passing" if n % 2 else "critical"))[1])
        changed = slice_of(0, first_is_ready=n % 2 == 1)
        theirs.append(until_read(west, "app-0-shop", lambda: kube.call("PUT", f"{SLICES}/app-0", changed)))
    own, whole = statistics.median(ours), statistics.median(read for _, read in theirs)
    after = statistics.median(read - stored for stored, read in theirs)
    return Figure("A slice's change to a read at the peer, beyond a write to our API", max(after - own, 0), "ms", 10,
                  f"{number(after)} against {number(own)} ms; {number(whole)} with the API server's own write")


def idle(kube: ApiServer, seconds: int) -> Figure:
    verbs = "GET", "LIST", "POST", "PUT", "PATCH", "DELETE"
    before = kube.requests(*verbs)
    time.sleep(seconds)
    return Figure("Requests other than watches while nothing changes", kube.requests(*verbs) - before, "", 0,
                  f"in {seconds} s")


def restart(kube: ApiServer, east: Gateway, west: Gateway) -> list[Figure]:
    def written() -> int:
        return kube.requests("POST", "PUT", "PATCH", "DELETE")

    def imports_index() -> int:
        with contextlib.closing(west.connect()) as connection:
            connection.request("GET", "/v1/health/state/critical?peer=east")
            return read_reply(connection)[1]

    writes, index = written(), imports_index()
    east.stop()
    sync(east.start())
    wait_for(lambda: east.api("GET", "/v1/peering/west")["State"] == "ACTIVE", "the link")
    time.sleep(2)
    acks = sum(value for name, value in metrics(east).items() if "acks_received_total" in name)
    return [Figure("Writes to Kubernetes after a restart", written() - writes, "", 0),
            Figure("Rise in the index of the peer's imports after a restart", imports_index() - index, "", 0,
                   f"the new stream carried {number(acks)} resources, such as the roots")]


def export_all(gateway: Gateway, service: str, peer: str) -> None:
    for pod in range(PODS):
        register(gateway, service, pod)
    gateway.api("PUT", "/v1/config", {"Kind": "exported-services", "Name": "default",
                                      "Services": [{"Name": service, "Consumers": [{"Peer": peer}]}]})


def measure(setting: Setting) -> list[Figure]:
    count = 200 if setting.quick else 2000
    with api_server(setting.folder()) as kube:
        fill(kube, count)
        flags = ["--kubernetes", str(kube.config), "--kubernetes-namespaces", "shop"]
        figures = first_sync(setting, kube, flags, count)
        with (setting.gateway("east", *flags, "--kubernetes-import-namespace", "imports") as east,
              setting.gateway("west") as west):
            export_all(east, "own", "west")
            export_all(west, "db", "east")
            token = west.api("POST", "/v1/peering/token", {"PeerName": "east"})["PeeringToken"]
            east.api("POST", "/v1/peering/establish", {"PeerName": "west", "PeeringToken": token})
            wait_for(lambda: len(west.api("GET", "/v1/catalog/services?peer=east")) == count + 1, "imports", pause=0.1)
            wait_for(lambda: b"db-west" in kube.call("GET", SLICES.replace("shop", "imports")), "a slice")
            sync(east)
            # Idling outlasts a watch, to see what follows its end.
            return [latency(kube, east, west), *figures, idle(kube, 3 if setting.quick else 35),
                    *restart(kube, east, west)]
