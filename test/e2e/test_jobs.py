"""Jobs, as a stock gRPC client sees them."""

import json
import queue

import grpc
import pytest

from support.gateway import ROOT, leader_among, pair
from support.provisioner import api, held, jobs_of, write_tasks
from support.tokens import secret
from support.waiting import stays, wait_for

LB = {"name": "lb", "services": ["web", "api-*"]}
Update = api.StateUpdate


@pytest.fixture
def east(gateway, tmp_path):
    hasty = {"name": "hasty", "services": ["db"], "lock_timeout": "1s"}
    return gateway("east", *write_tasks(tmp_path, LB | {"lock_timeout": "5m"}, hasty), control=True)


@pytest.fixture
def worker(east, client):
    return client(east)


def lb_jobs(gateway):
    return {job: state for job, state in jobs_of(gateway).items() if job.startswith("lb-")}


def lines(job, texts, first=None):
    return [held(job) | {"line": {"source": "stdout", "text": text}, "sequence": first + n if first else 0}
            for n, text in enumerate(texts)]


def test_changes_fold_into_one_next_job(east, worker, client):
    east.register("web", "web-1", Tags=["a"], Meta={"k": "v"})
    first = worker.AcquireJob(task="lb", worker="one")
    assert list(first.instances) == [api.Instance(service="web", id="web-1", node="host-1", address="192.0.2.1",
                                                  port=8080, status="passing", weight=1, tags=["a"], meta={"k": "v"})]
    waiting = worker.start("AcquireJob", task="lb", worker="two")
    east.register("web", "web-1", status="critical")
    wait_for(lambda: lb_jobs(east), {"lb-1": "running", "lb-2": "queued"})
    east.register("api-x")
    east.register("unwatched")
    stays(lambda: (lb_jobs(east), waiting.done()), ({"lb-1": "running", "lb-2": "queued"}, False), seconds=0.5)

    assert worker.CompleteJob(**held(first), state=b"\0\xff").state == api.Job.SUCCEEDED
    second = waiting.result()
    assert (second.job.id, second.job.worker, second.state) == ("lb-2", "two", b"\0\xff")
    assert [(each.id, each.status) for each in second.instances] == [("api-x", "passing"), ("web-1", "critical")]
    worker.CompleteJob(**held(second))

    east.register("unwatched", status="warning")
    east.put("/v1/catalog/register", {"Node": "host-1", "Address": "192.0.2.1", "Check": {
        "CheckID": "alive:api-x", "Name": "alive", "Status": "passing", "ServiceID": "api-x", "Output": "other"}})
    east.restart()
    stays(lambda: lb_jobs(east), {"lb-1": "succeeded", "lb-2": "succeeded"}, seconds=0.5)
    assert [job.id for job in client(east).ListJobs(task="lb").jobs] == ["lb-1", "lb-2"]


def test_a_cancelled_job_is_retried_after_a_growing_back_off(worker):
    job = worker.AcquireJob(task="lb")
    for attempt, back_off in (1, 1000), (2, 2000):
        cancelled = worker.CancelJob(**held(job), error="it broke")
        assert (cancelled.state, cancelled.attempts, cancelled.error) == (api.Job.QUEUED, attempt, "it broke")
        assert cancelled.retry_at_ms >= job.job.started_at_ms + back_off
        assert worker.refusal("CompleteJob", **held(job))[0] == "ABORTED"
        job = worker.AcquireJob(task="lb")
        assert (job.job.id, job.job.started_at_ms >= cancelled.retry_at_ms) == ("lb-1", True)
    assert worker.CompleteJob(**held(job)) == worker.CompleteJob(**held(job))


def test_a_silent_worker_loses_its_job_and_its_late_calls_are_refused(worker):
    silent = worker.AcquireJob(task="hasty", worker="silent")
    other = worker.AcquireJob(task="hasty", worker="other")
    assert (other.job.id, other.job.attempts) == (silent.job.id, 2)
    assert "silent for 1s" in other.job.error
    assert {worker.refusal("UpdateJob", lines(silent, ["late"]))[0], worker.refusal("StoreLog", [held(silent)])[0],
            worker.refusal("CompleteJob", **held(silent), state=b"late")[0],
            worker.refusal("CancelJob", **held(silent))[0]} == {"ABORTED"}
    assert worker.log(silent.job.id) == []


def test_heartbeats_on_one_stream_keep_the_lock(gateway, tmp_path, client):
    east = gateway("east", *write_tasks(tmp_path, LB | {"lock_timeout": "2s"}), control=True)
    worker, outbox = client(east), queue.SimpleQueue()
    job = worker.AcquireJob(task="lb")
    stream = worker.start("UpdateJob", iter(outbox.get, None))
    outbox.put(held(job))
    stays(lambda: outbox.put({}) or lb_jobs(east), {"lb-1": "running"}, seconds=3)
    outbox.put(None)
    stream.result()


