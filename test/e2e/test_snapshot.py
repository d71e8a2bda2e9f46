"""Saving and restoring, and what is refused."""

import hashlib
import json
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from support.gateway import BINARY, bulk, leader_among, pair, run, wait_active
from support.tokens import secret
from support.waiting import PATIENCE, wait_for


@pytest.fixture
def save(tmp_path):
    def saved(gateway):
        gateway.cli("snapshot", "save", tmp_path / "saved.snap")
        return tmp_path / "saved.snap"

    return saved


def index_of(gateway):
    return gateway.http("GET", "/v1/catalog/services").index


def effects(gateway, snapshot, *flags):
    """What an unconfirmed restore lists."""
    listed = gateway.cli("snapshot", "restore", snapshot, "--format", "json", *flags, status=1)
    assert "--yes" in listed.stderr
    return {each["Name"]: each["Effect"] for each in json.loads(listed.stdout)["Peerings"]}


def exchange_services(east, west):
    east.register("web")
    east.export({"*": ["west"]})
    west.register("db")
    west.export({"*": ["east"]})
    pair(east, west)
    wait_for(lambda: (west.services("east"), east.services("west")), ({"web"}, {"db"}))


def assert_converges(east, west):
    wait_active(east, west)
    wait_for(lambda: (west.services("east"), east.services("west")), (east.services(), west.services()))
    east.register("web", status="warning")
    wait_for(lambda: west.health("web", peer="east"), {"web": "warning"})


def test_a_snapshot_is_private_and_takes_the_admin_token(gateway, tmp_path):
    for name in ("admin", "read"):
        (tmp_path / name).write_text(secret(f"the-{name}-token-0123456789"))
    east = gateway("east", "--admin-token-file", tmp_path / "admin", "--read-token-file", tmp_path / "read",
                   ready=False)
    wait_for(lambda: "ready" in east.log())
    path = tmp_path / "east.snap"
    path.write_text("an older one")
    path.chmod(0o644)
    east.cli("snapshot", "save", path, status=1)
    east.cli("snapshot", "save", path, "--token-file", tmp_path / "read", status=1)
    assert path.read_text() == "an older one"

    assert "0600" in east.cli("snapshot", "save", path, "--token-file", tmp_path / "admin").stderr
    assert path.stat().st_mode & 0o777 == 0o600
    east.cli("snapshot", "restore", path, "--yes", "--token-file", tmp_path / "read", status=1)
    east.cli("snapshot", "restore", path, "--yes", "--token-file", tmp_path / "admin")


@pytest.mark.parametrize("side", ["acceptor", "dialer"])
def test_after_a_restore_both_sides_converge_and_indexes_do_not_fall(east, west, save, side):
    exchange_services(east, west)
    restored, other = (east, west) if side == "acceptor" else (west, east)
    snapshot, before = save(restored), restored.services()
    restored.register("lost")
    other.register("new")
    wait_for(lambda: "lost" in other.services(restored.datacenter) and "new" in restored.services(other.datacenter))

    index = index_of(restored)
    with ThreadPoolExecutor() as pool:
        blocked = pool.submit(restored.http, "GET", f"/v1/catalog/services?index={index}")
        restored.cli("snapshot", "restore", snapshot, "--yes")
        assert blocked.result().index > index
    assert restored.services() == before
    assert_converges(east, west)
    assert index_of(restored.restart()) > index


def test_a_lost_gateway_is_rebuilt_offline(east, west, save, tmp_path):
    exchange_services(east, west)
    snapshot = save(east)
    assert "in use" in run("snapshot", "restore", snapshot, "--yes", "--data-dir", east.data_dir, status=1).stderr
    for port in range(1, 20):
        east.register("lost", Port=port)
    index = index_of(east)
    east.kill()
    west.register("new")

    east.data_dir = tmp_path / "rebuilt"
    assert "west" in run("snapshot", "restore", snapshot, "--data-dir", east.data_dir, status=1).stdout
    assert "serve --data-dir" in run("snapshot", "restore", snapshot, "--data-dir", east.data_dir, "--yes").stderr
    assert [(east.data_dir / name).read_text() for name in ("node", "datacenter")] == ["east-1\n", "east\n"]
    east.start()
    assert east.services() == {"web"} and index_of(east) > index
    assert_converges(east, west)


def test_a_fresh_gateway_takes_on_a_snapshots_identity_while_running(east, west, save, tmp_path):
    exchange_services(east, west)
    east.register_many([("large", f"large-{n}") for n in range(12)], Tags=bulk(450_000))
    snapshot = save(east)
    assert snapshot.stat().st_size > 4 * 2**20
    east.stop()
    east.data_dir = tmp_path / "fresh"
    east.start().cli("snapshot", "restore", snapshot, "--yes")
    assert len(east.entries("large")) == 12
    assert_converges(east, west)
    assert "datacenter east" in west.cli("snapshot", "restore", snapshot, "--yes", status=1).stderr


