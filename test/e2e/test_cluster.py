"""Several gateways as one: writes through any member, failover, and life without etcd."""

import concurrent.futures
import json
import os
import re
import shutil
import subprocess

import pytest
from grpc import StatusCode

from support.gateway import leader_among, pair
from support.peer import leader_hint
from support.ports import endpoint
from support.tokens import decode_token
from support.waiting import stays, wait_for

NODE = {"Node": "host-2", "Address": "192.0.2.2"}


@pytest.fixture
def members(start_cluster, etcd):
    """Three members of "east", the leader first."""
    members = start_cluster("east", etcd)
    leader = leader_among(members)
    return sorted(members, key=lambda member: member is not leader)


def count_up(member):
    """Adds one to a counter in the exports entry, by check-and-set."""
    while True:
        entry = member.get("/v1/config/exported-services/default")
        entry["Meta"]["count"] = str(int(entry["Meta"]["count"]) + 1)
        if member.put(f"/v1/config?cas={entry['ModifyIndex']}", entry):
            return


def etcdctl(etcd, *arguments, stdin=b""):
    return subprocess.run(["etcdctl", "--endpoints", etcd.urls, *arguments], input=stdin, capture_output=True,
                          env=os.environ | {"ETCDCTL_API": "3"})


def bytes_received(gateway):
    return int(re.search(r"^peerstream_received_bytes_total (\d+)", gateway.http("GET", "/metrics").text, re.M)[1])


def test_every_member_takes_writes_and_reads_them(members):
    for member in members:
        member.register("web", member.node)
        assert member.node in member.health("web")
        for other in members:
            seen = other.get("/v1/health/service/web?consistent")
            assert member.node in [entry["Service"]["ID"] for entry in seen]

    members[1].put("/v1/config", {"Kind": "exported-services", "Name": "default", "Meta": {"count": "0"}})
    wait_for(lambda: {each.http("GET", "/v1/config/exported-services/default").status for each in members}, {200})
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        list(pool.map(count_up, members * 15))
    assert members[2].get("/v1/config/exported-services/default?consistent")["Meta"] == {"count": "45"}


def test_a_follower_spends_a_secret_once_and_redirects_the_stream(members, dialer):
    leader, *followers = members
    token = followers[0].token("far")
    rivals = [dialer(follower, token) for follower in followers]
    wait_for(lambda: followers[1].state("far"), "PENDING")
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        statuses = list(pool.map(lambda rival: rival.try_exchange(), rivals))
    assert set(statuses) == {StatusCode.OK, StatusCode.PERMISSION_DENIED}

    winner = rivals[statuses.index(StatusCode.OK)]
    stream = winner.open()
    stream.end()
    assert (stream.call.code(), leader_hint(stream.call)) == (StatusCode.FAILED_PRECONDITION, leader.address)
    winner.address = leader.address
    stream = winner.connect()

    leader.cli("cluster", "step-down")
    stream.end()
    assert leader_hint(stream.call) == leader_among(members).address != leader.address


def test_a_follower_wakes_its_blocking_queries(members):
    leader, follower, _ = members
    index = follower.http("GET", "/v1/health/service/web").index
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        woken = pool.submit(follower.get, f"/v1/health/service/web?index={index}")
        leader.register("web")
        assert len(woken.result()) == 1


def test_a_follower_that_lags_does_not_decide_on_what_it_remembers(gateway, etcd, relay):
    leader = gateway("east", "--etcd", etcd.urls)
    slow = relay(etcd.members[0].address)
    follower = gateway("east", "--join", leader.join_token(), "--etcd", slow.address)
    slow.delay = 0.25

    leader.register("web", "web-1")
    follower.deregister("web-1")
    assert leader.health("web") == {}

    follower.register("web", "web-2")
    leader.deregister("web-2")
    follower.register("web", "web-2")
    assert leader.health("web") == {"web-2": "passing"}

    # Writes to different instances do not wait for each other, but they share the node's record.
    follower.put("/v1/catalog/register", NODE | {"Service": {"Service": "db"}})
    leader.put("/v1/catalog/register", NODE | {"Address": "192.0.2.3", "Service": {"Service": "cache"}})
    follower.put("/v1/catalog/register", NODE | {"Service": {"Service": "db"}})
    assert leader.entries("db")[0]["Node"]["Address"] == NODE["Address"]


