"""What a gateway makes of a data connection that is written by hand."""

import base64
import contextlib
import socket
import struct

import hpack
import pytest

from support.flows import Counter, gauge, hasty, read_exactly
from support.ports import endpoint
from support.raw_http2 import DATA, END_HEADERS, HEADERS, RESET, SETTINGS, RawClient, frame, tls_client
from support.schema import load
from support.tunnels import export, place
from support.waiting import PATIENCE, wait_for

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


class DataConnection(RawClient):
    def __init__(self, gateway, identity):
        context = tls_client()
        context.set_alpn_protocols(["peerstream-tunnel/1"])
        if identity:
            context.load_cert_chain(identity.cert_file, identity.key_file)
        self.socket = context.wrap_socket(socket.create_connection(endpoint(gateway.address), PATIENCE))
        self._reader, self._decoder, self._last_stream = self.socket.makefile("rb"), hpack.Decoder(), -1

    def greet(self, **fields):
        """The text of the refusal, which is empty if HTTP/2 has begun."""
        greeting = load("tunnel").Greeting(**fields).SerializeToString()
        self.send(struct.pack(">I", len(greeting)) + greeting + PREFACE + frame(SETTINGS, 0, 0))
        return load("tunnel").Refusal.FromString(self._reader.read(int.from_bytes(self._reader.read(4), "big"))).text

    def ask(self, authority="flow", **fields):
        """The cause of the refusal, or "open"."""
        request = load("tunnel").Request(**{"client": bytes(18), "listener": bytes(18)} | fields)
        headers = [(":method", "CONNECT"), (":authority", authority),
                   ("peerstream-flow-bin", base64.b64encode(request.SerializeToString()))]
        self._last_stream += 2
        self.send(frame(HEADERS, END_HEADERS, self._last_stream, hpack.Encoder().encode(headers)))
        answer = self.next(HEADERS)[1]
        if answer[":status"] == "200":
            return "open"
        return load("tunnel").Refusal.FromString(base64.b64decode(answer["peerstream-refusal-bin"] + "==")).cause


@pytest.fixture
def gateway(gateway):
    return hasty(gateway)


@pytest.fixture
def peer(east, dialer, authority):
    peer = dialer(east, east.token("far"), identity=authority.issue("far"))
    peer.connect()
    return peer


@pytest.fixture
def call(east, cleanup):
    return lambda identity: cleanup.enter_context(contextlib.closing(DataConnection(east, identity)))


@pytest.fixture
def admitted(peer, call):
    def connect():
        connection = call(peer.identity)
        assert connection.greet(peer_id=peer.peer_id, stream_secret=peer.secret) == ""
        return connection

    return connect


def test_it_needs_both_the_secret_and_the_certificate(east, peer, call):
    right = {"peer_id": peer.peer_id, "stream_secret": peer.secret}
    for identity, fields in ((None, right), (peer.identity, right | {"stream_secret": "wrong"}),
                             (peer.identity, right | {"peer_id": "wrong"}), (peer.identity, {"from_member": True}),
                             (None, {"from_member": True})):
        connection = call(identity)
        assert connection.greet(**fields) != "" and list(connection.frames()) == []
    assert gauge(east, "connections") == 0


def test_a_peering_without_mutual_tls_has_none(east, dialer, call, authority):
    peer = dialer(east, east.token("far"))
    peer.connect()
    assert "mutual TLS" in call(authority.issue("far")).greet(peer_id=peer.peer_id, stream_secret=peer.secret)


def test_a_greeting_that_is_too_long_ends_it(call):
    connection = call(None)
    connection.send(struct.pack(">I", 1 << 30))
    assert list(connection.frames()) == []


def test_a_peer_reaches_only_what_it_was_granted(east, admitted, cleanup):
    web, private = Counter(cleanup), Counter(cleanup)
    place(east, "web", web)
    for name in ("seen", "private", "theirs"):
        place(east, name, private)
    export(east, "web", "far")
    export(east, "seen", "far", "--tunnel=false")
    export(east, "theirs", "other")
    connection, address = admitted(), f"{private.host}:{private.port}"
    for name in ("seen", "private", "theirs", "*", "", address, "made-up"):
        assert connection.ask(service=name) == "no_right"
    assert connection.ask(service="web", node="host-1", instance="private") == "no_instance"
    assert connection.ask(service="web", port_name=str(private.port)) == "no_instance"
    assert connection.ask(service="web", client=b"short") == "no_right"
    assert connection.ask(service="web", hops=(1 << 32) - 1) == "loop"
    assert connection.ask(service="WEB", authority=address, peer="other") == "open"
    assert web.accept() and not private.has_caller()
    assert {row["Service"] for row in east.get("/v1/tunnels")} == {"web", "seen", "private", "theirs", "*"}


def test_a_peer_that_overruns_a_window_loses_the_flow(east, admitted, cleanup):
    web = Counter(cleanup)
    place(east, "web", web)
    export(east, "web", "far")
    connection = admitted()
    assert connection.ask(service="web") == "open"
    connection.send(frame(DATA, 0, 1, b"hello"))
    assert read_exactly(web.accept(), 5) == b"hello"
    connection.send(frame(DATA, 0, 1, bytes(16384)) * 600)
    assert any(kind == RESET for kind, _, _ in connection.frames()) or gauge(east, "connections") == 0
    wait_for(lambda: (gauge(east, "open_flows"), gauge(east, "memory_bytes")), (0, 0))


def test_one_peer_has_only_so_many_connections(east, admitted):
    connections = [admitted() for _ in range(20)]
    wait_for(lambda: gauge(east, "connections"), 16)
    assert connections[-1].ask(service="web") == "no_right"
