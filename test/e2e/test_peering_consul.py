"""Against bytes that a real Consul sent."""

import json

from support.gateway import ROOT
from support.peer import ADDRESSES, LIST, ROOTS, SERVICE, resource_of, wire
from support.waiting import wait_for


def recording(name):
    lines = (ROOT / f"test/fixtures/consul/{name}.jsonl").read_text().splitlines()
    return [line | {"bytes": bytes.fromhex(line["hex"])} for line in map(json.loads, lines)]


def recorded_services():
    """(line, name, Consul's own reading of its instances)"""
    responses = [(line, line["decoded"].get("response", {})) for line in recording("released")]
    return [(line, response["ResourceID"], response["Resource"]["Nodes"])
            for line, response in responses if response.get("ResourceURL") == SERVICE]


def without_unknown_fields(message):
    message.DiscardUnknownFields()
    return message.SerializeToString()


def test_the_tests_own_envelope_has_consul_s_field_numbers():
    exchange, reply, *messages = recording("released")
    request = wire.ExchangeRequest.FromString(exchange["bytes"])
    assert {"PeerID": request.peer_id, "EstablishmentSecret": request.secret} == exchange["decoded"]
    assert {"StreamSecret": wire.ExchangeReply.FromString(reply["bytes"]).secret} == reply["decoded"]
    for envelope, lines in ((wire.Released, messages), (wire.Draft, recording("draft"))):
        for line in lines:
            message = envelope.FromString(line["bytes"])
            assert [message.WhichOneof("kind")] == list(line["decoded"])
            assert without_unknown_fields(message) == line["bytes"]


def test_imports_read_as_consul_meant_them(east, far):
    def fields(part, *keys):
        return [part.get(key) or None for key in keys]

    def essence(entry):
        return (fields(entry["Node"], "ID", "Node", "Address", "TaggedAddresses", "Meta"),
                fields(entry["Service"], "ID", "Kind", "Tags", "Address", "Port", "Meta", "Weights", "TaggedAddresses"),
                [(check["CheckID"], check["Status"].replace("maintenance", "critical"))
                 for check in entry.get("Checks", [])])

    for line, name, instances in recorded_services():
        far.send_raw(line["bytes"])
        assert not far.expect("request", nonce=line["decoded"]["response"]["Nonce"]).HasField("error")
        assert sorted(map(essence, east.entries(name, "far")), key=str) == sorted(map(essence, instances), key=str)


def test_a_consul_acceptor_s_whole_stream_is_acknowledged(west, acceptor):
    far = acceptor()
    stream = far.connect(west, Addresses=[far.address])
    lines = [line for line in recording("released")[2:] if line["from"] == "acceptor"]
    for line in lines:
        stream.send_raw(line["bytes"])
    responses = {line["decoded"]["response"]["Nonce"]: line["decoded"]["response"]
                 for line in lines if "response" in line["decoded"]}
    for nonce, response in responses.items():
        assert not stream.expect("request", nonce=nonce, url=response["ResourceURL"]).HasField("error")
    by_id = {response["ResourceID"]: response["Resource"] for response in responses.values()}
    peering = west.peering("far")
    assert peering["PeerServerAddresses"] == by_id["server-addrs"]["Addresses"]
    assert peering["PeerCAPems"] == by_id["roots"]["RootPEMs"]
    assert west.services("far") == {"api", "db", "named", "six", "web", "db-sidecar-proxy", "web-sidecar-proxy"}


def test_the_same_registration_leaves_as_it_left_consul(east, far):
    line, _, instances = next(each for each in recorded_services() if each[1] == "web")
    for entry in instances:
        registration = {key: value for key, value in entry["Service"].items() if key != "EnterpriseMeta"}
        east.put("/v1/catalog/register", {
            "NodeMeta": entry["Node"].get("Meta"), "Service": registration,
            "Check": {"Name": "up", "Status": entry["Checks"][0]["Status"], "ServiceID": registration["ID"]},
            **{key: entry["Node"].get(key) for key in ("ID", "Node", "Address", "TaggedAddresses")}})
    east.export({"web": ["far"]})
    # We give such a node an ID, and Consul does not.
    nodes_without_id = {entry["Node"]["Node"] for entry in instances if "ID" not in entry["Node"]}

    def canonical(response):
        entries = resource_of(response).entries
        for entry in entries:
            entry.DiscardUnknownFields()
            if entry.node.name in nodes_without_id:
                entry.node.ClearField("id")
            for pairs in (entry.node.meta, entry.node.tagged_addresses, entry.service.meta,
                          entry.service.tagged_addresses):
                pairs.sort(key=lambda pair: pair.key)
        return sorted(entries, key=lambda entry: entry.service.id)

    ours, consuls = far.subscribe(SERVICE).accept("web"), wire.Released.FromString(line["bytes"]).response
    assert canonical(ours) == canonical(consuls)


def test_a_plain_peer_sees_nothing_of_the_extension(east, link):
    east.register("web", "web-1")
    east.register("web", "web-2")
    east.export({"web": ["far"]})
    connect = link(east)
    for status in ("critical", "warning"):
        stream = connect().subscribe(SERVICE, LIST, ROOTS, ADDRESSES)
        stream.accept("web")
        east.register("web", "web-2", status)
        assert len(resource_of(stream.accept("web")).entries) == 2
        stream.push_service("api", {"api-1": status})
        for data in stream.raw:
            message = wire.Released.FromString(data)
            assert len(without_unknown_fields(message)) == len(data)
            if (response := message.response).url:
                assert len(without_unknown_fields(resource_of(response))) == len(response.resource.value)
            elif message.HasField("request"):
                assert message.request.url in (SERVICE, LIST, ROOTS, ADDRESSES, "type.googleapis.com/test.Probe")


def test_a_draft_consul_is_understood(east, dialer, authority):
    token = east.token("far", Dialect="draft", ClientCA=authority.pem)
    stream = dialer(east, token, identity=authority.issue("far"), draft=True).call().subscribe(SERVICE)
    *_, roots, sidecar, upsert, delete, terminated = recording("draft")
    for line in (roots, sidecar, upsert):
        stream.send_raw(line["bytes"])
    wait_for(lambda: east.services("far"), {"web"})
    stream.send_raw(delete["bytes"])
    wait_for(lambda: east.services("far"), set())
    assert not any(request.HasField("error") for request in stream.unread("request"))
    stream.send_raw(terminated["bytes"])
    wait_for(lambda: east.state("far"), "TERMINATED")
