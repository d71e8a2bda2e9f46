"""Small messages that would cost much memory, and odd but valid ones that must still cross."""

from grpc import StatusCode

from support.gateway import pair
from support.peer import SERVICE
from support.waiting import wait_for

MIB = 1 << 20


def field(number, value):
    length, prefix = len(value), bytes([number << 3 | 2])
    while length > 127:
        prefix, length = prefix + bytes([length & 127 | 128]), length >> 7
    return prefix + bytes([length]) + value


def entry(node, instance):
    return field(1, field(1, field(2, node)) + field(2, field(2, instance)))


def test_a_message_that_would_be_merged_is_refused(east, far):
    before = east.memory("VmHWM")
    repeats = field(5, field(3, b"") * 20_000) + field(5, field(3, b"")) * 10_000
    far.send_raw(field(2, repeats) + field(15, b"x" * 400_000))
    assert far.end() == StatusCode.INVALID_ARGUMENT
    assert east.memory("VmHWM") - before < 16 * MIB


def test_staging_stops_at_the_limit(gateway, dialer):
    east = gateway("east", "--max-import-bytes", "1MiB")
    far, before = dialer(east, east.token("far")).connect(), east.memory("VmHWM")
    entries = b"".join(entry(b"n", b"%d" % n) for n in range(50_000))
    assert "--max-import-bytes" in far.verdict(SERVICE, "%" * 1024, entries)
    assert east.memory("VmHWM") - before < 64 * MIB


def test_names_have_a_limit(far):
    assert not far.verdict(SERVICE, "api", entry(b"n" * 1024, b"i" * 1024))
    assert "1024" in far.verdict(SERVICE, "api", entry(b"n" * 1025, b"i"))
    assert "1024" in far.verdict(SERVICE, "api", entry(b"n", b"i" * 1025))


def test_parts_of_an_unwanted_service_are_not_kept(gateway, dialer):
    east = gateway("east", "--max-import-bytes", "1MiB")
    far = dialer(east, east.token("far", Import=["web"])).exchange().open(metadata=[("peerstream-extension", "1")])
    for _ in range(3):
        far.send(response={"nonce": "p", "url": SERVICE, "id": "other", "operation": 1,
                           "resource": {"type_url": "peerstream/ServiceChangePart", "value": b"x" * MIB}})
    whole = {"type_url": "peerstream/ServiceChange", "value": entry(b"n", b"web-1") + b"\x18\x01"}
    far.send(response={"nonce": "w", "url": SERVICE, "id": "web", "operation": 1, "resource": whole})
    far.expect("request", nonce="w")
    assert list(east.health("web", peer="far")) == ["web-1"]


def test_any_number_of_tiny_metadata_pairs_crosses(east, west):
    for count in range(65):
        east.register("web", f"web-{count}", Meta={f"k{n}": "" for n in range(count)})
    east.export({"web": ["west"]})
    pair(east, west)
    wait_for(lambda: len(west.health("web", peer="east")), 65)


def test_the_wildcard_leaves_out_a_service_with_a_gateway_in_any_place(east, west):
    east.register("mix", "plain")
    east.register("mix", "gate", Kind="mesh-gateway")
    east.register("web", "web-1")
    east.export({"*": ["west"]})
    pair(east, west)
    wait_for(lambda: list(west.health("web", peer="east")), ["web-1"])
    assert east.stream_status("west")["ExportedServices"] == ["web"]
    east.put("/v1/catalog/deregister", {"Node": east.get("/v1/catalog/service/mix")[0]["Node"], "ServiceID": "gate"})
    wait_for(lambda: list(west.health("mix", peer="east")), ["plain"])


def test_a_rejection_goes_when_its_service_is_no_longer_listed(east, far):
    def reason():
        return east.get("/v1/peering/far/explain/bad")["Import"]["Reason"]

    assert far.verdict(SERVICE, "bad", field(1, b""))
    far.push_list("bad")
    assert "we rejected" in reason()
    far.push_list()
    assert "we rejected" not in reason()