def test_a_busy_scope_does_not_starve_a_follower(members):
    leader, follower, _ = members
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        def churn(number):
            while not written.done():
                leader.register("busy", f"busy-{number}", status="passing")
                leader.deregister(f"busy-{number}")

        written = pool.submit(lambda: [follower.put("/v1/catalog/deregister", {"Node": "host-1"}) for _ in range(10)])
        list(pool.map(churn, range(3)))
    assert written.result() == [True] * 10


def test_a_write_whose_answer_was_lost_is_reported_as_made(gateway, etcd, relay):
    leader = gateway("east", "--etcd", etcd.urls, ready=False)
    leader.kill()
    front = relay(leader.address)
    leader.flags += ["--advertise", front.address]
    follower = gateway("east", "--join", leader.start().join_token())
    follower.register("web")
    entry = {"Kind": "exported-services", "Name": "default", "Services": []}

    front.delay = 0.4
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        created = pool.submit(follower.put, "/v1/config?cas=0", entry)
        wait_for(lambda: leader.http("GET", "/v1/config/exported-services/default").status, 200)
        front.drop()
        front.delay = 0
        assert created.result() is True


@pytest.mark.parametrize("accepts", [True, False], ids=["accepting", "dialing"])
def test_a_peering_outlives_each_kind_of_failover(members, west, accepts):
    west.register("db")
    west.export({"db": ["east"]})
    members[1].export({"web": ["west"], "bulk": ["west"]})
    members[1].register("bulk", Tags=[f"{n}-{'x' * 200}" for n in range(500)])
    pair(*((members[2], west) if accepts else (west, members[2])))
    wait_for(lambda: [member.services("west") for member in members], [{"db"}] * 3)
    wait_for(lambda: west.services("east"), {"bulk"})
    received = bytes_received(west)
    faults = {
        "step-down": (lambda old: others(old)[0].cli("cluster", "step-down"), lambda old: None),
        "stop": (lambda old: old.stop(), lambda old: old.start()),
        "kill": (lambda old: old.kill(), lambda old: old.start()),
        "freeze": (lambda old: old.pause(), lambda old: old.resume()),
    }

    def others(old):
        return [member for member in members if member is not old]

    for name, (strike, mend) in faults.items():
        old = leader_among(members)
        strike(old)
        leader_among(others(old)).register("web", name)
        assert [member.services("west") for member in others(old)] == [{"db"}] * 2
        mend(old)
        wait_for(lambda: name in west.health("web", peer="east"))
        wait_for(lambda: old.state("west"), "ACTIVE")
    assert set(west.health("web", peer="east")) == set(faults)
    assert bytes_received(west) - received < received / 2, "what the peer had was sent again"
    assert any("port is closed" in member.log() for member in members)


def test_a_rejecting_firewall_deposes_once_only(gateway, etcd, relay):
    members, fronts = [], []
    for flags in (lambda: ["--etcd", etcd.urls], lambda: ["--join", members[0].join_token()]):
        member = gateway("east", "--etcd", "http://127.0.0.1:1", ready=False)
        member.kill()
        fronts.append(relay(member.address))
        member.flags = [*flags(), "--advertise", fronts[-1].address]
        members.append(member.start())
    members[1].register("web")
    fronts[1].cut()
    fronts[0].cut()

    def leaders():
        return {member.leader() for member in members}

    wait_for(leaders, {fronts[1].address})
    stays(leaders, {fronts[1].address}, seconds=2)
    assert members[0].http("PUT", "/v1/catalog/register", NODE).status == 503
    fronts[1].restore()
    wait_for(lambda: members[0].http("PUT", "/v1/catalog/register", NODE).status, 200)


