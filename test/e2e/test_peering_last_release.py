"""Peerings with the last release at the other end, or in the same cluster."""

import pytest

from support.gateway import leader_among, pair
from support.released import as_release
from support.tokens import secret_token
from support.waiting import wait_for

pytestmark = pytest.mark.slow


def states(member, query=""):
    return [(each["Name"], each["State"]) for each in member.get(f"/v1/peerings{query}")]


@pytest.mark.parametrize("old_dials", [True, False])
def test_it_pairs_with_deltas_and_without_tunnels(gateway, east, old_dials):
    old = gateway("old", wrapper=as_release())
    pair(*((east, old) if old_dials else (old, east)))
    status = east.stream_status("old")
    assert (status["Extension"], status["Tunnels"], old.stream_status("east")["Extension"]) == (True, False, True)


def test_it_is_told_that_it_cannot_enrol(gateway, east):
    made = east.http("POST", "/v1/enrolments", {"Name": "all", "Peers": ["*"], "Uses": 1}).json()
    reply = gateway("old", wrapper=as_release()).establish("east", secret_token(made["PeeringToken"]))
    assert reply.status == 403 and "0.2" in reply.text
    assert east.get("/v1/enrolments")[0]["UsesSpent"] == 0


def test_either_release_lists_peerings_under_a_leader_of_the_other(gateway, etcd, west):
    old = gateway("hub", "--etcd", etcd.urls, wrapper=as_release())
    new = gateway("hub", "--join", old.join_token())
    assert leader_among([old, new]) is old
    old.token("north")
    pair(old, west)
    expected = [("north", "PENDING"), ("west", "ACTIVE")]
    assert (states(new), states(new, "?brief&name=w*")) == (expected, expected[1:])

    old.restart()
    assert leader_among([old, new]) is new
    wait_for(lambda: states(old), expected)
