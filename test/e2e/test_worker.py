"""The worker command, with real commands under it."""

import http.client
import http.server
import json
import shutil
import sys
import threading
from pathlib import Path

import pytest

from support.gateway import ROOT, leader_among, pair
from support.ports import endpoint, free_address
from support.provisioner import held, jobs_of, write_tasks
from support.waiting import stays, wait_for

TERRAFORM = ROOT / "test/fixtures/terraform"
LB = {"name": "lb", "services": ["web"]}

# Logs the ID of a child that waits, and ends when the file in $1 appears.
HOLD = ("sh", "-c", 'until [ -e "$1" ]; do sleep 0.05; done & echo "held by $!"; wait', "hold")


@pytest.fixture
def site(gateway, tmp_path):
    """site(**task) starts a gateway with the task "lb"."""
    return lambda **task: gateway("east", *write_tasks(tmp_path, LB | task), control=True)


def once(gateway, *command, status=0, **options):
    return gateway.cli("worker", "--task", "lb", "--once", "--", *command, status=status, **options)


def log_of(gateway, job="lb-1"):
    reply = gateway.http("GET", f"/v1/job/{job}")
    return [(line["Source"], line["Text"]) for line in reply.json()["Log"]] if reply.status == 200 else []


def holder(gateway, nth=0):
    """The ID of the process that the nth attempt at HOLD started."""
    def holders():
        return [int(text.split()[-1]) for _, text in log_of(gateway) if text.startswith("held by")]

    return wait_for(lambda: holders()[nth:])[0]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_the_command_gets_instances_and_state_and_no_shell(site, tmp_path):
    east = site()
    east.register("web", "web-1", Tags=["$(reboot)"])
    script = ('cat; cat "$PEERSTREAM_INSTANCES_FILE"; echo "$PEERSTREAM_JOB $1 $(cat "$PEERSTREAM_STATE_FILE")" >&2;'
              'printf ran >>"$PEERSTREAM_STATE_FILE"; printf "a\\377\\000b\\r\\nlast"')
    (tmp_path / "scratch").mkdir()
    once(east, "sh", "-c", script, "name", "$HOME; *", env={"TMPDIR": str(tmp_path / "scratch")})
    printed = [text for source, text in log_of(east) if source == "stdout"]
    assert json.loads(printed[0]) == [{"Service": "web", "ID": "web-1", "Node": "host-1", "Peer": "",
                                       "Address": "192.0.2.1", "Port": 8080, "Status": "passing", "Weight": 1,
                                       "Tags": ["$(reboot)"], "Meta": {}}]
    assert printed[1:] == [printed[0], "a? b", "last"]
    assert ("stderr", "lb-1 $HOME; * ") in log_of(east)
    assert list((tmp_path / "scratch").iterdir()) == []

    east.deregister("web-1")
    once(east, "sh", "-c", script, "name", "again")
    assert {("stdout", "[]"), ("stderr", "lb-2 again ran")} <= set(log_of(east, "lb-2"))


@pytest.mark.parametrize("command, error", [
    (["sh", "-c", "exit 3"], "exited with status 3"), (["sh", "-c", "kill -9 $$"], "signal 9"),
    (["sh", "-c", "absent"], "status 127"),
    (["sh", "-c", 'head -c 2000000 /dev/zero >"$PEERSTREAM_STATE_FILE"'], "limit")])
def test_a_failed_command_gives_the_job_back(site, command, error):
    east = site()
    assert error in once(east, *command, status=1).stderr
    [job] = east.get("/v1/jobs")
    assert job["State"] == "queued" and error in job["Error"] and job["RetryAt"]


def test_a_command_that_cannot_run_is_refused_before_any_job(site, tmp_path):
    east = site()
    (tmp_path / "plain").touch()
    for command, cause in [("./absent", "No such file"), ("absent-command", "not in PATH"), ("echo hi", "not in PATH"),
                           (tmp_path / "plain", "not an executable"), (tmp_path, "not an executable")]:
        assert cause in east.cli("worker", "--task", "lb", "--", command, status=1).stderr
    assert [job["Attempts"] for job in east.get("/v1/jobs")] == [0]


def test_a_script_that_cannot_run_is_refused_before_any_job(site, tmp_path):
    east, script = site(), tmp_path / "script"
    script.touch(0o755)
    for line, cause in [(b"#!/bin/sh\r\n", "CRLF"), (b"#!/usr/bin/env sh\r\n", "CRLF"),
                        (b"#! /no/such -e\n", "interpreter /no/such"),
                        (b"#!/usr/bin/env absent\n", "interpreter absent")]:
        script.write_bytes(line)
        assert cause in once(east, script, status=1).stderr
    assert [job["Attempts"] for job in east.get("/v1/jobs")] == [0]


