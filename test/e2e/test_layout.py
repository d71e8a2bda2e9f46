"""scripts/check-layout, which `make lint` runs."""

import subprocess

import pytest

from support.gateway import ROOT


@pytest.mark.parametrize("file, text, complaint", [
    ("api/b.c", '#include "base/a.h"', ""),
    ("base/b.c", '#include "api/a.h"', "src/base/b.c:1: base/ may not include api/"),
    ("base/deep/b.c", '\n#  include <api/a.h>', "src/base/deep/b.c:2: base/ may not include api/"),
    ("base/b.c", '#include "../api/a.h"', "may not include ../"),
    ("new/b.c", "", "src/new/ is not in the table"),
    ("api/b.c", "struct thing {\n};", "struct thing has several meanings"),
])
def test_what_goes_against_the_layout_is_named(tmp_path, file, text, complaint):
    files = {"docs/architecture.md": "| `src/base/` | Low |\n| `src/api/` | High |\n",
             "src/base/a.h": "struct thing {\n};", f"src/{file}": text}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    done = subprocess.run([ROOT / "scripts/check-layout", tmp_path], capture_output=True, text=True)
    assert complaint in done.stderr and done.returncode == bool(complaint)
