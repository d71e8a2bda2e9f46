"""Service traffic through two gateways, beside a pair of HAProxies and OpenSSH. It also runs alone."""

import argparse
import contextlib
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import contenders
import network
import traffic
from contenders import Tunnel
from figures import Figure, number, table
from load import Setting
from traffic import MIB

OURS = "peerstream"
ESTABLISHED = "01"

Results = dict[str, float]  # By contender.


def cpu_per_gib(tunnel: Tunnel, scale: float) -> float:
    with traffic.connect(tunnel.ports.source) as client:
        traffic.download(client, 16 * MIB)
        before = tunnel.cpu_seconds()
        size = traffic.download(client, 512 * MIB * scale)
        return (tunnel.cpu_seconds() - before) * 1024 * MIB / size


def throughput(tunnel: Tunnel, scale: float) -> float:
    with traffic.connect(tunnel.ports.source) as client:
        traffic.download(client, 16 * MIB)
        began = time.monotonic()
        return traffic.download(client, 512 * MIB * scale) / MIB / (time.monotonic() - began)


def round_trip(tunnel: Tunnel, scale: float) -> float:
    return traffic.median_echo(tunnel.ports.echo, int(2000 * scale)) * 1e6


def cpu_per_connection(tunnel: Tunnel, scale: float) -> float:
    count, before = int(400 * scale), tunnel.cpu_seconds()
    for _ in range(count):
        traffic.echo_once(tunnel.ports.echo)
    return (tunnel.cpu_seconds() - before) / count * 1e6


def idle_memory(tunnel: Tunnel, scale: float) -> float:
    count = int(1000 * scale)
    with traffic.flows(tunnel.ports.echo, 50):
        before = tunnel.resident_bytes()
        with traffic.flows(tunnel.ports.echo, count):
            return (tunnel.resident_bytes() - before) / count / 1024


def stalled_memory(tunnel: Tunnel, scale: float) -> float:
    """The processes' own, and what waits in their sockets."""
    count, before, readings = int(40 * scale), tunnel.resident_bytes(), [-1]
    with traffic.flows(tunnel.ports.source, count):
        while len(readings) < 40 and (len(readings) < 3 or readings[-1] > readings[-3]):
            time.sleep(0.25)
            readings.append(tunnel.resident_bytes() - before + tunnel.queued_bytes())
    return readings[-1] / count / MIB


def settled_throughput(tunnel: Tunnel, scale: float) -> float:
    with traffic.connect(tunnel.ports.source) as client:
        traffic.download(client, seconds=3)
        began = time.monotonic()
        return traffic.download(client, seconds=6 * scale) / MIB / (time.monotonic() - began)


def echo_beside_downloads(tunnel: Tunnel, scale: float) -> float:
    seconds, times = 2 + 4 * scale, []
    with traffic.flows(tunnel.ports.source, 4) as clients, traffic.connect(tunnel.ports.echo) as talker, \
            ThreadPoolExecutor(len(clients)) as pool:
        deadline = time.monotonic() + seconds
        downloads = [pool.submit(traffic.download, client, seconds=seconds) for client in clients]
        time.sleep(2)
        while not times or time.monotonic() < deadline:
            times.append(traffic.echo(talker))
            time.sleep(0.02)
        for each in downloads:
            each.result()
    return statistics.median(times) * 1000


@dataclass(frozen=True)
class Target:
    """Ours is to be at most, or at least, `amount`: a multiple of a rival's figure if one is named."""
    amount: float
    rival: str = ""
    is_least: bool = False

    def figure(self, name: str, results: Results) -> Figure:
        ours, bound = results[OURS], self.amount * (results[self.rival] if self.rival else 1)
        return Figure(name, bound / ours if self.is_least else ours / bound, "x its bound", 1)

    def text(self, unit: str) -> str:
        bound = f"{self.amount:g} {unit}"
        if self.rival:
            bound = self.rival if self.amount == 1 else f"{self.amount:g} x {self.rival}"
        return f"{'≥' if self.is_least else '≤'} {bound}"


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    measure: Callable[[Tunnel, float], float]
    rounds: int
    targets: list[Target]
    link: Callable[[Path], contextlib.AbstractContextManager[network.Link]] | None = None


