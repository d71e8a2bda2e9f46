"""Ordinary work that grows with the data. pauses.py measures it, and a test puts a cluster under it.

Each load sets a hub up, and does what counts within `with stage.step(NAME)`. A refusal or a wrong count raises.
"""

import contextlib
import http.client
import json
import os
import re
import selectors
import socket
import struct
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from processes import wait_for

PATIENCE = 300
WRITERS = 128  # Writes to different nodes share a commit.
PER_NODE, PER_SERVICE = 10, 50


@dataclass
class Stage:
    binary: Path
    folder: Path
    http: str
    dns: str
    control: str
    step: Callable[[str], contextlib.AbstractContextManager[object]]
    start_edge: Callable[[str], str]  # Takes a datacenter, and returns the address of its API.
    ending: contextlib.ExitStack
    command_peak_mib: dict[str, float] = field(default_factory=dict)

    def command(self, *words: object) -> str:
        """Returns its output, and notes its peak memory under its first two words."""
        addresses = {"PEERSTREAM_HTTP_ADDR": self.http, "PEERSTREAM_CONTROL_ADDR": self.control}
        output, peak_kib = self.folder / "output", 0
        with output.open("wb") as file, subprocess.Popen([self.binary, *map(str, words)], stdout=file, stderr=file,
                                                         env=os.environ | addresses) as process:
            # Not its rusage, whose peak starts at that of this process.
            while process.returncode is None:
                peak_kib = max(peak_kib, memory_kib(process.pid, "VmHWM"))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.01)
        if process.returncode != 0:
            raise RuntimeError(f"{words[0]}: {output.read_text()[-2000:]}")
        self.command_peak_mib[" ".join(map(str, words[:2]))] = peak_kib / 1024
        return output.read_text()


def memory_kib(pid: int, name: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith(f"{name}:")), 0)


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise RuntimeError(f"{what}: expected {wanted}, and got {got}")


def fetch(address: str, path: str, method: str = "GET", body: Any = None) -> bytes:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
        connection.request(method, path, None if body is None else json.dumps(body).encode())
        reply = connection.getresponse()
        data = reply.read()
    if reply.status != 200:
        raise RuntimeError(f"{path} answered {reply.status}: {data!r}")
    return data


def metrics(address: str) -> dict[str, float]:
    lines = fetch(address, "/metrics").decode().splitlines()
    samples = (line.removeprefix("peerstream_").rpartition(" ") for line in lines if line.startswith("peerstream_"))
    return {name: float(value) for name, _, value in samples}


def connect(address: str, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
    host, _, port = address.rpartition(":")
    connection = socket.socket(type=kind)
    connection.settimeout(PATIENCE)
    connection.connect((host, int(port)))
    return connection


def registration(n: int, per_service: int, status: str = "passing") -> dict[str, Any]:
    return {"Node": f"host-{n // PER_NODE}", "Address": f"192.0.2.{1 + n // PER_NODE % 250}",
            "Service": {"Service": f"s{n // per_service}", "ID": f"i{n}", "Port": 1 + n % 60_000,
                        "Tags": ["v1", "prod"], "Meta": {"team": f"t{n % 50}"}},
            "Check": {"CheckID": f"c{n}", "Name": "up", "ServiceID": f"i{n}", "Status": status}}


def fill(address: str, count: int, per_service: int) -> None:
    """Pipelined, a node at a time, since http.client would take longer than the gateway."""
    def write(share: int) -> None:
        with connect(address) as connection:
            for first in range(share * PER_NODE, count, WRITERS * PER_NODE):
                bodies = [json.dumps(registration(n, per_service)) for n in range(first, min(first + PER_NODE, count))]
                connection.sendall("".join(f"PUT /v1/catalog/register HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
                                           f"{body}" for body in bodies).encode())
                replies = b""
                while replies.count(b"\r\n\r\ntrue") < len(bodies):
                    replies += (data := connection.recv(1 << 16))
                    if not data or b"HTTP/1.1 4" in replies or b"HTTP/1.1 5" in replies:
                        raise RuntimeError(f"a registration failed: {replies[-500:]!r}")

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(write, range(WRITERS)))


