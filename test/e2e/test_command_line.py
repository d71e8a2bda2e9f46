"""What holds for every command: help, usage, exit statuses, and finding the gateway."""

import json
import re
import shlex

import pytest

from support.gateway import ROOT, run
from support.ports import free_address
from support.tokens import secret
from support.waiting import wait_for


@pytest.fixture(scope="module")
def helps():
    """{command: its help}"""
    names = re.findall(r"^  (\S+(?: \S+)?)  ", run("--help").stdout, re.MULTILINE)
    assert {"serve", "peering generate-token", "config read"} <= set(names)
    return {name: run(*name.split(), "--help").stdout for name in names}


def flags_in(help_text):
    return set(re.findall(r"^  (--[a-z-]+)", help_text, re.MULTILINE))


def test_every_command_has_an_example_that_uses_its_own_flags(helps):
    for name, text in helps.items():
        examples = text.split("Example:\n")[1].replace("\\\n", "")
        own = [line.split(name, 1)[1].split("|")[0].split(" -- ")[0]
               for line in examples.splitlines() if f"peerstream {name}" in line]
        assert own or name == "version", name
        used = {word.split("=")[0] for line in own for word in shlex.split(line) if word.startswith("--")}
        assert used <= flags_in(text), name


def test_the_reference_has_every_command_and_every_flag_of_serve(helps):
    reference = (ROOT / "docs/commands.md").read_text()
    assert [name for name in [*helps, *flags_in(helps["serve"])] if f"`{name}" not in reference] == []


def test_version():
    assert re.fullmatch(r"peerstream \d+\.\d+\.\d+\n", run("--version").stdout)


@pytest.mark.parametrize("words, complaint", [
    ("", "Usage: peerstream COMMAND"),
    ("peering", "peering generate-token"),
    ("peering lsit", 'unknown command "peering lsit"'),
    ("peering read", "--name PEER is required"),
    ("peering list --state UP", "not one of PENDING"),
    ("apply --control-addr 127.0.0.1:1 --wait connected site", "--wait=connected"),
    ("worker --task lb cat -n", "put -- before"),
    ("services deregister --node=", "node's name"),
    ("services deregister --node host-2 web.hcl", "not with files"),
    ("peering list --format xml", "not one of table|json"),
    ("peering update --name a", "at least one setting"),
    ("peering update --name a --stale-after 5", "needs a unit"),
    ("peering update --name a --require-mtls false", "=false"),
    ("services list --peer=", "--peer is empty"),
    ("services watch", "missing NAME"),
    ("services register", "give --name"),
    ("services register web.hcl --port 80", "not both"),
    ("services register --name a --port 65536", "--port"),
    ("services register --name a --address 192.0.2.1:80", "the port goes in --port"),
    ("services register --name a --meta x", "KEY=VALUE"),
    ("services unexport --name a --consumer-peers=", "is empty"),
])
def test_bad_usage_exits_with_2(words, complaint):
    done = run(*words.split(), status=2, env={"PEERSTREAM_HTTP_ADDR": free_address()})
    assert complaint in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("words, complaint", [
    ("peering establish --name a --peering-token @{long}", "a token stands where"),
    ("peering establish --name a --peering-token first {short}", "quote a value"),
    ("serve --join @{long}", "a token stands where"),
    ("serve --peer hub=@{long}", "a token stands where"),
    ("serve --admin-token-file {short}", "a token stands where"),
    ("status --token-file {short}", "a token stands where"),
    ("status --http-addr http://admin:{short}@localhost:1", "no user or password"),
])
def test_a_secret_in_the_wrong_place_is_not_repeated(words, complaint, tmp_path):
    short, long = "5f1c2d3e-0000-4000-8000-123456789abc", "c2VjcmV0/" * 60
    done = run(*words.format(short=short, long=long).split(), status=None, cwd=tmp_path,
               env={"PEERSTREAM_HTTP_ADDR": free_address()})
    assert done.returncode != 0 and complaint in done.stderr
    assert short[:8] not in done.stderr and long[:8] not in done.stderr


def test_a_gateway_that_is_down_is_named():
    address = free_address()
    done = run("status", "--format=json", "--http-addr", address, status=1)
    assert address in done.stderr and "--http-addr" in done.stderr
    assert json.loads(done.stdout)["Ready"] is False


def test_status_waits_for_a_gateway_that_starts(gateway):
    east = gateway("east", ready=False)
    assert east.address in east.cli("status", "--wait", "30s").stdout
    run("status", "-http-addr", f"http://{east.http_address}/")


def test_tls_and_tokens(gateway, authority, tmp_path):
    leaf, token = authority.issue("localhost"), tmp_path / "token"
    token.write_text(secret("an-admin-token-for-the-test") + "\n")
    east = gateway("east", "--http-cert", leaf.cert_file, "--http-key", leaf.key_file, "--admin-token-file", token,
                   ready=False)
    named = "https://" + east.http_address.replace("127.0.0.1", "localhost")
    trusted = ["--http-addr", named, "--ca-file", authority.file]
    wait_for(lambda: run("status", *trusted, status=None).returncode, 0)

    run("services", "register", "--name", "web", *trusted, "--token-file", token)
    assert "--token-file" in run("services", "list", *trusted, status=1).stderr
    assert "certificate" in run("status", "--http-addr", named, status=1).stderr
    assert "certificate" in east.cli("status", "--ca-file", authority.file, status=1).stderr
    assert "--ca-file" in east.cli("status", status=1).stderr