ROWS = {
    "cpu": Row("CPU per GiB", "s", cpu_per_gib, 3, [Target(1, "HAProxy")]),
    "speed": Row("One flow on loopback", "MiB/s", throughput, 1, []),
    "echo": Row("Round trip of 64 bytes", "µs", round_trip, 9, [Target(1.1, "HAProxy")]),
    "short": Row("CPU per short connection", "µs", cpu_per_connection, 3, [Target(1, "OpenSSH")]),
    "idle": Row("Memory per idle flow", "KiB", idle_memory, 1, [Target(4)]),
    "stalled": Row("Memory per stalled flow, with its sockets", "MiB", stalled_memory, 1, [Target(1)]),
    "long": Row("One flow at a 100 ms round trip", "MiB/s", settled_throughput, 1,
                [Target(1, "OpenSSH", is_least=True), Target(0.75, "HAProxy", is_least=True)],
                lambda folder: network.long_link(folder, round_trip_ms=100)),
    "slow": Row("An echo beside four downloads at 20 Mbit/s", "ms", echo_beside_downloads, 1, [Target(100)],
                lambda folder: network.slow_link(folder, megabits=20, queue_ms=50)),
}


def run_row(setting: Setting, row: Row, names: list[str]) -> Results:
    """With fresh processes, which take turns, so that a busy moment costs all alike."""
    scale, rounds = (0.5, min(row.rounds, 3)) if setting.quick else (1, row.rounds)
    with row.link(setting.folder()) if row.link else contextlib.nullcontext(network.LOOPBACK) as link, \
            contenders.started(setting, link, names) as tunnels:
        samples = [{name: row.measure(tunnel, scale) for name, tunnel in tunnels.items()} for _ in range(rounds)]
    return {name: statistics.median(sample[name] for sample in samples) for name in names}


def connections_without_traffic(setting: Setting) -> int:
    """Those of an exporter whose peer has listeners for its services, besides the catalog's stream."""
    with contextlib.ExitStack() as stack:
        targets = stack.enter_context(contenders.services(setting, network.LOOPBACK))
        both = contenders.start_peerstream(setting, network.LOOPBACK, targets, stack)
        time.sleep(1)
        return sum(row[3] == ESTABLISHED for row in Tunnel(both.ports, both.roots[1:]).sockets()) - 1


def judge(row: Row, results: Results) -> tuple[list[str], list[Figure]]:
    targets = [each for each in row.targets if OURS in results and each.rival in ("", *results)]
    figures = [target.figure(row.name, results) for target in targets]
    verdicts = [f"{target.text(row.unit)}: {'**missed**' if figure.missed else 'met'}"
                for target, figure in zip(targets, figures)]
    return [row.name, *(f"{number(value)} {row.unit}" for value in results.values()), "; ".join(verdicts)], figures


def measure(setting: Setting, rows: list[str] | None = None,
            names: list[str] | None = None) -> tuple[str, list[Figure]]:
    """A table, and a figure for each target in it."""
    names = names or list(contenders.STARTERS)
    lines, figures = [["Both ends together", *names, "Target"]], []
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for row in map(ROWS.__getitem__, rows or ROWS):
        if row.link and not network.can_shape():
            lines.append([row.name, *("" for _ in names), "not measured: network namespaces need root"])
            continue
        cells, judged = judge(row, run_row(setting, row, names))
        print(" | ".join(cells), file=sys.stderr)
        lines.append(cells)
        figures += judged
    if not rows and OURS in names:
        quiet = Figure("Data connections of a peer without traffic", connections_without_traffic(setting), "", 0)
        lines.append([quiet.name, *(number(quiet.value) if name == OURS else "" for name in names), quiet.cells()[2]])
        figures.append(quiet)
    return table(lines), figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (all)")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder that holds peerstream")
    parser.add_argument("--only", action="append", choices=contenders.STARTERS, help="leave out the others")
    parser.add_argument("--quick", action="store_true", help="half the size, and fewer rounds")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"no row is called {unknown.pop()}; there are {', '.join(ROWS)}")
    build = arguments.build.resolve()
    with tempfile.TemporaryDirectory(dir=build) as scratch:
        print(measure(Setting(build, Path(scratch), [], arguments.quick), arguments.rows, arguments.only)[0])


if __name__ == "__main__":
    main()
