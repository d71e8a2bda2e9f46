"""Resolving a peer's name."""

import subprocess

import pytest

from support.gateway import wait_active
from support.ports import endpoint
from support.tokens import decode_token, encode_token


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