class Poller:
    """A long-poller that looks only at a reply's head, and for its end."""

    def __init__(self, address: str, path: str) -> None:
        self.socket, self.path, self.index = connect(address), path, 0
        self.ask()

    def ask(self) -> None:
        self.head, self.tail, self.received = b"", b"", 0
        self.socket.sendall(f"GET {self.path}?index={self.index} HTTP/1.1\r\n\r\n".encode())

    def has_all(self) -> bool:
        length = re.search(rb"Content-Length: (\d+)", self.head)
        return self.received == len(self.head) + 4 + int(length[1]) if length else self.tail == b"\r\n0\r\n\r\n"

    def read(self, room: memoryview) -> None:
        length = self.socket.recv_into(room)
        if not self.head or length == 0:
            self.head = bytes(room[:min(length, 500)]).partition(b"\r\n\r\n")[0]
            expect("a long-poller's reply", self.head[:12], b"HTTP/1.1 200")
        self.tail, self.received = (self.tail + room[max(length - 7, 0):length])[-7:], self.received + length
        if self.has_all():
            self.index = int(self.head.partition(b"X-Consul-Index:")[2].split()[0])
            self.ask()


def watchers(stage: Stage, clients: int, instances: int = 1000) -> None:
    fill(stage.http, instances, instances)
    selector, room = stage.ending.enter_context(selectors.DefaultSelector()), memoryview(bytearray(1 << 20))
    pollers = [Poller(stage.http, "/v1/health/service/s0") for _ in range(clients)]
    for poller in pollers:
        selector.register(stage.ending.enter_context(poller.socket), selectors.EVENT_READ, poller)

    def serve_all_beyond(index: int) -> int:
        def read_some() -> bool:
            for key, _ in selector.select(1):
                key.data.read(room)
            return all(poller.index > index for poller in pollers)

        wait_for(read_some, "every long-poller's answer", PATIENCE, pause=0)
        return max(poller.index for poller in pollers)

    index = serve_all_beyond(0)
    with stage.step("ten changes"):
        for n in range(10):
            fetch(stage.http, "/v1/catalog/register", "PUT", registration(0, instances, ("critical", "passing")[n % 2]))
            index = serve_all_beyond(index)


