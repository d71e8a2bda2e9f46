"""Failover: from a fault at a cluster's leader until a new write can be read at a peer."""

import contextlib
import itertools
import select
import signal
import socket
import socketserver
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from figures import Figure
from load import Setting
from processes import Gateway, free_port, wait_for

HEARTBEATS = ("--heartbeat-interval", "500ms", "--heartbeat-timeout", "2s")


class Uplink(socketserver.ThreadingTCPServer):
    """One member's way to etcd. It carries nothing while `flowing` is clear."""
    daemon_threads = True

    def __init__(self, etcd_port: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.etcd_port, self.flowing = etcd_port, threading.Event()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, request: socket.socket, client_address: object) -> None:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.etcd_port)) as etcd:
            other = {request: etcd, etcd: request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for end in select.select(list(other), [], [])[0]:
                    self.flowing.wait()
                    if not (data := end.recv(1 << 16)):
                        return
                    other[end].sendall(data)


@dataclass(frozen=True)
class Fault:
    name: str
    limit: float
    repeats: int
    strike: Callable[[Gateway], object]
    mend: Callable[[Gateway], object]


@contextlib.contextmanager
def etcd_server(folder: Path) -> Iterator[int]:
    """Yields its port."""
    port = free_port()
    url, peer_url = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
    with subprocess.Popen(["etcd", "--data-dir", folder, "--listen-client-urls", url, "--advertise-client-urls", url,
                           "--listen-peer-urls", peer_url, "--initial-advertise-peer-urls", peer_url,
                           "--initial-cluster", f"default={peer_url}"], stderr=subprocess.DEVNULL) as process:
        try:
            yield port
        finally:
            process.kill()


class Site:
    """A cluster of three, "east", that exports one service to the lone gateway "west"."""

    def __init__(self, binary: Path, folder: Path, stack: contextlib.ExitStack) -> None:
        etcd_port = stack.enter_context(etcd_server(folder / "etcd"))
        self.uplinks: dict[Gateway, Uplink] = {}
        self.members: list[Gateway] = []
        self.numbers = itertools.count()
        for node in ("east-1", "east-2", "east-3"):
            uplink = stack.enter_context(Uplink(etcd_port))
            stack.callback(uplink.shutdown)
            join = ["--join", self.join_token()] if self.members else []
            self.members.append(stack.enter_context(Gateway(
                binary, folder / node, "--datacenter", "east", "--node", node, "--etcd", uplink.url, *join,
                *HEARTBEATS)))
            self.uplinks[self.members[-1]] = uplink
        self.west = stack.enter_context(Gateway(binary, folder / "west", "--datacenter", "west", *HEARTBEATS))
        self.members[0].api("PUT", "/v1/config", {"Kind": "exported-services", "Name": "default",
                                                  "Services": [{"Name": "web", "Consumers": [{"Peer": "west"}]}]})

    def join_token(self) -> str:
        return str(self.members[0].api("POST", "/v1/cluster/join-token")["JoinToken"])

    def pair(self, cluster_dials: bool) -> None:
        ends = [(self.members[0], "west"), (self.west, "east")]
        (acceptor, dialer_name), (dialer, acceptor_name) = reversed(ends) if cluster_dials else ends
        token = acceptor.api("POST", "/v1/peering/token", {"PeerName": dialer_name})["PeeringToken"]
        dialer.api("POST", "/v1/peering/establish", {"PeerName": acceptor_name, "PeeringToken": token})

    def faults(self) -> list[Fault]:
        def send(number: signal.Signals) -> Callable[[Gateway], object]:
            return lambda member: member.process and member.process.send_signal(number)

        def restart(member: Gateway) -> None:
            member.stop()
            member.start()

        return [
            Fault("step-down", 0.5, 5, lambda member: member.api("POST", "/v1/cluster/step-down"), lambda _: None),
            Fault("SIGTERM", 0.5, 5, send(signal.SIGTERM), restart),
            Fault("kill -9", 1, 5, send(signal.SIGKILL), restart),
            Fault("a freeze", 5, 1, send(signal.SIGSTOP), send(signal.SIGCONT)),
            Fault("a cut from etcd", 5, 1, lambda member: self.uplinks[member].flowing.clear(),
                  lambda member: self.uplinks[member].flowing.set()),
        ]

    def settled_leader(self) -> Gateway | None:
        views = [member.api("GET", "/v1/cluster/members") for member in self.members]
        if any(view != views[0] for view in views) or not all(each["Alive"] for each in views[0]):
            return None
        leaders = {each["Address"] for each in views[0] if each["Leader"]}
        return next((member for member in self.members if member.listen in leaders), None)

    def write(self, member: Gateway) -> str:
        """Registers a new instance, as a client that tries again after a 503 would."""
        name = f"web-{next(self.numbers)}"
        body = {"Node": "host-1", "Address": "192.0.2.1", "Service": {"ID": name, "Service": "web"}}

        def is_accepted() -> bool:
            with contextlib.suppress(RuntimeError):
                return bool(member.api("PUT", "/v1/catalog/register", body))
            return False

        wait_for(is_accepted, "a write to be accepted")
        return name

    def await_at_peer(self, name: str) -> None:
        wait_for(lambda: any(entry["Service"]["ID"] == name
                             for entry in self.west.api("GET", "/v1/health/service/web?peer=east")),
                 f"{name} to reach the peer")

    def time_failover(self, fault: Fault) -> float:
        old = wait_for(self.settled_leader, "the members to agree")
        others = [member for member in self.members if member is not old]
        for member in others:
            self.await_at_peer(self.write(member))

        began = time.monotonic()
        fault.strike(old)
        # A write that the old leader still took would measure nothing.
        wait_for(lambda: others[0].api("GET", "/v1/status/leader") not in ("", old.listen), "a new leader")
        self.await_at_peer(self.write(others[0]))
        took = time.monotonic() - began
        fault.mend(old)
        return took


def measure(setting: Setting) -> list[Figure]:
    figures = []
    for cluster_dials in [False] if setting.quick else [False, True]:
        with contextlib.ExitStack() as stack:
            site = Site(setting.binary, setting.folder(), stack)
            site.pair(cluster_dials)
            for fault in site.faults():
                times = [site.time_failover(fault) for _ in range(1 if setting.quick else fault.repeats)]
                note = f"the worst of {len(times)}; median {statistics.median(times):.2f} s" if len(times) > 1 else ""
                role = "a dialer" if cluster_dials else "an acceptor"
                figures.append(Figure(f"failover of {role} after {fault.name}", max(times), "s", fault.limit, note))
    return figures