def test_a_log_is_streamed_from_its_start_and_then_live(east, worker):
    job = worker.AcquireJob(task="lb", worker="one")
    worker.UpdateJob([held(job) | {"line": {"source": "mine", "level": "warn", "time_ms": 5, "text": "a"}}])
    reader = worker.start("GetLog", job_id="lb-1")
    assert next(reader).text == "attempt 1 started by one"
    assert next(reader) == api.LogLine(source="mine", level="warn", time_ms=5, text="a", number=2)
    worker.UpdateJob(lines(job, ["b", "c"], first=1))
    worker.UpdateJob(lines(job, ["c", "\x1b[2Jd\ne", "é" * 5000], first=2))
    assert [next(reader).text for _ in range(4)] == ["b", "c", "\x1b[2Jd\ne", "é" * 4096]
    worker.CompleteJob(**held(job))
    assert [line.text for line in reader] == ["attempt 1 succeeded"]
    assert [line.text for line in worker.GetLog(job_id="lb-1", after=6)] == ["attempt 1 succeeded"]

    shown = east.cli("jobs", "logs", "lb-1").stdout
    assert "warn  mine: a\n" in shown and "stdout: e\n" in shown and "\x1b" not in shown
    assert east.get("/v1/job/lb-1")["Log"][2]["Text"] == "b"
    assert east.cli("jobs", "list", "--task", "lb").stdout.splitlines()[1].split()[:4] == [
        "lb-1", "succeeded", "1", "one"]
    assert json.loads(east.cli("jobs", "list", "--format", "json").stdout) == east.get("/v1/jobs")


def test_terraform_events_become_lines_and_states(east, worker):
    events = (ROOT / "test/fixtures/terraform/apply.jsonl").read_text().splitlines()
    job = worker.AcquireJob(task="lb")
    reader = worker.start("GetStateUpdate", job_id="lb-1")
    worker.StoreLog([held(job) | {"event": event} for event in [*events, "not an event", '{"type": 1}']])
    worker.CompleteJob(**held(job))

    updates = list(reader)
    assert [each.status for each in updates if each.id == 'terraform_data.backend["web-1"]'] == [
        Update.PLANNED, Update.APPLYING, Update.COMPLETE]
    assert [each.status for each in updates if each.id == "terraform_data.reload"] == [
        Update.PLANNED, Update.APPLYING, Update.APPLYING, Update.ERRORED, Update.ERRORED]
    assert "exit status 3" in updates[-1].error
    assert all(each.provider_id for each in updates if each.status == Update.COMPLETE)
    log = worker.log("lb-1")
    assert "Plan: 3 to add, 0 to change, 0 to destroy." in log and log[-2:] == ["not an event", '{"type": 1}']
    assert {each["ID"]: each["Status"] for each in east.get("/v1/job/lb-1")["Resources"]} == {
        'terraform_data.backend["web-1"]': "complete", 'terraform_data.backend["web-2"]': "complete",
        "terraform_data.reload": "errored"}
    assert "terraform_data.reload: errored: local-exec" in east.cli("jobs", "logs", "--resources", "lb-1").stdout


def test_a_log_is_bounded_and_a_stuck_reader_holds_nobody_up(east, worker, client):
    job = worker.AcquireJob(task="lb")
    stuck = client(east, options=[("grpc.http2.bdp_probe", 0)]).start("GetLog", job_id="lb-1", timeout=120)
    next(stuck)
    texts = [f"{n:04000}" for n in range(2500)]
    worker.UpdateJob(lines(job, texts), timeout=120)
    worker.CompleteJob(**held(job))

    kept = worker.log("lb-1")
    assert 200 < len(kept) < 270 and kept == texts[-len(kept):]
    numbers = [line.number for line in stuck]
    assert numbers == sorted(set(numbers)) and numbers[-1] == 2502 and len(numbers) < 2501
    assert "no longer kept" in east.cli("jobs", "logs", "lb-1").stderr


def test_history_is_bounded(east, worker, tmp_path):
    sizes = []
    for n in range(24):
        east.register("web", Port=1000 + n)
        job = worker.AcquireJob(task="lb")
        worker.UpdateJob(lines(job, ["x" * 8000] * 2))
        worker.CompleteJob(**held(job))
        sizes.append(len(east.http("GET", "/v1/snapshot").body))
    assert list(lb_jobs(east)) == [f"lb-{n}" for n in range(5, 25)]
    assert worker.refusal("GetLog", job_id="lb-4")[0] == "NOT_FOUND"
    assert sizes[-1] - sizes[19] < 8000


