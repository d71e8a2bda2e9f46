"""Hosts that have an agent's routes through a node token, and whose checks the cluster runs."""

import contextlib
import socket

import pytest

from support.gateway import leader_among
from support.ports import free_port
from support.tokens import secret
from support.waiting import stays, wait_for
from support.web import WebApp

ADMIN = "admin-0123456789abcdef0123456789abcdef"


@pytest.fixture
def guard(tmp_path):
    """The flags of a gateway that has tokens."""
    (tmp_path / "admin.token").write_text(secret(ADMIN))
    return "--admin-token-file", tmp_path / "admin.token"


class Caller:
    def __init__(self, gateway, token=ADMIN):
        self.gateway, self.token = gateway, token

    def http(self, method, path, body=None):
        return self.gateway.http(method, path, body, {"X-Consul-Token": self.token})

    def get(self, path):
        return self.http("GET", path).json()

    def put(self, path, body=None):
        return self.http("PUT", f"/v1/agent/{path}", body).json()

    def statuses(self):
        return {(check["Node"], check["CheckID"]): check["Status"] for check in self.get("/v1/health/state/any")}


def create(gateway, guard, name, *rights):
    made = gateway.cli("token", "create", "--token-file", guard[1], "--name", name, *rights)
    return Caller(gateway, secret(made.stdout.strip()))


def test_each_host_sees_and_changes_only_its_own_node(gateway, guard):
    east = gateway("east", *guard)
    one = create(east, guard, "one", "--node", "one")
    two = create(east, guard, "two", "--node", "two", "--node-address", "192.0.2.2", "--register", "web")
    assert (one.get("/v1/agent/services"), one.get("/v1/agent/self")["Config"]["NodeName"]) == ({}, "one")
    for host in (one, two):
        host.put("service/register", {"Name": "web", "Check": {"TTL": "1h", "Status": "passing"}})
    one.put("service/register", {"Name": "db"})
    assert two.http("PUT", "/v1/agent/service/register", {"Name": "db"}).status == 403
    assert two.http("PUT", "/v1/agent/service/deregister/db").status == 404
    assert [set(each.get("/v1/agent/services")) for each in (one, two, Caller(east))] == [{"web", "db"}, {"web"}, set()]
    assert {entry["Node"]["Node"]: entry["Node"]["Address"] for entry in one.get("/v1/health/service/web")} == {
        "one": "127.0.0.1", "two": "192.0.2.2"}

    two.put("check/warn/service:web")
    one.put("maintenance?enable=true")
    assert [each.http("GET", "/v1/agent/health/service/id/web").status for each in (one, two)] == [503, 429]
    assert one.statuses() == {("one", "service:web"): "passing", ("one", "_node_maintenance"): "critical",
                              ("two", "service:web"): "warning"}


def test_a_token_cannot_keep_anothers_ttl_alive(gateway, guard):
    def after_a_try():
        assert team.http("PUT", "/v1/agent/check/pass/service:payroll").status == 403
        return admin.statuses()

    east = gateway("east", *guard)
    admin, team = Caller(east), create(east, guard, "team", "--register", "orders")
    admin.put("service/register", {"Name": "payroll", "Check": {"TTL": "2s"}})
    admin.put("check/pass/service:payroll")
    wait_for(after_a_try, {(east.node, "service:payroll"): "critical"})


def test_localhost_in_a_hosts_check_is_that_host(gateway, guard):
    east = gateway("east", *guard)
    host, port = create(east, guard, "one", "--node", "one", "--node-address", "127.0.0.2"), free_port()
    with socket.create_server(("127.0.0.1", port)):
        host.put("service/register", {"Name": "db", "Check": {"TCP": f"localhost:{port}", "Interval": "100ms"}})
        wait_for(lambda: f"127.0.0.2:{port}" in host.get("/v1/agent/checks")["service:db"]["Output"])
        assert host.statuses() == {("one", "service:db"): "critical"}
    with socket.create_server(("127.0.0.2", port), backlog=1024):
        wait_for(host.statuses, {("one", "service:db"): "passing"})


def test_a_hosts_checks_run_on_whichever_member_is_lost(gateway, etcd, guard, cleanup):
    def reported():
        host.put("check/pass/service:job")
        return host.statuses()

    app = cleanup.enter_context(contextlib.closing(WebApp()))
    first = gateway("east", "--etcd", etcd.urls, *guard)
    join = first.cli("cluster", "join-token", "--token-file", guard[1]).stdout.strip()
    second = gateway("east", "--join", join, *guard)
    assert leader_among([first, second]) is first
    host = create(first, guard, "one", "--node", "one")
    host.put("service/register", {"Name": "web", "Check": {"HTTP": app.url, "Interval": "100ms"}})
    host.put("service/register", {"Name": "job", "Check": {"TTL": "3s"}})
    host.gateway = second
    well = {("one", "service:web"): "passing", ("one", "service:job"): "passing"}
    wait_for(reported, well)
    stays(reported, well, seconds=4)

    first.kill()
    app.status = 429
    wait_for(lambda: host.http("GET", "/v1/agent/health/service/id/web").status, 429, timeout=60)
    wait_for(host.statuses, {("one", "service:web"): "warning", ("one", "service:job"): "critical"})