def test_a_gateway_puts_its_own_node_and_configuration_back(gateway, east, save, tmp_path):
    east.register("web")
    (tmp_path / "own.hcl").write_text('service { name = "own" }')
    other = gateway("east", "--config", tmp_path / "own.hcl")
    other.cli("snapshot", "restore", save(east), "--yes")
    wait_for(other.services, {"web", "own"})
    assert other.entries("own")[0]["Node"]["Node"] == other.node


def placed(gateway):
    return {(entry["Node"]["Node"], entry["Service"]["ID"])
            for name in gateway.services() for entry in gateway.entries(name)}


@pytest.mark.parametrize("node", ["new", "EAST-1"])
def test_a_lone_gateway_takes_over_from_the_one_that_saved(gateway, save, tmp_path, node):
    (tmp_path / "db.hcl").write_text('service "db" {}')
    old = gateway("east", "--config", tmp_path / "db.hcl")
    wait_for(old.services, {"db"})
    old.put("/v1/agent/service/register", {"Name": "web", "Check": {"TTL": "1h"}})
    old.register("external")

    new = gateway("east", "--config", tmp_path / "db.hcl", "--node", node)
    for _ in range(2):
        new.cli("snapshot", "restore", save(old), "--yes")
        wait_for(lambda: placed(new), {(node, "db"), (node, "web"), ("host-1", "external")})
        assert new.health("web") == {"web": "critical"}
        new.put("/v1/agent/check/pass/service:web")


@pytest.mark.parametrize("running", [True, False])
def test_a_lone_gateway_keeps_other_members_services_but_no_copy_of_its_own(gateway, etcd, save, tmp_path, running):
    (tmp_path / "db.hcl").write_text('service "db" {}')
    config = ["--config", tmp_path / "db.hcl"]
    first = gateway("east", "--etcd", etcd.urls, *config)
    (tmp_path / "more.hcl").write_text('service "more" {}')
    second = gateway("east", "--join", first.join_token(), *config)
    third = gateway("east", "--join", first.join_token(), "--config", tmp_path / "more.hcl")
    for member in (first, second):
        member.put("/v1/agent/service/register", {"Name": "web"})
    kept = {(first.node, "web"), (second.node, "web"), (third.node, "more")}
    wait_for(lambda: placed(first), kept | {(first.node, "db"), (second.node, "db")})

    node = second.node if running else first.node
    alone = gateway("east", "--node", node, *config)
    if running:
        alone.cli("snapshot", "restore", save(first), "--yes")
    else:
        alone.stop()
        run("snapshot", "restore", save(first), "--yes", "--data-dir", alone.data_dir)
        alone.start()
    wait_for(lambda: placed(alone), kept | {(node, "db")})


def test_a_lone_gateway_leaves_a_node_tokens_node_whole(guarded, save, tmp_path):
    (tmp_path / "db.hcl").write_text('service "db" {}')
    (tmp_path / "own.hcl").write_text('service "own" {}')
    old = guarded("east", "--config", tmp_path / "db.hcl")
    wait_for(old.services, {"db"})
    old.create("host", "--node", old.node).put("/v1/agent/service/register", {"Name": "web"})
    new = guarded("east", "--config", tmp_path / "own.hcl")
    new.cli("snapshot", "restore", save(old), "--yes")
    wait_for(lambda: placed(new), {(old.node, "db"), (old.node, "web"), (new.node, "own")})


def test_a_restore_lists_what_it_would_revive_and_needs_confirming(east, dialer, save):
    peers = {name: dialer(east, east.token(name)) for name in ("steady", "deleted", "stolen")}
    for peer in peers.values():
        peer.connect().push_service("db", {"db-1": "passing"})
    snapshot = save(east)
    east.delete_peering("deleted")
    replacement = dialer(east, east.token("stolen", Revoke=True))
    replacement.connect().push_service("cache", {"cache-1": "passing"})
    east.token("later")

    assert effects(east, snapshot) == {"steady": "kept", "deleted": "revived", "stolen": "revived", "later": "removed"}
    confirmation = east.put("/v1/snapshot?dry-run", snapshot.read_bytes())["Confirmation"]
    assert east.http("PUT", "/v1/snapshot", snapshot.read_bytes()).status == 409
    east.delete_peering("steady")
    assert east.http("PUT", f"/v1/snapshot?confirm={confirmation}", snapshot.read_bytes()).status == 409
    assert "typo" in east.cli("snapshot", "restore", snapshot, "--yes", "--skip-peering", "typo", status=1).stderr
    assert {each["Name"] for each in east.get("/v1/peerings")} == {"stolen", "later"}

    east.cli("snapshot", "restore", snapshot, "--yes", "--skip-peering", "stolen")
    assert {each["Name"] for each in east.get("/v1/peerings")} == {"steady", "deleted", "stolen"}
    assert (east.services("deleted"), east.services("stolen")) == ({"db"}, {"cache"})
    peers["deleted"].connect().round_trip()
    assert peers["stolen"].refusal() in (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.UNAUTHENTICATED)
    replacement.connect().round_trip()