def test_bad_calls_are_refused_and_leave_the_job_running(east, worker):
    job = worker.AcquireJob(task="lb")
    assert worker.refusal("AcquireJob", task="nope")[0] == "NOT_FOUND"
    assert worker.refusal("GetStateUpdate", job_id="lb-9")[0] == "NOT_FOUND"
    assert worker.refusal("UpdateJob", [])[0] == "INVALID_ARGUMENT"
    assert worker.refusal("UpdateJob", [{"line": {"text": "whose?"}}])[0] == "INVALID_ARGUMENT"
    assert worker.refusal("UpdateJob", [held(job), {"job_id": "hasty-1"}])[0] == "INVALID_ARGUMENT"
    assert worker.refusal("CompleteJob", job_id="lb-1")[0] == "ABORTED"
    assert worker.refusal("CompleteJob", **held(job), state=bytes(2**20 + 1))[0] == "RESOURCE_EXHAUSTED"
    assert worker.refusal("AcquireJob", task="lb", timeout=0.2)[0] == "DEADLINE_EXCEEDED"
    assert east.http("GET", "/v1/job/lb-9").status == 404
    assert lb_jobs(east) == {"lb-1": "running"}
    worker.CompleteJob(**held(job), state=bytes(2**20))
    east.register("web")
    assert worker.AcquireJob(task="lb").state == bytes(2**20)


def test_a_running_job_and_its_log_survive_a_crash(east, worker, client):
    job = worker.AcquireJob(task="lb")
    worker.UpdateJob(lines(job, ["before"]))
    east.register("web")
    east.kill()
    worker = client(east.start())
    worker.UpdateJob(lines(job, ["after"]))
    worker.CompleteJob(**held(job), state=b"kept")
    assert worker.log("lb-1") == ["before", "after"]
    following = worker.AcquireJob(task="lb")
    assert ([each.id for each in following.instances], following.state) == (["web"], b"kept")

    waiting = [worker.start("AcquireJob", task="lb"), worker.start("GetLog", job_id="lb-2")]
    next(waiting[1])
    east.stop()
    assert waiting[0].code().name == "UNAVAILABLE"


def test_tasks_follow_the_configuration_and_keep_their_state(east, worker, tmp_path):
    worker.CompleteJob(**held(worker.AcquireJob(task="lb")), state=b"kept")
    waiting = worker.start("AcquireJob", task="lb")
    write_tasks(tmp_path)
    east.reload()
    assert waiting.code().name == "NOT_FOUND"

    east.register("db")
    write_tasks(tmp_path, {"name": "lb", "services": ["db"]})
    east.reload()
    wait_for(lambda: "lb-2" in lb_jobs(east))
    job = worker.AcquireJob(task="lb")
    assert ([each.id for each in job.instances], job.state) == (["db"], b"kept")


@pytest.mark.parametrize("tasks, complaint", [
    ([{"name": "LB", "services": ["web"]}], "lower-case"), ([{"name": "lb"}], "services"),
    ([LB | {"command": "true"}], "command"), ([LB | {"lock_timeout": "1ms"}], "lock_timeout"), ([LB, LB], "two tasks")])
def test_a_bad_task_stops_the_start(gateway, tmp_path, tasks, complaint):
    east = gateway("east", *write_tasks(tmp_path, *tasks), ready=False)
    assert east.wait() != 0
    assert "tasks.json:1" in east.log() and complaint in east.log()


def test_any_member_takes_any_call_and_a_job_survives_a_failover(start_cluster, etcd, client, tmp_path):
    members = start_cluster("east", etcd, control=True)
    leader = leader_among(members)
    followers = [member for member in members if member is not leader]
    followers[0].flags += write_tasks(tmp_path, LB | {"lock_timeout": "5m"})
    followers[0].restart()
    wait_for(lambda: [jobs_of(member) for member in members], [{"lb-1": "queued"}] * 3)

    one, two = map(client, followers)
    racing = [each.start("AcquireJob", task="lb", timeout=120) for each in (one, two)]
    [winner] = wait_for(lambda: [call for call in racing if call.done()])
    job = winner.result()
    reader = two.start("GetLog", job_id="lb-1", timeout=120)
    one.UpdateJob(lines(job, ["before"]))
    leader.register("web")
    leader.kill()
    leader_among(followers)

    two.UpdateJob(lines(job, ["after"]))
    assert [call for call in racing if call.done()] == [winner]
    one.CompleteJob(**held(job), state=b"kept")
    assert [line.text for line in reader][1:3] == ["before", "after"]
    [following] = [call.result() for call in racing if call is not winner]
    assert (following.job.id, len(following.instances), following.state) == ("lb-2", 1, b"kept")