def test_a_silent_endpoint_is_left_for_the_next(gateway, etcd, relay):
    silent = relay(etcd.members[0].address)
    member = gateway("east", "--etcd", f"http://{silent.address},{etcd.urls}")
    silent.stall()
    wait_for(lambda: member.http("PUT", "/v1/catalog/register", NODE).status, 200)
    assert f"waiting for etcd: {silent.address}" in member.log()


def test_without_etcd_reads_go_on_and_writes_are_refused(start_cluster, etcd):
    members = start_cluster("east", etcd, dns=True)
    members[0].register("web")
    wait_for(lambda: members[1].services(), {"web"})
    etcd.kill()
    for member in members[:2]:
        assert member.http("PUT", "/v1/catalog/register", NODE).status == 503
        wait_for(member.leader, "")
        reply = member.http("GET", "/v1/health/service/web")
        assert (len(reply.json()), reply.headers["X-Consul-KnownLeader"]) == (1, "false")
        host, port = endpoint(member.dns_address)
        dig = ["dig", "+short", f"@{host}", "-p", str(port), "web.service.consul"]
        assert subprocess.check_output(dig, text=True) == "192.0.2.1\n"
        assert int(reply.headers["X-Consul-LastContact"]) >= 1000
        assert member.http("GET", "/v1/health/service/web?consistent").status == 503

    members[2].stop()
    members[2].start(ready=False)
    wait_for(lambda: "waiting for etcd" in members[2].log().splitlines()[-1])
    etcd.start()
    leader_among(members)
    wait_for(lambda: members[2].http("PUT", "/v1/catalog/register", NODE).status, 200)


def test_a_follower_that_missed_a_checkpoint_loads_it(members):
    leader, follower, _ = members
    leader.register("gone")
    wait_for(follower.services, {"gone"})
    follower.pause()
    leader.deregister("gone")
    for n in range(100):
        leader.register("bulk", Tags=[f"{n}-{i}-{'x' * 200}" for i in range(500)])
    leader.register("last")
    follower.resume()
    wait_for(follower.services, {"bulk", "last"})
    follower.restart()
    assert follower.entries("bulk") == leader.entries("bulk")


def test_only_the_agent_services_of_a_lost_member_turn_critical(members):
    leader, lost, _ = members
    for member in members:
        member.put("/v1/agent/service/register", {"Name": "web", "ID": f"agent-{member.node}"})
    leader.register("web", "external", node=lost.node)
    healthy = wait_for(lambda: len(health := leader.health("web")) == 4 and health)
    assert set(healthy.values()) == {"passing"}

    lost.kill()
    wait_for(lambda: leader.health("web"), healthy | {f"agent-{lost.node}": "critical"})
    assert [each["Node"] for each in leader.get("/v1/cluster/members") if not each["Alive"]] == [lost.node]
    lost.start()
    wait_for(lambda: leader.health("web"), healthy)


def test_a_lone_gateway_carries_its_records_into_a_cluster(gateway, east, west, etcd):
    east.register("web", "web-1")
    east.export({"web": ["west"]})
    pair(east, west)
    index = east.http("GET", "/v1/catalog/services").index
    east.stop()
    east.flags = ["--etcd", etcd.urls]
    second = gateway("east", "--join", east.start().join_token())
    assert second.http("GET", "/v1/catalog/services").index >= index
    both = {east.address, second.address}
    wait_for(lambda: set(west.peering("east")["PeerServerAddresses"]), both)
    assert set(decode_token(second.token("north"))["ServerAddresses"]) == both

    east.kill()
    leader_among([second]).register("web", "web-2")
    wait_for(lambda: set(west.health("web", peer="east")), {"web-1", "web-2"})
    east.flags = []
    assert east.start().leader() == second.address


