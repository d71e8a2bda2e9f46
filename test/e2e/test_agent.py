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


def test_services_move_with_a_renamed_gateway(gateway, tmp_path):
    def placed():
        return {(entry["Node"]["Node"], entry["Service"]["ID"])
                for name in east.services() for entry in east.entries(name)}

    (tmp_path / "db.hcl").write_text('service "db" { check { ttl = "1h" } }')
    (tmp_path / "queue.hcl").write_text('service "queue" {}')
    east = gateway("east", "--config", tmp_path / "db.hcl", control=True)
    wait_for(east.services, {"db"})
    register(east, Name="web", Check={"TTL": "1h", "Status": "passing"})
    east.put(f"{AGENT}/check/pass/service:db")
    east.put(f"{AGENT}/check/register", {"Name": "disk", "TTL": "1h", "Status": "warning"})
    east.cli("apply", "--owner", "team", tmp_path / "queue.hcl")
    east.register("external", node="east-1", status=None)

    east.flags += ["--node", "second"]
    east.restart()
    wait_for(placed, {("second", "db"), ("second", "web"), ("second", "queue"), ("east-1", "external")})
    assert statuses(east) == {"service:db": "passing", "service:web": "passing", "disk": "warning"}
    assert east.cli("apply", "--owner", "team", tmp_path / "queue.hcl").stdout == "No changes.\n"

    east.flags = ["--node", "third"]
    east.restart()
    wait_for(placed, {("third", "web"), ("third", "queue"), ("east-1", "external")})
    assert {node["Node"] for node in east.get("/v1/catalog/nodes")} == {"east-1", "third"}
    east.put(f"{AGENT}/check/fail/service:web")
    assert east.health("web") == {"web": "critical"}


def test_the_whole_node_moves_when_only_its_letter_case_changes(east):
    register(east, Name="web", Check={"TTL": "1h", "Status": "passing"})
    east.put(f"{AGENT}/check/register", {"Name": "disk", "TTL": "1h", "Status": "warning"})
    east.register("external", node="east-1", status=None)
    east.flags += ["--node", "EAST-1"]
    east.restart()
    wait_for(lambda: [node["Node"] for node in east.get("/v1/catalog/nodes")], ["EAST-1"])
    assert set(east.get("/v1/catalog/node/east-1")["Services"]) == {"web", "external"}
    assert statuses(east) == {"service:web": "passing", "disk": "warning"}


def test_a_service_whose_check_is_taken_is_critical_until_it_has_one_again(east):
    check = {"CheckID": "port", "TTL": "1h"}
    register(east, Name="cart", Check=check | {"Status": "passing"})
    register(east, Name="mail", Check=check)
    assert east.health("cart") | east.health("mail") == {"cart": "critical", "mail": "critical"}
    east.put(f"{AGENT}/check/pass/port")
    for enable in ("true", "false"):
        east.put(f"{AGENT}/service/maintenance/cart?enable={enable}")
    assert east.health("cart") | east.health("mail") == {"cart": "critical", "mail": "passing"}
    register(east, Name="cart", Check={"TTL": "1h", "Status": "passing"})
    assert statuses(east) == {"port": "passing", "service:cart": "passing"}


def test_a_node_check_may_be_given_its_service_but_not_be_taken_by_one(east):
    check = {"Name": "port", "TTL": "1h", "Status": "passing"}
    register(east, Name="cart")
    east.put(f"{AGENT}/check/register", check)
    east.put(f"{AGENT}/check/register", check | {"ServiceID": "cart"})
    assert statuses(east) == {"port": "passing"}

    east.put(f"{AGENT}/check/register", check | {"Name": "disk"})
    register(east, Name="mail", Check=check | {"CheckID": "disk"})
    assert east.health("cart") == {"cart": "critical"}
    assert 'deregister the check "_check_taken:"' in east.get(f"{AGENT}/checks")["_check_taken:"]["Output"]
    east.put(f"{AGENT}/check/deregister/_check_taken:")
    assert east.health("cart") == {"cart": "passing"}


def test_overridden_tags_outlast_reloads_and_the_service_stays_the_files(gateway, tmp_path):
    def reload(tag, port):
        file.write_text(f'service "db" {{\n tags = ["{tag}"]\n port = {port}\n enable_tag_override = true\n}}')
        east.reload()
        wait_for(lambda: east.get(f"{AGENT}/services").get("db", {}).get("Port"), port)
        return east.get(f"{AGENT}/service/db")["Tags"]

    file = tmp_path / "db.hcl"
    file.write_text("")
    east = gateway("east", "--config", file)
    assert [reload("first", 1), reload("edited", 2)] == [["first"], ["edited"]]
    east.register("db", node=east.node, status=None, Tags=["primary"], EnableTagOverride=True)
    assert [reload("edited", 3), reload("edited", 4)] == [["primary"], ["primary"]]
    file.write_text("")
    east.reload()
    wait_for(east.services, set())


