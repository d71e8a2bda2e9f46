"""How long ordinary work holds the loop, and whether it costs more for each unit at ten times its usual size."""

import contextlib
import re
import resource
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import heavy_work
from figures import Figure, number
from heavy_work import Stage, memory_kib, metrics
from load import Setting
from processes import Gateway, free_port

LONGEST_TURN_MS = 50
GROWTH = 1.5  # For each unit. Sorting and caches make a little more than 1 honest.
# Below these, a cost at the usual size is the process's own, and says nothing of the job.
LEAST_CPU_SECONDS, LEAST_MIB = 0.01, 1.0


@dataclass(frozen=True)
class Load:
    run: Callable[[Stage, int], None]
    usual: int
    name: str  # Of its size.
    power: int = 1  # The job grows with this power of the size.


LOADS = [
    Load(heavy_work.watchers, 100, "{:,} long-pollers of 1,000 instances"),
    Load(heavy_work.listings, 10_000, "Reads, snapshot and restore of {:,} instances"),
    Load(heavy_work.dns, 10_000, "DNS for a service of {:,} instances"),
    Load(heavy_work.exports, 100, "2,000 exports to {:,} peers"),
    Load(heavy_work.peer_list, 1000, "Listing {:,} peers"),
    Load(heavy_work.relay, 10, "{:,} edges relayed to all", power=2),
    Load(heavy_work.bulk_import, 10_000, "Importing and dropping {:,} instances"),
    Load(heavy_work.apply, 2000, "Applying {:,} services"),
]


@dataclass
class Cost:
    turns_ms: dict[str, float] = field(default_factory=dict)  # The longest, by step.
    cpu_seconds: float = 0
    memory_mib: float = 0  # At its peak, above that of the empty gateway.
    extras: list[Figure] = field(default_factory=list)


def cpu_seconds(gateway: Gateway) -> float:
    """Of the loop's thread."""
    return int(Path(f"/proc/{gateway.pid}/schedstat").read_text().split()[0]) / 1e9


def await_calm(gateway: Gateway) -> None:
    """What a step has set off counts as part of it. A hub's heartbeats never quite let it rest."""
    for _ in range(100):
        before = cpu_seconds(gateway)
        time.sleep(0.2)
        if cpu_seconds(gateway) - before < 0.02:
            return


def longest_turn_ms(before: dict[str, float], after: dict[str, float], log: str) -> float:
    """The limit of the histogram's first bucket that holds every turn; for a long one, what its warning says."""
    def turns(series: str) -> float:
        return after[series] - before[series]

    limit = min(float(match[1]) * 1000 for series in after
                if (match := re.fullmatch(r'loop_turn_seconds_bucket\{le="(.*)"}', series))
                and turns(series) == turns("loop_turn_seconds_count"))
    lower = max((each for each in (50, 100, 500, 2000) if each < limit), default=0)
    warned = [float(ms) for ms in re.findall(r"the loop was held for (\d+) ms", log)]
    return max(warned) if lower and max(warned, default=0) >= lower else limit  # Warnings are throttled.


def catalog_figures(hub: Gateway, stage: Stage, instances: int, empty_kib: int) -> list[Figure]:
    hub.stop()
    hub.start()
    kept = (memory_kib(hub.pid, "VmRSS") - empty_kib) * 1024 / instances
    return [Figure("Memory per instance after a restart", kept, "bytes", 700,
                   f"the start took {number(cpu_seconds(hub))} s of CPU"),
            Figure(f"`services list` of {instances:,} instances", stage.command_peak_mib["services list"], "MiB", 100)]


def cost_of(setting: Setting, load: Load, size: int) -> Cost:
    cost, dns, control = Cost(), *(f"127.0.0.1:{free_port()}" for _ in range(2))
    resident_kib: list[int] = []

    @contextlib.contextmanager
    def step(name: str) -> Iterator[None]:
        await_calm(hub)
        resident_kib.append(memory_kib(hub.pid, "VmRSS"))
        before, logged, began = metrics(hub.http), hub.log.stat().st_size, cpu_seconds(hub)
        yield
        await_calm(hub)
        cost.cpu_seconds += cpu_seconds(hub) - began
        longest = longest_turn_ms(before, metrics(hub.http), hub.log.read_bytes()[logged:].decode())
        cost.turns_ms[name] = max(cost.turns_ms.get(name, 0), longest)

    with contextlib.ExitStack() as ending:
        hub = ending.enter_context(setting.gateway("hub", "--dns", dns, "--control", control, "--log-level", "warn"))
        empty_kib = memory_kib(hub.pid, "VmRSS")
        stage = Stage(setting.binary, setting.folder(), hub.http, dns, control, step,
                      lambda name: ending.enter_context(setting.gateway(name, "--log-level", "warn")).http, ending)
        load.run(stage, size)
        cost.memory_mib = (memory_kib(hub.pid, "VmHWM") - empty_kib) / 1024
        if load.run is heavy_work.listings:
            cost.extras = catalog_figures(hub, stage, size, empty_kib)
        elif load.run is heavy_work.exports:
            cost.extras = [Figure("Memory per peer of those", (resident_kib[0] - empty_kib) / size, "KiB", 64)]
    return cost


def figures_of(setting: Setting, load: Load) -> list[Figure]:
    size = max(load.usual // 10, 3) if setting.quick else load.usual
    usual, large = cost_of(setting, load, size), cost_of(setting, load, 10 * size)
    step, longest = max(large.turns_ms.items(), key=lambda item: item[1])
    growth = max(large.cpu_seconds / max(usual.cpu_seconds, LEAST_CPU_SECONDS),
                 large.memory_mib / max(usual.memory_mib, LEAST_MIB)) / 10**load.power
    print(f"  {load.name.format(10 * size)}: {large.turns_ms}", file=sys.stderr)
    return [
        Figure(f"{load.name.format(10 * size)}: longest turn", longest, "ms", LONGEST_TURN_MS, step),
        Figure(f"Its cost for each unit, against {size:,}", growth, "×", GROWTH,
               f"{number(large.cpu_seconds)} s and {number(usual.cpu_seconds)} s; "
               f"{number(large.memory_mib)} MiB and {number(usual.memory_mib)} MiB"),
        *large.extras,
    ]


def measure(setting: Setting) -> list[Figure]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    return [figure for load in LOADS for figure in figures_of(setting, load)]