def test_a_prefix_holds_one_cluster(gateway, east, etcd):
    first = gateway("east", "--etcd", etcd.urls)
    first.register("web")
    east.register("own")
    east.stop()
    east.flags = ["--etcd", etcd.urls]
    assert east.start(ready=False).wait() == 1
    assert "holds another cluster" in east.log()

    east.flags = []
    east.start().stop()
    east.flags = ["--etcd", etcd.urls, "--etcd-prefix", "/elsewhere"]
    assert (first.services(), east.start().services()) == ({"web"}, {"own"})


def test_an_emptied_etcd_empties_no_member(gateway, etcd):
    member = gateway("east", "--etcd", etcd.urls)
    member.register("web")
    etcd.kill()
    shutil.rmtree(etcd.members[0].folder / "data")
    etcd.start()
    wait_for(lambda: "etcd has lost records" in member.log())
    assert member.services() == {"web"}
    member.stop()
    assert member.start(ready=False).wait() == 1
    assert "is empty, but should hold" in member.log()


def test_a_member_that_is_ahead_of_a_restored_etcd_writes_nothing(start_cluster, etcd):
    members = start_cluster("east", etcd, size=2)
    ahead, restarted = sorted(members, key=lambda member: member.address != member.leader())
    data, backup = (etcd.members[0].folder / name for name in ("data", "backup"))
    ahead.register("early")
    etcd.members[0].pause()
    shutil.copytree(data, backup)
    etcd.members[0].resume()
    for n in range(5):
        unsaved = NODE | {"Service": {"Service": f"s{n}"}}
        wait_for(lambda: ahead.http("PUT", "/v1/catalog/register", unsaved).status, 200)

    restarted.stop()
    etcd.kill()
    wait_for(ahead.leader, "")
    shutil.rmtree(data)
    backup.rename(data)
    etcd.start()
    for n in range(25):  # As another program would, so that the revision no longer gives it away.
        etcdctl(etcd, "put", "other", str(n)).check_returncode()

    wait_for(restarted.start(ready=False).leader, restarted.address)
    restarted.register("late")
    stays(ahead.leader, "", seconds=2)
    assert ahead.http("PUT", "/v1/catalog/register", NODE).status == 503
    assert "etcd has lost records" in ahead.log()
    assert ahead.restart().services() == {"early", "late"}


def test_a_full_etcd_refuses_writes_until_it_has_room(gateway, start_etcd):
    etcd = start_etcd(flags=["--quota-backend-bytes", 2 << 20])
    member = gateway("east", "--etcd", etcd.urls)
    member.register("web")

    wait_for(lambda: b"space exceeded" in etcdctl(etcd, "put", "other", stdin=b"x" * 500_000).stderr)
    reply = member.http("PUT", "/v1/catalog/register", NODE)
    assert (reply.status, "space quota" in reply.text) == (503, True)
    assert member.services() == {"web"}

    revision = json.loads(etcdctl(etcd, "del", "other", "-w", "json").stdout)["header"]["revision"]
    for step in (["compact", "--physical", str(revision)], ["defrag"], ["alarm", "disarm"]):
        etcdctl(etcd, *step).check_returncode()
    wait_for(lambda: member.http("PUT", "/v1/catalog/register", NODE).status, 200)


def test_etcd_may_ask_for_client_certificates(gateway, start_etcd, authority):
    server, client = authority.issue("127.0.0.1"), authority.issue("gateway")
    etcd = start_etcd(flags=["--cert-file", server.cert_file, "--key-file", server.key_file,
                             "--client-cert-auth", "--trusted-ca-file", authority.file])
    first = gateway("east", "--etcd", etcd.urls, "--etcd-ca", authority.file, ready=False)
    wait_for(lambda: "waiting for etcd" in first.log())
    assert first.leader() == ""
    first.stop()

    files = ["--etcd-cert", client.cert_file, "--etcd-key", client.key_file]
    first.flags += files
    second = gateway("east", "--join", first.start().join_token(), "--etcd-ca", authority.file, *files)
    second.register("web")
    assert first.services() == {"web"}
