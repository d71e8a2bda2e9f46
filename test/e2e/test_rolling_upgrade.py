"""The last release and this one in one cluster, each as leader and as follower."""

import pytest

from support.callers import holding
from support.gateway import leader_among
from support.released import as_release
from support.waiting import wait_for
from test_large_restore import with_instances

pytestmark = pytest.mark.slow


def lead(member, members):
    if leader_among(members) is not member:
        member.cli("cluster", "step-down")
    wait_for(lambda: leader_among(members), member)


def test_a_mixed_cluster_works_and_widens_no_right(guarded, etcd, west):
    old = guarded("east", "--etcd", etcd.urls, wrapper=as_release())
    new = guarded("east", "--join", old.join_token(), wrapper=as_release())
    members = [old, new]
    old.register("web")
    old.export({"web": ["west"]})
    west.establish("east", old.token("west")).json()
    new.wrapper = ()
    new.restart()

    count, revoked = 0, []
    for leader in members:
        lead(leader, members)
        name = f"under-{leader.node}"
        team = new.create(name, "--register", name)
        team.register(name, node=name)
        assert team.http("PUT", "/v1/catalog/deregister", {"Node": "host-1"}).status == 403
        wait_for(lambda: name in old.services())
        assert holding(old, team.secret).http("GET", "/v1/catalog/services").status == 403

        old.register("web", name)
        wait_for(lambda: name in west.health("web", "east"))

        # The last release restores without a word of tokens, and must not bring one back.
        saved = old.http("GET", "/v1/snapshot").body
        new.cli("token", "revoke", "--name", name)
        revoked.append(name)
        for member in members:
            count += 1000
            member.put("/v1/snapshot?skip-token=" + ",".join(revoked), with_instances(saved, count))
            for each in members:
                assert len(each.get("/v1/health/state/critical?consistent")) == count
            assert team.http("GET", "/v1/catalog/services").status == 403
            assert new.get("/v1/tokens") == []

    old.export({"web": ["west", "other"]})
    assert new.audit()[-1] == (f"member {old.node}", "export", "web", "", "to other")
    team = new.create("after")
    old.wrapper = ()
    old.restart()
    assert "web" in holding(old, team.secret).services()
    wait_for(lambda: west.state("east"), "ACTIVE")
