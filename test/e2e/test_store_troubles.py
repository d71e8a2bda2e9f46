"""A damaged row, an etcd that is full or refuses to compact, and a member's restart."""

import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from support.gateway import bulk, leader_among, pair, run
from support.waiting import stays, wait_for


def damage(gateway, key):
    with sqlite3.connect(gateway.data_dir / "records.db") as file:
        assert file.execute("UPDATE records SET value = x'ff' WHERE key LIKE ?", [key]).rowcount == 1
    file.close()


def etcdctl(etcd, *arguments):
    return subprocess.run(["etcdctl", "--endpoints", etcd.urls, *arguments], check=True, capture_output=True,
                          text=True).stdout


def test_a_damaged_import_is_dropped_and_fetched_again(east, west):
    for instance in ("web-1", "web-2"):
        east.register("web", instance)
    east.export({"web": ["west"]})
    pair(east, west)
    wait_for(lambda: len(west.health("web", "east")), 2)
    west.stop()
    damage(west, "import/%/web-1")
    west.start()
    wait_for(lambda: west.health("web", "east"), {"web-1": "passing", "web-2": "passing"})
    west.restart()
    assert west.log().count("dropped the damaged record import/east/web/host-1/web-1") == 1


def test_any_other_damaged_row_is_named_and_the_rest_can_be_salvaged(east, tmp_path):
    for service in ("web", "db"):
        east.register(service)
    east.register_many(("many", f"a{n}") for n in range(600))  # So that the load has begun to tell the tables.
    east.stop()
    damage(east, "instance/host-1/db")
    assert east.start(ready=False).wait() == 1
    assert "the record instance/host-1/db" in east.log() and "peerstream snapshot salvage" in east.log()

    before = (east.data_dir / "records.db").read_bytes()
    salvaged = run("snapshot", "salvage", tmp_path / "rest.snap", "--data-dir", east.data_dir)
    assert "instance/host-1/db" in salvaged.stderr
    assert (east.data_dir / "records.db").read_bytes() == before
    run("snapshot", "restore", tmp_path / "rest.snap", "--data-dir", tmp_path / "new", "--yes")
    east.flags = ["--data-dir", tmp_path / "new"]
    assert east.start().health("web") == {"web": "passing"} and east.services() == {"web", "many"}


def test_a_datacenter_in_upper_case_is_the_same_one(gateway, etcd):
    first = gateway("EAST", "--etcd", etcd.urls, node="one")
    second = gateway("East", "--join", first.join_token(), node="two")
    assert second.restart().get("/v1/catalog/datacenters") == ["east"]
    twin = gateway("east", "--join", first.join_token(), node="ONE", ready=False)
    assert twin.wait() == 1 and "has a member named one" in twin.log()
    assert len(first.get("/v1/cluster/members")) == 2


def test_a_full_etcd_is_named_with_its_cure(start_cluster, start_etcd, tmp_path):
    etcd = start_etcd(flags=["--quota-backend-bytes", str(2 << 20)])
    members = start_cluster("east", etcd, size=2)

    def write(member, n=0):
        return member.http("PUT", "/v1/catalog/register", {
            "Node": "n", "Address": "192.0.2.1", "Service": {"Service": "web", "Port": n, "Tags": bulk(200_000)}})

    leader = leader_among(members)
    first = next(reply for reply in (write(leader, n) for n in range(1, 200)) if reply.status != 200)
    assert first.status == 503 and "space quota" in first.text
    for member in members:
        wait_for(lambda: "etcdctl alarm disarm" in write(member).text)
    members[0].cli("snapshot", "save", tmp_path / "east.snap", "--stale")

    etcd.kill()
    etcd.members[0].arguments[-1] = str(64 << 20)
    etcd.members[0].start()
    wait_for(lambda: subprocess.run(["etcdctl", "--endpoints", etcd.urls, "alarm", "disarm"]).returncode, 0)
    wait_for(lambda: write(members[0]).status, 200)


class RootOnlyCompaction(grpc.GenericRpcHandler):
    """Passes calls on to etcd, but refuses to compact, as newer etcd does with authentication on."""

    def __init__(self, channel):
        self.channel = channel

    def service(self, details):
        def pass_on(requests, context):
            if details.method.endswith("/Compact"):
                context.abort(grpc.StatusCode.PERMISSION_DENIED, "etcdserver: permission denied")
            replies = self.channel.stream_stream(details.method)(requests)
            context.add_callback(replies.cancel)
            return replies

        return grpc.stream_stream_rpc_method_handler(pass_on)


def test_a_refused_compaction_is_a_warning_with_a_way_on(gateway, etcd, cleanup):
    channel = cleanup.enter_context(grpc.insecure_channel(etcd.members[0].address, [("grpc.enable_http_proxy", 0)]))
    proxy = grpc.server(ThreadPoolExecutor(16), [RootOnlyCompaction(channel)])
    port = proxy.add_insecure_port("127.0.0.1:0")
    proxy.start()
    cleanup.callback(proxy.stop, None)
    member = gateway("east", "--etcd", f"http://127.0.0.1:{port}")
    for n in range(1, 30):
        member.register("web", Port=n, Tags=bulk(200_000))
    wait_for(lambda: any("permission denied" in each and "no-compaction" in each for each in member.complaints()))


def test_a_member_that_is_restarted_takes_nothing_out_of_service(start_cluster, etcd):
    members = start_cluster("east", etcd, size=2)
    for member in members:
        member.put("/v1/agent/service/register", {"Name": "web", "ID": member.node})
    healthy = {member.node: "passing" for member in members}
    leader = leader_among(members)
    [other] = [member for member in members if member is not leader]
    wait_for(lambda: other.health("web"), healthy)
    leader.stop()
    stays(lambda: other.health("web"), healthy, seconds=6)  # Longer than a crash is given.
    leader.start()
    wait_for(lambda: all(each["Alive"] for each in other.get("/v1/cluster/members")))
    assert "stopped/" not in etcdctl(etcd, "get", "--prefix", "--keys-only", "/")


@pytest.mark.slow
def test_a_member_that_stays_stopped_turns_critical(start_cluster, etcd):
    first, second = start_cluster("east", etcd, size=2)
    second.put("/v1/agent/service/register", {"Name": "web"})
    second.stop()
    wait_for(lambda: first.health("web"), {"web": "critical"}, timeout=60)
