"""The agent API and --config: what is registered on a gateway's own node."""

import json

import pytest

from support.gateway import pair
from support.waiting import stays, wait_for

AGENT = "/v1/agent"


def register(gateway, query="", **service):
    gateway.put(f"{AGENT}/service/register{query}", service)


def statuses(gateway):
    return {key: check["Status"] for key, check in gateway.get(f"{AGENT}/checks").items()}


def test_a_service_is_registered_read_and_deregistered(east):
    register(east, Name="web", ID="team/web-1", Port=80, Tags=["v1"], Check={"TTL": "1h"})
    register(east, Name="db")
    east.register("elsewhere")

    assert set(east.get(f"{AGENT}/services")) == {"team/web-1", "db"}
    assert set(east.get(f"{AGENT}/services?filter=v1+in+Tags")) == {"team/web-1"}
    service = east.get(f"{AGENT}/service/team/web-1")
    assert (service["Service"], service["Port"], service["Datacenter"]) == ("web", 80, "east")
    node = east.entries("web")[0]["Node"]
    assert (node["Node"], node["Address"], node["Datacenter"]) == (east.node, "127.0.0.1", "east")
    config = east.get(f"{AGENT}/self")["Config"]
    assert (config["Datacenter"], config["NodeName"], config["NodeID"]) == ("east", east.node, node["ID"])
    assert [(each["Name"], f"{each['Addr']}:{each['Port']}", each["Status"])
            for each in east.get(f"{AGENT}/members")] == [(east.node, east.address, 1)]

    east.put(f"{AGENT}/service/deregister/team/web-1")
    assert (set(east.get(f"{AGENT}/services")), statuses(east)) == ({"db"}, {})


def test_registering_again_keeps_statuses_and_other_checks(east):
    register(east, Name="web", Check={"TTL": "1h", "Status": "warning"})
    assert statuses(east) == {"service:web": "warning"}
    east.put(f"{AGENT}/check/pass/service:web")
    east.put(f"{AGENT}/check/register", {"Name": "extra", "ServiceID": "web", "TTL": "1h"})
    east.put(f"{AGENT}/service/maintenance/web?enable=true")
    kept = {"service:web": "passing", "_service_maintenance:web": "critical"}

    register(east, Name="web", Port=81, Check={"TTL": "1h", "Status": "warning"})
    assert statuses(east) == kept | {"extra": "critical"}
    register(east, "?replace-existing-checks", Name="web", Check={"TTL": "1h"})
    assert statuses(east) == kept


def test_a_ttl_check_takes_reports(east):
    east.put(f"{AGENT}/check/register", {"Name": "disk", "TTL": "1h"})
    for path, body, expected in [("pass/disk?note=fine", None, ("passing", "fine")),
                                 ("warn/disk", None, ("warning", "")),
                                 ("fail/disk?note=full", None, ("critical", "full")),
                                 ("update/disk", {"status": "passing", "output": "ok"}, ("passing", "ok"))]:
        east.put(f"{AGENT}/check/{path}", body)
        check = east.get(f"{AGENT}/checks")["disk"]
        assert (check["Status"], check["Output"]) == expected

    east.put(f"{AGENT}/check/update/disk", {"Status": "passing", "Output": "é" * 100_000})
    assert 0 < len(east.get(f"{AGENT}/checks")["disk"]["Output"].encode()) <= 4096
    east.put(f"{AGENT}/check/deregister/disk")
    assert statuses(east) == {}


def test_bad_requests_name_their_cause_and_change_nothing(east):
    register(east, Name="web")
    east.put(f"{AGENT}/service/maintenance/web?enable=true")
    index = east.http("GET", f"{AGENT}/checks").index
    for path, body, status, cause in [
        ("service/register", b"{", 400, "JSON"),
        ("service/register", {"Name": "db", "Check": {"Args": ["true"], "Interval": "1s"}}, 400, "script"),
        ("service/deregister/db", None, 404, '"db"'),
        ("service/maintenance/db?enable=true", None, 404, '"db"'),
        ("maintenance", None, 400, "enable"),
        ("check/pass/nothing", None, 404, '"nothing"'),
        ("check/pass/_service_maintenance:web", None, 400, "TTL"),
        ("check/update/nothing", {"Status": "fine"}, 400, '"fine"'),
    ]:
        reply = east.http("PUT", f"{AGENT}/{path}", body)
        assert reply.status == status and cause in reply.text, (path, reply.text)
    assert east.http("GET", f"{AGENT}/checks").index == index


@pytest.mark.parametrize("path, affected", [("service/maintenance/web", {"web"}), ("maintenance", {"web", "db"})])
def test_maintenance_reaches_the_peer_and_survives_a_restart(east, west, path, affected):
    def critical():
        return {name for name in ("web", "db") if west.health(name, "east") != {name: "passing"}}

    register(east, Name="web")
    register(east, Name="db")
    east.export({"*": ["west"]})
    pair(east, west)
    wait_for(critical, set())
    east.put(f"{AGENT}/{path}?enable=true&reason=upgrade")
    wait_for(critical, affected)
    east.restart()
    assert [check["Notes"] for check in east.get(f"{AGENT}/checks").values()] == ["upgrade"]
    east.put(f"{AGENT}/{path}?enable=false")
    wait_for(critical, set())


def test_a_reload_replaces_only_what_the_config_gave(gateway, tmp_path):
    file = tmp_path / "services.json"
    web = {"name": "web", "check": {"ttl": "1h", "status": "warning"}}
    file.write_text(json.dumps({"services": [web, {"name": "old"}],
                                "checks": [{"name": "apart", "service_id": "web", "ttl": "1h"}]}))
    east = gateway("east", "--config", file)
    wait_for(east.services, {"web", "old"})
    assert statuses(east) == {"service:web": "warning", "apart": "critical"}
    register(east, Name="mine")
    east.put(f"{AGENT}/check/pass/service:web")

    file.write_text(json.dumps({"services": [web, {"name": "new"}]}))
    east.reload()
    wait_for(east.services, {"web", "new", "mine"})
    assert statuses(east) == {"service:web": "passing"}

    file.write_text(json.dumps({"checks": [{"name": "orphan", "service_id": "web", "ttl": "1h"}]}))
    east.reload()
    wait_for(lambda: "orphan" in east.log())
    stays(east.services, {"web", "new", "mine"}, seconds=0.2)

    east.flags = []
    wait_for(east.restart().services, {"mine"})
