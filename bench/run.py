"""Runs the benchmarks, and prints each figure beside its target. docs/performance.md has the method."""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import chart
import failover
import headlines
import hub
import kubernetes
import pairing
import pauses
import stress
import tunnels
from figures import Figure, figure_table
from load import Setting

DOCS = Path(__file__).resolve().parent.parent / "docs"
PEERS = [100, 1000, 10_000]


class Report:
    """Named sections of Markdown, each of which has its place in the page."""

    def __init__(self) -> None:
        self.sections: dict[str, str] = {}
        self.headlines: dict[str, str] = {}
        self.figures: list[Figure] = []
        self.chart = ""

    def add(self, name: str, text: str) -> None:
        self.sections[name] = text
        print(f"\n{text}\n", flush=True)

    def add_figures(self, name: str, figures: list[Figure]) -> None:
        self.figures += figures
        if figures:
            self.add(name, figure_table(figures))


def fill(file: Path, sections: dict[str, str]) -> None:
    page = file.read_text()
    for name, text in sections.items():
        place = re.search(f"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", page, re.DOTALL)
        if place is None:
            raise RuntimeError(f"{file} has no place for {name}")
        page = f"{page[:place.start()]}\n{text}\n\n{page[place.end():]}"
    file.write_text(page)


def run_hub(setting: Setting, report: Report) -> None:
    costs = hub.sweep(setting)
    columns = hub.judged(costs)
    report.figures += [figure for column in columns.values() for figure in column]
    report.chart = chart.draw(costs)
    print(hub.cost_table(costs))  # The page has these in its chart.
    report.add("hub", hub.target_table(columns))
    report.add_figures("flat", hub.flatness(costs))
    report.headlines["hub"] = headlines.hub_ranges(costs)


def run_tunnels(setting: Setting, report: Report) -> None:
    text, figures = tunnels.measure(setting)
    report.figures += figures
    report.add("tunnels", text)
    report.headlines["tunnels"] = headlines.first_rows(text, 5)


PARTS_WITH_OWN_TABLES = {"tunnels": run_tunnels, "hub": run_hub}
PARTS: dict[str, Callable[[Setting], list[Figure]]] = {
    "flood": stress.flood,
    "stuck": stress.stuck,
    "catalog": stress.catalog,
    "pauses": pauses.measure,
    "kubernetes": kubernetes.measure,
    "peering": pairing.peering,
    "idle": pairing.idle,
    "failover": failover.measure,
}
NAMES = [*PARTS_WITH_OWN_TABLES, *PARTS]


def hardware() -> str:
    def version(package: str) -> str:
        found = subprocess.run(["dpkg-query", "-W", "-f", "${source:Upstream-Version}", package],
                               capture_output=True, text=True)
        return found.stdout or "unknown"

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") / 2**30
    return (f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
            f"{memory_gib:.0f} GiB of memory, {platform.freedesktop_os_release()['PRETTY_NAME']}, "
            f"Linux {'.'.join(platform.release().split('.')[:2])}.\nOpenSSL {version('libssl-dev')}, "
            f"nghttp2 {version('libnghttp2-dev')}, HAProxy {version('haproxy')}, OpenSSH {version('openssh-server')}, "
            f"grpc-go {version('golang-google-grpc-dev')} "
            f"on Go {version('golang-go').partition('~')[0]}.")


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(NAMES)} (all)")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder that holds the programs")
    parser.add_argument("--peers", type=lambda text: sorted(map(int, text.split(","))), metavar="N,N",
                        help="the sizes of the sweep; the flood takes the largest (100,1000,10000)")
    parser.add_argument("--quick", action="store_true", help="a tenth of the size, and fewer rounds")
    parser.add_argument("--update-docs", action="store_true", help="put what was measured into docs/ and the README")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(NAMES):
        parser.error(f"no part is called {unknown.pop()}; there are {', '.join(NAMES)}")
    return arguments


def save(report: Report, folder: Path, update_docs: bool) -> None:
    (folder / "results.md").write_text("\n\n".join(report.sections.values()) + "\n")
    if report.chart:
        (folder / "performance.svg").write_text(report.chart)
    if update_docs:
        fill(DOCS / "performance.md", report.sections)
        fill(DOCS.parent / "README.md", report.headlines)
    if update_docs and report.chart:
        (DOCS / "performance.svg").write_text(report.chart)


def forget_own_settings() -> None:
    """A variable such as PEERSTREAM_ETCD would have the benchmark's servers join the user's real ones."""
    for name in [name for name in os.environ if name.startswith(("PEERSTREAM_", "ETCD_"))]:
        del os.environ[name]


def main() -> None:
    forget_own_settings()
    arguments, report, began = read_arguments(), Report(), time.monotonic()
    build = arguments.build.resolve()
    peers = arguments.peers or (PEERS[:-1] if arguments.quick else PEERS)
    report.add("hardware", hardware())
    for name in arguments.parts or NAMES:
        print(f"{name} (at {time.monotonic() - began:.0f} s)", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=build / "bench") as scratch:
            setting = Setting(build, Path(scratch), peers, arguments.quick)
            if name in PARTS_WITH_OWN_TABLES:
                PARTS_WITH_OWN_TABLES[name](setting, report)
            else:
                report.add_figures(name, PARTS[name](setting))
        save(report, build / "bench", arguments.update_docs)
    targets = [figure for figure in report.figures if figure.limit is not None]
    print(f"{sum(not figure.missed for figure in targets)} of {len(targets)} targets met, in "
          f"{time.monotonic() - began:.0f} s. The tables and the chart are in {arguments.build / 'bench'}.")


if __name__ == "__main__":
    main()
