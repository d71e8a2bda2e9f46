"""Joining and leaving a cluster, and who may call the members' methods."""

import base64
import queue
import types
import uuid

import grpc
import pytest
from grpc import StatusCode

from support import schema
from support.gateway import leader_among, pair
from support.peer import channel
from support.ports import free_address
from support.tokens import secret
from support.waiting import PATIENCE, stays, wait_for

MEMBERS_ONLY = ["Membership/Leave", "Membership/ResolveAddress", "Leader/Follow", "Leader/Forward", "Leader/Ask"]


class Caller:
    """Stock gRPC, with what a join token says of the cluster."""

    def __init__(self, member):
        self.wire, self.address = schema.load("cluster"), member.address
        self.token = self.wire.JoinToken.FromString(base64.b64decode(member.join_token()))
        self.attempt, self.identity = str(uuid.uuid4()), None
        secret(self.token.secret)

    def call(self, method, request=b""):
        """The status, and the reply or else the status's text."""
        with channel(self.address, self.token.roots, self.token.server_name, self.identity) as connection:
            try:
                return StatusCode.OK, connection.unary_unary(f"/cluster.{method}")(request, timeout=PATIENCE)
            except grpc.RpcError as error:
                return error.code(), error.details()

    def try_join(self, **fields):
        fields = {"secret": self.token.secret, "attempt": self.attempt, "node": "guest",
                  "address": "192.0.2.9:8503"} | fields
        return self.call("Membership/Join", self.wire.JoinRequest(**fields).SerializeToString())

    def join(self, **fields):
        status, reply = self.try_join(**fields)
        assert status == StatusCode.OK, reply
        reply = self.wire.JoinReply.FromString(reply)
        self.identity = types.SimpleNamespace(key=reply.key_pem, chain=reply.certificate_pem)
        return reply

    def statuses(self):
        return {self.call(method)[0] for method in MEMBERS_ONLY}


@pytest.fixture
def first(gateway, etcd):
    return gateway("east", "--etcd", etcd.urls)


def nodes(member):
    return [each["Node"] for each in member.get("/v1/cluster/members")]


def refusal(gateway, *arguments, **options):
    """The log of a gateway that must fail to start."""
    refused = gateway(*arguments, ready=False, **options)
    assert refused.wait() == 1
    return refused.log()


def test_join_hands_over_all_that_a_member_needs(first, etcd):
    caller = Caller(first)
    reply = caller.join()
    assert sorted(member.node for member in reply.members) == ["east-1", "guest"]
    assert (reply.storage.endpoints, len(reply.storage.seal_key)) == (etcd.urls, 32)

    stored, [founder] = schema.load("cluster_records"), [each for each in reply.members if each.node == "east-1"]
    status, found = caller.call("Membership/ResolveAddress", caller.wire.MemberID(id=founder.id).SerializeToString())
    assert (status, stored.Member.FromString(found).address) == (StatusCode.OK, first.address)
    unknown = caller.wire.MemberID(id="nobody").SerializeToString()
    assert caller.call("Membership/ResolveAddress", unknown)[0] == StatusCode.NOT_FOUND

    assert caller.join().member_id == reply.member_id, "the same attempt gets the same answer"
    assert caller.try_join(attempt=str(uuid.uuid4()))[0] == StatusCode.PERMISSION_DENIED
    assert caller.try_join(secret=str(uuid.uuid4()))[0] == StatusCode.PERMISSION_DENIED
    assert caller.try_join(address="nonsense")[0] == StatusCode.INVALID_ARGUMENT

    assert caller.call("Membership/Leave")[0] == StatusCode.OK
    again = Caller(first).join()
    assert again.member_id != reply.member_id
    assert [member.id for member in again.removed] == [reply.member_id]


def test_a_stranger_is_refused(first, authority):
    caller = Caller(first)
    assert caller.statuses() == {StatusCode.PERMISSION_DENIED}
    caller.identity = authority.issue(caller.token.server_name)
    assert caller.statuses() == {StatusCode.PERMISSION_DENIED}


def test_a_peer_is_refused_even_with_its_own_member_certificate(gateway, first, etcd):
    west = gateway("west", "--etcd", etcd.urls)
    pair(first, west)
    wait_for(lambda: first.stream_status("west")["MutualTLS"])
    insider, caller = Caller(west), Caller(first)
    insider.join(address=free_address())
    caller.identity = insider.identity
    assert caller.statuses() == {StatusCode.PERMISSION_DENIED}


def test_a_removed_member_is_refused(first):
    caller = Caller(first)
    caller.join()
    assert caller.call("Membership/ResolveAddress")[0] == StatusCode.OK
    assert caller.call("Leader/Forward", b"\xff")[0] == StatusCode.INVALID_ARGUMENT
    assert "ca rotate" in first.cli("cluster", "remove", "guest").stderr
    assert caller.statuses() == {StatusCode.PERMISSION_DENIED}
    assert "was removed" in caller.call("Leader/Forward")[1]


