"""The audit trail: who changed what, when, from where, and what it was before."""

import json

from support.gateway import leader_among
from support.ports import free_address
from support.waiting import wait_for


def test_each_kind_of_change_is_told_of(hub, tmp_path):
    team = hub.create("hr", "--export", "*", "--to", "*", "--tunnel", "--register", "payroll")
    team.cli("services", "export", "--name", "payroll", "--consumer-peers", "partner,shop-1")
    team.cli("services", "export", "--name", "payroll", "--consumer-peers", "shop-1", "--tunnel")
    team.cli("services", "unexport", "--name", "payroll", "--consumer-peers", "partner")
    team.register("payroll")
    team.deregister("payroll")
    team.cli("services", "export", "--name", "payroll", "--consumer-peers", "x", "--from-peer", "y", status=1)
    assert [each for each in hub.audit() if each[0] == "hr"] == [
        ("hr", "export", "payroll", "", "to partner, shop-1"),
        ("hr", "export", "payroll", "to shop-1", "to shop-1 (tunnel)"),
        ("hr", "export", "payroll", "to partner", "")]

    seen = len(hub.audit())
    hub.token("west")
    hub.cli("listeners", "add", "--listen", free_address(), "--service", "db", "--peer", "west")
    hub.cli("enrolment", "create", "--name", "shops", "--peers", "shop-*", "--uses", "2")
    hub.cli("token", "revoke", "--name", "hr")
    hub.cli("snapshot", "save", tmp_path / "hub.snap")
    hub.delete_peering("west")
    hub.http("POST", "/v1/connect/ca/rotate").json()
    assert [kind for token, kind, *_ in hub.audit()[seen:] if token == "admin"] == [
        "peering", "listener", "enrolment", "token", "snapshot", "peering", "authority"]
    assert all(each["Address"].startswith("127.") for each in hub.get("/v1/audit") if each["Token"] == "admin")
    for words in ("audit: hr at 127.", "registered the instance payroll", "removed the instance payroll"):
        assert words in hub.log()


def test_it_is_read_by_age_and_count_and_outlives_a_restart(hub):
    for name in "abc":
        hub.create(name)
    entries = hub.get("/v1/audit")
    hub.restart()
    assert json.loads(hub.cli("audit", "--since", "1h", "--format", "json").stdout) == entries
    assert hub.get("/v1/audit?limit=2") == entries[-2:]
    assert hub.get(f"/v1/audit?since={entries[-1]['Time']}") == entries[-1:]
    assert "such as 24h" in hub.cli("audit", "--since", "24", status=1).stderr


def test_the_last_ten_thousand_are_kept(hub):
    for peer in ("a", "b", "c"):
        hub.export({f"s{n}": [peer] for n in range(4000)})
    entries = hub.audit()
    assert len(entries) == 10000 and sum(each[4] == "to c" for each in entries) == 4000
    for n in range(12):
        hub.register(f"s{n}")
    assert hub.http("GET", "/v1/snapshot").body.count(b"audit/") == 10001


def test_a_followers_write_is_told_of_once_on_every_member(guarded, etcd):
    first = guarded("east", "--etcd", etcd.urls)
    members = [first, guarded("east", "--join", first.join_token())]
    [follower] = [each for each in members if each is not leader_among(members)]
    follower.export({"web": ["west"]})
    for member in members:
        wait_for(lambda: [each for each in member.audit() if each[1] == "export"],
                 [("admin", "export", "web", "", "to west")])
    assert {name for _, kind, name, *_ in first.audit() if kind == "member"} == {"east-1", "east-2"}
