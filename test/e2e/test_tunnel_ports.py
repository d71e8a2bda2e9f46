"""--use-tunnels: the lasting local port that each imported instance is given out at."""

import socket

import dns.message
import dns.query
import pytest

from support.gateway import leader_among, pair, run
from support.ports import endpoint, free_address
from support.provisioner import write_tasks
from support.tunnels import add_listener, export, given_out, heard, offer, own_address, place, serve
from support.waiting import PATIENCE, wait_for


@pytest.fixture
def host():
    return own_address()


@pytest.fixture
def start_west(gateway, east, host):
    def start(*flags, **options):
        west = gateway("west", "--tunnel-address", host, *flags, **options)
        pair(east, west, UseTunnels=True)
        export(east, "web", "west")
        return west

    return start


@pytest.fixture
def add(east, cleanup):
    """add(west, id) registers an instance of "web" that says its ID, and waits until west gives it out."""
    def register(west, instance, **fields):
        place(east, "web", serve(cleanup, instance), instance, **fields)
        return wait_for(lambda: given_out(west, "web", "east").get(instance))

    return register


def remove(east, west, instance):
    assigned = ports_assigned(west)
    east.deregister(instance)
    wait_for(lambda: ports_assigned(west), assigned - 1)


def ports_assigned(gateway):
    return int(gateway.http("GET", "/metrics").text.split("\npeerstream_tunnel_ports ")[1].split()[0])


def trouble(gateway, instance):
    """What its critical checks say."""
    return "".join(check["Output"] for entry in gateway.entries("web", "east") if entry["Service"]["ID"] == instance
                   for check in entry["Checks"] if check["Status"] == "critical")


def ask(gateway, kind):
    host, port = endpoint(gateway.dns_address)
    query = dns.message.make_query("web.service.east.peer.consul", kind)
    return [record for each in dns.query.udp(query, host, port=port, timeout=PATIENCE).answer for record in each]


def test_http_dns_and_jobs_give_out_the_tunnel(start_west, add, host, tmp_path, client):
    west = start_west(*write_tasks(tmp_path, {"name": "lb", "services": ["web"], "peer": "east"}),
                      dns=True, control=True)
    well = add(west, "well", TaggedAddresses={"wan": {"Address": "192.0.2.77", "Port": 443}})
    sick = add(west, "sick", status="critical")
    assert (well, sick) == (f"{host}:20000", f"{host}:20001")
    assert (heard(well), heard(sick)) == ("well", "sick")
    assert west.health("web", "east") == {"well": "passing", "sick": "critical"}
    for path in ("health/service/web", "catalog/service/web", "catalog/nodes", "catalog/node/host-1"):
        assert "192.0.2." not in west.http("GET", f"/v1/{path}?peer=east").text
    assert ([each.address for each in ask(west, "A")], [each.port for each in ask(west, "SRV")]) == ([host], [20000])
    instances = client(west).AcquireJob(task="lb", worker="one").instances
    assert {each.id: f"{each.address}:{each.port}" for each in instances} == {"well": well, "sick": sick}


def test_the_setting_and_the_right_each_turn_it_on_and_off(start_west, add, east):
    west = start_west()
    address, real = add(west, "a"), given_out(east, "web", "")
    setting = (west, ["peering", "update", "--name", "east"], "--use-tunnels")
    right = (east, ["services", "export", "--name", "web", "--consumer-peers", "west"], "--tunnel")
    for gateway, command, flag in (setting, right):
        gateway.cli(*command, f"{flag}=false")
        wait_for(lambda: (given_out(west, "web", "east"), heard(address)), (real, "refused"))
        gateway.cli(*command, flag)
        wait_for(lambda: (given_out(west, "web", "east"), heard(address)), ({"a": address}, "a"))