def test_a_restore_ends_the_streams_of_peers_that_it_no_longer_admits(east, dialer, save):
    dialer(east, east.token("replaced")).connect()
    snapshot = save(east)
    streams = [dialer(east, east.token(name, Revoke=True)).connect() for name in ("replaced", "later")]
    east.cli("snapshot", "restore", snapshot, "--yes")
    for stream in streams:
        stream.end()


@pytest.mark.parametrize("answer, services", [("yes", set()), ("no", {"web"})])
def test_a_restore_asks_at_a_terminal(east, save, cleanup, answer, services):
    snapshot = save(east)
    east.register("web")
    keyboard, terminal = pty.openpty()
    for end in (keyboard, terminal):
        cleanup.callback(os.close, end)
    os.write(keyboard, f"{answer}\n".encode())
    done = subprocess.run([BINARY, "snapshot", "restore", snapshot, "--http-addr", east.http_address], stdin=terminal,
                          timeout=PATIENCE)
    assert (done.returncode, east.services()) == (answer != "yes", services)


def with_format(data, number):
    body = data[:8] + number.to_bytes(4, "big") + data[12:-32]
    return body + hashlib.sha256(body).digest()


def test_a_damaged_or_newer_snapshot_is_refused_and_left_untouched(east, save, tmp_path):
    good = save(east).read_bytes()
    east.register("web")
    path = tmp_path / "bad.snap"
    for data, name in [(good[:-1], "damaged"), (good[:20], "damaged"), (good + b"\n", "damaged"),
                       (good[:200] + bytes([good[200] ^ 1]) + good[201:], "damaged"),
                       (with_format(good, 2), "newer format 2"), (b"", "not a peerstream snapshot")]:
        path.write_bytes(data)
        for offline in [], ["--data-dir", tmp_path / "new"]:
            error = east.cli("snapshot", "restore", path, "--yes", *offline, status=1).stderr
            assert name in error and "bad.snap" in error
        reply = east.http("PUT", "/v1/snapshot", data)
        assert (reply.status, name in reply.text) == (400, True)
        assert path.read_bytes() == data
    assert east.services() == {"web"} and not (tmp_path / "new").exists()


def test_a_snapshot_moves_from_sqlite_to_etcd_and_back(gateway, west, start_cluster, etcd, save):
    alone = gateway("east")
    exchange_services(alone, west)
    snapshot = save(alone)
    alone.stop()

    members = start_cluster("east", etcd, size=2)
    [follower] = [member for member in members if member is not leader_among(members)]
    follower.cli("snapshot", "restore", snapshot, "--yes")
    west.cli("peering", "update", "--name", "east", "--addresses", ",".join(member.address for member in members))
    assert follower.services() == {"web"}
    assert_converges(follower, west)
    for member in members:
        member.restart()
    leader_among(members)
    for member in members:
        assert len(member.get("/v1/status/peers")) == 2
        member.register(f"at-{member.node}")

    snapshot, index = save(follower), index_of(follower)
    for member in members:
        member.stop()
    assert "member" in run("snapshot", "restore", snapshot, "--yes", "--data-dir", follower.data_dir, status=1).stderr
    run("snapshot", "restore", snapshot, "--yes", "--data-dir", alone.data_dir)
    alone.start()
    west.cli("peering", "update", "--name", "east", "--addresses", alone.address)
    assert alone.services() == {"web", "at-east-2", "at-east-3"} and index_of(alone) > index
    assert_converges(alone, west)


def test_without_a_leader_only_a_stale_snapshot_is_saved(start_cluster, etcd, tmp_path):
    [member] = start_cluster("east", etcd, size=1)
    etcd.kill()
    wait_for(lambda: member.get("/v1/status/leader"), "")
    assert "--stale" in member.cli("snapshot", "save", tmp_path / "east.snap", status=1).stderr
    assert "Saved" in member.cli("snapshot", "save", "--stale", tmp_path / "east.snap").stdout
