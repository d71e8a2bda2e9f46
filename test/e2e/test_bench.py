"""`peerstream bench`: a small run counts correctly, loss is noticed, and nothing is left behind."""

import http.server
import itertools
import json
import signal
import threading

import pytest

from support.gateway import BINARY, SANITIZERS, run
from support.ports import free_address
from support.waiting import wait_for

SMALL = ["--peers", 7, "--services", 3, "--instances", 4, "--import-services", 5, "--import-instances", 6]
EXPORTS = "/v1/config/exported-services/default"


def bench(hub, *words, **options):
    done = hub.cli("bench", *SMALL, *words, "--format", "json", **options)
    return {result["Scenario"]: result for result in json.loads(done.stdout)}, done.stderr


def counts(result):
    return result["Verified"], result["Expected"]


def holdings(hub):
    exports = hub.http("GET", EXPORTS)
    return (hub.services(), [node["Node"] for node in hub.get("/v1/catalog/nodes")], hub.get("/v1/peerings"),
            exports.json()["Services"] if exports.status == 200 else None)


@pytest.fixture
def start_bench(spawn):
    def start(hub, *words):
        return spawn(BINARY, "bench", *SMALL, *words, env=hub.client_env | SANITIZERS)

    return start


@pytest.fixture
def front(east, cleanup):
    """front(answer) serves east's API, but for the requests that answer(path, body) has JSON for."""
    def start(answer):
        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def relay(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, reply = 200, answer(self.path, json.loads(body or "{}"))
                if reply is None:
                    real = east.http(self.command, self.path, body)
                    status, reply = real.status, real.body
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", len(reply))
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_PUT = do_POST = do_DELETE = relay

        class Server(http.server.ThreadingHTTPServer):
            request_queue_size = 64

        server = cleanup.enter_context(Server(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        cleanup.callback(server.shutdown)
        return f"127.0.0.1:{server.server_port}"

    return start


@pytest.mark.parametrize("flags", [[], ["--client-certs"]])
def test_a_small_run_counts_correctly(gateway, flags):
    hub = gateway("hub", *(["--require-mtls"] if flags else []))
    before = holdings(hub)
    results, _ = bench(hub, "update", "storm", "import", "--rounds", 5, "--pid", hub.pid, *flags)
    assert {name: counts(result) for name, result in results.items()} == {
        "connect": (7, 7), "update": (35, 35), "storm": (7, 7), "import": (30, 30)}
    for result in results.values():
        assert 0 < result["LatencyMillis"]["P50"] <= result["LatencyMillis"]["P99"] <= result["LatencyMillis"]["Max"]
        assert 0 < result["HubCPUSeconds"] <= hub.cpu_seconds() + 0.02
        assert result["LostStreams"] == 0
    assert [name for name, result in results.items() if "HubKiBPerPeer" not in result] == ["import"]
    assert holdings(hub) == before


def test_the_hubs_own_services_and_exports_are_left_alone(east):
    east.register("web")
    east.export({"web": ["west"], "*": ["north"]})
    before = holdings(east)
    table = east.cli("bench", "update", *SMALL, "--rounds", 2).stdout
    assert [line.split() for line in table.splitlines()[:3]] == [
        ["scenario", "connect", "update"], ["expected", "7", "14"], ["verified", "7", "14"]]
    assert holdings(east) == before


def test_stuck_peers_are_not_counted_and_catch_up(east):
    results, _ = bench(east, "update", "--rounds", 10, "--stuck-peers", 2)
    assert counts(results["update"]) == (50, 50)


def test_heartbeats_are_counted(gateway):
    hub = gateway("hub", "--heartbeat-interval", "100ms")
    results, _ = bench(hub, "heartbeat", "--heartbeat-interval", "2s", "--duration", "2s")
    assert results["heartbeat"]["MissedHeartbeats"] == 0
    assert 7 <= results["heartbeat"]["Verified"] <= 7 * (results["heartbeat"]["Seconds"] / 0.1 + 2)


def test_heartbeats_may_be_further_apart_than_the_timeout(gateway):
    hub = gateway("hub", "--heartbeat-interval", "4s")
    results, _ = bench(hub, "heartbeat", "--peers", 1, "--heartbeat-interval", "4s", "--duration", "4s",
                       "--timeout", "2s")
    assert results["heartbeat"]["MissedHeartbeats"] == 0


def test_missed_heartbeats_are_noticed(gateway):
    hub = gateway("hub", "--heartbeat-interval", "500ms")
    results, errors = bench(hub, "heartbeat", "--heartbeat-interval", "100ms", "--duration", "1s", status=1)
    assert results["heartbeat"]["MissedHeartbeats"] > results["heartbeat"]["Verified"]
    assert "heartbeat: verified" in errors


def test_a_change_that_never_arrives_is_noticed(east, front):
    def swallow_second_change(_, body):
        service = body.get("Service", {})
        return b"true" if service.get("ID") == "i4" and service["Meta"]["version"] == "2" else None

    before = holdings(east)
    results, errors = bench(east, "update", "--http-addr", front(swallow_second_change), "--timeout", "5s", status=1)
    assert counts(results["update"]) == (7, 14)
    assert "update: stood at 0 of 7" in errors
    assert holdings(east) == before


def test_an_exports_entry_may_have_a_hash_past_63_bits(east, front):
    def add_hash(path, body):
        if path == EXPORTS and not body:
            return json.dumps(east.get(EXPORTS) | {"Hash": 2**64 - 1}).encode()
        return None

    east.export({"own": ["partner"]})
    before = holdings(east)
    results, _ = bench(east, "update", "--rounds", 1, "--http-addr", front(add_hash))
    assert (counts(results["update"]), holdings(east)) == ((7, 7), before)


@pytest.mark.parametrize("good_reads", [0, 1])
def test_exports_that_cannot_be_read_leave_no_peering_or_node_behind(east, front, good_reads):
    reads = itertools.count()
    east.export({"own": ["partner"]})
    before = holdings(east)
    address = front(lambda path, _: b"{cut" if path == EXPORTS and next(reads) >= good_reads else None)
    _, errors = bench(east, "update", "--rounds", 1, "--http-addr", address, status=1)
    assert "changing the exports" in errors and holdings(east)[:3] == before[:3]
    assert ("may be left" in errors, holdings(east)[3] != before[3]) == (bool(good_reads),) * 2


def test_an_import_that_is_acked_but_not_served_is_noticed(east, front):
    address = front(lambda path, _: b"[]" if "-s2?peer=" in path else None)
    results, errors = bench(east, "import", "--http-addr", address, status=1)
    assert counts(results["import"]) == (24, 30)
    assert "verified 24 of 30" in errors


def test_peers_return_after_a_restart(east, start_bench):
    generator = start_bench(east, "restart", "update", "--rounds", 1)
    wait_for(lambda: "restart the hub" in generator.log())
    east.restart()
    assert generator.wait() == 0
    assert ["verified", "7", "7", "7"] in [line.split() for line in generator.log().splitlines()]


@pytest.mark.parametrize("step, words", [("counting heartbeats", ["heartbeat", "--duration", "1h"]),
                                         ("generating tokens", ["--peers", 900])])
def test_ctrl_c_removes_what_was_made(gateway, start_bench, step, words):
    hub = gateway("hub", "--heartbeat-interval", "100ms")
    before = holdings(hub)
    generator = start_bench(hub, *words)
    wait_for(lambda: step in generator.log())
    generator.signal(signal.SIGINT)
    assert generator.wait() == 1
    assert "interrupted" in generator.log() and "Sanitizer" not in generator.log()
    assert holdings(hub) == before


def test_a_refusal_ends_the_run_with_its_cause(gateway):
    hub = gateway("hub", "--require-mtls")
    _, errors = bench(hub, "update", status=1)
    assert "PERMISSION_DENIED" in errors and "certificate" in errors
    assert hub.get("/v1/peerings") == []


@pytest.mark.parametrize("words, status, complaint", [
    (["flood"], 2, 'no scenario is called "flood"'),
    (["--peers", 0], 2, "--peers must be from 1"),
    (["--peers", 3, "--stuck-peers", 3], 2, "--stuck-peers must be from 0 to 2"),
    (["update", "--services", 0], 2, "needs --services"),
    (["--pid", "hub"], 1, "gives no process ID"),
    ([], 1, "127.0.0.1"),
])
def test_bad_input_is_named(words, status, complaint):
    done = run("bench", "--http-addr", free_address(), *words, status=status)
    assert complaint in done.stderr and done.stdout == ""
