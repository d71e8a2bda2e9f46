"""Two sites and the link between them. A shaped link joins two network namespaces, and so needs root."""

import contextlib
import ctypes
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from processes import wait_for

CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def running(*command: object, log: Path, stdin: int = subprocess.DEVNULL) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("ab") as out, subprocess.Popen([str(word) for word in command], stdin=stdin, stdout=out,
                                                 stderr=out) as process:
        try:
            yield process
        finally:
            process.kill()


def _enter(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


@dataclass(frozen=True)
class Site:
    address: str  # As the other site reaches it.
    holder: int | None = None  # A process in its namespace.

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets, threads and processes that are made meanwhile are in this site for good."""
        if self.holder is None:
            yield
            return
        with open("/proc/thread-self/ns/net") as home, open(f"/proc/{self.holder}/ns/net") as there:
            _enter(there.fileno())
            try:
                yield
            finally:
                _enter(home.fileno())

    def run(self, *commands: str) -> None:
        with self.entered():
            for command in commands:
                subprocess.run(command.split(), check=True)


@dataclass(frozen=True)
class Link:
    near: Site  # Of the clients.
    far: Site  # Of the services.


LOOPBACK = Link(Site("127.0.0.1"), Site("127.0.0.1"))


def can_shape() -> bool:
    return subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0


@contextlib.contextmanager
def _site(address: str, folder: Path) -> Iterator[Site]:
    with running("unshare", "--net", "cat", log=folder / "log", stdin=subprocess.PIPE) as holder:
        wait_for(lambda: os.readlink(f"/proc/{holder.pid}/ns/net") != os.readlink("/proc/self/ns/net"), "a namespace")
        site = Site(address, holder.pid)
        site.run("ip link set lo up")
        yield site


@contextlib.contextmanager
def _sites(folder: Path) -> Iterator[Link]:
    with _site("10.77.0.1", folder) as near, _site("10.77.0.2", folder) as far:
        yield Link(near, far)


def _join(link: Link) -> None:
    """The near site has both ends, each named after its site."""
    link.near.run(f"ip link set far netns {link.far.holder}")
    for name, site in (("near", link.near), ("far", link.far)):
        site.run(f"ip address add {site.address}/24 dev {name}", f"ip link set {name} up")


@contextlib.contextmanager
def slow_link(folder: Path, megabits: int, queue_ms: int) -> Iterator[Link]:
    with _sites(folder) as link:
        link.near.run("ip link add name near type veth peer name far")
        _join(link)
        for name, site in (("near", link.near), ("far", link.far)):
            site.run(f"tc qdisc add dev {name} root tbf rate {megabits}mbit burst 16k latency {queue_ms}ms")
        yield link


def _has_tap(process: subprocess.Popen[bytes], name: str) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return any(f"iff:\t{name}" in each.read_text() for each in Path(f"/proc/{process.pid}/fdinfo").iterdir())
    return False


@contextlib.contextmanager
def long_link(folder: Path, round_trip_ms: int) -> Iterator[Link]:
    """Delays packets, and not bytes, so that TCP meets its own limits. It needs no netem in the kernel."""
    with _sites(folder) as link, contextlib.ExitStack() as stack:
        link.near.run("ip tuntap add near mode tap", "ip tuntap add far mode tap",
                      "ip link set near txqueuelen 10000", "ip link set far txqueuelen 10000")
        hub = stack.enter_context(tempfile.TemporaryDirectory())  # The path of a socket has to be short.
        for tap, command in (("near", f"vde_switch --hub --tap near --sock {hub}"),
                             ("far", f"wirefilter -v {hub}:tap://far -d {round_trip_ms / 2}")):
            with link.near.entered():
                process = stack.enter_context(running(*command.split(), log=folder / "log", stdin=subprocess.PIPE))
            wait_for(lambda: _has_tap(process, tap) and Path(hub, "ctl").exists(), command, timeout=10)
        _join(link)
        yield link