@pytest.mark.parametrize("line", ["#! /bin/sh -e", "#!/usr/bin/env sh", "#!/usr/bin/env -S A=b sh -e", "#!", ""])
def test_a_script_that_can_run_does(site, tmp_path, line):
    script = tmp_path / "script"
    script.touch(0o755)
    script.write_text(f"{line}\ntrue\n")
    once(site(), script)


def test_an_unknown_task_ends_the_worker(site):
    assert "no task" in site().cli("worker", "--task", "nope", "--", "true", status=1).stderr


def test_a_worker_outlasts_a_restart_and_its_tasks_absence(site, background, tmp_path):
    east = site()
    worker = background([east], "worker", "--task", "lb", "--", "true")
    wait_for(lambda: "lb-1 succeeded" in worker.log())
    write_tasks(tmp_path)
    east.reload()
    wait_for(lambda: "no task" in worker.log())
    write_tasks(tmp_path, LB)
    east.restart().register("web")
    wait_for(lambda: jobs_of(east), {"lb-1": "succeeded", "lb-2": "succeeded"})
    assert worker.terminate() == 0


def test_much_output_arrives_in_order(site):
    east = site()
    once(east, "seq", "40000")
    lines = [json.loads(line) for line in east.cli("jobs", "logs", "lb-1", "--format", "json").stdout.splitlines()]
    numbers = [int(line["Text"]) for line in lines if line["Source"] == "stdout"]
    assert len(numbers) > 20000 and numbers == list(range(40001 - len(numbers), 40001))


def test_a_killed_workers_job_is_finished_by_another(site, background, tmp_path):
    east = site(lock_timeout="3s")
    first = background([east], "worker", "--task", "lb", "--name", "first", "--", *HOLD, tmp_path / "go")
    orphan = holder(east)
    following = background([east], "jobs", "logs", "--follow", "lb-1")
    second = background([east], "worker", "--task", "lb", "--name", "second", "--", "echo", "finished")
    first.kill()
    wait_for(lambda: is_alive(orphan), False)
    assert following.wait() == 0
    assert "worker first was silent" in following.log() and "stdout: finished" in following.log()
    [job] = east.get("/v1/jobs")
    assert (job["State"], job["Worker"], job["Attempts"]) == ("succeeded", "second", 2)
    assert second.terminate() == 0


@pytest.mark.parametrize("frozen", ["worker", "gateway"])
def test_the_command_is_stopped_when_the_lock_cannot_be_kept(site, background, tmp_path, frozen):
    east = site(lock_timeout="3s")
    worker = background([east], "worker", "--task", "lb", "--", *HOLD, tmp_path / "go")
    child = holder(east)
    victim = worker if frozen == "worker" else east
    victim.pause()
    wait_for(lambda: is_alive(child), False)
    victim.resume()
    assert holder(east, 1) != child
    (tmp_path / "go").touch()
    wait_for(lambda: jobs_of(east), {"lb-1": "succeeded"})
    assert worker.terminate() == 0


def test_a_stopped_worker_stops_its_command_and_gives_the_job_back(site, background, tmp_path):
    east = site()
    worker = background([east], "worker", "--task", "lb", "--", *HOLD, tmp_path / "go")
    child = holder(east)
    assert worker.terminate() == 0
    wait_for(lambda: is_alive(child), False)
    assert [(job["State"], job["Error"], job["Attempts"], job["RetryAt"]) for job in east.get("/v1/jobs")] == [
        ("queued", "", 0, None)]
    assert log_of(east)[-1] == ("peerstream", "attempt 1 was given back: the worker was stopped")


def test_a_command_runs_on_through_a_failover(start_cluster, etcd, background, tmp_path):
    members = start_cluster("east", etcd, *write_tasks(tmp_path, LB), size=2, control=True)
    leader = leader_among(members)
    [follower] = [member for member in members if member is not leader]
    worker = background([leader, follower], "worker", "--task", "lb", "--once", "--", *HOLD, tmp_path / "go")
    holder(follower)
    following = background([leader, follower], "jobs", "logs", "--follow", "lb-1")
    wait_for(lambda: "held by" in following.log())
    leader.kill()
    (tmp_path / "go").touch()
    assert (worker.wait(), following.wait()) == (0, 0)
    assert following.log().count("held by") == 1 and "attempt 1 succeeded" in following.log()


