"""What is made of the resources that a peer sends."""

from support.peer import DELETE, LIST, SERVICE, service, wire
from support.waiting import wait_for


def test_an_ack_means_readable_and_a_resource_replaces_the_whole_service(east, link):
    stream = link(east)()
    for health in ({"a": "passing", "b": "warning"}, {"b": "critical", "c": "passing"}, {}):
        stream.push_service("api", health)
        assert east.health("api", "far") == health
        assert east.services() == set()
    assert east.services("far") == set()


def test_what_was_acknowledged_survives_kill_9(east, link):
    stream = link(east)()
    nonces = {stream.offer(SERVICE, f"s{n}", service(f"s{n}", {"one": "warning"})): f"s{n}" for n in range(300)}
    wait_for(lambda: len(stream.unread("request")) >= 20)
    east.kill()
    stream.end()
    acknowledged = {nonces[answer.nonce] for answer in stream.unread("request") if not answer.HasField("error")}
    east.start()
    assert len(acknowledged) >= 20 and acknowledged <= east.services("far")
    assert east.health("s0", "far") == {"one": "warning"}


def test_resources_sent_back_to_back_apply_in_order(east, far):
    for n in range(20):
        far.offer(SERVICE, "api", service("api", {f"api-{n}": "passing"}))
        far.offer(SERVICE, "gone", service("gone", {"gone-1": "passing"}))
        last = far.offer(LIST, "exported-service-list", wire.ServiceList(names=["api"]))
    far.expect("request", nonce=last)
    assert (east.services("far"), east.health("api", "far")) == ({"api"}, {"api-19": "passing"})


def test_the_list_prunes_but_a_sidecar_stays_with_its_service(east, far):
    for name in ("api-sidecar-proxy", "api", "db", "db-sidecar-proxy"):
        far.push_service(name, {name: "passing"})
    far.push_list("api", "not-sent-yet")
    assert east.services("far") == {"api", "api-sidecar-proxy"}
    far.push_list()
    assert east.services("far") == set()


def test_an_instance_is_known_by_peer_service_node_and_id(east, far, dialer):
    other = dialer(east, east.token("other")).connect()
    twins = service("api", {"same": "passing"}, node="one")
    twins.MergeFrom(service("api", {"same": "critical"}, node="two"))
    far.push(SERVICE, "api", twins)
    far.push(SERVICE, "db", service("db", {"same": "warning"}, node="one"))
    other.push(SERVICE, "api", service("api", {"same": "warning"}, node="one"))
    other.push_list()
    seen = {entry["Node"]["Node"]: entry["Checks"][0]["Status"] for entry in east.entries("api", "far")}
    assert seen == {"one": "passing", "two": "critical"}
    assert east.health("db", "far") == {"same": "warning"}


def test_any_strange_status_is_critical(east, far):
    far.push_service("api", {"a": "maintenance", "b": "", "c": "PASSING", "d": "unknown", "e": "warning"})
    assert east.health("api", "far") == dict.fromkeys("abcd", "critical") | {"e": "warning"}


def test_unknown_fields_are_skipped(east, far):
    unknown = b"\xfa\x3e\x03\xff\x00\xff"
    resource = service("api", {"api-1": "passing"})
    for part in (resource, resource.entries[0], resource.entries[0].node, resource.entries[0].service):
        part.MergeFromString(unknown)
    far.push(SERVICE, "api", resource)
    assert east.health("api", "far") == {"api-1": "passing"}


def spoiled(spoil):
    resource = service("api", {"good": "passing", "bad": "passing"})
    spoil(resource.entries[1])
    return resource


def test_a_bad_resource_is_nacked_whole_and_the_stream_goes_on(east, link):
    stream = link(east)()
    stream.push_service("api", {"kept": "passing"})
    good = service("api", {"good": "passing"})
    marked = spoiled(lambda entry: entry.service.tags.append("MARK")).SerializeToString()
    cases = {
        "no node": (spoiled(lambda entry: entry.ClearField("node")), {}),
        "no node name": (spoiled(lambda entry: entry.node.ClearField("name")), {}),
        "no service": (spoiled(lambda entry: entry.ClearField("service")), {}),
        "a NUL": (marked.replace(b"MARK", b"MA\0K"), {}),
        "invalid UTF-8": (marked.replace(b"MARK", b"MA\xc0\xaf"), {}),
        "cut off": (marked[:-3], {}),
        "no resource": (None, {}),
        "no name": (good, {"id": ""}),
        "no operation": (good, {"operation": 0}),
        "the draft's DELETE": (None, {"operation": DELETE}),
    }
    for case, (resource, fields) in cases.items():
        assert stream.verdict(SERVICE, "api", resource, **fields), case
    stream.send(response={"nonce": "mix", "url": SERVICE, "id": "api", "operation": 1, "resource": {"type_url": LIST}})
    assert stream.expect("request", nonce="mix").error.code
    assert stream.verdict(LIST, "exported-service-list", b"\x0a\x09")
    assert (east.services("far"), east.health("api", "far")) == ({"api"}, {"kept": "passing"})
    stream.push(SERVICE, "api", good)


def test_a_peer_s_names_cannot_reach_into_other_records(east, far, dialer):
    east.register("web")
    dialer(east, east.token("far2")).connect().push_service("api", {"theirs": "passing"})
    odd = ["a", "a/b", "../far2/api", "a%2Fb", "ü"]
    for name in odd:
        far.push(SERVICE, name, service(name, {"b/c": "passing", "c": "passing"}, node="b/../n"))
    far.push_service("a", {})
    east.restart()
    assert east.services("far") == set(odd[1:])
    assert (east.services(), east.health("api", "far2")) == ({"web"}, {"theirs": "passing"})
