"""One hub and many peers: the gateway, the floor and grpc-go under the same load."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from figures import Figure, number, table
from load import AWAITS_RESTART, SERVER_NAME, SPREADS_CHANGES, Result, Setting, generate, make_pki
from processes import Server

OURS, FLOOR, GRPC_GO = "peerstream", "floor", "grpc-go"
CERTIFICATES = {False: "server TLS", True: "mutual TLS"}
TARGETS_FROM = 1000  # Peers. Below that, one disk sync and the process's own memory outweigh them.
FLAT = 1.5  # Ten times the load may cost this much more apiece, for the caches that it outgrows.


@dataclass(frozen=True)
class Load:
    peers: int
    mutual: bool
    quick: bool

    @property
    def rounds(self) -> int:
        return 10 if self.quick else max(20, min(100, 60_000 // self.peers))

    @property
    def interval_ms(self) -> int:
        """Some 10,000 heartbeats a second, where there are peers enough."""
        return max(100, self.peers // 10)

    @property
    def duration_ms(self) -> int:
        return max(1000 if self.quick else 2000, 3 * self.interval_ms)

    @property
    def flags(self) -> list[object]:
        return ["--peers", self.peers, "--rounds", self.rounds, f"--client-certs={str(self.mutual).lower()}",
                "--heartbeat-interval", f"{self.interval_ms}ms", "--duration", f"{self.duration_ms}ms"]

    def __str__(self) -> str:
        return f"{self.peers:,} peers, {CERTIFICATES[self.mutual]}"


@dataclass(frozen=True)
class Cost:
    memory_kib: float
    update_us: float
    heartbeat_us: float
    spread_ms: float
    connect_s: float
    restart_s: float
    update_bytes: int

    @staticmethod
    def of(results: list[Result]) -> "Cost":
        by_name = {result["Scenario"]: result for result in results}
        connect, update = by_name["connect"], by_name["update"]
        return Cost(memory_kib=max(connect["HubKiBPerPeer"], update.get("HubKiBPerPeer", 0)),
                    update_us=update["HubCPUMicrosEach"], heartbeat_us=by_name["heartbeat"]["HubCPUMicrosEach"],
                    spread_ms=update["SpreadMillis"]["P50"], connect_s=connect["Seconds"],
                    restart_s=by_name.get("restart", {}).get("Seconds", 0), update_bytes=update.get("BytesEach", 0))


Sweep = dict[Load, dict[str, Cost]]


def measure_ours(setting: Setting, load: Load) -> Cost:
    """The restart ends the short heartbeat interval, which would weigh on the updates."""
    def restart() -> None:
        hub.stop()
        hub.command.remove(pace)
        hub.start()

    pace = f"--heartbeat-interval={load.interval_ms}ms"
    with setting.gateway("hub", pace) as hub:
        return Cost.of(generate(setting, hub, "heartbeat", "restart", "update", *load.flags,
                                cues={AWAITS_RESTART: restart}))


def measure_grpc_go(setting: Setting, load: Load, pki: Path) -> Cost:
    command: list[str | Path] = [setting.build / "bench/grpc_hub", "--pki", pki, "--server-name", SERVER_NAME,
                                 "--heartbeat-interval", f"{load.interval_ms}ms"]
    with Server(command, setting.folder()) as hub:
        return Cost.of(generate(setting, hub, "heartbeat", "update", *load.flags,
                                cues={SPREADS_CHANGES: lambda: os.kill(hub.pid, signal.SIGUSR1)}))


def measure_floor(setting: Setting, load: Load, pki: Path, update_bytes: int) -> Cost:
    words = [setting.build / "bench/floor", pki, "mutual" if load.mutual else "server", load.peers, update_bytes,
             load.rounds, load.interval_ms, load.duration_ms]
    return Cost.of(json.loads(subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE).stdout))


def sweep(setting: Setting) -> Sweep:
    pki, costs = make_pki(setting.folder()), {}
    for load in (Load(peers, mutual, setting.quick) for peers in setting.peers for mutual in CERTIFICATES):
        print(f"  {load}", file=sys.stderr)
        ours = measure_ours(setting, load)
        costs[load] = {OURS: ours, FLOOR: measure_floor(setting, load, pki, ours.update_bytes),
                       GRPC_GO: measure_grpc_go(setting, load, pki)}
    return costs


def cost_table(costs: Sweep) -> str:
    rows = [["Load", "Hub", "KiB per peer", "µs per update", "µs per heartbeat", "ms to every peer"]]
    for load, hubs in costs.items():
        for name, cost in hubs.items():
            values = cost.memory_kib, cost.update_us, cost.heartbeat_us, cost.spread_ms
            rows.append([str(load) if name == OURS else "", name, *map(number, values)])
    return table(rows)


def against_targets(load: Load, hubs: dict[str, Cost]) -> list[Figure]:
    ours, floor, rival = hubs[OURS], hubs[FLOOR], hubs[GRPC_GO]
    return [
        Figure("Memory per peer", ours.memory_kib, "KiB", 56 if load.mutual else 32),
        Figure("CPU per update delivered and ACKed", ours.update_us / floor.update_us, "× floor", 1.5),
        Figure("CPU per heartbeat sent and received", ours.heartbeat_us / floor.heartbeat_us, "× floor", 1.5),
        Figure("One change reaches every peer", ours.spread_ms / floor.spread_ms, "× floor", 2.5),
        Figure("All current after a restart", ours.restart_s / floor.connect_s, "× floor", 3,
               f"{number(ours.restart_s)} s"),
        Figure("Memory per peer", ours.memory_kib / rival.memory_kib, "× grpc-go", 1),
        Figure("CPU per update", ours.update_us / rival.update_us, "× grpc-go", 1),
        Figure("CPU per heartbeat", ours.heartbeat_us / rival.heartbeat_us, "× grpc-go", 1),
    ]


def judged(costs: Sweep) -> dict[Load, list[Figure]]:
    loads = [load for load in costs if load.peers >= TARGETS_FROM] or list(costs)
    return {load: against_targets(load, costs[load]) for load in loads}


def target_table(columns: dict[Load, list[Figure]]) -> str:
    def cell(figure: Figure) -> str:
        return " ".join(filter(None, [number(figure.value), figure.note and f"({figure.note})",
                                      "**missed**" if figure.missed else ""]))

    rows = [["Figure", "Target (at most)", *map(str, columns)]]
    for row in zip(*columns.values()):
        limits = " or ".join(dict.fromkeys(number(figure.limit or 0) for figure in row))
        rows.append([row[0].name, f"{limits} {row[0].unit}", *map(cell, row)])
    return table(rows)


def flatness(costs: Sweep) -> list[Figure]:
    """The two largest fleets, at the worse of the two kinds of TLS."""
    sizes = sorted({load.peers for load in costs})[-2:]
    if len(sizes) < 2:
        return []
    small, large = ([hubs[OURS] for load, hubs in costs.items() if load.peers == size] for size in sizes)
    return [Figure(f"{name}, {sizes[1]:,} peers against {sizes[0]:,}",
                   max(getattr(b, field) / getattr(a, field) for a, b in zip(small, large)), "×", FLAT)
            for name, field in [("Memory per peer", "memory_kib"), ("CPU per update", "update_us"),
                                ("CPU per heartbeat", "heartbeat_us")]]
