"""Tokens with rights: what each may do, and how it ends."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from support.callers import ADMIN, READER, holding, records_in
from support.gateway import leader_among
from support.provisioner import write_tasks
from support.waiting import wait_for

EXPORTS = "/v1/config/exported-services/default"


def refusal(caller, method, path, body=None):
    reply = caller.http(method, path, body)
    assert reply.status == 403, reply.text
    return reply.text


def entry(*exports):
    return {"Kind": "exported-services", "Name": "default",
            "Services": [{"Name": name, "Consumers": [{"Peer": peer}]} | dict(more) for name, peer, *more in exports]}


def test_tokens_are_made_listed_and_revoked(hub):
    team = hub.create("orders", "--register", "Web,orders-*", "--export", "orders-*", "--to", "shop-*", "--ttl", "2h")
    [listed] = json.loads(hub.cli("token", "list", "--format", "json").stdout)
    assert (listed["Register"], listed["Export"], listed["To"]) == (["web", "orders-*"], ["orders-*"], ["shop-*"])
    assert "--register web,orders-* --export orders-* --to shop-*" in hub.cli("token", "list").stdout
    assert "revoke it first" in hub.cli("token", "create", "--name", "orders", status=1).stderr
    assert team.secret.encode() not in hub.http("GET", "/v1/snapshot").body + hub.http("GET", "/v1/tokens").body

    hub.restart()
    assert team.services() == set()
    hub.cli("token", "revoke", "--name", "orders")
    assert "revoked" in refusal(team, "GET", "/v1/catalog/services")
    assert "no token named orders" in hub.cli("token", "revoke", "--name", "orders", status=1).stderr
    assert hub.create("orders").services() == set()
    refusal(team, "GET", "/v1/catalog/services")
    assert "refused a call from 127." in hub.log()


@pytest.mark.parametrize("flags, words", [
    ("--name Team", "lower-case"), ("--name admin", "another caller"), ("--name a --export web", "go together"),
    ("--name a --tunnel", "needs --export"), ("--name a --admin --register web", "would limit nothing"),
    ("--name a --register a*b", "none of those"), ("--name a --export a --to shop_*", "match no peer"),
    ("--name a --node-address 192.0.2.1", "needs --node"),
    ("--name a --node n --node-address n:80", "without a port"), ("--name a --node n --register=", "is empty"),
    ("--name a --node= --register web", "is empty"), ("--name a --ttl 0s", "under a second")])
def test_a_token_that_would_mislead_is_refused(hub, flags, words):
    done = hub.cli("token", "create", *flags.split(), status=None)
    assert done.returncode != 0 and words in done.stderr
    assert hub.get("/v1/tokens") == []


def test_no_token_is_made_where_it_would_limit_nobody(east):
    assert "--admin-token-file" in east.cli("token", "create", "--name", "a", status=1).stderr


def test_token_files_are_read_as_editors_save_them(hub, tmp_path):
    (tmp_path / "admin.token").write_bytes(b"\xef\xbb\xbf" + ADMIN.encode() + b"\r\n")
    hub.restart()
    assert hub.cli("token", "list", "--token-file", tmp_path / "admin.token").stdout == ""
    (tmp_path / "admin.token").write_text(ADMIN, encoding="utf-16")
    hub.reload()
    wait_for(lambda: "is in UTF-16; save it as UTF-8" in hub.log())
    hub.register("still-works")


def test_only_an_admin_reaches_the_rest(hub):
    wide = hub.create("wide", "--register", "*", "--export", "*", "--to", "*", "--tunnel")
    for caller in (wide, holding(hub, READER)):
        for method, path in [("GET", "/v1/snapshot"), ("GET", "/v1/tokens"), ("GET", "/v1/audit"),
                             ("POST", "/v1/tokens"), ("DELETE", "/v1/tokens/wide"), ("POST", "/v1/peering/token"),
                             ("POST", "/v1/connect/ca/rotate"), ("POST", "/v1/cluster/step-down")]:
            assert "admin" in refusal(caller, method, path)
        assert caller.get("/v1/peerings") == []
    hub.create("deputy", "--admin").create("made-by-deputy")


def test_every_way_to_anothers_service_is_shut(hub):
    hub.register("payroll", "p1")
    hub.put("/v1/agent/service/register", {"Name": "payroll", "ID": "p2", "Check": {"TTL": "1h", "Status": "passing"}})
    team = hub.create("orders", "--register", "orders-*")
    team.register("Orders-API", "o1")
    before = records_in(hub.http("GET", "/v1/snapshot").body)

    node = {"Node": "host-1", "Address": "192.0.2.1"}
    for path, body, right in [
            ("catalog/register", node | {"Service": {"Service": "payroll", "ID": "new"}}, "--register payroll"),
            ("catalog/register", node | {"Service": {"Service": "orders-x", "ID": "p1"}}, "--register payroll"),
            ("catalog/register", node | {"Service": {"Service": "payroll", "ID": "o1"}}, "--register payroll"),
            ("catalog/register", node | {"Check": {"CheckID": "x", "Name": "x", "ServiceID": "p1"}}, "--register"),
            ("catalog/register", node | {"Check": {"CheckID": "x", "Name": "x"}}, "--node host-1"),
            ("catalog/register", node | {"Address": "192.0.2.66"}, "--node host-1"),
            ("catalog/deregister", {"Node": "host-1"}, "--"),
            ("catalog/deregister", {"Node": "host-1", "CheckID": "alive:p1"}, "--register payroll"),
            ("agent/service/deregister/p2", None, "--register payroll"),
            ("agent/service/maintenance/p2?enable=true", None, "--register payroll"),
            ("agent/check/fail/service:p2", None, "--register payroll"),
            ("agent/check/pass/service:p2", None, "--register payroll"),
            ("agent/maintenance?enable=true", None, f"--node {hub.node}")]:
        assert right in refusal(team, "PUT", f"/v1/{path}", body), path
    after = records_in(hub.http("GET", "/v1/snapshot").body)
    assert {key.split("/")[0] for key in before.keys() | after.keys() if before.get(key) != after.get(key)} == {"audit"}


def test_a_team_has_a_node_while_it_is_alone_there(hub):
    team = hub.create("orders", "--register", "orders-*")
    hub.create("worker", "--node", "worker-1")
    for node in ("own", "shared"):
        team.register("orders-api", node=node)
    hub.register("payroll", node="shared")
    team.put("/v1/catalog/register", {"Node": "own", "Address": "192.0.2.7"})
    team.deregister("orders-api", node="own")
    team.put("/v1/catalog/deregister", {"Node": "own"})
    for node in ("shared", "worker-1", hub.node):
        refusal(team, "PUT", "/v1/catalog/register",
                {"Node": node, "Address": "192.0.2.7", "Service": {"Service": "orders-api"}})


def test_a_team_deploys_again_on_a_node_that_has_only_its_check_left(hub):
    team = hub.create("orders", "--register", "orders-*")
    body = {"Node": "own", "Address": "192.0.2.7", "Service": {"Service": "orders-api"},
            "Check": {"CheckID": "alive", "Name": "alive", "Status": "passing"}}
    team.put("/v1/catalog/register", body)
    team.put("/v1/catalog/deregister", {"Node": "own", "ServiceID": "orders-api"})
    team.put("/v1/catalog/register", body)
    assert hub.health("orders-api") == {"orders-api": "passing"}


@pytest.mark.parametrize("taken", ["_service_maintenance:payroll", "_node_maintenance"])
def test_no_team_takes_the_id_of_anothers_maintenance(hub, taken):
    team = hub.create("orders", "--register", "orders-*")
    team.put("/v1/agent/service/register", {"Name": "orders-api"})
    refusal(team, "PUT", "/v1/agent/check/register", {"ID": taken, "Name": "x", "ServiceID": "orders-api", "TTL": "1h"})
    team.put("/v1/agent/service/maintenance/orders-api?enable=true")
    assert hub.health("orders-api") == {"orders-api": "critical"}


def test_a_node_token_stays_on_its_node(hub):
    host = hub.create("w", "--node", "worker-1", "--node-address", "192.0.2.1", "--register", "web")
    host.register("web", node="worker-1")
    assert "--node host-1" in refusal(host, "PUT", "/v1/catalog/register", {"Node": "host-1", "Address": "192.0.2.1"})
    assert "--register db" in refusal(host, "PUT", "/v1/agent/service/register", {"Name": "db"})
    moved = {"Node": "worker-1", "Address": "192.0.2.9"}
    assert "--node-address" in refusal(host, "PUT", "/v1/catalog/register", moved)


def test_a_removed_members_host_may_come_back_with_a_node_token(guarded, etcd):
    first = guarded("east", "--etcd", etcd.urls)
    second = guarded("east", "--join", first.join_token())
    second.put("/v1/agent/service/register", {"Name": "web", "ID": "old"})
    second.stop()
    first.cli("cluster", "remove", second.node)
    wait_for(lambda: first.health("web"), {"old": "critical"})
    first.create("host", "--node", second.node).put("/v1/agent/service/register", {"Name": "web", "ID": "new"})
    wait_for(lambda: first.health("web"), {"old": "passing", "new": "passing"})


def test_exports_are_judged_grant_by_grant(hub):
    theirs = ("payroll", "partner")
    hub.put("/v1/config", entry(theirs))
    team = hub.create("orders", "--export", "orders-*", "--to", "shop-*")
    team.put("/v1/config", entry(("orders-api", "shop-1*"), theirs))
    for body, right in [(entry(), "--export payroll"), (entry(theirs, ("*", "shop-1")), "--export *"),
                        (entry(theirs, ("orders-api", "*")), "--to *"),
                        (entry(theirs, ("orders-api", "shop*")), "--to shop*"),
                        (entry(theirs, ("orders-api", "shop-1*", ("Tunnel", True))), "--tunnel"),
                        (entry(theirs, ("orders-api", "shop-1", ("FromPeer", "partner"))), "--admin"),
                        (entry(theirs) | {"Meta": {"a": "b"}}, "--admin")]:
        assert f"needs the right {right}" in refusal(team, "PUT", "/v1/config", body)
    refusal(team, "DELETE", EXPORTS)
    idle = entry(theirs)
    idle["Services"].append({"Name": "ledger", "Consumers": []})
    assert team.http("PUT", "/v1/config", idle).status in (400, 403)
    team.cli("services", "unexport", "--name", "orders-api")
    assert [each["Name"] for each in hub.get(EXPORTS)["Services"]] == ["payroll"]


@pytest.mark.parametrize("ending", ["revoked", "expired"])
def test_an_ended_token_ends_what_waits_on_every_member(guarded, etcd, client, tmp_path, ending):
    tasks = write_tasks(tmp_path, {"name": "lb", "services": ["web"]})
    first = guarded("east", "--etcd", etcd.urls, *tasks, control=True)
    second = guarded("east", "--join", first.join_token(), *tasks, control=True)
    leader_among([first, second])
    first.register("web")
    job = wait_for(lambda: second.get("/v1/jobs"))[0]["ID"]
    token = first.create("team", *(["--ttl", "4s"] if ending == "expired" else [])).secret
    there = holding(second, token)
    wait_for(lambda: there.http("GET", "/v1/catalog/services").status, 200)

    with ThreadPoolExecutor(1) as pool:
        index = there.http("GET", "/v1/health/service/web").index
        parked = pool.submit(there.http, "GET", f"/v1/health/service/web?index={index}")
        log = client(second, metadata=there.metadata).start("GetLog", job_id=job)
        wait_for(lambda: "peerstream_http_blocking_queries 1" in second.http("GET", "/metrics").text)
        if ending == "revoked":
            first.cli("token", "revoke", "--name", "team")
        assert parked.result().status == 403 and ending in parked.result().text
    with pytest.raises(grpc.RpcError, match=ending):
        list(log)


def test_a_member_that_is_cut_off_honours_only_the_token_files(guarded, etcd):
    member = guarded("east", "--etcd", etcd.urls)
    team = member.create("team")
    etcd.kill()
    wait_for(lambda: team.http("GET", "/v1/catalog/services").status, 503)
    assert holding(member, READER).services() == set()
    etcd.start()
    wait_for(lambda: team.http("GET", "/v1/catalog/services").status, 200)


def test_a_restore_says_what_it_would_bring_back(hub, tmp_path):
    kept, revoked, skipped = (hub.create(name) for name in ("kept", "revoked", "skipped"))
    hub.cli("enrolment", "create", "--name", "shops", "--peers", "shop-*", "--uses", "2")
    file = tmp_path / "hub.snap"
    hub.cli("snapshot", "save", file)
    for name in ("revoked", "skipped"):
        hub.cli("token", "revoke", "--name", name)
    hub.cli("enrolment", "revoke", "--name", "shops")
    later = hub.create("later")

    assert hub.http("PUT", "/v1/snapshot", file.read_bytes()).status == 409
    rows = [line.split()[:2] for line in hub.cli("snapshot", "restore", file, status=1).stdout.splitlines()[1:]]
    assert dict(rows) == {"TOKEN": "WOULD", "kept": "kept", "later": "removed", "revoked": "revived",
                          "skipped": "revived", "ENROLMENT": "WOULD", "shops": "revived"}
    hub.cli("snapshot", "restore", file, "--skip-token", "skipped", "--skip-enrolment", "shops", "--yes")
    assert [each.http("GET", "/v1/catalog/services").status for each in (kept, revoked, skipped, later)] == [
        200, 200, 403, 403]
    assert "shops" not in hub.cli("enrolment", "list").stdout
    assert ("admin", "token", "later", "", "read only") in hub.audit()
    assert hub.audit()[-1][:2] == ("admin", "snapshot") and "revived 1 " in hub.audit()[-1][4]