def test_each_named_port_has_one_of_its_own(start_west, east, host, cleanup):
    west = start_west()

    def register(*names):
        ports = [{"Name": name, "Port": serve(cleanup, name).port, "Default": name == "http"} for name in names]
        east.register("web", Address="127.0.0.1", Port=0, Ports=ports)

    def ports():
        return {port["Name"]: port["Port"] for each in west.entries("web", "east") for port in each["Service"]["Ports"]}

    register("admin", "http")
    wait_for(ports, {"admin": 20000, "http": 20001})
    assert [heard(f"{host}:20000"), heard(given_out(west, "web", "east")["web"])] == ["admin", "http"]
    register("http", "grpc")
    wait_for(lambda: (ports(), heard(f"{host}:20000")), ({"http": 20001, "grpc": 20002}, "refused"))


def test_a_freed_port_is_the_last_to_be_used_again(start_west, add, east, host):
    west = start_west("--tunnel-ports", "20000-20003")
    first = {name: add(west, name) for name in "abc"}
    remove(east, west, "b")
    remove(east, west, "a")
    west.kill()
    west.start()
    assert given_out(west, "web", "east") == {"c": first["c"]}
    assert [add(west, name) for name in "def"] == [f"{host}:20003", first["b"], first["a"]]
    assert heard(first["b"]) == "e"


def test_an_instance_that_returns_has_its_port_again(start_west, add, east):
    west = start_west()
    address = add(west, "a")
    remove(east, west, "a")
    assert heard(address) == "refused"
    assert add(west, "b") != address
    assert add(west, "a") == address


def test_a_port_never_leads_to_a_namesake_from_another_of_a_hubs_peers(gateway, east, cleanup, host):
    west = gateway("west", "--tunnel-address", host)
    pair(east, west, UseTunnels=True)
    shops = [gateway(name) for name in ("shop-1", "shop-2")]
    for shop in shops:
        pair(east, shop)
        offer(shop, "till", serve(cleanup, shop.datacenter), east)
    export(east, "till", "west", "--from-peer", "shop-*")
    first = wait_for(lambda: given_out(west, "till", "east").get("till"))
    assert heard(first) == "shop-1"
    assert len({east.entries("till", shop.datacenter)[0]["Node"]["Node"] for shop in shops}) == 1

    shops[0].deregister("till")
    wait_for(lambda: given_out(west, "till", "east").get("till", first) != first)
    assert (heard(first), heard(given_out(west, "till", "east")["till"])) == ("refused", "shop-2")

    offer(shops[0], "till", serve(cleanup, "shop-1"), east)
    wait_for(lambda: given_out(west, "till", "east"), {"till": first})


def test_a_hub_refuses_a_port_whose_gateway_has_not_taken_in_the_change_of_origin(gateway, east, cleanup, host):
    west = gateway("west", "--tunnel-address", host, "--max-import-count", "1")
    pair(east, west, UseTunnels=True)
    first, second = gateway("shop-1"), gateway("shop-2")
    place(second, "till", serve(cleanup, "too many"), "spare")
    for shop in (first, second):
        pair(east, shop)
        offer(shop, "till", serve(cleanup, shop.datacenter), east)
    export(east, "till", "west", "--from-peer", "shop-*")
    address = wait_for(lambda: given_out(west, "till", "east").get("till"))
    first.deregister("till")
    wait_for(lambda: east.entries("till", "shop-1"), [])
    assert heard(address) == "reset"
    assert "east answered: till has no instance" in west.get("/v1/tunnels")[0]["LastFailure"]


def test_with_no_port_left_an_instance_is_critical_until_one_is_freed(start_west, add, east, cleanup):
    west = start_west("--tunnel-ports", "20000-20000")
    address = add(west, "a")
    place(east, "web", serve(cleanup, "b"), "b")
    wait_for(lambda: "no tunnel port is left in --tunnel-ports 20000-20000" in trouble(west, "b"))
    assert given_out(west, "web", "east") == {"a": address}
    assert "no tunnel port is left" in west.cli("peering", "diagnose", "--name", "east", status=1).stdout
    east.deregister("a")
    wait_for(lambda: (west.health("web", "east"), heard(address)), ({"b": "passing"}, "b"))


