"""Listeners, by command, route and file, and what a gateway tells of its tunnels."""

import json
import re
import socket

import pytest

from support.gateway import leader_among, pair
from support.peer import SERVICE, service
from support.ports import endpoint, free_address, free_port
from support.tunnels import add_listener, connect, export, heard, offer, place, serve
from support.waiting import wait_for


@pytest.fixture
def west(gateway):
    return gateway("west", control=True)


@pytest.fixture
def shared(east, west, cleanup):
    """East tunnels "pg" and "web" to west. Each says its name."""
    pair(east, west)
    for name in ("pg", "web"):
        offer(east, name, serve(cleanup, name), west)


def listed(gateway, *flags):
    rows = json.loads(gateway.cli("listeners", "list", "--format", "json", *flags).stdout)
    return {row["Listen"]: row for row in rows}


def block(address, service, peer="east"):
    return f'listener {{\n listen = "{address}"\n service = "{service}"\n peer = "{peer}"\n}}\n'


def metric(gateway, sample):
    found = re.search(f"^peerstream_{re.escape(sample)} (.*)", gateway.http("GET", "/metrics").text, re.MULTILINE)
    return found and float(found[1])


def test_a_listener_is_added_replaced_and_removed(shared, west):
    address = add_listener(west, "pg", "east")
    assert heard(address, "!") == "pg!"
    assert listed(west) == {address: {"Node": west.node, "Listen": address, "Service": "pg", "Peers": ["east"],
                                      "Port": "", "Origin": "api", "Listening": True, "Problem": ""}}
    assert re.search(f"{address} +pg +- +east +{west.node} +api +ready", west.cli("listeners", "list").stdout)

    with connect(address) as earlier:
        assert earlier.recv(2) == b"pg"
        add_listener(west, "web", "east", address=address)
        assert heard(address) == "web"
        west.cli("listeners", "remove", "--listen", address.replace("127.0.0.1", "LocalHost"))
        assert (heard(address), listed(west)) == ("refused", {})
        earlier.sendall(b"?")
        assert earlier.recv(1) == b"?"
    assert "has no listener" in west.cli("listeners", "remove", "--listen", address, status=1).stderr


def test_a_listener_outlives_a_crash_and_a_rename(shared, west):
    address = add_listener(west, "pg", "east")
    west.kill()
    west.start()
    wait_for(lambda: heard(address), "pg")
    west.node = "renamed"
    west.restart()
    wait_for(lambda: heard(address), "pg")
    assert [row["Node"] for row in west.get("/v1/listeners?all")] == ["renamed"]


def test_a_port_that_is_taken_is_refused_or_waited_for(shared, west):
    address = free_address()
    with socket.create_server(endpoint(address)):
        reply = west.http("PUT", "/v1/listener", {"Listen": address, "Service": "pg", "Peers": ["east"]})
        assert (reply.status, "already in use" in reply.text, listed(west)) == (409, True, {})
    add_listener(west, "pg", "east", address=address)
    west.stop()
    with socket.create_server(endpoint(address)):
        west.start()
        assert "already in use" in listed(west)[address]["Problem"]
        assert metric(west, 'listeners{state="failed"}') == 1
    wait_for(lambda: heard(address), "pg")
    assert metric(west, 'listeners{state="failed"}') == 0


def test_bad_listeners_are_refused(west):
    good = {"Listen": free_address(), "Service": "pg", "Peers": ["east"]}
    for change, words in [({"Listen": "5432"}, "HOST:PORT"), ({"Listen": "127.0.0.1:0"}, "from 1 to 65535"),
                          ({"Listen": "db.example.com:5432"}, "not an IP address"), ({"Listen": None}, "an address"),
                          ({"Service": ""}, "one service"), ({"Service": "*"}, "one service"),
                          ({"Service": "s" * 2000}, "limit"), ({"Peers": []}, "needs the peer"),
                          ({"Peers": ["shop-*"]}, "one peering's name"), ({"Peers": ["a", "a"]}, "twice"),
                          ({"Peers": [f"p{n}" for n in range(33)]}, "at most 32"), ({"Servise": "x"}, "unknown key")]:
        reply = west.http("PUT", "/v1/listener", good | change)
        assert (reply.status, words in reply.text) == (400, True), reply.text
    assert west.http("DELETE", "/v1/listener/nonsense").status == 400
    assert listed(west) == {}


