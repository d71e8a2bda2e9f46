"""For a test that needs fixed ports or more than loopback, or runs programs that must not reach anything else."""

import functools
import inspect
import os
import subprocess
import sys

import pytest

_INSIDE = "TEST_HAS_OWN_NETWORK"
_WRAPPER = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def in_own_network(test):
    """Has another pytest run the test and its fixtures, in a network namespace that has only loopback."""
    if _INSIDE in os.environ:
        return test

    @functools.wraps(test)
    def outside(request, **_):
        if subprocess.run([*_WRAPPER, "true"], capture_output=True).returncode != 0:
            pytest.skip("this system allows no network namespace")
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | {_INSIDE: "1"}
        done = subprocess.run([*_WRAPPER, sys.executable, "-m", "pytest", "-q", "-m", "",
                               f"{request.node.fspath}::{request.node.name}"], env=env, capture_output=True, text=True)
        assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr

    outside.__signature__ = inspect.signature(lambda request: None)
    return outside
