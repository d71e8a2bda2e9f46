"""The extension's messages as stock gRPC sends and reads them, since gateways of different versions must agree."""

import hashlib
import struct

import pytest
from grpc import StatusCode

from support import schema
from support.peer import LIST, SERVICE, UPSERT, resource_of, service
from support.waiting import wait_for

extension = schema.load("peerstream")
CHANGE, PART = "peerstream/ServiceChange", "peerstream/ServiceChangePart"


def digest(entries):
    halves = [struct.unpack_from("<QQ", hashlib.sha256(entry).digest()) for entry in entries]
    return struct.pack("<QQ", *(sum(column) % 2**64 for column in zip((0, 0), *halves)))


def entries_of(health):
    return [entry.SerializeToString() for entry in service("api", health).entries]


def send(stream, **body):
    stream.send_raw(extension.Message(**body).SerializeToString())


def received(stream, kind):
    def first():
        return [getattr(message, kind) for message in map(extension.Message.FromString, list(stream.raw))
                if message.HasField(kind)]

    return wait_for(first)[0]


def send_value(stream, type_url, value):
    stream.send(response={"nonce": "n", "url": SERVICE, "id": "api", "operation": UPSERT,
                          "resource": {"type_url": type_url, "value": value}})


def change_code(stream, **change):
    """Sends a ServiceChange, and returns the code in its answer: zero for an ACK."""
    send_value(stream, CHANGE, extension.ServiceChange(**change).SerializeToString())
    return stream.expect("request", nonce="n").error.code


def change_in(response):
    assert response.resource.type_url == CHANGE
    return extension.ServiceChange.FromString(response.resource.value)


@pytest.fixture
def east(gateway):
    return gateway("east", "--max-import-bytes", 1 << 20)


@pytest.fixture
def connect(east, dialer):
    far = dialer(east, east.token("far")).exchange()
    return lambda versions="1": far.open(metadata=[("peerstream-extension", versions)]).subscribe(SERVICE, LIST)


def test_only_a_version_that_both_know_is_used(east, connect):
    for versions, agreed in (("2, 1", True), ("2", False), ("11", False)):
        stream = connect(versions)
        stream.round_trip()
        assert ("peerstream-extension" in dict(stream.call.initial_metadata())) == agreed
        assert east.stream_status("far")["Extension"] == agreed


def test_a_delta_applies_only_to_the_version_that_it_was_made_for(east, connect):
    stream = connect()
    a, b, c = entries_of({"a": "passing", "b": "passing", "c": "warning"})
    assert change_code(stream, entries=[a, b], replace=True, digest=digest([a, b])) == 0
    delta = {"entries": [c], "removals": [{"node": "far-1", "id": "a"}]}
    for wrong in (digest([c]), b"", b"short"):
        assert change_code(stream, **delta, digest=wrong) == StatusCode.FAILED_PRECONDITION.value[0]
    assert east.health("api", "far") == {"a": "passing", "b": "passing"}
    assert change_code(stream, **delta, digest=digest([b, c])) == 0
    assert east.health("api", "far") == {"b": "passing", "c": "warning"}

    stream = connect()
    assert received(stream, "summary").digest == digest([b, c])
    send(stream, inventory_request={})
    assert [(each.service, each.digest) for each in received(stream, "inventory").holdings] == [("api", digest([b, c]))]


def test_a_refused_delta_is_followed_by_the_whole_service(east, connect):
    east.register("web", "web-1")
    east.export({"web": ["far"]})
    stream = connect()
    send(stream, summary={})
    first = change_in(stream.accept("web"))
    assert first.replace and first.digest == digest(first.entries)

    east.register("web", "web-2")
    response = stream.expect("response", id="web")
    delta = change_in(response)
    assert (delta.replace, len(delta.entries), delta.digest) == (False, 1, digest([*first.entries, *delta.entries]))
    mismatch = {"code": StatusCode.FAILED_PRECONDITION.value[0]}
    stream.send(request={"url": SERVICE, "nonce": response.nonce, "error": mismatch})
    whole = change_in(stream.accept("web"))
    assert (whole.replace, len(whole.entries), whole.digest) == (True, 2, delta.digest)


def test_an_inventory_draws_out_nothing_that_is_not_exported(east, connect):
    east.register("web")
    east.register("vault")
    east.export({"web": ["far"]})
    stream = connect()
    send(stream, summary={"digest": digest([b"something else"])})
    received(stream, "inventory_request")
    send(stream, inventory={"holdings": [{"service": "vault"}, {"service": "web", "digest": b"?"}]})
    assert change_in(stream.accept("web")).replace
    assert resource_of(stream.accept("exported-service-list")).names == ["web"]
    stream.round_trip()
    assert not any(b"vault" in data for data in stream.raw)


def test_parts_count_against_the_import_limit(east, connect):
    stream = connect()
    stream.round_trip()
    before = east.memory("VmHWM")
    for _ in range(1000):
        send_value(stream, PART, bytes(100_000))
    assert change_code(stream, replace=True) == StatusCode.RESOURCE_EXHAUSTED.value[0]
    assert east.memory("VmHWM") - before < 50 << 20

    whole = extension.ServiceChange(entries=entries_of({"a": "passing"}), replace=True).SerializeToString()
    send_value(stream, PART, whole[:7])
    send_value(stream, CHANGE, whole[7:])
    wait_for(lambda: east.health("api", "far"), {"a": "passing"})


def test_a_peer_that_did_not_announce_it_cannot_use_it(east, far):
    send(far, inventory_request={})
    assert change_code(far, entries=entries_of({"a": "passing"}), replace=True) != 0
    assert east.services("far") == set()
    assert all(far.envelope.FromString(data).WhichOneof("kind") for data in far.raw)
