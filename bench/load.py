"""Runs `peerstream bench`, and the floor that it is compared with."""

import json
import re
import subprocess
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from processes import Gateway, Server

Result = dict[str, Any]
SERVER_NAME = "server.hub.peering.bench.consul"

# Words in the generator's progress.
AWAITS_RESTART = "waiting for you to restart the hub"
SPREADS_CHANGES = "spreading changes"
COUNTS_HEARTBEATS = "counting heartbeats"


@dataclass(frozen=True)
class Setting:
    build: Path
    scratch: Path  # On the disk of the checkout, since /tmp may be memory.
    peers: list[int]  # Rising.
    quick: bool

    @property
    def binary(self) -> Path:
        return self.build / "peerstream"

    def gateway(self, name: str, *flags: str) -> Gateway:
        return Gateway(self.binary, self.folder(), "--datacenter", name, "--node", name, *flags)

    def folder(self) -> Path:
        folder = self.scratch / str(sum(1 for _ in self.scratch.iterdir()))
        folder.mkdir()
        return folder


def generate(setting: Setting, hub: Server, *words: object,
             cues: dict[str, Callable[[], object]] | None = None, until: threading.Event | None = None) -> list[Result]:
    """A result for connecting and for each scenario. Each cue is called once, when the progress shows its words.

    Setting `until` interrupts the run. Late heartbeats are a figure; any other loss ends the benchmark.
    """
    command = [setting.binary, "bench", "--http-addr", hub.http, "--pid", f"@{hub.pid_file}", "--format", "json"]
    cues, line = dict(cues or {}), ""
    with subprocess.Popen([*command, *map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True) as generator:
        assert generator.stdout and generator.stderr
        if until:
            threading.Thread(target=lambda: until.wait() and generator.terminate(), daemon=True).start()
        try:
            for line in generator.stderr:
                for cue in [cue for cue in cues if cue in line]:
                    cues.pop(cue)()
            results: list[Result] = json.loads(generator.stdout.read() or "[]")
        except BaseException:
            generator.kill()
            raise
    excused = re.search("heartbeat: (verified|interrupted)[^;]*$", line)
    if lost := sum(result["LostStreams"] for result in results):
        excused, line = None, f"lost {lost} streams; {line}"
    if generator.returncode != 0 and not excused:
        raise RuntimeError(f"bench {' '.join(map(str, words))}: {line}{hub.log.read_text()[-2000:]}")
    return results


def make_pki(folder: Path) -> Path:
    """For the floor and grpc-go: a chain of the same shape as a gateway's, a P-256 leaf and its root."""
    def issue(name: str, *more: str) -> str:
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                        "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *more],
                       cwd=folder, check=True, capture_output=True)
        return (folder / f"{name}.pem").read_text()

    root = issue("root")
    leaf = issue("leaf", "-CA", "root.pem", "-CAkey", "root.key", "-addext", "basicConstraints=CA:FALSE",
                 "-addext", f"subjectAltName=DNS:{SERVER_NAME}")
    (folder / "chain.pem").write_text(leaf + root)
    return folder
