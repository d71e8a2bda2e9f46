"""inspect-token, diagnose, explain, and what a peering's status shows."""

import json
import shutil

from support.gateway import pair, run, wait_active
from support.peer import SERVICE
from support.pki import Authority
from support.tokens import secrets_in
from support.waiting import wait_for


def diagnose(gateway, peer):
    """(the first step that fails, its detail), or None."""
    done = gateway.cli("peering", "diagnose", "--name", peer, "--format", "json", status=None)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["OK"] else 1)
    failures = [(step["Step"], step["Detail"]) for step in report["Steps"] if not step["OK"]]
    assert report["OK"] == (not failures)
    return failures[0] if failures else None


def explain(gateway, service, peer, direction):
    done = gateway.cli("services", "explain", service, "--peer", peer, "--format", "json", status=None)
    return json.loads(done.stdout)[direction]


def test_inspect_token_needs_no_gateway_and_shows_no_secret(east):
    token, peer_id = east.token("far"), east.peering("far")["ID"]
    east.stop()
    for flags in ([], ["--format", "json"]):
        shown = run("peering", "inspect-token", token, *flags).stdout
        assert peer_id in shown and east.address in shown and not secrets_in(shown)
    assert "token" in run("peering", "inspect-token", token[:-40], status=1).stderr


def test_diagnose_passes_a_sound_peering_and_leaves_its_stream_alone(east, west):
    pair(east, west)
    wait_for(lambda: (diagnose(west, "east"), diagnose(east, "west")), (None, None))
    status = east.stream_status("west")
    assert (east.streams("west"), status["Replaced"], status.get("LastRefused")) == (1, 0, None)


def test_diagnose_names_the_step_that_fails(west, acceptor, tmp_path):
    far = acceptor()
    stream = far.connect(west)
    stream.expect("open")
    assert diagnose(west, "far")[0] in ("authentication", "sync")

    far.close()
    step, detail = diagnose(west, "far")
    assert step == "connect" and "refused" in detail

    far.identity = Authority(tmp_path).issue(far.server_name)
    far.start()
    step, detail = diagnose(west, "far")
    assert step == "tls" and "certificate" in detail


def test_diagnose_finds_a_revoked_secret(east, west):
    pair(east, west)
    east.token("west", Revoke=True)
    wait_for(lambda: (diagnose(west, "east") or [None])[0], "authentication")
    assert diagnose(east, "west") is not None
    assert "nobody" in east.cli("peering", "diagnose", "--name", "nobody", status=1).stderr


def test_explain_has_a_reason_for_each_obstacle_to_an_export(east, dialer):
    reasons = []

    def obstacle():
        verdict = explain(east, "web", "far", "Export")
        assert not verdict["OK"] and verdict["Reason"] not in reasons
        reasons.append(verdict["Reason"])
        return verdict["Reason"]

    far = dialer(east, east.token("far"))
    east.register("web")
    obstacle()
    east.export({"web": ["far"]})
    obstacle()
    stream = far.connect()
    obstacle()
    response = stream.subscribe(SERVICE).expect("response", id="web")
    obstacle()

    stream.nack(response, "no room")
    retry = stream.expect("response", id="web")
    assert "no room" in obstacle()
    stream.ack(retry)
    wait_for(lambda: explain(east, "web", "far", "Export")["OK"])


def test_explain_tells_why_nothing_is_imported(east, far):
    far.push_service("api", {"api-1": "passing"})
    rejection = far.verdict(SERVICE, "bad", b"\x0a\x00")
    api, bad, absent = (explain(east, name, "far", "Import") for name in ("api", "bad", "absent"))
    assert (api["OK"], bad["OK"], absent["OK"]) == (True, False, False)
    assert rejection in bad["Reason"] and "exported" in absent["Reason"]


def test_status_follows_the_link(east, west):
    east.register("web")
    east.export({"web": ["west"]})
    pair(east, west)
    wait_for(lambda: west.stream_status("east")["ImportedServices"], ["web"])
    accepting, dialing = east.peering("west"), west.peering("east")
    assert (accepting["Role"], dialing["Role"], dialing["PeerID"]) == ("acceptor", "dialer", accepting["ID"])
    assert accepting["StreamStatus"]["ExportedServices"] == ["web"]
    assert accepting["StreamStatus"]["MutualTLS"] and dialing["StreamStatus"]["MutualTLS"]
    assert run("--version").stdout.split()[-1] in accepting["StreamStatus"]["PeerVersion"]

    east.kill()
    wait_for(lambda: west.state("east"), "FAILING")
    assert east.address in west.stream_status("east")["LastError"]
    east.start()
    wait_active(east, west)


def test_two_clones_of_a_dialer_give_themselves_away(east, west, gateway):
    pair(east, west)
    west.stop()
    clone = gateway("west", "--data-dir", shutil.copytree(west.data_dir, west.folder / "clone"), "--node", west.node)
    west.start()
    wait_for(lambda: east.stream_status("west")["Replaced"] >= 3)
    clone.stop()
    wait_active(east, west)
