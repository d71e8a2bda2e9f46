"""Waiting for conditions. A limit only ends a test that is failing, so it is generous."""

import time

PATIENCE = 30.0
_TRUE = object()


def _meets(value, expected):
    return bool(value) if expected is _TRUE else value == expected


def _wish(expected):
    return "something true" if expected is _TRUE else f"{expected!r:.2000}"


def wait_for(observe, expected=_TRUE, timeout=PATIENCE):
    """Calls observe() until it returns `expected`, or without one anything true, and returns that."""
    __tracebackhide__ = True
    deadline, pause = time.monotonic() + timeout, 0.005
    while not _meets(value := observe(), expected):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {_wish(expected)}; last saw {value!r:.2000}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def stays(observe, expected=_TRUE, seconds=1.0):
    """Checks that observe() keeps its value for a while: for showing that something does not happen."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while _meets(value := observe(), expected):
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)
    raise AssertionError(f"should have stayed {_wish(expected)}; saw {value!r:.2000}")