def test_one_off_loopback_warns_and_one_that_cannot_serve_says_why(west):
    def add(address):
        return west.cli("listeners", "add", "--listen", address, "--service", "pg", "--peer", "hq").stderr

    assert "open to that network" in add(f"0.0.0.0:{free_port()}")
    remarks = add(address := free_address())
    assert "warning" not in remarks and "cannot serve yet" in remarks and "hq" in remarks
    assert heard(address) == "reset"


def test_the_first_peer_that_can_serve_wins(gateway, shared, east, west, cleanup):
    spare = gateway("spare")
    pair(spare, west)
    offer(spare, "pg", serve(cleanup, "spare pg"), west)
    address = add_listener(west, "pg", "nowhere,east,spare")
    assert {heard(address) for _ in range(10)} == {"pg"}
    east.stop()
    wait_for(lambda: heard(address), "spare pg")


def test_a_listener_may_name_a_port(east, west, cleanup):
    pair(east, west)
    main, admin = serve(cleanup, "main"), serve(cleanup, "admin")
    east.register("app", Address="127.0.0.1", Port=0,
                  Ports=[{"Name": "http", "Port": main.port, "Default": True}, {"Name": "admin", "Port": admin.port}])
    export(east, "app", "west")
    wait_for(lambda: west.entries("app", "east"))
    addresses = [add_listener(west, "app", "east", *flags) for flags in ([], ["--port", "admin"], ["--port", "nope"])]
    assert [heard(each) for each in addresses] == ["main", "admin", "reset"]
    assert 'port named "nope"' in listed(west)[addresses[2]]["Problem"]


def test_listeners_follow_the_configuration(shared, west, tmp_path):
    config, first, second = tmp_path / "west.hcl", free_address(), free_address()
    by_hand = add_listener(west, "web", "east")
    config.write_text(block(first, "pg"))
    west.flags += ["--config", config]
    west.restart()
    wait_for(lambda: heard(first), "pg")
    assert "--config" in west.cli("listeners", "remove", "--listen", first, status=1).stderr
    assert west.http("PUT", "/v1/listener", {"Listen": first, "Service": "web", "Peers": ["east"]}).status == 409

    config.write_text(block(second, "pg") + block(west.http_address, "pg"))
    west.reload()
    wait_for(lambda: re.search("not reloaded.*already in use", west.log()))
    assert set(listed(west)) == {first, by_hand}

    config.write_text(block(second, "pg"))
    west.reload()
    wait_for(lambda: [heard(each) for each in (first, second, by_hand)], ["refused", "pg", "web"])


def test_plan_and_apply_know_listeners(shared, west, tmp_path):
    desired, address = tmp_path / "desired.hcl", free_address()
    by_hand, everywhere = add_listener(west, "web", "east"), address.replace("127.0.0.1", "0.0.0.0")
    desired.write_text(block(address, "pg"))
    assert address in west.cli("plan", desired, status=None).stdout
    assert heard(address) == "refused"
    west.cli("apply", desired)
    assert (heard(address), listed(west)[address]["Origin"]) == ("pg", "apply")
    assert address not in west.cli("plan", desired).stdout

    desired.write_text(block(everywhere, "web") + block(address.replace("0.1:", "0.2:"), "pg"))
    assert "same port" in west.cli("apply", desired, status=1).stderr
    desired.write_text(block(everywhere, "web"))
    done = west.cli("apply", desired)
    assert "open to that network" in done.stdout + done.stderr
    assert heard(address) == "web"

    desired.write_text("")
    west.cli("apply", desired)
    assert set(listed(west)) == {by_hand}


