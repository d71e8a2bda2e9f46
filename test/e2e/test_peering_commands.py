"""The `peering` commands."""

import base64
import json
import textwrap

from support.gateway import pair, run, wait_active
from support.waiting import wait_for


def test_pairing_from_token_to_deletion(east, west):
    made = east.cli("peering", "generate-token", "--name", "west", "--meta", "site=b")
    assert made.stdout.count("\n") == 1
    assert east.address in made.stderr and "loopback" in made.stderr
    assert "PENDING" in east.cli("peering", "list").stdout

    pasted = "\r\n ".join(textwrap.wrap(made.stdout, 60))
    west.cli("peering", "establish", "--name", "east", "--peering-token", "-", "--wait", stdin=pasted)
    assert west.state("east") == "ACTIVE"
    wait_active(east, west)
    assert west.cli("peering", "list").stdout.splitlines()[1].split()[:3] == ["east", "ACTIVE", "dialer"]
    assert json.loads(west.cli("peering", "list", "--state", "failing", "--format", "json").stdout) == []
    described = " ".join(east.cli("peering", "read", "--name", "west").stdout.split())
    assert "Mutual TLS yes" in described and "site: b" in described

    assert "wset" in east.cli("peering", "delete", "--name", "wset", status=1).stderr
    east.cli("peering", "delete", "--name", "west")
    wait_for(lambda: west.state("east"), "TERMINATED")


def test_bad_tokens_and_names_are_refused_by_cause(east, west, tmp_path):
    token = east.token("west")
    establish = ["peering", "establish", "--name", "east", "--peering-token"]
    assert "cut" in west.cli(*establish, token[:len(token) // 2], status=1).stderr
    assert "absent" in west.cli(*establish, f"@{tmp_path}/absent", status=1).stderr
    assert "lower-case" in east.cli("peering", "generate-token", "--name", "West", status=1).stderr
    assert west.get("/v1/peerings") == []
    west.cli(*establish, token)


def test_inspecting_a_token_hides_its_secret(east):
    made = east.cli("peering", "generate-token", "--name", "west", "--server-external-addresses", "192.0.2.9:8503")
    assert "192.0.2.9:8503" in made.stderr and "warning" not in made.stderr
    east.stop()
    secret = json.loads(base64.b64decode(made.stdout))["EstablishmentSecret"]
    for form in ("table", "json"):
        shown = run("peering", "inspect-token", *textwrap.wrap(made.stdout, 70), "--format", form).stdout
        assert "192.0.2.9:8503" in shown and secret not in shown


def test_update_changes_only_the_settings_that_it_is_given(east, west, authority):
    def settings(gateway, name):
        return json.loads(gateway.cli("peering", "read", "--name", name, "--format", "json").stdout)["Settings"]

    token = east.cli("peering", "generate-token", "--name", "west", "--require-mtls", "--import", "none").stdout
    west.cli("peering", "establish", "--name", "east", "--peering-token", token, "--use-wan-addresses")
    assert settings(east, "west").items() >= {"RequireMTLS": True, "Import": []}.items()

    west.cli("peering", "update", "--name", "east", "--import", "web,api-*", "--stale-after", "90s",
             "--addresses", east.address)
    assert settings(west, "east").items() >= {"UseWANAddresses": True, "Import": ["web", "api-*"],
                                              "StaleAfter": "1m30s", "Addresses": [east.address]}.items()
    west.cli("peering", "update", "--name", "east", "--import", "all", "--stale-after", "never", "--addresses=",
             "--use-wan-addresses=false")
    described = " ".join(west.cli("peering", "read", "--name", "east").stdout.split())
    assert "Takes all Stale after never WAN addresses no Requires" in described

    for file in (authority.file, ""):
        east.cli("peering", "update", "--name", "west", "--client-ca", file)
        assert settings(east, "west")["HasClientCA"] is bool(file)


def test_diagnose_shows_the_step_that_fails(east, west):
    pair(east, west)
    wait_for(lambda: west.cli("peering", "diagnose", "--name", "east", status=None).returncode, 0)
    east.stop()
    wait_for(lambda: west.state("east"), "FAILING")
    steps = west.cli("peering", "diagnose", "--name", "east", status=1).stdout
    assert ["connect", east.address, "FAILED"] in [line.split()[:3] for line in steps.splitlines()]
    assert east.address in west.cli("peering", "list").stdout


def test_waiting_gives_up_on_a_peer_that_never_answers(east, acceptor):
    done = east.cli("peering", "establish", "--name", "far", "--peering-token", acceptor().token(),
                    "--wait", "--timeout", "300ms", status=1)
    assert "peering diagnose --name far" in done.stderr