def test_a_balancer_reads_health_from_the_status(east):
    def seen(path):
        text, whole = (east.http("GET", f"{AGENT}/health/service/{path}{query}") for query in ("?format=text", ""))
        assert text.status == whole.status
        return text.status, text.text

    register(east, Name="web", ID="a/1", Check={"TTL": "1h", "Status": "passing"})
    register(east, Name="web", ID="b", Check={"TTL": "1h", "Status": "passing"})
    east.register("web", "elsewhere", "critical")
    assert [seen("name/Web"), seen("id/a/1")] == [(200, "passing")] * 2
    listed = east.get(f"{AGENT}/health/service/name/web")
    assert [(each["AggregatedStatus"], each["Service"]["ID"], len(each["Checks"])) for each in listed] == [
        ("passing", "a/1", 1), ("passing", "b", 1)]
    assert east.http("GET", f"{AGENT}/health/service/id/b", headers={"Accept": "text/plain"}).text == "passing"
    east.put(f"{AGENT}/check/warn/service:b")
    assert [seen("name/web"), seen("id/a/1")] == [(429, "warning"), (200, "passing")]
    east.put(f"{AGENT}/check/fail/service:b")
    assert seen("id/b") == (503, "critical")
    east.put(f"{AGENT}/maintenance?enable=true")
    assert seen("id/a/1") == (503, "maintenance")
    assert [seen(path)[0] for path in ("name/db", "id/elsewhere")] == [404, 404]


def test_the_agent_describes_itself_as_clients_expect(east):
    assert east.get(f"{AGENT}/services") == {}
    register(east, Name="web", ID='quo"ted\\', Check={"TTL": "1h"})
    assert east.get(f"{AGENT}/services")['quo"ted\\']["Meta"] == {}
    own = east.get(f"{AGENT}/self")
    assert east.get(f"{AGENT}/version")["HumanVersion"] == own["Config"]["Version"]
    assert own["Stats"]["agent"] == {"services": "1", "checks": "1"}
    assert {type(value) for group in own["Stats"].values() for value in group.values()} == {str}


def test_named_ports_long_names_and_a_datacenter_in_capitals_are_taken(east):
    ports = [{"Name": "admin", "Port": 9090, "Default": False}, {"Name": "http", "Port": 8080, "Default": True}]
    register(east, Name="n" * 1024, ID="web", Ports=ports, Check={"TTL": "1h"})
    service = east.get(f"{AGENT}/service/web")
    assert (service["Port"], service["Ports"]) == (8080, ports)
    register(east, **service)
    assert "1024" in east.http("PUT", f"{AGENT}/service/register", {"Name": "n" * 1025}).text
    east.put("/v1/catalog/register", {"Node": "a", "Address": "192.0.2.1", "Datacenter": "EAST"})
    assert east.get("/v1/catalog/node/a")["Node"]["Datacenter"] == "east"


def test_a_stored_checks_definition_is_kept(east):
    def put(definition):
        return east.http("PUT", "/v1/catalog/register", {"Node": "a", "Address": "192.0.2.1",
                                                         "Check": {"Name": "web", "Definition": definition}})

    put({"http": "http://192.0.2.1/", "interval": 10**10, "Timeout": "0s", "header": {"A": "b"}, "Other": 1}).json()
    assert east.get("/v1/health/node/a")[0]["Definition"] == {
        "HTTP": "http://192.0.2.1/", "Interval": "10s", "Header": {"A": ["b"]}, "Other": 1}
    assert [put(bad).status for bad in ({"HTTP": 5}, {"Interval": 10})] == [400, 400]


def test_files_as_editors_save_them(gateway, tmp_path):
    folder = tmp_path / "conf"
    folder.mkdir()
    (folder / "WEB.HCL").write_text('service "web" {\r\n port = 80\r\n}\r\n', encoding="utf-8-sig")
    east = gateway("east", "--config", folder)
    wait_for(east.services, {"web"})
    (folder / "slip.json").write_text('{"heartbeat_interval": 30}')
    east.reload()
    wait_for(lambda: 'slip.json:1: "heartbeat_interval": a bare 30' in east.log())
