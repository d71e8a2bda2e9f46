"""The draft dialect, in both roles."""

import pytest
from grpc import StatusCode

from support.gateway import run
from support.peer import DELETE, ROOTS, SERVICE, UPSERT, health_of, service
from support.pki import Authority
from support.waiting import wait_for


@pytest.fixture
def draft_dialer(east, dialer, authority):
    token = east.token("far", Dialect="draft", ClientCA=authority.pem)
    return dialer(east, token, identity=authority.issue("far"), draft=True)


@pytest.fixture(params=["accepting", "dialing"])
def connect(request, east, acceptor):
    """Gives the next draft stream between `east` and "far", on which both have subscribed to services."""
    if request.param == "accepting":
        next_stream = request.getfixturevalue("draft_dialer").call
    else:
        server = acceptor(draft=True)
        east.establish("far", server.token(EstablishmentSecret=""), Dialect="draft").json()
        assert server.exchanges == []
        next_stream = server.next_stream

    def connect():
        stream = next_stream().subscribe(SERVICE)
        assert {stream.expect("request", nonce="").url for _ in range(2)} == {SERVICE, ROOTS}
        return stream

    return connect


def test_services_come_and_go_both_ways(east, connect):
    east.register("web")
    east.export({"web": ["far"]})
    stream = connect()
    assert health_of(stream.accept("web")) == {"web": "passing"}
    east.export({"web": ["other"]})
    gone = stream.accept("web")
    assert (gone.operation, gone.HasField("resource")) == (DELETE, False)

    stream.push(SERVICE, "api", service("api", {"api-1": "warning"}), nonce="")
    assert east.health("api", "far") == {"api-1": "warning"}
    assert stream.verdict(SERVICE, "api", b"\xff")
    stream.push(SERVICE, "api", None, operation=DELETE)
    assert east.services("far") == set()
    assert stream.unread("request") == stream.unread("response") == []


def test_a_delete_is_owed_across_restarts_until_it_is_acknowledged(east, connect):
    east.register("web")
    east.register("db")
    east.export({"*": ["far"]})
    connect().accept("web")
    east.export({"db": ["far"]})
    for _ in range(2):
        east.kill()
        east.start()
        stream = connect()
        owed = stream.expect("response", id="web", operation=DELETE)
    stream.ack(owed)
    stream.push_service("api", {"api-1": "passing"})
    east.restart()
    stream = connect()
    stream.expect("response", id="db", operation=UPSERT)
    stream.round_trip()
    assert stream.unread("response") == []


def test_delete_sends_the_draft_s_terminated(east, connect):
    stream = connect()
    east.delete_peering("far")
    stream.expect("terminated")


def test_the_draft_s_terminated_is_understood(east, connect):
    connect().send(terminated={})
    wait_for(lambda: east.state("far"), "TERMINATED")


def test_it_is_accepted_only_with_a_client_ca(east):
    refused = run("peering", "generate-token", "--name", "far", "--dialect", "draft", env=east.client_env, status=1)
    assert "client-ca" in refused.stderr
    assert east.peering("far") is None


def test_a_certificate_is_its_only_credential(draft_dialer, tmp_path):
    for draft_dialer.identity in (None, Authority(tmp_path).issue("far")):
        stream = draft_dialer.call().subscribe(SERVICE)
        assert (stream.end(), stream.raw) == (StatusCode.PERMISSION_DENIED, [])


def test_it_is_no_way_round_a_released_peering_s_secret(east, dialer, authority):
    far = dialer(east, east.token("far", ClientCA=authority.pem), identity=authority.issue("far")).exchange()
    far.draft = True
    stream = far.call().subscribe(SERVICE)
    assert stream.end() in (StatusCode.PERMISSION_DENIED, StatusCode.INVALID_ARGUMENT)
    assert stream.raw == []
