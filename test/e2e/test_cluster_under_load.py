"""A cluster under the benchmark's heavy work, at sizes that a sanitized build can take."""

import contextlib
import re
import sys

import pytest

from support.gateway import BINARY, ROOT, leader_among, pair, wait_active

sys.path.append(str(ROOT / "bench"))
import heavy_work  # noqa: E402

pytestmark = pytest.mark.slow

SIZES = {"watchers": (200, 500), "listings": (10_000,), "dns": (10_000,), "exports": (100, 500), "peer_list": (500,),
         "relay": (12,), "bulk_import": (20_000,), "apply": (5000,)}


@pytest.mark.parametrize("load", SIZES)
def test_the_leader_stays_and_no_peer_misses_a_heartbeat(start_cluster, etcd, gateway, cleanup, tmp_path, load):
    """The witness gives its stream up if one heartbeat fails to come before the next is due. A restore
    has every peer reconnect, by design."""
    members = start_cluster("hub", etcd, "--heartbeat-interval", "1s", "--log-level", "info", dns=True, control=True)
    leader = leader_among(members)
    witness = gateway("witness", "--heartbeat-interval", "1s", "--heartbeat-timeout", "2s")
    pair(leader, witness)
    already_logged, steps = {member: len(member.log()) for member in members}, []

    @contextlib.contextmanager
    def step(name):
        yield
        steps.append(name)
        wait_active(leader, witness)
        assert leader_among(members) is leader, name
        for member, start in already_logged.items():
            assert set(re.findall(r"the cluster's leader is (\S+);", member.log()[start:])) <= {leader.node}, name
        ends = re.findall(r"the stream ended: (.*)", witness.log())
        assert [cause for cause in ends if "a snapshot was restored" not in cause] == [], name
        assert witness.streams("hub") <= 1 + steps.count("a restore"), name

    stage = heavy_work.Stage(BINARY, tmp_path, leader.http_address, leader.dns_address, leader.control_address, step,
                             lambda name: gateway(name, "--log-level", "info").http_address, cleanup)
    getattr(heavy_work, load)(stage, *SIZES[load])
    assert steps
