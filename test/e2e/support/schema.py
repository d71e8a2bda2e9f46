"""Python classes for the .proto files in proto/ and in this folder."""

import functools
import importlib
import subprocess
import sys
import tempfile

from support.gateway import ROOT

_FOLDERS = [ROOT / "proto", ROOT / "test/e2e/support"]


@functools.cache
def load(name):
    """The module that protoc makes of NAME.proto."""
    includes = [f"-I{folder}" for folder in _FOLDERS]
    sources = [source for folder in _FOLDERS for source in folder.glob("*.proto")]
    with tempfile.TemporaryDirectory() as generated:
        subprocess.run(["protoc", *includes, f"--python_out={generated}", *sources], check=True)
        sys.path.insert(0, generated)
        try:
            return importlib.import_module(f"{name}_pb2")
        finally:
            sys.path.remove(generated)
