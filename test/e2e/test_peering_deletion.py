"""Terminated, tombstones and revocation."""

import uuid

import pytest
from grpc import StatusCode

from support.gateway import pair, wait_active
from support.peer import SERVICE, service
from support.waiting import stays, wait_for


def test_delete_tells_the_peer_and_drops_its_imports(east, link):
    stream = link(east)()
    stream.push_service("api", {"api-1": "passing"})
    east.delete_peering("far")
    assert (east.peering("far"), east.services("far"), east.get("/v1/peerings")) == (None, set(), [])
    stream.expect("terminated")
    stream.end()


def test_imports_in_flight_do_not_outlive_a_delete(east, link):
    stream = link(east)()
    for n in range(500):
        stream.offer(SERVICE, f"s{n}", service(f"s{n}", {"one": "passing"}))
    east.delete_peering("far")
    stream.end()
    east.token("far")
    assert east.services("far") == set()
    assert east.restart().services("far") == set()


def test_terminated_drops_imports_keeps_the_record_and_frees_the_name(east, link):
    stream = link(east)()
    stream.push_service("api", {"api-1": "passing"})
    old_id = east.peering("far")["ID"]
    stream.send(terminated={})
    stream.end()
    wait_for(lambda: east.state("far"), "TERMINATED")
    east.kill()
    east.start()
    assert (east.state("far"), east.services("far")) == ("TERMINATED", set())
    link(east)().push_service("db", {"db-1": "passing"})
    assert east.peering("far")["ID"] != old_id
    assert len(east.get("/v1/peerings")) == 1


def test_a_terminated_peering_lets_no_stream_in(east, dialer):
    far = dialer(east, east.token("far"))
    far.connect().send(terminated={})
    wait_for(lambda: east.state("far"), "TERMINATED")
    assert far.open().end() == StatusCode.ABORTED


def test_a_terminated_peering_is_not_dialled(west, acceptor):
    far = acceptor()
    far.connect(west).send(terminated={})
    wait_for(lambda: west.state("far"), "TERMINATED")
    west.restart()
    stays(lambda: far.calls, 1)


def test_a_tombstone_answers_only_its_own_peer_and_holds_no_name(east, dialer, authority):
    old = dialer(east, east.token("far"), identity=authority.issue("far")).exchange()
    unused = dialer(east, east.token("far"), identity=old.identity)
    east.delete_peering("far")
    new = dialer(east, east.token("far"))
    assert new.peer_id != old.peer_id
    east.kill()
    east.start()
    live = new.connect()

    assert unused.try_exchange() != StatusCode.OK
    assert old.refusal(secret=str(uuid.uuid4())) == StatusCode.PERMISSION_DENIED
    identity, old.identity = old.identity, None
    assert old.refusal() == StatusCode.PERMISSION_DENIED
    old.identity = identity
    told = old.open()
    told.subscribe(SERVICE).offer(SERVICE, "late", service("late", {"late-1": "passing"}))
    told.expect("terminated")
    assert (told.end(), len(told.raw)) == (StatusCode.ABORTED, 1)
    live.round_trip()
    assert east.services("far") == set()


def delete_while_away(gateway, far):
    far.connect(gateway).round_trip()
    far.close()
    wait_for(lambda: gateway.state("far"), "FAILING")
    gateway.delete_peering("far")


def test_a_dialer_s_tombstone_calls_until_the_peer_has_heard(west, acceptor):
    far = acceptor()
    delete_while_away(west, far)
    west.kill()
    far.start()
    west.start()
    stream = far.next_stream()
    assert stream.expect("open").secret == far.stream_secret
    stream.expect("terminated")
    assert west.peering("far") is None


@pytest.mark.parametrize("refusal", [StatusCode.ABORTED, StatusCode.PERMISSION_DENIED, StatusCode.INVALID_ARGUMENT])
def test_a_dialer_s_tombstone_gives_up_when_it_is_refused(west, acceptor, refusal):
    far = acceptor()
    delete_while_away(west, far)
    west.stop()
    far.refusal = refusal
    far.start()
    west.start()
    wait_for(lambda: far.calls, 2)
    stays(lambda: far.calls, 2)
    west.restart()
    stays(lambda: far.calls, 2)


def test_establishing_again_silences_the_tombstone(west, acceptor):
    far = acceptor()
    delete_while_away(west, far)
    elsewhere = acceptor(like=far)
    elsewhere.connect(west, name="renamed").round_trip()
    far.start()
    west.restart()
    elsewhere.next_stream().round_trip()
    stays(lambda: far.calls, 1)


@pytest.mark.parametrize("deleter", ["east", "west"])
@pytest.mark.parametrize("away", [False, True])
def test_two_gateways_part_and_pair_again(east, west, deleter, away):
    here, there = (east, west) if deleter == "east" else (west, east)
    here.register("web")
    here.export({"web": ["*"]})
    pair(east, west)
    wait_for(lambda: there.services(deleter), {"web"})
    if away:
        there.stop()
    here.delete_peering(there.datacenter)
    if away:
        there.start()
    wait_for(lambda: (there.state(deleter), there.services(deleter)), ("TERMINATED", set()))
    pair(east, west)
    wait_for(lambda: there.services(deleter), {"web"})
    wait_active(east, west)


def test_revoke_drops_stream_secrets_pin_and_imports(east, dialer, authority):
    stolen = dialer(east, east.token("far"), identity=authority.issue("far"))
    stream = stolen.connect()
    stream.push_service("api", {"api-1": "passing"})
    pending = dialer(east, east.token("far"), identity=stolen.identity).exchange()

    replacement = dialer(east, east.token("far", Revoke=True))
    assert (east.services("far"), east.state("far")) == (set(), "PENDING")
    stream.end()
    assert [stolen.refusal(), pending.refusal()] == [StatusCode.PERMISSION_DENIED] * 2
    replacement.connect().push_service("db", {"db-1": "passing"})
