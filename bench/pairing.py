"""One peering between two real gateways, and one gateway alone."""

import contextlib
import json
import os
import select
import socket
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from figures import Figure, number
from load import Setting, generate
from processes import Gateway, free_port, read_reply, wait_for

CONSUL_IMPORT_S = 25
QUIET_S = 0.3
IMPORTED = "/v1/health/service/web?peer=east"


class Meter(threading.Thread):
    """Relays TCP to a gateway, and counts the bytes in both directions, TLS and all."""

    def __init__(self, target: str) -> None:
        super().__init__(daemon=True)
        self.listener = socket.create_server(("127.0.0.1", free_port()))
        self.address = "{}:{}".format(*self.listener.getsockname())
        self.target = ("127.0.0.1", int(target.rpartition(":")[2]))
        self.partners: dict[socket.socket, socket.socket] = {}
        self.bytes = self.connections = 0
        self.start()

    def run(self) -> None:
        with contextlib.suppress(OSError):  # The target is gone.
            while True:
                ready = select.select([self.listener, *self.partners], [], [])[0][0]
                if ready is self.listener:
                    near, far = self.listener.accept()[0], socket.create_connection(self.target)
                    self.partners |= {near: far, far: near}
                    self.connections += 1
                else:
                    self._carry(ready)

    def _carry(self, source: socket.socket) -> None:
        with contextlib.suppress(OSError):
            if data := source.recv(1 << 16):
                self.bytes += len(data)
                self.partners[source].sendall(data)
                return
        for each in (source, self.partners[source]):
            del self.partners[each]
            each.close()

    def cut(self) -> None:
        for each in list(self.partners):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def settled(self) -> int:
        """The count, once nothing has passed for a while."""
        while True:
            before = self.bytes
            time.sleep(QUIET_S)
            if self.bytes == before:
                return before


def instance(place: int, status: str) -> dict[str, Any]:
    name = f"web-{place}"
    return {"Node": f"host-{place % 250}", "Address": f"192.0.2.{1 + place % 250}",
            "Service": {"ID": name, "Service": "web", "Port": 1024 + place},
            "Check": {"CheckID": name, "Name": "alive", "Status": status, "ServiceID": name}}


def pair(east: Gateway, west: Gateway, address: str, instances: int) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda place: east.api("PUT", "/v1/catalog/register", instance(place, "passing")),
                      range(instances)))
    east.api("PUT", "/v1/config", {"Kind": "exported-services", "Name": "default",
                                   "Services": [{"Name": "web", "Consumers": [{"Peer": "west"}]}]})
    token = east.api("POST", "/v1/peering/token", {"PeerName": "west", "ServerExternalAddresses": [address]})
    west.api("POST", "/v1/peering/establish", {"PeerName": "east", **token})
    wait_until_passing(west, instances)


def wait_until_passing(west: Gateway, count: int) -> None:
    wait_for(lambda: len(west.api("GET", IMPORTED + "&passing")) == count, f"{count} passing instances")


def wire_bytes(setting: Setting) -> list[Figure]:
    size, calm = 2000, ("--heartbeat-interval", "10m", "--heartbeat-timeout", "30m")
    with setting.gateway("east", *calm) as east, setting.gateway("west", *calm) as west:
        meter = Meter(east.listen)
        pair(east, west, meter.address, size)
        paired = meter.settled()

        east.api("PUT", "/v1/catalog/register", instance(0, "critical"))
        wait_until_passing(west, size - 1)
        changed, connections = meter.settled(), meter.connections

        meter.cut()
        wait_for(lambda: meter.connections > connections and west.api("GET", "/v1/peering/east")["State"] == "ACTIVE",
                 "the link to return")
        resumed = meter.settled()
        wait_until_passing(west, size - 1)
    return [Figure(f"Bytes for one health change in a {size:,}-instance service", changed - paired, "", 1000,
                   f"pairing and the first copy took {paired:,}"),
            Figure("Bytes for a reconnect with nothing changed", resumed - changed, "", 10_000,
                   "with the handshake of mutual TLS")]


def time_sync(log: int, place: int) -> float:
    """A commit at its cheapest: one page written into a file that is there already, and synced."""
    began = time.perf_counter()
    os.pwrite(log, os.urandom(4096), place * 4096)
    os.fdatasync(log)
    return (time.perf_counter() - began) * 1000


def latency(setting: Setting) -> list[Figure]:
    """A blocking query waits at one site for a write at the other. Syncs are timed between the writes."""
    rounds, crossings, syncs = 50 if setting.quick else 300, [], []
    path: Path = setting.folder() / "syncs"
    path.write_bytes(os.urandom(rounds * 4096))
    with setting.gateway("east") as east, setting.gateway("west") as west, path.open("r+b") as log:
        os.fsync(log.fileno())
        pair(east, west, east.listen, 1)
        writer, reader = east.connect(), west.connect()
        reader.request("GET", IMPORTED)
        index = read_reply(reader)[1]
        for place in range(rounds):
            status = ("critical", "passing")[place % 2]
            body = json.dumps(instance(0, status)).encode()
            reader.request("GET", f"{IMPORTED}&index={index}&wait=10s")
            time.sleep(0.002)
            began = time.perf_counter()
            writer.request("PUT", "/v1/catalog/register", body)
            select.select([reader.sock], [], [])
            crossings.append((time.perf_counter() - began) * 1000)
            entries, index = read_reply(reader)
            if entries[0]["Checks"][0]["Status"] != status:
                raise RuntimeError("the query woke without the change")
            read_reply(writer)
            time.sleep(0.002)
            syncs.append(time_sync(log.fileno(), place))
    sync = statistics.median(syncs)
    return [Figure("A write at one site until it is read at the other (median)", statistics.median(crossings), "ms",
                   2 * sync + 1, f"two disk syncs of {number(sync)} ms, and 1 ms")]


def bulk_import(setting: Setting) -> list[Figure]:
    def once() -> float:
        with setting.gateway("hub") as hub:
            return float(generate(setting, hub, "import", "--peers", 1, "--services", 0)[-1]["Seconds"])

    seconds = statistics.median(once() for _ in range(3))
    return [Figure("Importing 10,000 instances in 200 services, until the last ACK", seconds, "s",
                   CONSUL_IMPORT_S / 50, "on the plain wire; each ACK follows a disk sync")]


def peering(setting: Setting) -> list[Figure]:
    return bulk_import(setting) + wire_bytes(setting) + latency(setting)


def idle(setting: Setting) -> list[Figure]:
    def start(gateway: Gateway) -> tuple[float, float]:
        began = time.perf_counter()
        with gateway:
            ready_ms = (time.perf_counter() - began) * 1000
            time.sleep(0.2)
            return ready_ms, gateway.resident_mib()

    gateways = [setting.gateway("lone") for _ in range(5)]
    first, again = ([start(gateway) for gateway in gateways] for _ in range(2))
    return [Figure("Memory of an idle gateway", max(mib for _, mib in first + again), "MiB", 15,
                   "resident, with shared libraries"),
            Figure("First start until it is ready (median)", statistics.median(ms for ms, _ in first), "ms", 100,
                   f"a later start takes {number(statistics.median(ms for ms, _ in again))} ms")]
