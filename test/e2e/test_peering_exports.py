"""What a peer without our extension is sent."""

import uuid

from support.gateway import bulk
from support.peer import LIST, SERVICE, health_of, resource_of
from support.waiting import wait_for


def next_list(stream):
    return set(resource_of(stream.accept("exported-service-list")).names)


def add_check(gateway, check_id, status, **fields):
    check = {"CheckID": check_id, "Name": check_id, "Status": status} | fields
    gateway.put("/v1/catalog/register", {"Node": "host-1", "Address": "192.0.2.1", "Check": check})


def test_only_what_is_exported_to_this_peer_leaves(east, far):
    for name in ("web", "ledger", "vault"):
        east.register(name)
    east.export({"web": ["far"], "ledger": ["farther", "fa", "x*"]})
    far.subscribe(SERVICE, LIST)
    assert next_list(far) == {"web"}
    far.accept("web")
    east.register("ledger", status="critical")
    east.register("web", status="critical")
    far.accept("web")
    assert not any(b"ledger" in data or b"vault" in data for data in far.raw)


def test_the_wildcard_covers_plain_local_services_as_they_come_and_go(east, far, dialer):
    east.register("web")
    east.register("consul")
    east.register("web-proxy", Kind="connect-proxy", Proxy={"DestinationServiceName": "web"})
    east.register("border", Kind="mesh-gateway")
    dialer(east, east.token("other")).connect().push_service("theirs", {"theirs-1": "passing"})
    east.export({"*": ["far"]})
    far.subscribe(SERVICE, LIST)
    assert next_list(far) == {"web"}
    east.register("db")
    assert next_list(far) == {"web", "db"}
    assert {response.id for response in far.unread("response")} <= {"web", "db"}
    east.deregister("web")
    assert next_list(far) == {"db"}


def test_a_service_whose_last_instance_goes_is_sent_empty(east, far):
    east.register("web")
    east.export({"web": ["far"]})
    far.subscribe(SERVICE).accept("web")
    east.deregister("web")
    assert health_of(far.accept("web")) == {}


def test_checks_leave_as_one_with_the_worst_status_and_no_text(east, far):
    east.register("web", "web-1")
    east.register("web", "bare", status=None, node="host-2")
    add_check(east, "disk", "warning", Output="private output", Notes="private notes")
    east.export({"web": ["far"]})
    response = far.subscribe(SERVICE).accept("web")
    assert health_of(response) == {"web-1": "warning", "bare": None}
    [check] = [check for entry in resource_of(response).entries for check in entry.checks]
    assert (check.id, check.name, check.node) == ("web-1:overall-check", "overall-check", "host-1")
    assert (check.service_id, check.service_name) == ("web-1", "web")
    assert b"private" not in response.resource.value

    add_check(east, "load", "critical", ServiceID="web-1")
    assert health_of(far.accept("web"))["web-1"] == "critical"


def test_a_change_that_the_peer_cannot_see_is_not_sent(east, far):
    east.register("web")
    add_check(east, "disk", "passing", Output="41% full")
    east.export({"web": ["far"]})
    far.subscribe(SERVICE).accept("web")
    add_check(east, "disk", "passing", Output="42% full")
    east.register("web")
    east.export({"web": ["far", "other"]})
    east.register("web", status="warning")
    assert health_of(far.accept("web")) == {"web": "warning"}


def test_maintenance_is_critical(east, far):
    east.put("/v1/agent/service/register", {"Name": "web", "Address": "192.0.2.5", "Port": 80})
    east.put("/v1/agent/service/maintenance/web?enable=true&reason=private")
    east.export({"web": ["far"]})
    response = far.subscribe(SERVICE).accept("web")
    assert health_of(response) == {"web": "critical"}
    assert b"private" not in response.resource.value


def test_every_node_has_a_name_and_a_lasting_uuid(east, dialer):
    east.register("web", node="host-1")
    east.register("web", node="host-2")
    east.put("/v1/agent/service/register", {"Name": "web"})
    east.export({"web": ["far"]})
    far = dialer(east, east.token("far"))

    def node_ids():
        entries = resource_of(far.connect().subscribe(SERVICE).accept("web")).entries
        assert {(entry.service.id, entry.node.datacenter) for entry in entries} == {("web", "east")}
        return {entry.node.name: uuid.UUID(entry.node.id) for entry in entries}

    before = node_ids()
    assert set(before) == {"host-1", "host-2", east.node} and len(set(before.values())) == 3
    east.register("web", node="host-1", Port=81)
    east.restart()
    assert node_ids() == before


def test_a_service_too_large_for_consul_is_held_back_and_the_rest_flow(east, far):
    for n in range(9):
        east.register("huge", f"huge-{n}", Tags=bulk(1_000_000))
    east.register("web")
    east.export({"*": ["far"]})
    far.subscribe(SERVICE, LIST).accept("web")
    assert "MiB" in wait_for(lambda: east.stream_status("far")["Rejected"].get("huge"))
    assert far.unread("response", id="huge") == []

    east.deregister("huge-8")
    assert len(health_of(far.accept("huge"))) == 8
    wait_for(lambda: east.stream_status("far")["Rejected"], {})