def test_a_restore_queues_a_job_since_what_followed_the_snapshot_is_undone(east, worker, tmp_path):
    def run_job():
        job = worker.AcquireJob(task="lb", timeout=20)
        worker.CompleteJob(**held(job))
        return [each.port for each in job.instances]

    east.register("web", Port=1)
    assert run_job() == [1]
    east.cli("snapshot", "save", tmp_path / "saved.snap")
    east.register("web", Port=2)
    assert run_job() == [2]
    east.cli("snapshot", "restore", tmp_path / "saved.snap", "--yes")
    assert run_job() == [1]
    east.restart()
    stays(lambda: set(lb_jobs(east).values()), {"succeeded"})


def test_a_restore_does_not_hand_out_a_task_whose_worker_may_still_run(east, worker, tmp_path):
    wait_for(lambda: lb_jobs(east), {"lb-1": "queued"})
    east.cli("snapshot", "save", tmp_path / "saved.snap")
    running = [worker.AcquireJob(task=task) for task in ("lb", "hasty")]
    east.cli("snapshot", "restore", tmp_path / "saved.snap", "--yes")
    assert worker.refusal("CompleteJob", **held(running[0]))[0] == "ABORTED"
    assert worker.refusal("AcquireJob", task="lb", timeout=1)[0] == "DEADLINE_EXCEEDED"
    assert worker.AcquireJob(task="hasty").job.id == "hasty-1"  # Its lock is short.


def test_a_task_watches_every_peer_that_matches_its_pattern(gateway, tmp_path, client):
    def next_job():
        job = worker.AcquireJob(task="tills")
        worker.CompleteJob(**held(job))
        return [(each.peer, each.meta["peerstream-peer"], dict(each.ports)) for each in job.instances]

    task = {"name": "tills", "services": ["till"], "peer": "shop-*"}
    hub = gateway("hub", *write_tasks(tmp_path, task), control=True)
    worker = client(hub)
    hub.register("till")
    for name in ("shop-2", "partner", "shop-1"):
        edge = gateway(name)
        edge.register("Till", Ports=[{"Name": "sql", "Port": 8080}])
        edge.export({"Till": ["hub"]})
        pair(hub, edge)
    wait_for(next_job, [(name, name, {"sql": 8080}) for name in ("shop-1", "shop-2")])
    hub.delete_peering("shop-2")
    assert next_job() == [("shop-1", "shop-1", {"sql": 8080})]


def test_a_log_is_read_in_pages(east, worker):
    def numbers(query):
        job = east.get(f"/v1/job/lb-1{query}")
        assert job["LogLines"] == 1201
        return job["Log"][0]["Number"], job["Log"][-1]["Number"]

    worker.UpdateJob(lines(worker.AcquireJob(task="lb"), ["line"] * 1200))
    assert [numbers(query) for query in ("", "?after=0", "?after=1000")] == [(1002, 1201), (1, 1000), (1001, 1201)]


def test_calls_that_last_end_with_their_token(gateway, tmp_path, client):
    def create(name, *rights):
        token = secret(east.cli("token", "create", *admin, "--name", name, *rights).stdout.strip())
        return client(east, metadata=[("x-consul-token", token)])

    admin = ("--token-file", tmp_path / "admin.token")
    admin[1].write_text(secret("admin-0123456789abcdef0123456789abcdef"))
    east = gateway("east", "--admin-token-file", admin[1], *write_tasks(tmp_path, LB), control=True)
    reader, worker, sent = create("reader"), create("worker", "--admin"), queue.Queue()
    assert reader.refusal("AcquireJob", task="lb")[0] == "PERMISSION_DENIED"
    job = worker.AcquireJob(task="lb")
    updating, waiting = worker.start("UpdateJob", iter(sent.get, None)), worker.start("AcquireJob", task="lb")
    following = reader.start("GetLog", job_id="lb-1")
    sent.put(lines(job, ["first"])[0])
    assert [next(following).text for _ in range(2)][1] == "first"

    east.cli("token", "revoke", *admin, "--name", "reader")
    with pytest.raises(grpc.RpcError):
        next(following)
    assert not updating.done() and not waiting.done()
    east.cli("token", "revoke", *admin, "--name", "worker")
    assert {call.code().name for call in (following, updating, waiting)} == {"UNAUTHENTICATED"}
    sent.put(None)
