"""Subscriptions, nonces and heartbeats. Tests that take `link` run with the gateway in each role."""

import time

from grpc import StatusCode

from support.peer import ADDRESSES, LIST, ROOTS, SERVICE, UPSERT, health_of, resource_of
from support.waiting import stays, wait_for

QUICK_HEARTBEATS = ("--heartbeat-interval", "100ms", "--heartbeat-timeout", "2s")


def offer_web(gateway):
    gateway.register("web", "web-1")
    gateway.export({"web": ["far"]})


def test_a_type_is_sent_only_once_it_is_subscribed_to(east, link):
    offer_web(east)
    stream, nonces = link(east)(), set()
    for url, resource_id in ((ROOTS, "roots"), (LIST, "exported-service-list"), (SERVICE, "web")):
        stream.round_trip()
        assert stream.unread("response") == []
        response = stream.subscribe(url).expect("response")
        assert (response.url, response.id, response.operation) == (url, resource_id, UPSERT)
        nonces.add(response.nonce)
    assert len(nonces - {""}) == 3


def test_an_acceptor_tells_its_roots_and_addresses(east, dialer):
    far = dialer(east, east.token("far"))
    stream = far.connect().subscribe(ROOTS, ADDRESSES)
    roots = resource_of(stream.accept("roots"))
    assert roots.pems == far.token["CA"]
    assert far.token["ServerName"] == f"server.east.peering.{roots.trust_domain}"
    assert resource_of(stream.accept("server-addrs")).addresses == [east.address]
    assert stream.unread("request", url=ADDRESSES) == []


def test_the_list_comes_on_every_connect_even_if_empty(east, link):
    connect = link(east)
    for _ in range(2):
        assert resource_of(connect().subscribe(LIST).accept("exported-service-list")).names == []


def test_a_resource_has_one_response_in_flight_and_the_next_is_current(east, link):
    offer_web(east)
    stream = link(east)().subscribe(SERVICE)
    first = stream.expect("response", id="web")
    for status in ("warning", "passing", "critical"):
        east.register("web", "web-1", status)
    stream.round_trip()
    assert stream.unread("response") == []
    assert east.stream_status("far")["Unacknowledged"] == ["web"]

    stream.ack(first)
    assert health_of(stream.accept("web")) == {"web-1": "critical"}
    stream.round_trip()
    assert (stream.unread("response"), east.stream_status("far")["Unacknowledged"]) == ([], [])


def test_a_nack_is_shown_and_retried_while_others_flow(east, link):
    """test/sim/session_test.c checks the pauses, on a simulated clock."""
    offer_web(east)
    stream = link(east)().subscribe(SERVICE)
    response = stream.expect("response", id="web")
    stream.nack(response, "no room\x1b[2J")
    wait_for(lambda: "no room" in east.stream_status("far")["Rejected"].get("web", ""))
    assert "\x1b" not in east.cli("peering", "read", "--name", "far").stdout + east.log()

    east.register("db")
    east.export({"*": ["far"]})
    stream.accept("db")
    retry = stream.expect("response", id="web")
    assert retry.nonce != response.nonce
    stream.ack(retry)
    wait_for(lambda: east.stream_status("far")["Rejected"], {})


def test_leaving_the_list_forgets_a_service_s_retries_and_version(east, link):
    east.register("db")
    east.register("web")
    east.export({"*": ["far"]})
    stream = link(east)().subscribe(SERVICE, LIST)
    stream.accept("exported-service-list")
    stream.accept("db")
    stream.nack(stream.expect("response", id="web"), "no")
    wait_for(lambda: east.stream_status("far")["Rejected"])

    east.export({"other": ["nobody"]})
    assert resource_of(stream.accept("exported-service-list")).names == []
    assert east.stream_status("far")["Rejected"] == {}
    east.export({"db": ["far"]})
    assert health_of(stream.accept("db")) == {"db": "passing"}


def test_stray_nonces_and_subscriptions_are_ignored(east, link):
    offer_web(east)
    stream = link(east)().subscribe(SERVICE)
    response = stream.expect("response", id="web")
    stream.send(request={"url": SERVICE, "nonce": "never sent"})
    stream.subscribe(SERVICE, "type.googleapis.com/not.Yet")
    stream.round_trip()
    assert east.stream_status("far")["Unacknowledged"] == ["web"]

    stream.ack(response)
    stream.nack(response, "on second thoughts")
    stream.subscribe(SERVICE)
    stream.round_trip()
    status = east.stream_status("far")
    assert (status["Unacknowledged"], status["Rejected"], stream.unread("response")) == ([], {}, [])


