"""A restore of many records, through a cluster."""

import hashlib
import os
import threading
import uuid

import pytest

from support import schema
from support.callers import records_in
from support.gateway import leader_among
from support.waiting import wait_for


def with_instances(snapshot, count):
    """The snapshot, with that many more instances, each with a critical check."""
    format_, stored = schema.load("snapshot"), schema.load("catalog_records")
    records = records_in(snapshot)
    for n in range(count):
        node, name = f"host-{n // 10}", f"s{n // 50}"
        if n % 10 == 0:
            records[f"node/{node}"] = schema.load("catalog").Node(
                id=str(uuid.UUID(int=n + 1)), name=node, address="192.0.2.1").SerializeToString()
        records[f"instance/{node}/i{n}"] = stored.Instance(
            node=node, service={"id": f"i{n}", "name": name, "weights": {"passing": 1}}).SerializeToString()
        records[f"check/{node}/c{n}"] = stored.Check(check={
            "node": node, "id": f"c{n}", "status": "critical", "service_id": f"i{n}", "service_name": name
        }).SerializeToString()
    header = format_.Header.FromString(snapshot[16:16 + int.from_bytes(snapshot[12:16], "big")])
    header.record_count = len(records)
    messages = (each.SerializeToString()
                for each in (header, *(format_.Record(key=key, value=value) for key, value in records.items())))
    body = snapshot[:12] + b"".join(len(each).to_bytes(4, "big") + each for each in messages)
    return body + hashlib.sha256(body).digest()


@pytest.mark.parametrize("at", ["leader", "follower"])
@pytest.mark.parametrize("count", [3000, pytest.param(int(os.environ.get("RESTORE_INSTANCES", 100_000)),
                                                      marks=pytest.mark.slow)])
def test_the_leader_keeps_its_lead_and_nothing_dead_reads_as_healthy(start_cluster, etcd, count, at):
    members = start_cluster("east", etcd, size=2)
    leader = leader_among(members)
    [follower] = [member for member in members if member is not leader]
    empty = leader.http("GET", "/v1/snapshot").body
    full, last = with_instances(empty, count), f"s{count // 50 - 1}"
    over, seen = threading.Event(), set()

    def watch():
        while not over.wait(0.005):
            for member in members:
                seen.update(member.health(last).values(), member.health("s0").values(), [member.leader()])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        for snapshot, instances in ((full, 50), (empty, 0)):
            (leader if at == "leader" else follower).http("PUT", "/v1/snapshot", snapshot, timeout=300).json()
            for member in members:
                assert len(member.http("GET", f"/v1/health/service/{last}?consistent", timeout=300).json()) == instances
                saved = records_in(member.http("GET", "/v1/snapshot", timeout=300).body)
                assert sum(key.startswith(("instance/", "check/")) for key in saved) == (2 * count if instances else 0)
    finally:
        over.set()
        watcher.join()
    assert seen == {"critical", leader.address}
    follower.restart()
    wait_for(follower.services, set())
