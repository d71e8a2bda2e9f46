"""Gateways that need tokens, and the callers who hold them."""

import copy
import hashlib

import pytest

from support import schema
from support.gateway import Gateway
from support.tokens import secret
from support.waiting import wait_for

ADMIN, READER = "admin-secret-of-the-tests", "read-secret-of-the-tests"


class Caller(Gateway):
    """A gateway's two faces, as the holder of one token uses them."""

    def http(self, method, path, body=None, headers=None, **options):
        return super().http(method, path, body, {"X-Consul-Token": self.secret} | (headers or {}), **options)

    @property
    def client_env(self):
        return super().client_env | {"PEERSTREAM_TOKEN_FILE": str(self.token_file)}

    @property
    def metadata(self):
        return [("x-consul-token", self.secret)]

    def create(self, name, *rights):
        """The holder of a new token."""
        return holding(self, self.cli("token", "create", "--name", name, *rights).stdout.strip())

    def audit(self):
        return [tuple(each[key] for key in ("Token", "Kind", "Name", "Before", "After"))
                for each in self.get("/v1/audit")]


def _give(gateway, token):
    gateway.__class__, gateway.secret = Caller, secret(token)
    gateway.token_file = gateway.folder / f"{hashlib.sha256(token.encode()).hexdigest()[:16]}.token"
    gateway.token_file.write_text(token)
    return gateway


def holding(gateway, token):
    return _give(copy.copy(gateway), token)


@pytest.fixture
def guarded(gateway, tmp_path):
    """As the fixture `gateway`, with token files. What it returns calls as the admin."""
    (tmp_path / "admin.token").write_text(ADMIN)
    (tmp_path / "read.token").write_text(READER)

    def start(datacenter, *flags, **options):
        started = _give(gateway(datacenter, "--admin-token-file", tmp_path / "admin.token", "--read-token-file",
                                tmp_path / "read.token", *flags, ready=False, **options), ADMIN)
        wait_for(started.leader)
        return started

    return start


@pytest.fixture
def hub(guarded):
    return guarded("hub", control=True)


def records_in(snapshot):
    """{key: value}"""
    record, messages, at = schema.load("snapshot").Record, [], 12
    while at < len(snapshot) - 32:
        end = at + 4 + int.from_bytes(snapshot[at:at + 4], "big")
        messages.append(snapshot[at + 4:end])
        at = end
    return {each.key: each.value for each in map(record.FromString, messages[1:])}
