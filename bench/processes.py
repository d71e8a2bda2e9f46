"""The processes that the benchmarks start, all on loopback. Each is ended when its `with` block is."""

import http.client
import itertools
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")

# Below the range of outgoing ports, so that no peer's connection can take a restarting hub's port.
_ports = itertools.cycle(range(20000 + os.getpid() % 100 * 100, 32000))


def free_port() -> int:
    for port in itertools.islice(_ports, 2000):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise RuntimeError("no port is free")


def wait_for(condition: Callable[[], T], what: str, timeout: float = 60, pause: float = 0.005) -> T:
    """The first true result. A refused connection counts as false."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except ConnectionError:
            pass
        time.sleep(pause)
    raise TimeoutError(f"waited {timeout} s for {what}")


class Server:
    """A process with a peering address and an HTTP API. Its log and its process ID go into `folder`."""

    def __init__(self, command: list[str | Path], folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.listen, self.http = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self.command = [*command, "--listen", self.listen, "--http", self.http]
        self.log, self.pid_file = folder / "log", folder / "pid"
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.stop(signal.SIGKILL)
            raise

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)

    @property
    def pid(self) -> int:
        assert self.process is not None
        return self.process.pid

    def start(self) -> Self:
        """Returns once it is ready."""
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        self.pid_file.write_text(str(self.pid))
        wait_for(self._is_ready, f"{self.command[0]} to be ready", pause=0.001)
        return self

    def _is_ready(self) -> bool:
        assert self.process is not None
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.command[0]} ended: {self.log.read_text()[-2000:]}")
        return bool(self.api("GET", "/v1/status/leader"))

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        if self.process is not None:
            self.process.send_signal(how)
            self.process.wait(60)
            self.process = None

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self.http, timeout=60)

    def api(self, method: str, path: str, body: Any = None) -> Any:
        connection = self.connect()
        try:
            connection.request(method, path, None if body is None else json.dumps(body).encode())
            return read_reply(connection)[0]
        finally:
            connection.close()

    def resident_mib(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") / 2**20


class Gateway(Server):
    def __init__(self, binary: Path, folder: Path, *flags: str) -> None:
        super().__init__([binary, "serve", "--data-dir", folder / "data", *flags], folder)


def read_reply(connection: http.client.HTTPConnection) -> tuple[Any, int]:
    """The JSON and the X-Consul-Index of the next reply, which must have status 200."""
    reply = connection.getresponse()
    body = reply.read()
    if reply.status != 200:
        raise RuntimeError(f"the API answered {reply.status}: {body!r}")
    return json.loads(body or "null"), int(reply.getheader("X-Consul-Index", "0"))
