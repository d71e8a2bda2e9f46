"""Hosts that are network namespaces. They have no way out of the machine."""

import contextlib
import ctypes
import os
import subprocess

import pytest

from support.waiting import wait_for

_CLONE_NEWNET = 0x40000000


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


def skip_without_namespaces():
    tried = subprocess.run(["unshare", "--net", "ip", "link", "add", "type", "veth"], capture_output=True, text=True)
    if tried.returncode != 0:
        pytest.skip(f"network namespaces are not allowed here; they need root: {tried.stderr.strip()}")


class Host:
    """`with host:` puts this thread in it. Sockets, threads and processes that are made meanwhile stay there."""

    def __init__(self):
        self._holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        self.pid, self._homes = self._holder.pid, []
        wait_for(lambda: os.readlink(f"/proc/{self.pid}/ns/net") != os.readlink("/proc/thread-self/ns/net"))
        self.run("ip link set lo up")

    def __enter__(self):
        self._homes.append(open("/proc/thread-self/ns/net"))
        with open(f"/proc/{self.pid}/ns/net") as there:
            _enter(there)
        return self

    def __exit__(self, *_):
        with contextlib.closing(self._homes.pop()) as home:
            _enter(home)

    def run(self, *commands):
        with self:
            for command in commands:
                subprocess.run(command.split(), check=True)

    def plug(self, name, address, other, other_name, other_address):
        """A cable to another host."""
        self.run(f"ip link add name {name} type veth peer name {other_name} netns {other.pid}")
        for host, device, own in ((self, name, address), (other, other_name, other_address)):
            host.run(f"ip address add {own}/24 dev {device}", f"ip link set {device} up")

    def close(self):
        self._holder.communicate()
