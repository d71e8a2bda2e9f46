"""Three ways to carry the same two services over a link: two gateways, two HAProxies, and OpenSSH's -L."""

import contextlib
import getpass
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import traffic
from load import SERVER_NAME, Setting, make_pki
from network import Link, running
from processes import free_port, wait_for


@dataclass(frozen=True)
class Ports:
    echo: int
    source: int

    @staticmethod
    def free() -> "Ports":
        return Ports(free_port(), free_port())


def _family(pid: int) -> list[int]:
    children = [int(child) for each in Path(f"/proc/{pid}/task").glob("*/children")
                for child in each.read_text().split()]
    return [pid, *(member for child in children for member in _family(child))]


@dataclass(frozen=True)
class Tunnel:
    """Every figure is that of both ends together."""
    ports: Ports  # On the near site's loopback.
    roots: list[int]

    @property
    def pids(self) -> list[int]:
        return [pid for root in self.roots for pid in _family(root)]

    def cpu_seconds(self) -> float:
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.pids)  # As clock_getcpuclockid() has it.

    def resident_bytes(self) -> int:
        statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in self.pids)
        return 1024 * sum(map(int, re.findall(r"RssAnon:\s*(\d+)", statuses)))

    def sockets(self) -> list[list[str]]:
        """Their rows of /proc/net/tcp."""
        own = {os.readlink(each) for pid in self.pids for each in Path(f"/proc/{pid}/fd").iterdir()}
        rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
        return [row for row in rows if f"socket:[{row[9]}]" in own]

    def queued_bytes(self) -> int:
        """What the kernel holds in their sockets."""
        return sum(int(queue, 16) for row in self.sockets() for queue in row[4].split(":"))


@contextlib.contextmanager
def services(setting: Setting, link: Link) -> Iterator[Ports]:
    ports = Ports.free()
    with contextlib.ExitStack() as stack:
        with link.far.entered():
            stack.enter_context(running(sys.executable, traffic.__file__, ports.echo, ports.source,
                                        log=setting.folder() / "log", stdin=subprocess.PIPE))
            wait_for(lambda: traffic.echo_once(ports.echo), "the services to start")
        yield ports


def start_peerstream(setting: Setting, link: Link, targets: Ports, stack: contextlib.ExitStack) -> Tunnel:
    ports, far = Ports.free(), setting.gateway("far")
    far.command[far.command.index(far.listen)] = far.listen.replace("127.0.0.1", link.far.address)
    with link.far.entered():
        stack.enter_context(far)
        for name, port in vars(targets).items():
            far.api("PUT", "/v1/agent/service/register", {"Name": name, "Address": "127.0.0.1", "Port": port})
        far.api("PUT", "/v1/config", {"Kind": "exported-services", "Name": "default", "Services": [
            {"Name": name, "Consumers": [{"Peer": "near"}], "Tunnel": True} for name in vars(targets)]})
        token = far.api("POST", "/v1/peering/token", {"PeerName": "near"})["PeeringToken"]
    with link.near.entered():
        near = stack.enter_context(setting.gateway("near"))
        near.api("POST", "/v1/peering/establish", {"PeerName": "far", "PeeringToken": token})
        for name, port in vars(ports).items():
            near.api("PUT", "/v1/listener", {"Listen": f"127.0.0.1:{port}", "Service": name, "Peers": ["far"]})
        wait_for(lambda: not any(each["Problem"] for each in near.api("GET", "/v1/listeners")), "the imports")
    return Tunnel(ports, [near.pid, far.pid])


def start_haproxy(setting: Setting, link: Link, targets: Ports, stack: contextlib.ExitStack) -> Tunnel:
    folder, ports, between = make_pki(setting.folder()), Ports.free(), Ports.free()
    (folder / "both.pem").write_text((folder / "chain.pem").read_text() + (folder / "leaf.key").read_text())
    tls = f"ssl crt {folder}/both.pem ca-file {folder}/root.pem verify required"
    near = far = "global\n nbthread 1\n maxconn 4000\ndefaults\n mode tcp\n" + "".join(
        f" timeout {what} 5m\n" for what in ("connect", "client", "server"))
    for name in vars(ports):
        middle = f"{link.far.address}:{getattr(between, name)}"
        near += (f"listen {name}\n bind 127.0.0.1:{getattr(ports, name)}\n"
                 f" server far {middle} {tls} verifyhost {SERVER_NAME}\n")
        far += f"listen {name}\n bind {middle} {tls}\n server service 127.0.0.1:{getattr(targets, name)}\n"
    pids = []
    for name, site, text in (("far", link.far, far), ("near", link.near, near)):
        (folder / name).write_text(text)
        with site.entered():
            pids.append(stack.enter_context(running("/usr/sbin/haproxy", "-db", "-f", folder / name,
                                                    log=folder / "log")).pid)
    return Tunnel(ports, pids)


def start_openssh(setting: Setting, link: Link, targets: Ports, stack: contextlib.ExitStack) -> Tunnel:
    folder, ports, port = setting.folder(), Ports.free(), free_port()
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known").write_text(f"far {(folder / 'host.pub').read_text()}")
    (folder / "sshd").write_text(f"ListenAddress {link.far.address}:{port}\nHostKey {folder}/host\nPidFile none\n"
                                 f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nUsePAM no\n"
                                 "AuthenticationMethods publickey\n")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # As its service would.
    with link.far.entered():
        server = stack.enter_context(running("/usr/sbin/sshd", "-D", "-e", "-f", folder / "sshd", log=folder / "log"))
    options = [f"UserKnownHostsFile={folder}/known", "HostKeyAlias=far", "BatchMode=yes", "IdentitiesOnly=yes",
               "ConnectionAttempts=10", "ExitOnForwardFailure=yes"]
    forwards = [f"-L127.0.0.1:{getattr(ports, name)}:127.0.0.1:{target}" for name, target in vars(targets).items()]
    with link.near.entered():
        client = stack.enter_context(running("ssh", "-N", "-F", "none", "-i", folder / "user", "-p", port,
                                             *(f"-o{each}" for each in options), *forwards,
                                             f"{getpass.getuser()}@{link.far.address}", log=folder / "log"))
    return Tunnel(ports, [client.pid, server.pid])


STARTERS: dict[str, Callable[[Setting, Link, Ports, contextlib.ExitStack], Tunnel]] = {
    "peerstream": start_peerstream,
    "HAProxy": start_haproxy,
    "OpenSSH": start_openssh,
}


@contextlib.contextmanager
def started(setting: Setting, link: Link, names: list[str]) -> Iterator[dict[str, Tunnel]]:
    """Each has carried an echo. The body runs in the near site."""
    with contextlib.ExitStack() as stack:
        targets = stack.enter_context(services(setting, link))
        tunnels = {name: STARTERS[name](setting, link, targets, stack) for name in names}
        with link.near.entered():
            for name, tunnel in tunnels.items():
                wait_for(lambda: traffic.echo_once(tunnel.ports.echo), f"{name} to carry an echo", timeout=20)
            yield tunnels
