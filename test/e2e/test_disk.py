"""A database that is damaged or too new, and a disk that takes no more or fails."""

import contextlib
import resource
import sqlite3
import subprocess

import pytest

from support.gateway import ROOT, bulk, pair, run
from support.peer import SERVICE, service
from support.provisioner import held, write_tasks
from support.waiting import wait_for


def execute(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def overwrite(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


FAULTS = {
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:-5000]), "damaged"),
    "emptied": (lambda path: path.write_bytes(b""), "damaged"),
    "header": (lambda path: overwrite(path, b"SQLite format", b"\0" * 13), "damaged"),
    "one value": (lambda path: overwrite(path, b"a-tag-to-find", b"a-tag-to-lose"), "damaged"),
    "newer": (lambda path: execute(path, "PRAGMA user_version = 2"), "format 2"),
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_database_is_refused_by_name_and_left_untouched(east, tmp_path, fault):
    spoil, name = FAULTS[fault]
    east.register("web", Tags=["a-tag-to-find", *bulk(20_000)])
    east.cli("snapshot", "save", tmp_path / "east.snap")
    east.stop()
    spoil(east.data_dir / "records.db")
    before = contents(east.data_dir)

    assert east.start(ready=False).wait() == 1
    restoring = run("snapshot", "restore", tmp_path / "east.snap", "--yes", "--data-dir", east.data_dir, status=1)
    for error in east.log().splitlines()[-1], restoring.stderr:
        assert name in error and "records.db" in error
    assert contents(east.data_dir) == before


@contextlib.contextmanager
def no_room(gateway):
    """Its files cannot be written past a size that leaves room for its log, and none for a large record."""
    unlimited = resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE, (200_000, unlimited[1]))
    yield
    if gateway.running:
        resource.prlimit(gateway.pid, resource.RLIMIT_FSIZE, unlimited)


def register_large(gateway, name, size=300_000):
    body = {"Node": "host-1", "Address": "192.0.2.1", "Service": {"Service": name, "Tags": bulk(size)}}
    return gateway.http("PUT", "/v1/catalog/register", body)


def test_as_the_disk_fills_exactly_the_writes_answered_200_are_kept(east):
    with no_room(east):
        replies = {f"service-{n}": register_large(east, f"service-{n}", 20_000) for n in range(30)}
        accepted = {name for name, reply in replies.items() if reply.status == 200}
        assert {reply.status for reply in replies.values()} == {200, 500}
        assert all("disk" in reply.text for reply in replies.values() if reply.status == 500)
        assert east.services() == accepted
        east.kill()
    assert east.start().services() == accepted


def test_a_full_disk_gives_a_nack_and_recovers_by_itself(east, far):
    large = service("db", {f"db-{n}": "passing" for n in range(3000)})
    far.push_service("db", {"old": "passing"})
    with no_room(east):
        reason = far.verdict(SERVICE, "db", large)
        assert reason is not None and str(east.data_dir) not in reason
        assert east.health("db", peer="far") == {"old": "passing"}
    far.push(SERVICE, "db", large)
    east.kill()
    assert len(east.start().health("db", peer="far")) == 3000


def test_apply_hears_of_a_peers_full_disk_and_the_import_follows_later(gateway, west, tmp_path):
    east = gateway("east", control=True)
    pair(east, west)
    east.export({"web": ["west"]})
    (tmp_path / "web.hcl").write_text(f'service {{\n name = "web"\n tags = {bulk(300_000)}\n}}'.replace("'", '"'))
    with no_room(west):
        assert "west rejected web" in east.cli("apply", "--wait", tmp_path / "web.hcl", status=1).stderr
        assert west.services("east") == set()
    wait_for(lambda: west.services("east"), {"web"}, timeout=120)
    wait_for(lambda: east.cli("apply", "--wait", tmp_path / "web.hcl", status=None).returncode, 0)


def test_a_full_disk_fails_a_restore_and_a_job_and_loses_nothing(gateway, client, tmp_path):
    east = gateway("east", *write_tasks(tmp_path, {"name": "lb", "services": ["db"]}), control=True)
    register_large(east, "large").json()
    east.cli("snapshot", "save", tmp_path / "east.snap")
    east.deregister("large")
    east.register("web")
    worker = client(east)
    job = worker.AcquireJob(task="lb")
    with no_room(east):
        assert "disk" in east.cli("snapshot", "restore", tmp_path / "east.snap", "--yes", status=1).stderr
        assert worker.refusal("CompleteJob", **held(job), state=bytes(300_000))[0] == "INTERNAL"
    worker.CompleteJob(**held(job), state=bytes(300_000))
    assert east.restart().services() == {"web"}


def test_a_write_that_cannot_be_synced_is_refused_and_the_next_ones_are_kept(gateway, dialer, tmp_path):
    library, failing = tmp_path / "failing_sync.so", tmp_path / "failing"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, ROOT / "test/e2e/support/failing_sync.c"], check=True)
    east = gateway("east", env={"LD_PRELOAD": str(library), "SYNC_FAILS_IF": str(failing)})
    far = dialer(east, east.token("far")).connect()
    east.register("before")

    failing.touch()
    refusal = register_large(east, "during", 100)
    assert refusal.status == 500 and "disk" in refusal.text
    assert far.verdict(SERVICE, "db", service("db", {"db-1": "passing"})) is not None
    assert (east.services(), east.services("far")) == ({"before"}, set())
    failing.unlink()

    east.register("after")
    far.push_service("db", {"db-2": "passing"})
    east.kill()
    assert (east.start().services(), east.health("db", peer="far")) == ({"before", "after"}, {"db-2": "passing"})
