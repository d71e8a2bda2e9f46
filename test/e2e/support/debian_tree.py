"""A fresh Debian 12 in a folder: entered with chroot to install things, or booted with a network of its own."""

import shutil
import signal
import subprocess
from pathlib import Path

from support.waiting import wait_for

_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}
_LONGEST_STEP = 1200


def output(*command, env=None, status=0):
    done = subprocess.run(list(map(str, command)), env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace", timeout=_LONGEST_STEP)
    assert status in (None, done.returncode), f"{command} exited with {done.returncode}:\n{done.stdout[-4000:]}"
    return done.stdout


class Tree:
    def __init__(self, root):
        self.root, self._init = root, None

    @classmethod
    def bootstrap(cls, root):
        output("unshare", "--mount", "debootstrap", "--variant=minbase", "bookworm", root)
        shutil.copy("/etc/hosts", root / "etc")
        return cls(root)

    def copy(self, root):
        output("cp", "-a", self.root, root)
        return Tree(root)

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def sh(self, script, status=0):
        """Runs a script in the booted system, or else in a chroot that has this machine's network."""
        enter = ["nsenter", "--all", "--target", self._init] if self._init else ["chroot", self.root]
        return output(*enter, "sh", "-ec", script, env=_ENVIRONMENT, status=status).strip()

    def boot(self, spawn, cleanup):
        container = spawn("systemd-nspawn", "--boot", "--directory", self.root, "--private-network", "--register=no",
                          "--keep-unit", "--console=passive")

        def find_init():
            assert container.running, container.log()
            children = Path(f"/proc/{container.child.pid}/task/{container.child.pid}/children").read_text().split()
            return next((pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "systemd\n"), None)

        self._init = wait_for(find_init)
        cleanup.callback(lambda: (container.signal(signal.SIGTERM), container.wait()))
        wait_for(lambda: self.sh("systemctl is-system-running", status=None) in ("running", "degraded"))
