"""Debian's etcd on loopback."""

import contextlib
import http.client
import subprocess

from support.ports import free_address
from support.process import Process
from support.waiting import wait_for


class Member(Process):
    def __init__(self, folder, name, peer_urls, flags):
        self.address = free_address()
        self._health_address = free_address()
        self.url = f"{'https' if '--cert-file' in flags else 'http'}://{self.address}"
        self._identity = ["--name", name, "--data-dir", "data", "--initial-advertise-peer-urls", peer_urls[name],
                          "--initial-cluster", ",".join(f"{each}={url}" for each, url in peer_urls.items())]
        super().__init__(folder / name, [
            "etcd", *self._identity, "--logger", "zap", "--log-level", "warn",
            "--listen-client-urls", self.url, "--advertise-client-urls", self.url,
            "--listen-metrics-urls", f"http://{self._health_address}",
            "--listen-peer-urls", peer_urls[name], *flags])

    def restore(self, backup):
        """Before its first start."""
        subprocess.run(["etcdctl", "snapshot", "restore", backup, *self._identity], cwd=self.folder, check=True,
                       capture_output=True)

    def healthy(self):
        with contextlib.closing(http.client.HTTPConnection(self._health_address, timeout=5)) as connection:
            try:
                connection.request("GET", "/health")
                return connection.getresponse().status == 200
            except OSError:
                return False


class Etcd:
    """A whole etcd cluster. `urls` is what --etcd takes; `flags` go to each member, and --cert-file means https."""

    def __init__(self, folder, size=1, flags=()):
        peer_urls = {f"etcd-{n + 1}": f"http://{free_address()}" for n in range(size)}
        self.members = [Member(folder, name, peer_urls, flags) for name in peer_urls]
        self.urls = ",".join(member.url for member in self.members)

    def start(self):
        for member in self.members:
            if not member.running:
                member.start()
        wait_for(lambda: all(member.healthy() for member in self.members))
        return self

    def kill(self):
        for member in self.members:
            member.kill()
