"""The last release, for tests of compatibility. Building it takes a minute, so those are marked slow."""

import fcntl
import os
import subprocess
from pathlib import Path

from support.gateway import BINARY, ROOT

RELEASE = "27b9065"


def released_binary():
    """$RELEASED_BINARY, or else one that is built from git, once, under build/."""
    if given := os.environ.get("RELEASED_BINARY"):
        return Path(given).resolve()
    folder = ROOT / "build" / f"release-{RELEASE}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "build/peerstream").exists():
            tree = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
            subprocess.run(["tar", "x"], cwd=folder, input=tree, check=True)
            # An outer make would pass on its own BUILD and SANITIZE.
            subprocess.run(["make", "-j2"], cwd=folder, env={"PATH": os.environ["PATH"]}, check=True,
                           stdout=subprocess.DEVNULL)
    return folder / "build/peerstream"


def as_release():
    """A Gateway's `wrapper` that runs the last release in place of this build. Set it to () to upgrade."""
    return ["sh", "-c", 'release=$1; shift 2; exec "$release" "$@"', BINARY.name, released_binary()]
