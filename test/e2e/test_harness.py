"""The checks that end every test must be able to fail."""

import signal

import pytest

from support.gateway import Gateway
from support.tokens import secret


@pytest.fixture
def unwatched(tmp_path):
    gateway = Gateway(tmp_path, "east", node="east-1").start()
    yield gateway
    gateway.kill()


def test_a_secret_in_the_log_is_noticed(unwatched):
    unwatched.token(secret("logged-as-a-name"))
    assert unwatched.finish() == ["east-1 logged the secret logged-as-a-name"]


def test_a_crash_is_noticed(unwatched):
    unwatched.signal(signal.SIGSEGV)
    assert "exited" in unwatched.finish()[0]
