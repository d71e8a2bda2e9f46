"""Tokens, secrets and pinned roots, as a dialer on stock gRPC meets them."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from grpc import StatusCode

from support.gateway import pair, wait_active
from support.peer import ROOTS, wire
from support.pki import HOUR, Authority
from support.tokens import decode_token, encode_token
from support.waiting import wait_for

OK, DENIED, INVALID = StatusCode.OK, StatusCode.PERMISSION_DENIED, StatusCode.INVALID_ARGUMENT
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def test_a_token_has_the_fields_that_consul_reads(east):
    token = decode_token(east.token("far"))
    assert re.fullmatch(rf"server\.east\.peering\.{UUID}\.consul", token["ServerName"])
    assert re.fullmatch(UUID, token["EstablishmentSecret"])
    assert token["PeerID"] == east.peering("far")["ID"]
    assert token["ServerAddresses"] == [east.address]
    assert not token["ManualServerAddresses"]
    assert token["Remote"]["Datacenter"] == "east"
    assert [pem.splitlines()[0] for pem in token["CA"]] == ["-----BEGIN CERTIFICATE-----"]
    assert east.state("far") == "PENDING"


def test_a_damaged_token_is_refused_and_leaves_nothing_behind(east, west):
    token = east.token("west")
    fields = decode_token(token)
    damaged = ["", "not a token", token[:len(token) // 2], encode_token([]), encode_token(fields | {"CA": ["junk"]}),
               encode_token(fields | {"ServerAddresses": ["no port"]}), encode_token(fields | {"ServerAddresses": []}),
               *(encode_token(fields | {key: ""}) for key in ("ServerName", "PeerID", "EstablishmentSecret"))]
    assert [west.establish("east", each).status for each in damaged] == [400] * len(damaged)
    assert west.get("/v1/peerings") == []
    west.establish("east", f" {token[:76]}\r\n{token[76:]}\n").json()
    wait_active(east, west)


def test_a_token_is_refused_at_home_but_not_by_a_namesake(gateway, east):
    token = east.token("twin")
    assert east.establish("itself", token).status == 400
    gateway("east").establish("twin", token).json()
    wait_for(lambda: east.state("twin"), "ACTIVE")


def test_only_the_right_secret_is_exchanged_and_only_once(east, dialer):
    far = dialer(east, east.token("far"))
    other = decode_token(east.token("other"))
    for wrong in ({"secret": ""}, {"secret": other["EstablishmentSecret"]}, {"peer_id": str(uuid.uuid4())}):
        assert far.try_exchange(**wrong) == DENIED
    assert far.try_exchange() == OK
    assert re.fullmatch(UUID, far.secret)
    assert east.state("far") == "ESTABLISHING"
    east.kill()
    east.start()
    assert [far.try_exchange(), far.try_exchange(secret=""), far.try_exchange(secret=far.secret)] == [DENIED] * 3
    far.connect()


def claim(value):
    return [("peerstream-claim", value)]


def test_an_exchange_with_a_claim_can_be_repeated_until_its_secret_is_used(east, dialer):
    far, mine = dialer(east, east.token("far")), claim(str(uuid.uuid4()))
    assert far.try_exchange(mine) == OK
    first = far.secret
    east.kill()
    east.start()
    assert [far.try_exchange(), far.try_exchange(claim(str(uuid.uuid4())))] == [DENIED] * 2
    assert far.try_exchange(mine, secret=str(uuid.uuid4())) == DENIED
    assert (far.try_exchange(mine), far.secret) == (OK, first)
    far.connect()
    assert far.try_exchange(mine) == DENIED


def test_a_stream_secret_does_not_follow_from_the_claim_and_the_token_alone(east, dialer, tmp_path):
    token, mine = east.token("far"), claim(str(uuid.uuid4()))
    east.cli("snapshot", "save", tmp_path / "unspent.snap")
    before, after = dialer(east, token), dialer(east, token)
    assert before.try_exchange(mine) == OK
    east.cli("snapshot", "restore", tmp_path / "unspent.snap", "--yes")
    east.cli("ca", "rotate", "--overlap", "0s", "--wait")
    assert after.try_exchange(mine) == OK
    assert after.secret != before.secret


def test_a_claim_outlives_neither_a_revocation_nor_a_delete_and_must_be_a_uuid(east, dialer):
    mine = claim(str(uuid.uuid4()))
    for name, metadata, between in [("revoked", mine, lambda: east.token("revoked", Revoke=True)),
                                    ("deleted", mine, lambda: east.delete_peering("deleted")),
                                    ("weak", claim("1"), lambda: None)]:
        far = dialer(east, east.token(name))
        assert far.try_exchange(metadata) == OK
        between()
        assert far.try_exchange(metadata) == DENIED


def test_of_racing_exchanges_one_wins(east, dialer):
    token = east.token("far")
    racers = [dialer(east, token) for _ in range(8)]
    with ThreadPoolExecutor(len(racers)) as pool:
        outcomes = list(pool.map(lambda racer: racer.try_exchange(), racers))
    assert (outcomes.count(OK), outcomes.count(DENIED)) == (1, 7)
    racers[outcomes.index(OK)].connect()


def test_a_token_expires(east, dialer):
    assert dialer(east, east.token("far", TTL="1ms")).try_exchange() == DENIED
    assert "expired" in east.stream_status("far")["LastRefused"]["Reason"]


def test_a_stream_needs_the_stream_secret_of_its_own_peering(east, dialer):
    far, other = dialer(east, east.token("far")), dialer(east, east.token("other")).exchange()
    for wrong in ("", far.token["EstablishmentSecret"], other.secret):
        assert far.refusal(secret=wrong) == DENIED
    far.exchange()
    for wrong in ("", far.secret[:-1], far.secret + "0"):
        assert far.refusal(secret=wrong) == DENIED
    for unknown in ("", "far", str(uuid.uuid4())):
        assert far.refusal(peer_id=unknown) == INVALID
    far.connect()


def test_a_refused_stream_is_reported_and_leaves_the_live_one_alone(east, dialer):
    far = dialer(east, east.token("far"))
    live = far.connect()
    assert far.refusal(secret=str(uuid.uuid4())) == DENIED
    live.round_trip()
    refused = east.stream_status("far")["LastRefused"]
    assert refused["Time"] and "127.0.0.1" in refused["Source"] and "secret" in refused["Reason"]


def test_the_acceptor_stores_no_secret(east, dialer):
    far = dialer(east, east.token("far"))
    far.connect()
    stored = b"".join(path.read_bytes() for path in east.data_dir.rglob("*") if path.is_file())
    assert far.peer_id.encode() in stored
    assert far.secret.encode() not in stored
    assert far.token["EstablishmentSecret"].encode() not in stored


def test_a_new_token_keeps_the_stream_and_replaces_an_unused_token(east, dialer):
    old = dialer(east, east.token("far"))
    stream = old.connect()
    unused, new = dialer(east, east.token("far")), dialer(east, east.token("far"))
    assert old.peer_id == unused.peer_id == new.peer_id
    assert (unused.try_exchange(), new.try_exchange()) == (DENIED, OK)
    stream.round_trip()
    old.connect()
    new.connect()
    east.kill()
    east.start()
    assert old.refusal() == DENIED


def test_establish_replaces_credentials_only_on_success(east, west):
    token = pair(east, west)
    before = west.peering("east")
    west.establish("east", token).json()
    wrong = encode_token(decode_token(token) | {"EstablishmentSecret": str(uuid.uuid4())})
    assert west.establish("east", wrong).status >= 400
    after = west.peering("east")
    assert (after["ID"], after["ModifyIndex"]) == (before["ID"], before["ModifyIndex"])
    assert east.stream_status("west")["Replaced"] == 0
    west.restart()
    wait_active(east, west)

    west.establish("east", east.token("west", Revoke=True)).json()
    wait_active(east, west)
    assert west.peering("east")["ID"] == before["ID"]


def test_a_name_has_one_role(east, west, acceptor):
    pair(east, west)
    assert 400 <= west.http("POST", "/v1/peering/token", {"PeerName": "east"}).status < 500
    far = acceptor()
    assert 400 <= east.establish("west", far.token()).status < 500
    assert far.exchanges == []
    wait_active(east, west)


def test_a_link_without_a_certificate_is_not_mutual_and_gains_no_pin(east, dialer, authority):
    far = dialer(east, east.token("far"))
    far.connect().push(ROOTS, "roots", wire.Roots(pems=[authority.pem]))
    assert east.stream_status("far")["MutualTLS"] is False
    far.connect()


def test_the_root_shown_at_the_exchange_is_pinned(east, dialer, authority, tmp_path):
    far = dialer(east, east.token("far"), identity=authority.issue("far")).exchange()
    impostors = [None, Authority(tmp_path).issue("far"), authority.issue("far", starts=-2 * HOUR, ends=-HOUR)]
    for far.identity in impostors:
        assert far.refusal() == DENIED
    far.identity = Authority(tmp_path, parent=authority).issue("another member")
    far.connect()
    assert east.stream_status("far")["MutualTLS"] is True


def test_a_trust_bundle_moves_the_pin_unless_it_is_empty(east, dialer, authority, tmp_path):
    successor = Authority(tmp_path)
    far = dialer(east, east.token("far"), identity=authority.issue("far"))
    far.connect().verdict(ROOTS, "roots", wire.Roots())
    far.connect().push(ROOTS, "roots", wire.Roots(pems=[successor.pem]))
    assert far.refusal() == DENIED
    far.identity = successor.issue("far")
    far.connect()


def test_a_new_pin_becomes_active_with_its_secret(east, dialer, authority, tmp_path):
    old = dialer(east, east.token("far"), identity=authority.issue("far"))
    old.connect()
    new = dialer(east, east.token("far"))
    assert new.try_exchange() == DENIED
    new.identity = Authority(tmp_path).issue("far")
    new.exchange()
    assert old.refusal(secret=new.secret) == DENIED
    assert new.refusal(secret=old.secret) == DENIED
    old.connect()
    new.connect()
    assert old.refusal(secret=new.secret) == DENIED


def test_only_the_operator_changes_a_client_ca(east, dialer, authority, tmp_path):
    other = Authority(tmp_path)
    far = dialer(east, east.token("far", ClientCA=authority.pem))
    for far.identity in (None, other.issue("far")):
        assert far.try_exchange() == DENIED
    far.identity = authority.issue("far")
    far.connect().push(ROOTS, "roots", wire.Roots(pems=[other.pem]))
    stream = far.connect()
    far.identity = other.issue("far")
    assert far.refusal() == DENIED

    east.cli("peering", "update", "--name", "far", "--client-ca", other.file)
    assert stream.end() != OK
    far.connect()
    far.identity = authority.issue("far")
    assert far.refusal() == DENIED


@pytest.mark.parametrize("flags, settings", [(["--require-mtls"], {}), ([], {"RequireMTLS": True})])
def test_require_mtls_refuses_before_spending_the_secret(gateway, dialer, authority, flags, settings):
    east = gateway("east", *flags)
    far = dialer(east, east.token("far", **settings))
    assert far.try_exchange() == DENIED
    assert "certificate" in far.details
    far.identity = authority.issue("far")
    far.connect()


def test_require_mtls_applies_to_a_peering_made_before_it(east, dialer):
    far = dialer(east, east.token("far"))
    stream = far.connect()
    east.cli("peering", "update", "--name", "far", "--require-mtls")
    assert stream.end() != OK
    assert far.refusal() == DENIED
