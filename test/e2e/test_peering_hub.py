"""What a hub needs: consumer patterns, relaying, edges that enrol themselves, and no waiting for slow peers."""

import pytest

from support.gateway import bulk, pair, wait_active
from support.peer import LIST, SERVICE, health_of, resource_of
from support.waiting import wait_for


@pytest.fixture
def hub(gateway):
    return gateway("hub")


def relay_export(hub, name, source, consumers, command="export"):
    hub.cli("services", command, "--name", name, "--from-peer", source, "--consumer-peers", consumers)


def test_withdrawing_from_a_mistyped_origin_fails(hub):
    hub.token("hq")
    hub.token("edge")
    for origin in ("gone", "hq", "hq-*"):
        relay_export(hub, "web", origin, "edge")
        hub.cli("services", "unexport", "--name", "web", "--from-peer", origin)
    hub.cli("services", "unexport", "--name", "web", "--from-peer", "hq")
    for consumers in ([], ["--consumer-peers", "edge"]):
        result = hub.cli("services", "unexport", "--name", "web", "--from-peer", "qh", *consumers, status=1)
        assert "from qh, which is not a peer's name" in result.stderr


def test_consumer_patterns_cover_peers_that_come_later(hub, dialer):
    for name in ("news", "firmware", "payroll"):
        hub.register(name)
    hub.export({"news": ["*"], "firmware": ["edge-*"], "payroll": ["edge"]})
    for peer, names in {"edge-1": {"news", "firmware"}, "edge": {"news", "payroll"}, "my-edge-1": {"news"}}.items():
        stream = dialer(hub, hub.token(peer)).connect().subscribe(LIST)
        assert set(resource_of(stream.accept("exported-service-list")).names) == names
    assert {each["Service"]: each["Consumers"]["Peers"] for each in hub.get("/v1/exported-services")} == {
        "news": ["edge", "edge-1", "my-edge-1"], "firmware": ["edge-1"], "payroll": ["edge"]}


def test_an_import_is_relayed_only_by_an_export_that_names_its_source(hub, west, acceptor):
    headquarters = acceptor().connect(hub, "hq").subscribe(SERVICE, LIST)
    headquarters.push_service("erp", {"erp-1": "passing"})
    headquarters.push_service("payroll", {"payroll-1": "passing"})
    hub.register("own")
    hub.export({"*": ["west"], "erp": ["west"]})
    pair(hub, west)
    wait_for(lambda: west.services("hub"), {"own"})

    relay_export(hub, "erp", "hq", "*")
    wait_for(lambda: west.services("hub"), {"own", "erp"})
    [entry] = west.entries("erp", "hub")
    assert "hq" in entry["Service"]["Meta"].values()
    headquarters.push_service("erp", {"erp-2": "warning"})
    wait_for(lambda: west.health("erp", "hub"), {"erp-2": "warning"})
    headquarters.round_trip()
    assert not any(b"erp" in data for data in headquarters.raw)

    hub.delete_peering("hq")
    wait_for(lambda: west.services("hub"), {"own"})


def test_a_local_service_wins_over_a_relayed_one(hub, west, dialer):
    dialer(hub, hub.token("hq")).connect().push_service("erp", {"theirs": "passing"})
    hub.export({"erp": ["west"]})
    relay_export(hub, "erp", "hq", "west")
    pair(hub, west)
    wait_for(lambda: west.health("erp", "hub"), {"theirs": "passing"})
    hub.register("erp", "ours")
    wait_for(lambda: west.health("erp", "hub"), {"ours": "passing"})
    hub.deregister("ours")
    wait_for(lambda: west.health("erp", "hub"), {"theirs": "passing"})


def test_a_relayed_service_goes_one_hop_only(east, hub, west, dialer):
    east.register("erp")
    east.export({"erp": ["hub"]})
    pair(east, hub)
    pair(hub, west)
    relay_export(hub, "*", "east", "west")
    relay_export(west, "*", "hub", "far")
    wait_for(lambda: west.services("hub"), {"erp"})
    far = dialer(west, west.token("far")).connect().subscribe(SERVICE)
    hub.register("own")
    hub.cli("services", "export", "--name", "own", "--consumer-peers", "west")
    far.accept("own")
    far.round_trip()
    assert not any(health_of(response) for response in far.unread("response"))
    assert "only one such hop" in west.get("/v1/peering/far/explain/erp")["Export"]["Reason"]
    west.cli("services", "export", "--name", "erp", "--from-peer", "hub", "--consumer-peers", "far")
    assert health_of(far.accept("erp")) == {}
    assert "only one such hop" in west.get("/v1/peering/far/explain/erp")["Export"]["Reason"]

    relay_export(hub, "*", "east", "west", command="unexport")
    wait_for(lambda: west.services("hub"), {"own"})


def test_an_edge_enrols_itself_when_it_boots_offline_and_when_it_boots_again(gateway, hub, tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text(hub.token("edge") + "\n")
    hub.stop()
    edge = gateway("edge", "--peer", f"hub=@{token_file}")
    wait_for(lambda: hub.address in "".join(edge.complaints()))
    hub.start()
    wait_active(hub, edge)

    peering_id, complaints = edge.peering("hub")["ID"], len(edge.complaints())
    edge.restart()
    wait_active(hub, edge)
    assert (edge.peering("hub")["ID"], edge.complaints()[complaints:]) == (peering_id, [])
    assert not hub.stream_status("edge").get("LastRefused")


def test_a_new_token_file_enrols_an_edge_again(gateway, hub, tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text(hub.token("edge"))
    edge = gateway("edge", "--peer", f"hub=@{token_file}")
    wait_active(hub, edge)
    token_file.write_text(hub.token("edge", Revoke=True))
    edge.restart()
    wait_active(hub, edge)


def test_explain_says_why_an_edge_has_not_paired(gateway, hub, tmp_path):
    (tmp_path / "token").write_text(hub.token("edge"))
    hub.token("edge", Revoke=True)
    edge = gateway("edge", "--peer", f"hub=@{tmp_path / 'token'}")
    wait_for(lambda: edge.state("hub"), "FAILING")
    assert "refused the token" in edge.cli("services", "explain", "web", "--peer", "hub", status=1).stderr


def test_serve_refuses_a_token_file_that_it_cannot_use(gateway, tmp_path):
    (tmp_path / "cut").write_text("eyJDQSI6")
    for name, cause in (("missing", "missing"), ("cut", "token")):
        edge = gateway("edge", "--peer", f"hub=@{tmp_path / name}", ready=False)
        assert edge.wait() != 0
        assert cause in edge.log()


def test_a_stuck_peer_delays_no_other_and_costs_bounded_memory(hub, west, dialer):
    stuck = dialer(hub, hub.token("stuck"), options=[("grpc.http2.bdp_probe", 0)]).exchange().open(reading=False)
    stuck.subscribe(SERVICE, LIST)
    hub.export({"*": ["*"]})
    pair(hub, west)

    def churn(rounds):
        for port in rounds:
            hub.register_many(((f"s{n}", None) for n in range(8)), Port=port, Tags=bulk(100_000))
        wait_for(lambda: [entry["Service"]["Port"] for entry in west.entries("s7", "hub")], [port])

    churn(range(1, 12))
    before = hub.memory()
    churn(range(12, 42))
    assert hub.memory() - before < 12 << 20, "it holds much of the 24 MB that passed"
    assert hub.stream_status("stuck")["Unacknowledged"]