@pytest.mark.parametrize("method", ["Membership/ResolveAddress", "Leader/Forward"])
def test_a_call_that_a_member_opened_before_its_removal_is_refused(first, method):
    caller, requests = Caller(first), queue.SimpleQueue()
    caller.join()
    with channel(caller.address, caller.token.roots, caller.token.server_name, caller.identity) as connection:
        early = connection.stream_stream(f"/cluster.{method}")(iter(requests.get, None), timeout=PATIENCE)
        connection.unary_unary("/cluster.Membership/ResolveAddress")(b"")  # So the one before it has arrived.
        first.cli("cluster", "remove", "guest")
        requests.put(b"")
        requests.put(None)
        with pytest.raises(grpc.RpcError, match="was removed"):
            list(early)


def test_a_bad_join_says_why_and_spends_nothing(gateway, first, west):
    token = first.join_token()
    brief = first.cli("cluster", "join-token", "--ttl", "1ms").stdout.strip()
    assert "expired" in refusal(gateway, "east", "--join", brief)
    assert "cut off" in refusal(gateway, "east", "--join", token[:-20])
    assert "peering token" in refusal(gateway, "east", "--join", west.token("east"))
    assert "--datacenter east" in refusal(gateway, "north", "--join", token)
    assert "has a member named east-1" in refusal(gateway, "east", "--join", token, "--node", "east-1")
    missing_files = ["--etcd-cert", "missing.pem", "--etcd-key", "missing.pem"]
    assert "missing.pem" in refusal(gateway, "east", "--join", first.join_token(), *missing_files)
    assert nodes(first) == ["east-1"]

    west.stop()
    west.flags = ["--join", token]
    assert west.start(ready=False).wait() == 1
    assert "records of a lone gateway" in west.log()

    second = gateway("east", "--join", token, node="second")
    assert "has been used" in refusal(gateway, "east", "--join", token)
    assert second.restart().leader() == first.address


def test_a_member_may_move_but_not_be_renamed(gateway, first):
    second = gateway("east", "--join", first.join_token())
    second.stop()
    second.flags = ["--node", "other"]
    assert second.start(ready=False).wait() == 1
    assert "pass --node east-2" in second.log()

    second.flags, second.address = [], free_address()
    second.start()
    wait_for(lambda: set(first.get("/v1/status/peers")), {first.address, second.address})


def test_a_member_is_replaced(start_cluster, gateway, etcd, west):
    members = start_cluster("east", etcd, size=2)
    old = leader_among(members)
    [other] = [member for member in members if member is not old]
    old.put("/v1/agent/service/register", {"Name": "web"})
    pair(old, west)

    assert f"Removed {old.node}" in other.cli("cluster", "remove", old.node).stdout
    assert old.wait() == 1
    assert old.start(ready=False).wait() == 1
    assert old.log().count("was removed from its cluster") == 2
    wait_for(lambda: west.peering("east")["PeerServerAddresses"], [other.address])
    wait_for(lambda: other.health("web"), {"web": "critical"})
    assert "only member that is alive" in other.cli("cluster", "remove", other.node, status=1).stderr
    assert "no other member" in other.cli("cluster", "step-down", status=1).stderr
    assert "no member nobody" in other.cli("cluster", "remove", "nobody", status=1).stderr

    new = gateway("east", "--join", other.join_token(), "--node", old.node)
    wait_for(lambda: new.health("web"), {"web": "passing"})
    rows = {row[0]: row[2] for row in map(str.split, new.cli("cluster", "members").stdout.splitlines()[1:])}
    assert rows == {old.node: "follower", other.node: "leader"}
    assert f"{old.node} ({new.address}) leads now" in other.cli("cluster", "step-down").stdout


def test_members_trust_each_other_after_a_rotation(start_cluster, etcd):
    members = start_cluster("east", etcd, size=2)
    members[1].cli("ca", "rotate")
    wait_for(lambda: all("a new root now signs" in member.log() for member in members))
    for member in members:
        member.register("web", f"{member.node}-before")
        member.restart().register("web", f"{member.node}-after")
    assert len(members[1].health("web")) == 4


def test_a_followers_connection_does_not_outlive_its_certificate(start_cluster, etcd):
    leader, follower = start_cluster("east", etcd, "--leaf-lifetime", "5s", size=2)
    stays(lambda: follower.http("GET", "/v1/catalog/nodes?consistent").status, 200, seconds=7)
    assert "refused a member's call" not in leader.log()


@pytest.mark.parametrize("flags, words", [
    (["--etcd", "127.0.0.1:1,unix:///run/etcd"], "etcd endpoint 2"),
    (["--etcd", "http://user:hunter2@127.0.0.1:1"], "http://HOST:PORT"),
    (["--etcd", "127.0.0.1:1", "--etcd-prefix", "/a/.b"], "begins with a dot"),
])
def test_bad_etcd_flags_are_named(gateway, flags, words):
    secret("hunter2")
    assert words in refusal(gateway, "east", *flags)


def test_a_lone_gateway_says_how_to_become_a_cluster(east):
    assert nodes(east) == [east.node]
    for command in (["join-token"], ["step-down"], ["remove", east.node]):
        assert "--etcd" in east.cli("cluster", *command, status=1).stderr
