"""How the gateway finds, checks and redials an acceptor on stock gRPC."""

import socket
import ssl
import time

import pytest
from grpc import StatusCode

from support.peer import ADDRESSES, LIST, ROOTS, SERVICE, wire
from support.pki import HOUR, Authority
from support.ports import endpoint, free_address
from support.tokens import decode_token
from support.waiting import stays, wait_for


def announce(stream, *addresses):
    return stream.verdict(ADDRESSES, "server-addrs", wire.Addresses(addresses=addresses))


def test_exchanges_then_opens_then_subscribes(west, acceptor):
    far = acceptor()
    token = far.token()
    west.establish("far", token).json()
    [exchange] = far.exchanges
    assert (exchange.peer_id, exchange.secret) == (far.peer_id, decode_token(token)["EstablishmentSecret"])
    stream = far.next_stream()
    for url in (SERVICE, LIST, ROOTS, ADDRESSES):
        stream.expect("request", url=url, peer_id=far.peer_id, nonce="")
    opening = wire.Released.FromString(stream.raw[0]).open
    assert (opening.peer_id, opening.secret, opening.remote.datacenter) == (far.peer_id, far.stream_secret, "west")
    assert west.state("far") == "ESTABLISHING"

    stream.subscribe(LIST).accept("exported-service-list")
    wait_for(lambda: west.state("far"), "ACTIVE")
    assert west.stream_status("far")["Address"] == far.address
    assert west.peering("far")["Remote"]["Datacenter"] == "far"


def test_each_fault_of_a_server_has_its_own_message_and_gets_no_secret(west, acceptor, authority, tmp_path):
    far = acceptor()
    name = far.server_name
    identities = [Authority(tmp_path).issue(name), authority.issue("server.other.consul"),
                  authority.issue(name, starts=-2 * HOUR, ends=-HOUR), authority.issue(name, starts=HOUR)]
    servers = [acceptor(like=far, identity=identity) for identity in identities]
    messages = set()
    for address in [*(server.address for server in servers), far.plain_address, free_address()]:
        reply = west.establish("far", far.token(ServerAddresses=[address]))
        assert reply.status >= 400 and address in reply.text
        messages.add("".join(filter(str.isalpha, reply.text)))
    assert len(messages) == 6, messages
    assert [server.exchanges for server in (far, *servers)] == [[]] * 5
    assert west.peering("far") is None


def test_a_refused_exchange_says_so_and_stores_nothing(west, acceptor):
    far = acceptor()
    far.exchange_refusal = StatusCode.PERMISSION_DENIED
    reply = west.establish("far", far.token())
    assert reply.status >= 400 and "token" in reply.text
    assert (west.peering("far"), far.calls) == (None, 0)


def test_sends_sni_and_speaks_http2_where_no_alpn_is_selected(west, acceptor, relay):
    far, names = acceptor(), set()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(far.identity.cert_file, far.identity.key_file)
    context.sni_callback = lambda _socket, name, _context: names.add(name)
    west.establish("far", far.token(ServerAddresses=[relay(far.plain_address, tls=context).address])).json()
    far.next_stream().push_service("api", {"api-1": "passing"})
    assert names == {far.server_name}


def test_dead_and_mute_addresses_are_passed_and_one_stream_is_opened(west, acceptor):
    far = acceptor()
    by_name = far.address.replace("127.0.0.1", "localhost")
    mute = free_address()
    with socket.create_server(endpoint(mute)):
        west.establish("far", far.token(ServerAddresses=[mute, free_address(), by_name, far.address])).json()
        far.next_stream(timeout=8).round_trip()
        stays(lambda: (len(far.exchanges), far.calls), (1, 1))


def test_announced_addresses_replace_the_token_s_and_are_stored(west, acceptor):
    first = acceptor()
    second = acceptor(like=first)
    stream = first.connect(west)
    assert announce(stream, second.address) is None
    announce(stream)
    announce(stream, "no port")
    assert west.peering("far")["PeerServerAddresses"] == [second.address]
    west.kill()
    first.close()
    west.start()
    assert second.next_stream().expect("open").secret == first.stream_secret


