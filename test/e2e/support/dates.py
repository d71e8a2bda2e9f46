"""Running a gateway at another date."""

from pathlib import Path


def clock_ahead(offset):
    """The environment for a wall clock that is ahead by an offset such as "+31d"."""
    [library] = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    return {"LD_PRELOAD": str(library), "FAKETIME": offset, "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
