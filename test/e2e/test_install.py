"""`make install`, and what it installs."""

import subprocess

import pytest

from support.gateway import BINARY, ROOT

PREFIX = "/opt/peerstream"


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          **options).stdout


def make(target, stage):
    output("make", "-C", ROOT, target, f"BUILD={BINARY.parent}", f"--old-file={BINARY}", f"PREFIX={PREFIX}",
           f"DESTDIR={stage}")


@pytest.fixture
def installed(tmp_path):
    make("install", tmp_path)
    return tmp_path / PREFIX[1:]


def test_the_files_are_staged_and_removed(installed, tmp_path):
    assert output(installed / "bin/peerstream", "--version", cwd="/").startswith("peerstream ")
    unit = (installed / "lib/systemd/system/peerstream.service").read_text()
    assert f"ExecStart={PREFIX}/bin/peerstream serve" in unit
    assert "generate\\-token" in (installed / "share/man/man1/peerstream.1").read_text()
    make("uninstall", tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_bash_completes_commands_flags_and_choices(installed):
    def complete(line):
        script = ('source "$0"; COMP_WORDS=(peerstream "$@"); COMP_CWORD=$#;'
                  '_peerstream peerstream "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"')
        return output("bash", "-c", script, installed / "share/bash-completion/completions/peerstream",
                      *line.split(" ")).split()

    assert complete("ser") == ["serve", "services"]
    assert complete("peering d") == ["delete", "diagnose"]
    assert complete("peering establish --name a --pe") == ["--peering-token"]
    assert complete("peering list --format ") == ["json", "table"]
    assert complete("services register ") == []