def test_listeners_are_restored_and_audited(shared, west, tmp_path):
    saved = add_listener(west, "pg", "east")
    west.cli("snapshot", "save", tmp_path / "saved")
    west.cli("listeners", "remove", "--listen", saved)
    later = add_listener(west, "web", "east")
    trail = [(each["Name"], bool(each["Before"]), bool(each["After"]))
             for each in west.get("/v1/audit") if each["Kind"] == "listener"]
    assert trail == [(saved, False, True), (saved, True, False), (later, False, True)]
    west.cli("snapshot", "restore", tmp_path / "saved", "--yes")
    wait_for(lambda: (heard(saved), heard(later)), ("pg", "refused"))


def test_a_listener_belongs_to_the_member_that_was_asked(start_cluster, etcd, east, cleanup):
    members = start_cluster("west", etcd)
    leader = leader_among(members)
    asked, other = (each for each in members if each is not leader)
    pair(east, leader)
    offer(east, "pg", serve(cleanup, "pg"), asked)
    address = add_listener(asked, "pg", "east")
    assert heard(address) == "pg"
    wait_for(lambda: [row["Node"] for row in listed(other, "--all").values()], [asked.node])
    assert listed(other) == {}
    other.cli("listeners", "remove", "--listen", address, status=1)

    leader.kill()
    wait_for(lambda: heard(address), "pg")
    other.cli("listeners", "remove", "--listen", address, "--node", asked.node)
    wait_for(lambda: heard(address), "refused")


def test_a_followers_listeners_are_judged_by_what_the_leader_knows(start_cluster, etcd, east, cleanup):
    members = start_cluster("west", etcd)
    leader = leader_among(members)
    follower = next(each for each in members if each is not leader)
    pair(east, leader)
    offer(east, "pg", serve(cleanup, "pg"), follower)
    address, typo = add_listener(follower, "pg", "east"), add_listener(follower, "typo", "east")
    diagnosis = follower.cli("peering", "diagnose", "--name", "east", status=1).stdout
    assert f"{follower.node}'s listener on {typo}" in diagnosis

    east.kill()
    wait_for(lambda: "no link" in listed(follower)[address]["Problem"])
    east.start()
    wait_for(lambda: listed(follower)[address]["Problem"], "")


def test_flows_bytes_and_failures_are_counted(shared, east, west):
    def rows(gateway, *flags):
        found = json.loads(gateway.cli("tunnels", "list", "--format", "json", *flags).stdout)
        return [[row[key] for key in ("Peer", "Service", "Direction", "Open", "Flows", "BytesSent", "BytesReceived",
                                      "Failures", "LastCause")] for row in found]

    assert (rows(west), metric(west, 'tunnel_failures_total{cause="no_instance"}')) == ([], 0)
    pg, web = add_listener(west, "pg", "east"), add_listener(west, "web", "east")
    east.register("web", status="critical")
    wait_for(lambda: west.health("web", "east"), {"web": "critical"})
    assert (heard(pg, "12345"), heard(web)) == ("pg12345", "reset")
    with connect(pg) as client:
        assert client.recv(2) == b"pg"
        wait_for(lambda: rows(west), [["east", "pg", "outbound", 1, 2, 5, 9, 0, ""],
                                      ["east", "web", "outbound", 0, 1, 0, 0, 1, "no_instance"]])
        assert rows(east, "--peer", "west")[0] == ["west", "pg", "inbound", 1, 2, 9, 5, 0, ""]
        assert rows(east, "--peer", "north") == []
        samples = ["tunnel_open_flows", "tunnel_flows_total", "tunnel_sent_bytes_total", "tunnel_connections",
                   'tunnel_failures_total{cause="no_instance"}',
                   'peer_tunnel_received_bytes_total{peer="east",service="pg",direction="outbound"}']
        assert [metric(west, each) for each in samples] == [1, 3, 5, 1, 1, 9]
    assert re.search("east +web +outbound +0 +1 +0 B +0 B +1 .*ago: .*instance", west.cli("tunnels", "list").stdout)