def test_ports_that_others_hold_are_passed_over_or_withheld(start_west, add, host):
    west = start_west()
    add_listener(west, "pg", "east", address=f"{host}:20001")
    with socket.create_server((host, 20000)):
        address = add(west, "a")
    assert address == f"{host}:20002"
    west.stop()
    with socket.create_server(endpoint(address)):
        west.start()
        wait_for(lambda: "already in use" in trouble(west, "a"))
        assert given_out(west, "web", "east") == {}
    wait_for(lambda: (given_out(west, "web", "east"), heard(address)), ({"a": address}, "a"))


def test_a_new_range_moves_only_the_ports_outside_it(start_west, add, host):
    west = start_west()
    _, kept = add(west, "a"), add(west, "b")
    west.flags += ["--tunnel-ports", "20001-20009"]
    west.restart()
    wait_for(lambda: given_out(west, "web", "east"), {"a": f"{host}:20002", "b": kept})
    assert heard(f"{host}:20000") == "refused"


def test_ports_leave_half_of_the_descriptors_for_flows(start_west, add, east):
    west = start_west(wrapper=["prlimit", "--nofile=600"])
    address = add(west, "a")
    east.register_many(("web", f"web-{n}") for n in range(400))
    wait_for(lambda: ports_assigned(west), 401)
    wait_for(lambda: len(set(given_out(west, "web", "east").values())), 300)
    assert "open-file limit" in west.http("GET", "/v1/health/service/web?peer=east").text
    assert heard(address) == "a"


def test_a_snapshot_brings_the_ports_to_another_gateway(gateway, start_west, add, east, host, tmp_path):
    west = start_west()
    add(west, "a")
    address = add(west, "b")
    remove(east, west, "a")
    west.cli("snapshot", "save", tmp_path / "saved")
    west.stop()
    run("snapshot", "restore", tmp_path / "saved", "--data-dir", tmp_path / "restored", "--yes")
    heir = gateway("west", "--tunnel-address", host, "--data-dir", tmp_path / "restored")
    wait_for(lambda: (given_out(heir, "web", "east"), heard(address)), ({"b": address}, "b"))


def test_every_member_has_the_same_ports_also_after_a_failover(gateway, etcd, east, add):
    hosts = [own_address() for _ in range(3)]
    members = [gateway("west", "--etcd", etcd.urls, "--tunnel-address", hosts[0])]
    members += [gateway("west", "--join", members[0].join_token(), "--tunnel-address", each) for each in hosts[1:]]
    leader = leader_among(members)
    pair(east, leader, UseTunnels=True)
    export(east, "web", "west")

    def check(names):
        for member, host in zip(members, hosts):
            expected = {name: f"{host}:{20000 + n}" for n, name in enumerate(names)}
            if member.running:
                wait_for(lambda: given_out(member, "web", "east"), expected)
                wait_for(lambda: [heard(each) for each in expected.values()], list(names))

    add(leader, "a")
    add(leader, "b")
    check("ab")
    leader.kill()
    add(leader_among(members), "c")
    check("abc")


@pytest.mark.parametrize("flag, value", [("--tunnel-address", "0.0.0.0"), ("--tunnel-address", "gateway.example.com"),
                                         ("--tunnel-ports", "3-2"), ("--tunnel-ports", "0-9"),
                                         ("--tunnel-ports", "1-65536"), ("--tunnel-ports", "20000-")])
def test_bad_flags_are_refused(flag, value, tmp_path):
    done = run("serve", "--datacenter", "west", "--data-dir", tmp_path / "data", "--http", free_address(),
               "--listen", free_address(), flag, value, status=None)
    assert done.returncode != 0 and flag in done.stderr and value in done.stderr