def test_a_protocol_error_ends_only_its_own_stream(east, far, dialer):
    rude = dialer(east, east.token("rude")).exchange()
    for first in (b"", b"\xff\xff\xff", b"\x0a\x7f\x0a", b"\x2a\x00", b"\x22\x00"):
        stream = rude.call()
        stream.send_raw(first)
        assert (stream.end(), stream.raw) == (StatusCode.INVALID_ARGUMENT, []), first

    for offend in (lambda stream: stream.send_raw(b"\x1a\x7f\x0a"),
                   lambda stream: stream.send(request={"url": SERVICE, "nonce": "00000001"}),
                   lambda stream: stream.send(request={"url": LIST, "error": {"code": 13}})):
        stream = rude.connect()
        offend(stream)
        assert stream.end() == StatusCode.INVALID_ARGUMENT
    wait_for(lambda: east.state("rude"), "FAILING")
    far.push_service("api", {"api-1": "passing"})
    assert east.state("far") == "ACTIVE"


def test_a_new_stream_replaces_the_old_and_is_counted(east, dialer):
    far = dialer(east, east.token("far"))
    streams = [far.connect() for _ in range(3)]
    assert [stream.end() for stream in streams[:2]] == [StatusCode.ABORTED] * 2
    streams[2].push_service("api", {"api-1": "passing"})
    assert (east.state("far"), east.stream_status("far")["Replaced"]) == ("ACTIVE", 2)


def test_a_stream_that_ends_with_ok_has_failed(east, link):
    connect = link(east)
    stream = connect()
    stream.push_service("api", {"api-1": "passing"})
    assert east.state("far") == "ACTIVE"
    stream.close()
    wait_for(lambda: east.state("far") != "ACTIVE")
    assert east.stream_status("far")["LastError"]
    assert east.health("api", "far") == {"api-1": "passing"}
    connect().subscribe(LIST).accept("exported-service-list")
    wait_for(lambda: east.state("far"), "ACTIVE")


def test_shutting_down_is_not_terminating(east, link):
    stream = link(east)()
    east.stop()
    assert stream.end() in (StatusCode.UNAVAILABLE, None)
    assert stream.unread("terminated") == []


def test_any_message_is_life_and_silence_ends_the_stream(gateway, link):
    east = gateway("east", *QUICK_HEARTBEATS)
    stream = link(east)()
    for _ in range(30):
        stream.expect("heartbeat")
        stream.round_trip()
    assert stream.end() in (StatusCode.UNAVAILABLE, None)
    wait_for(lambda: east.state("far") != "ACTIVE")
    assert east.stream_status("far")["LastError"]


def test_http2_pings_are_not_life(gateway, dialer):
    east = gateway("east", *QUICK_HEARTBEATS)
    pinging = [("grpc.keepalive_time_ms", 200), ("grpc.http2.max_pings_without_data", 0)]
    stream = dialer(east, east.token("far"), options=pinging).connect()
    assert stream.end() == StatusCode.UNAVAILABLE
    assert east.state("far") == "FAILING"


def test_a_peer_that_acknowledges_nothing_is_failing_but_kept(gateway, link):
    east = gateway("east", *QUICK_HEARTBEATS)
    offer_web(east)
    stream = link(east)().subscribe(SERVICE)
    response = stream.expect("response", id="web")

    def state():
        stream.send(heartbeat={})
        return east.state("far")

    wait_for(state, "FAILING")
    stays(lambda: (state(), stream.ended), ("FAILING", False), seconds=2.5)
    stream.ack(response)
    wait_for(state, "ACTIVE")


def test_a_gateway_that_was_frozen_reads_before_it_judges(gateway, link):
    east = gateway("east", *QUICK_HEARTBEATS)
    stream = link(east)()
    stream.round_trip()
    east.pause()
    for _ in range(10):
        stream.send(heartbeat={})
        time.sleep(0.25)
    east.resume()
    stream.round_trip()
    assert east.streams("far") == 1