def test_explain_and_diagnose_say_why_a_service_cannot_be_reached(shared, east, west, cleanup):
    def diagnosis(status):
        return west.cli("peering", "diagnose", "--name", "east", status=status).stdout

    def explanation(gateway, name, peer):
        return gateway.cli("services", "explain", name, "--peer", peer, status=None).stdout

    assert "tunnels" not in diagnosis(0)
    assert heard(add_listener(west, "pg", "east")) == "pg"
    assert "no flow has failed" in diagnosis(0)

    east.register("gone", Address="127.0.0.1", Port=free_port())
    export(east, "gone", "west")
    wait_for(lambda: west.entries("gone", "east"))
    assert heard(add_listener(west, "gone", "east")) == "reset"
    assert "flow of ours to gone failed" in diagnosis(0)
    assert "flow of ours to gone failed" in explanation(west, "gone", "east")
    assert re.search("flow of the peer's to gone failed.*refused", explanation(east, "gone", "west"))
    assert "no flow has failed" in explanation(west, "pg", "east")

    place(east, "plain", serve(cleanup, "plain"))
    east.cli("services", "export", "--name", "plain", "--consumer-peers", "west")
    wait_for(lambda: west.entries("plain", "east"))
    address = add_listener(west, "plain", "east")
    assert re.search(f"listener on {address}.*--tunnel", diagnosis(1))
    assert "--tunnel" in explanation(west, "plain", "east")


def obstacle(gateway, name, peer, way):
    """Why `services explain` says that no flow passes, or ""."""
    said = gateway.cli("services", "explain", name, "--peer", peer, "--format", "json", status=None).stdout
    verdict = json.loads(said)[way]["Tunnel"]
    return "" if verdict["OK"] else verdict["Reason"]


def test_a_hub_tells_whether_it_would_connect_to_a_consuls_instance(east, west, far, cleanup):
    def problems(networks):
        east.cli("peering", "update", "--name", "far", "--reachable-networks", networks)
        return [obstacle(east, "web", "west", "Export"), listed(east)[address]["Problem"],
                obstacle(east, "web", "far", "Import")]

    pair(east, west)
    web, resource = serve(cleanup, "web"), service("web", {"web-1": "passing", "web-2": "passing"})
    for entry, host in zip(resource.entries, (web.host, "127.0.0.2")):
        entry.service.address, entry.service.port = host, web.port
    far.push(SERVICE, "web", resource)
    export(east, "web", "west", "--from-peer", "far")
    address = add_listener(east, "web", "far")
    assert all(problems(""))
    assert all("outside the --reachable-networks" in each for each in problems("127.0.0.3/32"))
    assert "outside the" in east.cli("peering", "diagnose", "--name", "far", status=1).stdout
    assert problems("127.0.0.1/32") == ["", "", ""] and heard(address) == "web"


def test_an_exporter_tells_of_instances_that_it_would_not_connect_to(east, west):
    pair(east, west)
    east.register("portless", Address="127.0.0.1", Port=0)
    east.register("own", Address="127.0.0.1", Port=endpoint(add_listener(east, "any", "west"))[1])
    export(east, "portless,own", "west")
    assert "with a port" in obstacle(east, "portless", "west", "Export")
    assert "a tunnel never leads" in obstacle(east, "own", "west", "Export")


def test_a_failure_is_forgiven_once_a_later_flow_succeeds(shared, east, west):
    pg, web = add_listener(west, "pg", "east"), add_listener(west, "web", "east")
    east.kill()
    assert heard(pg) == "reset"
    east.start()
    wait_for(lambda: heard(web), "web")
    wait_for(lambda: west.cli("peering", "diagnose", "--name", "east", status=None).returncode, 0)
    assert "failed" in obstacle(west, "pg", "east", "Import")
    assert heard(pg) == "pg" and obstacle(west, "pg", "east", "Import") == ""


def test_a_service_has_one_tally_in_any_letter_case(shared, west):
    assert [heard(add_listener(west, name, "east")) for name in ("web", "WEB")] == ["web", "web"]
    assert [(row["Service"], row["Flows"]) for row in west.get("/v1/tunnels")] == [("web", 2)]