def listings(stage: Stage, instances: int) -> None:
    empty, full = stage.folder / "empty.snap", stage.folder / "full.snap"
    stage.command("snapshot", "save", empty)
    fill(stage.http, instances, PER_SERVICE)
    for name, path, mark, count in [
        ("a filter of services", "/v1/catalog/services?filter=ServiceMeta.team==t1", b"prod", instances // PER_SERVICE),
        ("a pattern over instances", "/v1/health/services?filter=Service.ID+matches+%22%5Ei1$%22", b"CheckID", 1),
        ("all checks", "/v1/health/state/any", b"CheckID", instances),
    ]:
        with stage.step(name):
            expect(path, fetch(stage.http, path).count(mark), count)
    with stage.step("services list beside four stalled readers"), contextlib.ExitStack() as stack:
        for n in range(4):
            stalled = stack.enter_context(connect(stage.http))
            stalled.sendall(f"GET /v1/health/services?filter=Service.ID!=x{n} HTTP/1.1\r\n\r\n".encode())
            expect("a reader that stalls", stalled.recv(12), b"HTTP/1.1 200")
        expect("services list", stage.command("services", "list").count("passing"), instances)
    with stage.step("a snapshot"):
        stage.command("snapshot", "save", full)
    for snapshot, count in [(empty, 0), (full, instances)]:
        with stage.step("a restore"):
            stage.command("snapshot", "restore", "--yes", snapshot)
        expect("instances after a restore", metrics(stage.http)["local_instances"], count)


def dns(stage: Stage, instances: int) -> None:
    fill(stage.http, instances, instances)
    with connect(stage.dns, socket.SOCK_DGRAM) as server:
        for name, kind, has_answers in [("A", 1, True), ("AAAA", 28, False), ("SRV", 33, True), ("TXT", 16, False)]:
            with stage.step(f"{name} questions"):
                for _ in range(200):
                    server.send(struct.pack("!6H", 1, 0, 1, 0, 0, 0) + b"\2s0\7service\6consul\0" +
                                struct.pack("!2H", kind, 1))
                    expect(f"answers to {name}", server.recv(4096)[6:8] != b"\0\0", has_answers)


@contextlib.contextmanager
def connected_peers(stage: Stage, peers: int, services: int) -> Iterator[None]:
    """They are left behind at the end, since to delete them takes long."""
    def have_all() -> bool:
        expect("the generator's exit status", generator.poll(), None)
        now = metrics(stage.http)
        return now["acks_received_total"] >= peers * services and now["pending_resources"] == 0 and \
            now['peerings{state="ACTIVE"}'] >= peers

    words = ["bench", "heartbeat", "--duration", "10m", "--peers", peers, "--services", services, "--instances", 1,
             "--http-addr", stage.http, "--timeout", "5m"]
    with subprocess.Popen([stage.binary, *map(str, words)], stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as generator:
        try:
            wait_for(have_all, "the peers to have every service", PATIENCE, pause=0.5)
            yield
        finally:
            generator.kill()


def exports(stage: Stage, peers: int, services: int = 2000) -> None:
    with connected_peers(stage, peers, services):
        fetch(stage.http, "/v1/catalog/register", "PUT", registration(0, 1))
        with stage.step("an edit of the exports"):
            stage.command("services", "export", "--name", "db", "--consumer-peers", "*")
        for path in ("/v1/peerings?brief", "/v1/peerings", "/v1/exported-services"):
            with stage.step(path):
                fetch(stage.http, path)


def peer_list(stage: Stage, peers: int) -> None:
    with connected_peers(stage, peers, 1):
        with stage.step("peering list"):
            expect("peering list", stage.command("peering", "list").count("ACTIVE") >= peers, True)
        with stage.step("a scrape"):
            fetch(stage.http, "/metrics")


def relay(stage: Stage, edges: int) -> None:
    def export(address: str, *services: dict[str, Any]) -> None:
        fetch(address, "/v1/config", "PUT", {"Kind": "exported-services", "Name": "default", "Services": services})

    def start(name: str) -> str:
        edge = stage.start_edge(name)
        for n in range(5):
            fetch(edge, "/v1/catalog/register", "PUT",
                  {"Node": "host", "Address": "192.0.2.1", "Service": {"Service": f"{name}-s{n}"}})
        export(edge, {"Name": "*", "Consumers": [{"Peer": "hub"}]})
        token = json.loads(fetch(stage.http, "/v1/peering/token", "POST", {"PeerName": name}))["PeeringToken"]
        fetch(edge, "/v1/peering/establish", "POST", {"PeerName": "hub", "PeeringToken": token})
        return edge

    def await_services_of(others: int) -> None:
        for edge in addresses[1:]:
            wait_for(lambda: len(json.loads(fetch(edge, "/v1/catalog/services?peer=hub"))) == 5 * others,
                     "the relayed services", PATIENCE, pause=0.1)

    names = [f"edge-{n}" for n in range(edges)]
    addresses = [start(name) for name in names]
    export(stage.http, *({"Name": "*", "FromPeer": name, "Consumers": [{"Peer": "edge-*"}]} for name in names))
    await_services_of(edges - 1)
    with stage.step("deleting an edge"):
        fetch(stage.http, "/v1/peering/edge-0", "DELETE")
        await_services_of(edges - 2)
    with stage.step("/v1/exported-services"):
        fetch(stage.http, "/v1/exported-services")


def bulk_import(stage: Stage, instances: int) -> None:
    """The generator deletes its peering at the end."""
    with stage.step("an import, and deleting its peering"):
        stage.command("bench", "import", "--peers", 1, "--services", 0, "--import-services", instances // PER_SERVICE,
                      "--import-instances", PER_SERVICE, "--timeout", "5m")
        wait_for(lambda: metrics(stage.http)["imported_instances"] == 0, "the imports to go", PATIENCE, pause=0.1)


def apply(stage: Stage, services: int) -> None:
    file = stage.folder / "services.hcl"
    file.write_text("".join(f'service {{\n  name = "s{n}"\n  port = 80\n}}\n' for n in range(services)))
    with stage.step("apply"):
        stage.command("apply", file)
    expect("instances after apply", metrics(stage.http)["local_instances"], services)
