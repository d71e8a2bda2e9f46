"""A child process that logs to a file."""

import os
import signal
import subprocess
from pathlib import Path

from support.waiting import PATIENCE


class Process:
    """Can be started again after it has ended; the log is then continued."""

    def __init__(self, folder, command=(), env=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log_file = self.folder / "log"
        self.log_file.touch()
        self.arguments, self.env = command, dict(env or {})
        self.child = None

    def command(self):
        return self.arguments

    def start(self):
        assert self.child is None, "it is running already"
        with self.log_file.open("ab") as log:
            self.child = subprocess.Popen([str(word) for word in self.command()], env=os.environ | self.env,
                                          cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self

    @property
    def running(self):
        return self.child is not None and self.child.poll() is None

    @property
    def pid(self):
        return self.child.pid

    def log(self):
        return self.log_file.read_text(errors="replace")

    def signal(self, number):
        self.child.send_signal(number)

    def pause(self):
        self.signal(signal.SIGSTOP)

    def resume(self):
        self.signal(signal.SIGCONT)

    def wait(self, timeout=PATIENCE):
        """Waits for it to end, and returns its exit status."""
        child, self.child = self.child, None
        try:
            return child.wait(timeout)
        finally:
            child.kill()
            child.wait()

    def terminate(self):
        # In this order: at exit LeakSanitizer stops the process, and waits for ever if a SIGCONT undoes that.
        self.resume()
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        if self.child:
            self.child.kill()
            self.wait()

    def memory(self, field="VmRSS"):
        """Resident bytes; with "VmHWM", the most so far."""
        status = dict(line.split(":", 1) for line in Path(f"/proc/{self.pid}/status").read_text().splitlines())
        return int(status[field].split()[0]) * 1024

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def cpu_seconds(self):
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