def test_a_trust_bundle_replaces_the_roots_unless_it_is_unusable(west, acceptor, tmp_path):
    old, successor = acceptor(), Authority(tmp_path)
    new = acceptor(like=old, identity=successor.issue(old.server_name))
    stream = old.connect(west)
    stream.verdict(ROOTS, "roots", wire.Roots())
    assert stream.verdict(ROOTS, "roots", wire.Roots(pems=["not a certificate"]))
    stream.close()

    stream = old.next_stream()
    stream.push(ROOTS, "roots", wire.Roots(pems=[successor.pem]))
    announce(stream, old.address, new.address)
    stream.close()
    new.next_stream().round_trip()
    assert old.calls == 2


def test_a_hint_is_followed(west, acceptor):
    leader = acceptor()
    follower = acceptor(like=leader, redirect=leader.address)
    west.establish("far", follower.token()).json()
    leader.next_stream().round_trip()
    assert follower.calls == 1


@pytest.mark.parametrize("hint", ["dead", "nonsense", "impostor"])
def test_a_bad_hint_is_put_aside(west, acceptor, tmp_path, hint):
    leader = acceptor()
    impostor = acceptor(like=leader, identity=Authority(tmp_path).issue(leader.server_name))
    hints = {"dead": free_address(), "nonsense": "\x1b: :", "impostor": impostor.address}
    follower = acceptor(like=leader, redirect=hints[hint])
    west.establish("far", follower.token(ServerAddresses=[follower.address, leader.address])).json()
    leader.next_stream().round_trip()
    assert impostor.calls == 0


def test_manual_addresses_shut_out_hints_and_announcements(west, acceptor):
    manual = acceptor()
    other = acceptor(like=manual)
    west.establish("far", other.token(ManualServerAddresses=[manual.address])).json()
    stream = manual.next_stream()
    announce(stream, other.address)
    manual.redirect = other.address
    stream.close()
    wait_for(lambda: manual.calls >= 4)
    assert (other.exchanges, other.calls) == ([], 0)


@pytest.mark.parametrize("refusal, most", [(StatusCode.FAILED_PRECONDITION, 16), (StatusCode.UNAVAILABLE, 8),
                                           (StatusCode.PERMISSION_DENIED, 8)])
def test_backs_off_and_shows_why(west, acceptor, refusal, most):
    far = acceptor(refusal=refusal)
    began = time.monotonic()
    west.establish("far", far.token()).json()
    wait_for(lambda: far.calls >= 3)
    wait_for(lambda: west.stream_status("far").get("NextRetry"))
    assert far.address in west.stream_status("far")["LastError"]
    stays(lambda: far.calls <= most + time.monotonic() - began, seconds=2)
    far.refusal = None
    far.next_stream().round_trip()


def test_members_that_point_at_each_other_cause_no_spin(west, acceptor):
    one = acceptor()
    two = acceptor(like=one, redirect=one.address)
    one.redirect = two.address
    began = time.monotonic()
    west.establish("far", one.token()).json()
    wait_for(lambda: two.calls >= 2)
    stays(lambda: one.calls + two.calls <= 30 + 4 * (time.monotonic() - began), seconds=2)


def test_back_off_starts_afresh_after_an_ack(west, acceptor):
    far = acceptor()
    stream = far.connect(west)
    # Were the pause to go on doubling, it would pass the limit of next_stream() in these rounds.
    for _ in range(10):
        stream.subscribe(LIST).accept("exported-service-list")
        stream.round_trip()
        stream.close()
        stream = far.next_stream(timeout=10)


def test_an_acceptor_s_garbage_ends_the_stream_and_it_is_redialled(west, acceptor):
    far = acceptor()
    stream = far.connect(west)
    stream.send_raw(b"\x1a\x7f\x0a")
    stream.end()
    far.next_stream().round_trip()