def test_terraforms_output_goes_through_store_log(site):
    east = site()
    once(east, "sh", "-c", 'echo before; cat "$0"; echo after', TERRAFORM / "apply.jsonl")
    sources = [source for source, _ in log_of(east)][1:-1]
    assert sources == ["stdout", *["terraform"] * len((TERRAFORM / "apply.jsonl").read_text().splitlines()), "stdout"]
    assert [each["Status"] for each in east.get("/v1/job/lb-1")["Resources"]] == ["complete", "complete", "errored"]


@pytest.mark.skipif(not shutil.which("tofu"), reason="OpenTofu is not installed")
def test_a_real_tofu_apply(site, tmp_path):
    east = site()
    east.register("web", "web-1")
    shutil.copy(TERRAFORM / "main.tf", tmp_path)
    once(east, "tofu", "apply", "-json", "-auto-approve", "-var", "reload=true", cwd=tmp_path)
    assert {each["ID"]: each["Status"] for each in east.get("/v1/job/lb-1")["Resources"]} == {
        'terraform_data.backend["web-1"]': "complete", "terraform_data.reload": "complete"}


REWRITE_HAPROXY = """
import json, os, signal, sys
config, address, master = sys.argv[1:]
servers = [f"  server {each['ID']} {each['Address']}:{each['Port']}" for each in json.load(sys.stdin)
           if each["Status"] != "critical"]
with open(config, "w") as out:
    print("listen web", "  mode http", "  timeout connect 5s", "  timeout client 5s", "  timeout server 5s",
          f"  bind {address}", *servers, sep="\\n", file=out)
os.kill(int(master), signal.SIGUSR2)
"""


def serve_name(name, cleanup):
    """Starts an HTTP server that answers with its name in a header, and returns its port."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.send_header("Name", name)
            self.end_headers()

    server = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    cleanup.callback(server.shutdown)
    return server.server_port


def names_behind(address):
    def ask():
        connection = http.client.HTTPConnection(*endpoint(address), timeout=5)
        try:
            connection.request("GET", "/")
            return connection.getresponse().headers["Name"]
        except OSError:
            return "no answer"
        finally:
            connection.close()

    return {ask() for _ in range(6)}


def test_a_worker_rewrites_haproxy_after_a_remote_health_change(gateway, east, background, spawn, cleanup, tmp_path):
    west = gateway("west", *write_tasks(tmp_path, LB | {"peer": "east"}), control=True)
    ports = {name: serve_name(name, cleanup) for name in ("web-1", "web-2")}
    for name, port in ports.items():
        east.register("web", name, Address="127.0.0.1", Port=port)
    east.export({"web": ["west"]})
    pair(east, west)
    wait_for(lambda: len(west.health("web", peer="east")), 2)

    config, front = tmp_path / "haproxy.cfg", free_address()
    config.write_text(f"listen web\n  mode http\n  bind {front}\n")
    haproxy = spawn(shutil.which("haproxy") or "/usr/sbin/haproxy", "-W", "-f", config)
    cleanup.callback(haproxy.terminate)
    wait_for(lambda: "Loading success" in haproxy.log())
    worker = background([west], "worker", "--task", "lb", "--", sys.executable, "-c", REWRITE_HAPROXY, config, front,
                        haproxy.pid)
    wait_for(lambda: names_behind(front), {"web-1", "web-2"})
    wait_for(lambda: haproxy.log().count("Loading success"), 2)

    east.register("web", "web-1", status="critical", Address="127.0.0.1", Port=ports["web-1"])
    wait_for(lambda: names_behind(front), {"web-2"})
    assert "web-1" not in config.read_text()
    assert worker.terminate() == 0


def test_a_job_that_reaches_a_worker_after_its_lock_is_lost_is_not_run(site, background, client, tmp_path):
    east = site(lock_timeout="3s")
    late = background([east], "worker", "--task", "lb", "--name", "late", "--", "env", "--ignore-signal=TERM", "sh",
                      "-c", 'echo "$PEERSTREAM_JOB" >>"$0"', tmp_path / "ran")
    wait_for(lambda: "lb-1 succeeded" in late.log())
    stays(lambda: jobs_of(east), {"lb-1": "succeeded"})  # It is waiting again by now.
    late.pause()
    east.register("web")
    wait_for(lambda: jobs_of(east).get("lb-2"), "running")
    other = client(east)
    other.CompleteJob(**held(other.AcquireJob(task="lb")))
    late.resume()
    wait_for(lambda: "lb-2 failed" in late.log())
    assert (tmp_path / "ran").read_text() == "lb-1\n" and "lb-2 started" not in late.log()
