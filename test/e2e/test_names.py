"""Resolving a peer's name."""

import os
import subprocess

import pytest

from support.gateway import pair, wait_active
from support.ports import endpoint
from support.tokens import decode_token, encode_token
from support.waiting import wait_for


def with_file_at(path, file):
    """A wrapper under which a program finds `file` at `path`."""
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'mount --bind "$0" {path} && exec "$@"', file]
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system allows no mount namespace")
    return wrapper


def test_a_changed_hosts_file_counts_without_a_restart(gateway, east, tmp_path):
    hosts = tmp_path / "hosts"
    hosts.write_text("127.0.0.2 localhost\n")
    west = gateway("west", wrapper=with_file_at("/etc/hosts", hosts))
    by_name = {"ServerAddresses": [f"localhost:{endpoint(east.address)[1]}"]}
    token = encode_token(decode_token(east.token("west")) | by_name)
    assert "refused" in west.establish("east", token).text

    hosts.write_text("127.0.0.1 localhost # moved\n")
    west.establish("east", token).json()
    wait_active(east, west)


def test_a_resolver_that_hangs_holds_up_neither_a_peering_nor_a_stop(gateway, east, tmp_path):
    os.mkfifo(hosts := tmp_path / "hosts")  # Whoever opens it waits for a writer.
    west = gateway("west", wrapper=with_file_at("/etc/hosts", hosts))

    def threads():
        return len(os.listdir(f"/proc/{west.pid}/task"))

    before = threads()
    for n in range(20):
        check = {"TCP": f"localhost:{endpoint(east.address)[1]}", "Interval": "1s", "Timeout": "100ms"}
        west.put("/v1/agent/service/register", {"Name": "db", "ID": f"db-{n}", "Check": check})
    wait_for(lambda: [bool(each["Output"]) for each in west.get("/v1/health/checks/db")], [True] * 20)
    assert threads() == before + 1
    pair(east, west)
    west.stop()
